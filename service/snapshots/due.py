"""Which incidents need a snapshot, and which time around each."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from alertscore.core.inference.heuristics import EARLIEST_WARNING, TIME_TOLERANCE
from alertscore.core.inference.questions import Suggestion
from alertscore.core.labels import Labels
from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import LONGEST, Snapshot
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.times import DAY, HOUR, LATEST, Millis, describe_duration
from alertscore.service.history import SCRAPE_LAG
from alertscore.service.scores.scorer import Scorer, implied_incidents

BEFORE = 2 * HOUR
AFTER = HOUR
WARNINGS = DAY  # how long before an incident the rules' own metrics can be replayed


class SnapshotRequest(Struct, frozen=True):
    title: str
    start: Millis
    end: Millis
    rules_from: Millis  # the loaded rules' alerts must be exact from here on
    subject: Labels = {}
    by_hand: bool = False


def title_of_range(window: Window) -> str:
    return f"{describe_duration(window.end - window.start)}, taken by hand"


def incidents_to_keep(scorer: Scorer, suggestions: Iterable[Suggestion]) -> list[Incident]:
    """The incidents that deserve a snapshot: recorded, implied and suggested, each newest first."""
    suggested = [
        Incident(
            title=f"suggested: {suggestion.fired}",
            start=suggestion.start,
            end=suggestion.end,
            labels=suggestion.labels,
        )
        for suggestion in suggestions
    ]
    return [
        *scorer.inputs.record.incidents.events[::-1],
        *implied_incidents(scorer)[::-1],
        *suggested,
    ]


def missing(
    incidents: Iterable[Incident], held: Sequence[Snapshot], since: Millis, now: Millis
) -> list[Incident]:
    """The incidents that ended after `since` and that no snapshot covers.

    One that has just ended is due at once, and again when the hour after it has passed.
    """
    due = []
    for incident in incidents:
        end = min(incident.end or LATEST, incident.start + LONGEST)
        if end <= since or now < end + SCRAPE_LAG:
            continue
        if end + AFTER + SCRAPE_LAG <= now:
            end += AFTER
        is_covered = any(
            snapshot.start <= incident.start - BEFORE
            and end <= snapshot.end
            and (not snapshot.left_out or snapshot.subject == incident.labels)
            for snapshot in held
        )
        if not is_covered:
            due.append(incident)
    return due


def wanted_for(incident: Incident, inputs: ScoringInputs, now: Millis) -> SnapshotRequest:
    """What to keep for an incident. The rules' metrics reach back past any alert that warned."""
    began = incident.start
    warned = [began - WARNINGS]
    for alerts in inputs.alerts.values():
        standing = (alerts.start >= began - EARLIEST_WARNING) & (
            alerts.end >= began - TIME_TOLERANCE
        )
        if standing.any():
            warned.append(int(alerts.start[standing][0]) - HOUR)
    end = min(incident.end or LATEST, began + LONGEST) + AFTER
    return SnapshotRequest(
        incident.name,
        max(0, began - BEFORE),
        min(end, now - SCRAPE_LAG),
        min(warned),
        incident.labels,
    )
