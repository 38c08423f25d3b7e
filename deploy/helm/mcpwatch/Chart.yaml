apiVersion: v2
name: mcpwatch
description: Prometheus exporter and health monitor for MCP servers
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
