# Values for NATS's Helm chart: three nodes with TLS, the generated users, and every write synced.
fullnameOverride: nats
tlsCA: { enabled: true, secretName: nats-ca }
config:
  nats:
    tls: { enabled: true, secretName: nats-tls }
  cluster:
    enabled: true
    # Nodes prove themselves to each other by certificate. Let the CA sign nothing but the nodes'.
    tls: { enabled: true, secretName: nats-tls }
  jetstream:
    enabled: true
    fileStore: { pvc: { size: 20Gi } }
    merge: { sync_interval: always }
  merge:
    accounts:
      $include: ../render-users/accounts.conf
      RENDER:
        $include: ../render-users/users.conf
        # All three copies count. The storage alarm watches this limit.
        jetstream: { max_file: << 50GB >> }
container:
  image: { tag: 2.15-alpine }
  merge:
    envFrom: [{ secretRef: { name: render-passwords } }]
    securityContext: &confined
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }
  patch:
    - { op: add, path: /volumeMounts/-, value: { name: users, mountPath: /etc/render-users } }
reloader:
  merge: { securityContext: *confined }
podTemplate:
  topologySpreadConstraints:
    kubernetes.io/hostname: { maxSkew: 1, whenUnsatisfiable: DoNotSchedule }
  merge:
    spec:
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: { type: RuntimeDefault } }
  patch:
    - { op: add, path: /spec/volumes/-, value: { name: users, configMap: { name: render-users } } }
natsBox: { enabled: false }
