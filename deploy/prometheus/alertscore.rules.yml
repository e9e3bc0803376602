# Alerts about the quality of other alerts. They are for a ticket or a chat room, not a pager.
groups:
  - name: alertscore
    rules:
      - alert: AlertRuleTurnedNoisy
        # The top of the interval, so that two bad alerts are not yet a verdict.
        expr: max by (rule) (alertscore_precision_bound_ratio{window="7d", bound="upper"}) < 0.5
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Most of this week's {{ $labels.rule }} alerts were false alarms."

      - alert: IncidentNobodyCaught
        expr: max(alertscore_incidents{window="1d", outcome="uncaught"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "No alert fired for {{ $value }} of the last day's incidents."

      - alert: RuleChangeLostIncident
        expr: max by (rule) (alertscore_change_lost_incidents) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} missed an incident that it would have caught before it was changed."

      - alert: NewHoleInAlerting
        # It compares with the week before, so the holes that were there at the start stay silent.
        expr: |
          max by (failure) (alertscore_holes{failure!="past_incident"})
          > max by (failure) (max_over_time(alertscore_holes[6d] offset 1d))
        labels: {severity: info}
        annotations:
          summary: "In a simulation, nobody is told of {{ $labels.failure }} in more places than before."

      - alert: AlertSourceGoneQuiet
        # Counters, not the time of the last event, which a restart forgets.
        expr: |
          sum by (source) (increase(alertscore_events_taken_total{source!="api"}[7d])) == 0
          and sum by (source) (increase(alertscore_events_taken_total[7d] offset 7d)) >= 7
        labels: {severity: info}
        annotations:
          summary: "Nothing has come from {{ $labels.source }} for a week, after a busy one."

      - alert: AlertscoreFailing
        expr: |
          max by (task) (increase(alertscore_job_failures_total[10m])) > 0
          or min(alertscore_store_up) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Scores are falling behind; see alertscore's log."
