"""Which stretches of time should be in a snapshot and are not yet."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from alertscore.core.attribution.pairs import EARLIEST_WARNING
from alertscore.core.attribution.spells import TIME_TOLERANCE
from alertscore.core.attribution.suggestions import Suggestion
from alertscore.core.labels import Labels
from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import LONGEST, Snapshot
from alertscore.core.replay.grid import Grid
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.times import DAY, HOUR, LATEST, MINUTE, Millis
from alertscore.service.config import Config
from alertscore.service.history import History

BEFORE, AFTER = 2 * HOUR, HOUR
WARNINGS = DAY  # how long before an incident the rules' own metrics can be replayed

LAG = MINUTE  # lets the last scrapes land


@dataclass(frozen=True, slots=True)
class Wanted:
    title: str
    start: Millis
    end: Millis
    rules_from: Millis  # the loaded rules' alerts must be exact from here on
    subject: Labels = field(default_factory=dict)
    by_hand: bool = False


def occasions_to_keep(inputs: ScoringInputs, suggestions: Iterable[Suggestion]) -> list[Incident]:
    """Recorded incidents first, then suggested ones, and of each the newest first."""
    suggested = [
        Incident(title=f"suggested: {s.fired}", start=s.start, end=s.end, labels=s.labels)
        for s in suggestions
    ]
    return [*inputs.record.incidents.events[::-1], *suggested]


def missing(
    incidents: Iterable[Incident], held: Sequence[Snapshot], since: Millis, now: Millis
) -> list[Incident]:
    """One that has just ended is taken at once, and widened when the hour after it has passed."""
    found = []
    for incident in incidents:
        end = min(incident.end or LATEST, incident.start + LONGEST)
        if end + LAG <= now and end > since:
            start, end = incident.start - BEFORE, end + AFTER * (end + AFTER + LAG <= now)
            if not any(
                s.start <= start
                and end <= s.end
                and (not s.left_out or s.subject == incident.labels)
                for s in held
            ):
                found.append(incident)
    return found


def wanted_for(incident: Incident, inputs: ScoringInputs, now: Millis) -> Wanted:
    began = incident.start
    warned = [began - WARNINGS]
    for alerts in inputs.alerts.values():
        standing = (alerts.start >= began - EARLIEST_WARNING) & (
            alerts.end >= began - TIME_TOLERANCE
        )
        warned += (alerts.start[standing][:1] - HOUR).tolist()
    end = min(incident.end or LATEST, began + LONGEST) + AFTER
    return Wanted(
        incident.name, max(0, began - BEFORE), min(end, now - LAG), min(warned), incident.labels
    )


def kept_since(history: History, config: Config, now: Millis) -> Millis:
    """Where the server's samples begin, or 0 if that is not known."""
    grid = Grid.within(max(0, now - max(config.prometheus.backfill, DAY)), now, MINUTE)
    extent = history.extent(None, grid)
    return extent.time(extent.first) if extent and extent.first > grid.first else 0
