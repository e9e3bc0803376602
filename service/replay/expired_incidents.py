"""Incidents on record that no history holds, so that no change can be judged on them."""

from collections.abc import Collection, Sequence
from itertools import compress

from alertscore.core.inference.heuristics import EARLIEST_WARNING
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.overall import incidents_in
from alertscore.core.scoring.tables import NEAR_INCIDENT
from alertscore.core.times import LATEST
from alertscore.service.replay.rule_expectations import candidate_settings
from alertscore.service.replay.run import Run


def incidents_except(seen: Collection[str], window: Window, run: Run) -> list[Incident]:
    """The incidents that count in a window, other than those whose ids are `seen`."""
    record = run.scorer.inputs.record
    counted = compress(record.incidents.events, incidents_in(record, window))
    return [incident for incident in counted if incident.id not in seen]


def expired_for(rules: Sequence[Rule], seen: Collection[str], run: Run) -> list[Incident]:
    """The incidents in the range that these rules may have caught, except the ids in `seen`."""
    asked = Window(run.range.start or 0, run.range.end or run.scorer.at, closed=True)
    return [
        each for each in incidents_except(seen, asked, run) if may_have_caught(rules, each, run)
    ]


def may_have_caught(rules: Sequence[Rule], incident: Incident, run: Run) -> bool:
    """Whether the rules of one name may have caught an incident for which there are no samples.

    Not if the incident is only for other rules, or the stored alerts show that they stayed silent.
    """
    name, inputs = rules[0].name, run.scorer.inputs
    if incident.rules:
        covers = candidate_settings(run.scorer, name, rules, name).covers
        is_covered = (
            covers and inputs.record.responsible([], covers)[inputs.record.rows[incident.id]]
        )
        return name in incident.rules or bool(is_covered)
    known = inputs.rules.get(name)
    if known is None or known.since is None or known.since > incident.start - EARLIEST_WARNING:
        return True
    until = (incident.end or LATEST) + NEAR_INCIDENT
    if run.scorer.unread.meets(incident.start, until, run.scorer.at):
        return True
    alerts = inputs.alerts_of(name)
    return bool(((alerts.end >= incident.start) & (alerts.start <= until)).any())
