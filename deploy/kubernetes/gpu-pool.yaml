# An example pool. It names no replica count, so that KEDA can set it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: render-print-worker
spec:
  selector:
    matchLabels: { app: render-print-worker }
  template:
    metadata:
      labels: { app: render-print-worker }
    spec:
      automountServiceAccountToken: false
      # The stream's timeout and a little more, so that scaling down lets a render finish.
      terminationGracePeriodSeconds: 3700
      # An init process, which reaps what a render leaves behind.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
      nodeSelector:
        # Label the nodes whose cards have 48 GB.
        render-pool: print
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: worker
          # Your own image, with Blender and render-router in it.
          image: render-worker
          command: [render-router, work, render-print, --has, vram_gb=48, --]
          args: [blender, -b, "{scene}", -f, "{frame}"]
          envFrom:
            - configMapRef: { name: render-broker }
          env:
            - { name: NATS_USER, value: render-pool-render-print }
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: render-passwords, key: RENDER_POOL_RENDER_PRINT_PASSWORD }
          resources:
            requests: { cpu: "4", memory: 32Gi }
            limits: { memory: 64Gi, nvidia.com/gpu: 1 }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: ca, mountPath: /etc/nats-ca, readOnly: true }
      volumes:
        - name: ca
          secret: { secretName: nats-ca }
