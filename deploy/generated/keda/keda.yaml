# Written by `render-router generate keda`.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: render-thumbnails-worker
spec:
  scaleTargetRef:
    name: render-thumbnails-worker
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 10
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: (sum by () (max by (stream, priority) (render_router_stream_waiting_jobs{farm="render", stream="render-thumbnails"})) + sum by () (max by (stream, priority) (render_router_stream_retrying_jobs{farm="render", stream="render-thumbnails"}))) * (1 - max by () (render_router_stream_paused{farm="render", stream="render-thumbnails"})) + sum by () (max by (stream) (render_router_stream_running_jobs{farm="render", stream="render-thumbnails"}))
        threshold: "1"
        ignoreNullValues: "false"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: render-print-worker
spec:
  scaleTargetRef:
    name: render-print-worker
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 10
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: (sum by () (max by (stream, priority) (render_router_stream_waiting_jobs{farm="render", stream="render-print"})) + sum by () (max by (stream, priority) (render_router_stream_retrying_jobs{farm="render", stream="render-print"}))) * (1 - max by () (render_router_stream_paused{farm="render", stream="render-print"})) + sum by () (max by (stream) (render_router_stream_running_jobs{farm="render", stream="render-print"}))
        threshold: "1"
        ignoreNullValues: "false"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: render-gpu-xl-worker
spec:
  scaleTargetRef:
    name: render-gpu-xl-worker
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 10
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: (sum by () (max by (stream, priority) (render_router_stream_waiting_jobs{farm="render", stream="render-gpu-xl"})) + sum by () (max by (stream, priority) (render_router_stream_retrying_jobs{farm="render", stream="render-gpu-xl"}))) * (1 - max by () (render_router_stream_paused{farm="render", stream="render-gpu-xl"})) + sum by () (max by (stream) (render_router_stream_running_jobs{farm="render", stream="render-gpu-xl"}))
        threshold: "1"
        ignoreNullValues: "false"
