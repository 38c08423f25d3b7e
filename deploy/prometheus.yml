# Add these to an existing prometheus.yml. `mcpwatch rules > mcpwatch.rules.yml` writes the rule file.
global:
  evaluation_interval: 30s   # With the default of 1m, a page comes up to 30 seconds later.

rule_files:
  - mcpwatch.rules.yml

scrape_configs:
  - job_name: mcpwatch
    honor_labels: true   # Otherwise a target label such as `group` would replace mcpwatch's own.
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:19728"]
