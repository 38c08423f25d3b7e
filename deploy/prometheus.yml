# Add these to an existing prometheus.yml. `mcpwatch rules > mcpwatch.rules.yml` writes the rule file.
rule_files:
  - mcpwatch.rules.yml

scrape_configs:
  - job_name: mcpwatch
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:19728"]
