route:
  receiver: operators
  group_by: [farm, alertname, stream]
  # The router has already waited out each alarm's threshold.
  group_wait: 0s
  group_interval: 1m
receivers:
  # Add your webhook_configs, email_configs or slack_configs here. Until then, alerts show only in Alertmanager.
  - name: operators
