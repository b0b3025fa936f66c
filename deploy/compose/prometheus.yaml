global:
  scrape_interval: 2s
rule_files: [alerts.yaml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]
scrape_configs:
  - job_name: render-router
    static_configs:
      - targets: [router-1:9464, router-2:9464]
