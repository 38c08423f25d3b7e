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
    static_configs:
      - targets: ["mcpwatch:19728"]
