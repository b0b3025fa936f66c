rule_files: [../../deploy/generated/alerts/alerts.yaml]
evaluation_interval: 5s
tests:
  - name: a stream that no rule names is covered, once for two replicas
    interval: 5s
    input_series:
      - series: render_router_alarm{job="r", farm="render", instance="a", stream="new-tier", alarm="no-workers"}
        values: 0 0 1 1 0x10
      - series: render_router_alarm{job="r", farm="render", instance="b", stream="new-tier", alarm="no-workers"}
        values: _ _ _ 1 stale
    alert_rule_test:
      - { eval_time: 5s, alertname: RenderRouterNoWorkers, exp_alerts: [] }
      - eval_time: 15s
        alertname: RenderRouterNoWorkers
        exp_alerts:
          - exp_labels: { job: r, farm: render, stream: new-tier, alarm: no-workers, severity: critical }
            exp_annotations:
              summary: new-tier has jobs waiting and no worker.
              description: Start a worker with "render-router work new-tier …", or edit the routes and reroute.
              runbook_url: http://127.0.0.1:9464/runbook#no-workers
      - { eval_time: 55s, alertname: RenderRouterNoWorkers, exp_alerts: [] }
  - name: no router is scraped
    interval: 30s
    input_series:
      - series: render_router_lead{job="r", farm="render", instance="a"}
        values: 1 1 stale
    alert_rule_test:
      - { eval_time: 90s, alertname: RenderRouterAbsent, exp_alerts: [] }
      - eval_time: 150s
        alertname: RenderRouterAbsent
        exp_alerts:
          - exp_labels: { farm: render, severity: critical }
            exp_annotations:
              summary: Prometheus scrapes no router of the farm render.
              description: No job is routed and no other alarm can fire. Check the routers and their logs.
              runbook_url: http://127.0.0.1:9464/runbook#no-router
