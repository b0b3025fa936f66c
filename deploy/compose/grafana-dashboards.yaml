apiVersion: 1
providers:
  - name: render-router
    folder: Render farm
    type: file
    options:
      path: /etc/grafana/dashboards
