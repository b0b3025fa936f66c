apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: render
resources:
  - kubernetes/namespace.yaml
  - kubernetes/router.yaml
  - kubernetes/service-monitor.yaml
  - generated/kubernetes/pools.yaml
  - generated/kubernetes/prometheus-rule.yaml
  - generated/kubernetes/dashboards.yaml
  # Without KEDA, leave this out and scale the pools by hand.
  - generated/keda/keda.yaml
labels:
  # kube-prometheus-stack takes only rules and monitors that name its Helm release.
  - pairs: { release: kube-prometheus-stack }
patches:
  - path: kubernetes/pool-patch.yaml
    target: { kind: Deployment, labelSelector: app.kubernetes.io/component=worker }
configMapGenerator:
  - name: render-routes
    files: [generated/kubernetes/routes.yaml]
  - name: render-users
    files: [generated/permissions/users.conf, generated/permissions/accounts.conf]
  - name: render-broker
    literals:
      - NATS_URL=tls://nats:4222
      - NATS_CA=/etc/nats-ca/ca.crt
generatorOptions:
  # With a stable name, an edit reaches the running routers and restarts none.
  disableNameSuffixHash: true
images:
  # Set newName to where you pushed the image of the Dockerfile.
  - name: render-router
    newTag: 0.1.0
  # Your own image, with the renderer and render-router in it.
  - name: render-worker
    newTag: 0.1.0
