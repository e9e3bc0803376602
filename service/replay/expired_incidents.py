"""Incidents on record that no history holds, so that no change can be judged on them."""

from collections.abc import Collection
from itertools import compress

from alertscore.core.inference.heuristics import EARLIEST_WARNING
from alertscore.core.record.events import Incident
from alertscore.core.scoring.counts import Window, incidents_in
from alertscore.core.scoring.tables import NEAR_INCIDENT
from alertscore.core.times import LATEST
from alertscore.service.replay.run import Run


def unseen(seen: Collection[str], window: Window, run: Run) -> list[Incident]:
    """The incidents that count in a window, other than those whose ids are `seen`."""
    record = run.scorer.inputs.record
    counted = compress(record.incidents.events, incidents_in(record, window))
    return [incident for incident in counted if incident.id not in seen]


def unseen_by(name: str, seen: Collection[str], run: Run) -> list[Incident]:
    """The incidents in the range that a rule may have caught, other than those `seen`."""
    asked = Window(run.range.start or 0, run.range.end or run.scorer.at, closed=True)
    return [each for each in unseen(seen, asked, run) if may_have_caught(name, each, run)]


def may_have_caught(name: str, incident: Incident, run: Run) -> bool:
    """Whether a rule may have caught an incident for which there are no samples.

    Not if the incident names only other rules, or the stored alerts show that it stayed silent.
    """
    if incident.rules:
        return name in incident.rules
    inputs = run.scorer.inputs
    known = inputs.rules.get(name)
    if known is None or known.since is None or known.since > incident.start - EARLIEST_WARNING:
        return True
    alerts = inputs.alerts_of(name)
    until = (incident.end or LATEST) + NEAR_INCIDENT
    return bool(((alerts.end >= incident.start) & (alerts.start <= until)).any())
