# mcpwatch with Prometheus, Alertmanager and Grafana, on this machine's loopback: `docker compose up --build`.
name: mcpwatch

services:
  mcpwatch:
    build:
      context: ../..
      # MCPWATCH_IMAGE=stdio adds Node, uv and bubblewrap, for commands and packages.
      target: ${MCPWATCH_IMAGE:-runtime}
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: [/tmp, "/home/mcpwatch:exec,uid=10001"]
    ports: ["127.0.0.1:19728:19728"]
    volumes:
      # The folder, not the file: an editor that saves by renaming would leave a mounted file unchanged.
      - ./config:/etc/mcpwatch:ro
      - mcpwatch:/data

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      # The default of 15 days would cut a 30-day availability short.
      - --storage.tsdb.retention.time=35d
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../alerts/mcpwatch.rules.yml:/etc/prometheus/mcpwatch.rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - ../mcpwatch.tmpl:/etc/alertmanager/mcpwatch.tmpl:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/mcpwatch/fleet.json
    volumes:
      - ../../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../../grafana/dashboards:/etc/grafana/dashboards/mcpwatch:ro
      - grafana:/var/lib/grafana

volumes:
  mcpwatch:
  prometheus:
  alertmanager:
  grafana:
