"""Incidents on record that no history holds, so that no change can be judged on them."""

from collections.abc import Collection
from itertools import compress

from alertscore.core.inference.heuristics import DISTURBED_AFTER, EARLIEST_WARNING
from alertscore.core.record.events import Incident
from alertscore.core.scoring.counts import Window, incidents_in
from alertscore.core.times import LATEST
from alertscore.service.replay.run import Run


def unseen_by(name: str, seen: Collection[str], run: Run) -> list[Incident]:
    """The incidents in the range that a rule may have caught, other than those `seen`."""
    record = run.scorer.inputs.record
    asked = Window(run.range.start or 0, run.range.end or run.scorer.at, closed=True)
    counts = incidents_in(record, asked)
    return [
        incident
        for incident in compress(record.incidents.events, counts)
        if incident.id not in seen and may_have_caught(name, incident, run)
    ]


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
    until = (incident.end or LATEST) + DISTURBED_AFTER
    return bool(((alerts.end >= incident.start) & (alerts.start <= until)).any())
