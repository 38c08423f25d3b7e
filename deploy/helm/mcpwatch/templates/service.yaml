apiVersion: v1
kind: Service
metadata:
  {{- include "mcpwatch.metadata" . | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  # Headless: each shard has its own servers, so each is reached by its own name.
  clusterIP: None
  selector:
    {{- include "mcpwatch.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 19728, targetPort: http}
