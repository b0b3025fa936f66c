# Written by `render-router generate kubernetes`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: render-router
spec:
  groups:
    - name: render-router-render
      interval: 1s
      rules:
        - alert: RenderRouterIntakeFailed
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="intake-failed"}) == 1
          keep_firing_for: 20s
          labels:
            severity: critical
          annotations:
            summary: The broker does not store submitted jobs.
            description: Free its disk and restart it. If the incoming stream stays without a leader, run "render-router repair".
            runbook_url: http://127.0.0.1:9464/runbook#intake-failed
        - alert: RenderRouterRoutingStalled
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="routing-stalled"}) == 1
          keep_firing_for: 20s
          labels:
            severity: critical
          annotations:
            summary: Accepted jobs are not reaching their streams.
            description: Check that a router runs, and read its log. The jobs are safe in the incoming stream.
            runbook_url: http://127.0.0.1:9464/runbook#routing-stalled
        - alert: RenderRouterLostJobs
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="lost-jobs"}) == 1
          keep_firing_for: 20s
          labels:
            severity: critical
          annotations:
            summary: Jobs have left their streams with no sign that a worker finished them.
            description: Find them with "render-router jobs --state lost" and check their output. Then retry or cancel each.
            runbook_url: http://127.0.0.1:9464/runbook#lost-jobs
        - alert: RenderRouterNoWorkers
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="no-workers"}) == 1
          keep_firing_for: 20s
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.stream }} has jobs waiting and no worker."
            description: Start a worker with "render-router work {{ $labels.stream }} …", or edit the routes and reroute.
            runbook_url: http://127.0.0.1:9464/runbook#no-workers
        - alert: RenderRouterStorage
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="storage"}) == 1
          keep_firing_for: 20s
          labels:
            severity: critical
          annotations:
            summary: Broker storage is nearly full. When it is, new jobs are refused.
            description: Raise the limit, add workers, cancel jobs or purge dead letters.
            runbook_url: http://127.0.0.1:9464/runbook#storage
        - alert: RenderRouterSickWorker
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="sick-worker"}) == 1
          keep_firing_for: 20s
          labels:
            severity: warning
          annotations:
            summary: A host of {{ $labels.stream }} fails one job after another, while others finish theirs.
            description: Read that worker's log, and mend the machine. It is tried again now and then.
            runbook_url: http://127.0.0.1:9464/runbook#sick-worker
        - alert: RenderRouterOldest
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="oldest"}) == 1
          keep_firing_for: 20s
          labels:
            severity: warning
          annotations:
            summary: A job has waited too long in {{ $labels.stream }}.
            description: Add workers to {{ $labels.stream }}, or resume it if it is paused.
            runbook_url: http://127.0.0.1:9464/runbook#oldest
        - alert: RenderRouterDepth
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="depth"}) == 1
          keep_firing_for: 20s
          labels:
            severity: warning
          annotations:
            summary: Too many jobs are waiting in {{ $labels.stream }}.
            description: Resume {{ $labels.stream }} if it is paused. Otherwise add workers, or cancel what is not needed.
            runbook_url: http://127.0.0.1:9464/runbook#depth
        - alert: RenderRouterDeadLetters
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="dead-letters"}) == 1
          keep_firing_for: 20s
          labels:
            severity: warning
          annotations:
            summary: There are jobs in the dead-letter stream.
            description: Run "render-router dlq list", then replay or purge them.
            runbook_url: http://127.0.0.1:9464/runbook#dead-letters
        - alert: RenderRouterReloadFailed
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="reload-failed"}) == 1
          keep_firing_for: 20s
          labels:
            severity: warning
          annotations:
            summary: A router refuses its routes file, and the last good rules are in force.
            description: Run "render-router check" on the file, and mend it.
            runbook_url: http://127.0.0.1:9464/runbook#reload-failed
        - alert: RenderRouterDrift
          expr: max by (job, farm, stream, alarm) (render_router_alarm{farm="render", alarm="drift"}) == 1
          keep_firing_for: 20s
          labels:
            severity: warning
          annotations:
            summary: A stream or consumer lost settings that the guarantees need.
            description: Find out who changed it, and whether jobs were deleted meanwhile.
            runbook_url: http://127.0.0.1:9464/runbook#drift
        - alert: RenderRouterAbsent
          expr: absent(render_router_lead{farm="render"})
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: Prometheus scrapes no router of the farm render.
            description: No job is routed and no other alarm can fire. Check the routers and their logs.
            runbook_url: http://127.0.0.1:9464/runbook#no-router
        - alert: RenderRouterNoLead
          expr: max by (job, farm) (render_router_lead{farm="render"}) == 0
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: No scraped router of the farm render leads.
            description: No job is routed and no other alarm can fire. Check the routers and their logs.
            runbook_url: http://127.0.0.1:9464/runbook#no-router
