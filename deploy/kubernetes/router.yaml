apiVersion: apps/v1
kind: Deployment
metadata:
  name: render-router
spec:
  replicas: 2
  selector:
    matchLabels: { app: render-router }
  template:
    metadata:
      labels: { app: render-router }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: render-router }
      containers:
        - name: router
          image: render-router
          ports:
            - { name: http, containerPort: 9464 }
          envFrom:
            - configMapRef: { name: render-broker }
          env:
            - { name: NATS_USER, value: render-router }
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: render-passwords, key: RENDER_ROUTER_PASSWORD }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { cpu: "2", memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # No subPath: such a mount never sees an edit.
            - { name: routes, mountPath: /etc/render-router, readOnly: true }
            - { name: ca, mountPath: /etc/nats-ca, readOnly: true }
            - { name: index, mountPath: /var/cache/render-router }
      volumes:
        - name: index
          emptyDir: {}
        - name: routes
          configMap: { name: render-routes }
        - name: ca
          secret: { secretName: nats-ca }
---
apiVersion: v1
kind: Service
metadata:
  name: render-router
  labels: { app: render-router }
spec:
  selector: { app: render-router }
  ports:
    - { name: http, port: 9464, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: render-router
spec:
  minAvailable: 1
  selector:
    matchLabels: { app: render-router }
