# promtool test rules alertscore.test.yml
rule_files: [alertscore.rules.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'alertscore_precision_bound_ratio{rule="Noisy", window="7d", bound="upper"}', values: 0.3x20}
      - {series: 'alertscore_precision_bound_ratio{rule="Unsure", window="7d", bound="upper"}', values: 0.66x20}
      - {series: 'alertscore_precision_bound_ratio{rule="Unsure", window="7d", bound="lower"}', values: 0x20}
      - {series: 'alertscore_incidents{window="1d", outcome="uncaught"}', values: 0x10 2x10}
      - {series: 'alertscore_job_failures_total{task="signal"}', values: 0+5x20}
      - {series: 'alertscore_job_failures_total{task="scoring"}', values: 0 1x20}
    alert_rule_test:
      - {eval_time: 30m, alertname: AlertRuleTurnedNoisy, exp_alerts: []}
      - eval_time: 70m
        alertname: AlertRuleTurnedNoisy
        exp_alerts:
          - exp_labels: {rule: Noisy, severity: info}
            exp_annotations: {summary: "Most of this week's Noisy alerts were false alarms."}
      - {eval_time: 30m, alertname: IncidentNobodyCaught, exp_alerts: []}
      - eval_time: 70m
        alertname: IncidentNobodyCaught
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No alert fired for 2 of the last day's incidents."}
      - eval_time: 70m
        alertname: AlertscoreFailing
        exp_alerts:
          - exp_labels: {task: signal, severity: warning}
            exp_annotations: {summary: "Scores are falling behind; see alertscore's log."}

  - interval: 12h
    input_series:
      - {series: 'alertscore_events_taken_total{source="grafana"}', values: 0+2x13 26x16}
      - {series: 'alertscore_events_taken_total{source="monitor"}', values: 0+2x30}
      - {series: 'alertscore_events_taken_total{source="pagerduty"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 10d, alertname: AlertSourceGoneQuiet, exp_alerts: []}
      - eval_time: 14d
        alertname: AlertSourceGoneQuiet
        exp_alerts:
          - exp_labels: {source: grafana, severity: info}
            exp_annotations: {summary: "Nothing has come from grafana for a week, after a busy one."}

  - interval: 5m
    input_series:
      - {series: 'alertscore_holes{failure="target_down"}', values: 0x400 2x400}
      - {series: 'alertscore_holes{failure="job_gone"}', values: 4x800}
    alert_rule_test:
      - {eval_time: 30h, alertname: NewHoleInAlerting, exp_alerts: []}
      - eval_time: 36h
        alertname: NewHoleInAlerting
        exp_alerts:
          - exp_labels: {failure: target_down, severity: info}
            exp_annotations: {summary: "In a simulation, nobody is told of target_down in more places than before."}
      - {eval_time: 60h, alertname: NewHoleInAlerting, exp_alerts: []}

  - interval: 5m
    input_series:
      - {series: 'alertscore_change_lost_incidents{rule="HighCpu"}', values: 0x10 1x10}
    alert_rule_test:
      - {eval_time: 30m, alertname: RuleChangeLostIncident, exp_alerts: []}
      - eval_time: 90m
        alertname: RuleChangeLostIncident
        exp_alerts:
          - exp_labels: {rule: HighCpu, severity: warning}
            exp_annotations: {summary: "HighCpu missed an incident that it would have caught before it was changed."}
