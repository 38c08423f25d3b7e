apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: mcpwatch
spec:
  # Makes the job "mcpwatch", as the rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: mcpwatch
  endpoints:
    - port: http
      interval: 30s
      # Your servers' labels win over the target's, such as namespace or service.
      honorLabels: true
      relabelings:
        # A pod keeps its name across restarts, but not its address.
        - {sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
