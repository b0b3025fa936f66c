apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: render-router
spec:
  selector:
    matchLabels: { app: render-router }
  endpoints:
    - { port: http, interval: 2s, scrapeTimeout: 2s }
