apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: render
resources:
  - kubernetes/router.yaml
  - kubernetes/gpu-pool.yaml
  - kubernetes/service-monitor.yaml
  - generated/kubernetes/prometheus-rule.yaml
configMapGenerator:
  - name: render-routes
    files: [generated/kubernetes/routes.yaml]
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
