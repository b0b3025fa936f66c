# Written by `render-router generate kubernetes`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: render-thumbnails-worker
  labels:
    app.kubernetes.io/component: worker
spec:
  selector:
    matchLabels:
      app: render-thumbnails-worker
  template:
    metadata:
      labels:
        app: render-thumbnails-worker
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 420
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: render-worker
          command:
            - render-router
            - work
            - render-thumbnails
            - --namespace
            - render
            - --host
            - $(NODE_NAME)
            - --
          envFrom:
            - configMapRef:
                name: render-broker
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NATS_USER
              value: render-pool-render-thumbnails
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: render-passwords
                  key: RENDER_POOL_RENDER_THUMBNAILS_PASSWORD
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
          volumeMounts:
            - name: ca
              mountPath: /etc/nats-ca
              readOnly: true
      volumes:
        - name: ca
          secret:
            secretName: nats-ca
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: render-print-worker
  labels:
    app.kubernetes.io/component: worker
spec:
  selector:
    matchLabels:
      app: render-print-worker
  template:
    metadata:
      labels:
        app: render-print-worker
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 3720
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        render-pool: render-print-worker
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: worker
          image: render-worker
          command:
            - render-router
            - work
            - render-print
            - --namespace
            - render
            - --host
            - $(NODE_NAME)
            - --has
            - vram_gb=48
            - --
          envFrom:
            - configMapRef:
                name: render-broker
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NATS_USER
              value: render-pool-render-print
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: render-passwords
                  key: RENDER_POOL_RENDER_PRINT_PASSWORD
          resources:
            limits:
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
          volumeMounts:
            - name: ca
              mountPath: /etc/nats-ca
              readOnly: true
      volumes:
        - name: ca
          secret:
            secretName: nats-ca
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: render-gpu-xl-worker
  labels:
    app.kubernetes.io/component: worker
spec:
  selector:
    matchLabels:
      app: render-gpu-xl-worker
  template:
    metadata:
      labels:
        app: render-gpu-xl-worker
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 14520
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        render-pool: render-gpu-xl-worker
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: worker
          image: render-worker
          command:
            - render-router
            - work
            - render-gpu-xl
            - --namespace
            - render
            - --host
            - $(NODE_NAME)
            - --has
            - vram_gb=80
            - --
          envFrom:
            - configMapRef:
                name: render-broker
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NATS_USER
              value: render-pool-render-gpu-xl
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: render-passwords
                  key: RENDER_POOL_RENDER_GPU_XL_PASSWORD
          resources:
            limits:
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
          volumeMounts:
            - name: ca
              mountPath: /etc/nats-ca
              readOnly: true
      volumes:
        - name: ca
          secret:
            secretName: nats-ca
