# A whole farm on one machine. Run ./prepare once, and then `docker compose up --build`.
name: render-farm

x-router: &router
  build: ../..
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  stop_grace_period: 20s
  depends_on: [nats]
  volumes: [./config:/etc/render-router:ro, index:/var/cache/render-router]
  environment:
    NATS_URL: nats://nats:4222
    NATS_USER: render-router
    NATS_PASSWORD: ${RENDER_ROUTER_PASSWORD:?run ./prepare}

services:
  nats:
    image: nats:2.15
    restart: unless-stopped
    command: [--config, /etc/nats/nats.conf]
    ports: ["127.0.0.1:4222:4222"]
    env_file: [.env]
    volumes:
      - ./nats.conf:/etc/nats/nats.conf:ro
      - ./config:/etc/nats/config:ro
      - nats:/data

  router-1:
    <<: *router
    ports: ["127.0.0.1:9464:9464"]

  router-2:
    <<: *router
    ports: ["127.0.0.1:9465:9464"]

  prometheus:
    image: prom/prometheus:v3.14.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../generated/alerts/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.34.0
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes: [./alertmanager.yaml:/etc/alertmanager/alertmanager.yml:ro]

  grafana:
    image: grafana/grafana:13.2.3
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./prepare}
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/render-router.yaml:ro
      - ./config/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  index:
  nats:
  prometheus:
  grafana:
