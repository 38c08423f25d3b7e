global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - mcpwatch.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: mcpwatch
    honor_labels: true   # Otherwise a target label such as `group` would replace mcpwatch's own.
    static_configs:
      - targets: ["mcpwatch:19728"]
