# The address at which people reach the pages. With several shards, put {shard} in it.
external_url: http://localhost:19728
grafana_url: http://localhost:3000
servers:
  # Put your own servers here. Keys of the Secret "mcpwatch" can be used as ${NAME}.
  - {name: sample-modern, command: mcpwatch-sample, args: [modern]}
  - {name: sample-legacy, command: mcpwatch-sample, args: [legacy]}
