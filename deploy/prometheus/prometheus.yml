global:
  scrape_interval: 30s

rule_files: ["*.rules.yml"]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]
    - static_configs: [{targets: ["alertscore:9877"]}]
      authorization: {credentials_file: /run/secrets/token}

scrape_configs:
  - job_name: alertscore
    static_configs: [{targets: ["alertscore:9877"]}]
  - job_name: prometheus
    static_configs: [{targets: ["localhost:9090"]}]
