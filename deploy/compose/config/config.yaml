external_url: http://localhost:19728
grafana_url: http://localhost:3000
defaults:
  interval: 1m
servers:
  # Put your own servers here. The daemon reloads when you save.
  - {name: sample-modern, command: mcpwatch-sample, args: [modern]}
  - {name: sample-legacy, command: mcpwatch-sample, args: [legacy]}
