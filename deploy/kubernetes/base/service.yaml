apiVersion: v1
kind: Service
metadata:
  name: mcpwatch
spec:
  # Headless: each shard has its own servers, so each is reached by its own name.
  clusterIP: None
  selector:
    app.kubernetes.io/name: mcpwatch
  ports:
    - {name: http, port: 19728, targetPort: http}
