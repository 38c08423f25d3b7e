# Routing for mcpwatch's alerts. Give the two receivers somewhere to send, or merge this into your own file.
route:
  receiver: tickets
  group_by: [alertname, group]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # Alerts keep the labels of your servers, so a team can have its own route:
    # - matchers: [team="coast", severity="critical"]
    #   receiver: coast-pager
    - matchers: [severity="critical"]
      receiver: pager
      repeat_interval: 4h
    - matchers: [severity="info"]
      receiver: nobody

receivers:
  - name: pager
    # pagerduty_configs: [{routing_key_file: /run/secrets/pagerduty}]
  - name: tickets
    # webhook_configs: [{url: "https://tickets.example.org/alertmanager"}]
  - name: nobody

# One page for an outage, and no flood of tickets behind it. Drift is never silenced.
inhibit_rules:
  - source_matchers: [alertname=~"McpwatchCoverageDrop|McpwatchNothingReadable"]
    target_matchers: [alertname=~"McpwatchServerLost|McpwatchServerDown|McpwatchFailureShift|McpwatchServersReadFell"]
    equal: [group]
  - source_matchers: [alertname="McpwatchNothingReadable"]
    target_matchers: [alertname="McpwatchCoverageDrop"]
    equal: [group]
  - source_matchers: [alertname="McpwatchDowngradeWave"]
    target_matchers: [alertname="McpwatchProtocolDowngrade"]
    equal: [group]
  - source_matchers: [alertname=~"McpwatchDown|McpwatchAbsent|McpwatchShardAbsent|McpwatchStalled"]
    target_matchers: [alertname=~"McpwatchWatchlistShrank|McpwatchFallingBehind"]
