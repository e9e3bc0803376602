"""The incidents that snapshots hold, each with the rules that were responsible for it."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace

from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import Case, Snapshot
from alertscore.core.scoring.matching import Role
from alertscore.service.scores.scorer import Scorer, implied_incidents
from alertscore.service.scores.timelines import Timeline, timelines_of


def cases_in(scorer: Scorer, snapshots: Sequence[Snapshot]) -> list[Case]:
    """Build a case for each incident in these snapshots. A stored case keeps its rules."""
    record = scorer.inputs.record
    incidents = [
        incident
        for incident in compress(record.incidents.events, ~record.incidents_in_maintenance)
        if any(snapshot.holds(incident) for snapshot in snapshots)
    ]
    lasting = scorer.without_retention()  # so that verdicts past the retention still count
    implied = [
        Case(incident, incident.rules, _firing_by_habit(lasting, incident))
        for incident in implied_incidents(lasting)
        if any(snapshot.holds(incident) for snapshot in snapshots)
    ]
    if not scorer.infers():
        return [*map(Case, incidents), *implied]
    timelines = timelines_of(scorer, [incident.id for incident in incidents])
    settled = {case.incident.id: case for snapshot in snapshots for case in snapshot.cases}
    return [
        replace(settled[incident.id], incident=incident)
        if incident.id in settled
        else Case(incident, *_parts_played(timelines[incident.id]))
        for incident in incidents
    ] + implied


def _parts_played(timeline: Timeline) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The rules that caught an incident or should have, and those that fired by chance."""
    parts = timeline.parts if timeline.status != "left_out" else []
    catching = {part.rule for part in parts if part.catches}
    missing = {silence.rule for silence in timeline.silences if silence.missed}
    by_chance = {part.rule for part in parts} - {part.rule for part in parts if part.belongs}
    # A rule that missed it and fired by chance is in neither list. As answering, its chance alert
    # would count as a catch, and as coinciding, a better version of it could never catch it.
    answering = catching | (missing - by_chance)
    coinciding = by_chance - missing - catching
    return tuple(sorted(answering)), tuple(sorted(coinciding))


def _firing_by_habit(scorer: Scorer, incident: Incident) -> tuple[str, ...]:
    """The rules whose alerts during an implied incident are all noise or routine."""
    rules = []
    for rule, alerts in scorer.inputs.alerts.items():
        is_near = (alerts.start <= (incident.end or scorer.at)) & (alerts.end >= incident.start)
        inferred = scorer.inference.infer(rule) if is_near.any() else None
        if inferred:
            roles = inferred.role[is_near[: len(inferred.role)]]
            if np.isin(roles, (Role.NOISE, Role.ROUTINE)).all():
                rules.append(rule)
    return tuple(sorted(rules))
