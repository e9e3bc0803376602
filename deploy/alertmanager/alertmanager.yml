templates: ["*.tmpl"]

route:
  receiver: people
  routes:
    # A copy of everything, ungrouped and at once, because grouping drops short firings.
    - receiver: alertscore
      continue: true
      group_by: ["..."]
      group_wait: 0s
      group_interval: 10s
      repeat_interval: 4h # an alert that is not mentioned for a day is taken to be over
    - receiver: people

receivers:
  - name: people # add your own notifications here
  - name: alertscore
    webhook_configs:
      - url: http://alertscore:9877/webhooks/alertmanager
        http_config:
          authorization: {credentials_file: /run/secrets/token}
