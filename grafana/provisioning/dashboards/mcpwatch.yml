apiVersion: 1
providers:
  - name: mcpwatch
    folder: mcpwatch
    type: file
    options:
      path: /etc/grafana/dashboards/mcpwatch
