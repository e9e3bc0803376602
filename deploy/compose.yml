# It does not start until secrets/token and secrets/grafana_password exist: see docs/deployment.md.
services:
  alertscore:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      ALERTSCORE_TOKEN_FILE: /run/secrets/token
      ALERTSCORE_PROMETHEUS__URL: http://prometheus:9090
      ALERTSCORE_ALERTMANAGER__URL: http://alertmanager:9093
    secrets: [token]
    ports: ["127.0.0.1:9877:9877"]
    volumes: ["alertscore:/data"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [token]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    secrets: [token]
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
    secrets: [grafana_password]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/alertscore:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  token: {file: ./secrets/token}
  grafana_password: {file: ./secrets/grafana_password}

volumes:
  alertscore:
  prometheus:
  alertmanager:
  grafana:
