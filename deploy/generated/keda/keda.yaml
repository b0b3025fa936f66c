# Written by `render-router generate keda`. Set serverAddress, maxReplicaCount, and threshold: the slots of one pod.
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
        serverAddress: http://prometheus-operated:9090
        query: sum(max without (instance, pod) (render_router_stream_waiting_jobs{stream="render-thumbnails"})) + sum(max without (instance, pod) (render_router_stream_running_jobs{stream="render-thumbnails"})) + sum(max without (instance, pod) (render_router_stream_retrying_jobs{stream="render-thumbnails"}))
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
        serverAddress: http://prometheus-operated:9090
        query: sum(max without (instance, pod) (render_router_stream_waiting_jobs{stream="render-print"})) + sum(max without (instance, pod) (render_router_stream_running_jobs{stream="render-print"})) + sum(max without (instance, pod) (render_router_stream_retrying_jobs{stream="render-print"}))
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
        serverAddress: http://prometheus-operated:9090
        query: sum(max without (instance, pod) (render_router_stream_waiting_jobs{stream="render-gpu-xl"})) + sum(max without (instance, pod) (render_router_stream_running_jobs{stream="render-gpu-xl"})) + sum(max without (instance, pod) (render_router_stream_retrying_jobs{stream="render-gpu-xl"}))
        threshold: "1"
        ignoreNullValues: "false"
