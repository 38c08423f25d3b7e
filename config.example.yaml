# Works as it is, offline: `make run`, then open http://127.0.0.1:19728.
# Every key is described in docs/configuration.md. Edits apply without a restart.

database: mcpwatch.db            # relative paths start at this file's folder
listen: 127.0.0.1:19728
# external_url: https://mcpwatch.example.org   # for links in alerts
# grafana_url: https://grafana.example.org
# admin_tokens: {ann: /run/secrets/ann}        # turns on decisions in the pages and the API
# pins: mcpwatch.pins.json                     # baselines for review in git
# contact: ops@example.org                     # goes into the User-Agent
# concurrency: 64
# retention: 90d
# limits: {max_bytes: 16MiB, max_tools: 10000, max_pages: 500, max_depth: 200}

defaults:                        # a server or a source may set any of these
  interval: 1m
  timeout: 30s                   # for the whole read
  # protocol: auto               # or legacy, modern, or one version such as 2025-06-18
  # on_change: hold              # hold: drift stays until approved; follow: the baseline moves on
  # drift_hold: 1h               # how long an undone or followed change still shows
  # removal_grace: 2m            # how long a restarting server may list too few tools
  # warmup: 1s                   # how long to wait for a stdio server's late tools
  # watch: [tools, prompts, instructions, resource_templates, skills, auth]   # also apps
  # resources: ["docs://*"]      # watched with their content
  # max_tokens: 20000            # more is a finding
  # server_metrics: all          # or problems, none

servers:
  - name: sample-modern
    command: mcpwatch-sample
    args: [modern]
  - name: sample-legacy
    command: mcpwatch-sample
    args: [legacy]

  # - https://plain.example/mcp
  #
  # - name: tides
  #   url: https://tides.example/mcp
  #   headers: {X-Key: "${TIDES_KEY}"}
  #   bearer_token_file: /run/secrets/tides
  #   tls: {ca_file: ca.pem, cert_file: client.pem, key_file: client.key}
  #   proxy_url: http://proxy.example:3128
  #   labels: {team: coast}
  #   ignore:
  #     - {tool: search, path: /description, pattern: '[0-9,]+ documents'}
  #
  # - name: billing              # a production server, set up to page its team
  #   url: https://billing.example/mcp
  #   labels: {team: coast}
  #   page_when_down: true
  #   page_on_drift: critical    # or warning, never; what does not page is a ticket
  #   checks:                    # the only calls that mcpwatch ever makes
  #     - {tool: search, arguments: {query: ping}, expect: {contains: ping}}
  #   rollout: 1h                # see docs/releasing.md
  #   oauth2:
  #     client_id: mcpwatch
  #     client_secret_file: /run/secrets/billing
  #     token_url: https://login.example/oauth/token
  #
  # - {name: vendor, url: "https://vendor.example/mcp", login: true}   # then: mcpwatch login vendor
  #
  # - name: files
  #   command: npx
  #   args: [-y, "@modelcontextprotocol/server-filesystem", /srv/shared]
  #   env: {DEBUG: "0"}

# sources:
#   - {name: public, type: registry, sample: 500}
#   - {name: editor, type: client_config, path: .mcp.json, allow_commands: true}
#   - {name: cluster, type: kubernetes, copy_labels: [team]}
#   - {name: fleet, type: file_sd, path: "targets/*.json"}
#   - {name: catalogue, type: http_sd, url: "https://catalogue.example/mcp-targets"}
#   - {name: partners, type: url_list, path: partners.txt}

# peers:
#   - {name: other-site, url: "https://mcpwatch.other.example/api/v1/export", refresh: 6h}
