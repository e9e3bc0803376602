apiVersion: 1
providers:
  - name: alertscore
    folder: alertscore
    type: file
    options:
      path: /etc/grafana/alertscore
