"""What only the metrics can show. It is stored, because they expire."""

from msgspec import Struct

from alertscore.core.labels import Labels
from alertscore.core.record.events import Incident
from alertscore.core.times import LATEST, Millis


class NearMiss(Struct, frozen=True):
    """One series of one rule saw an incident, and did not fire."""

    rule: str
    labels: Labels
    reason: str
    threshold: float | None = None
    values: tuple[float | None, ...] = ()  # across the incident, thinned for drawing


class IncidentEvidence(Struct, frozen=True):
    """What the rules' series did during one incident."""

    start: Millis
    end: Millis
    searched: bool  # False if the metrics had expired, or the server was down too
    near_misses: tuple[NearMiss, ...] = ()
    skipped: tuple[str, ...] = ()  # rules that were too large, or that the server refused

    def fits(self, incident: Incident) -> bool:
        """Whether this evidence still overlaps the incident, which may have been edited since."""
        return incident.start < self.end and self.start < (incident.end or LATEST) + 1


class RuleEvidence(Struct, frozen=True):
    """What the metrics show about one rule, apart from any incident."""

    at: Millis
    exprs: tuple[str, ...]  # the rule's expressions at the time
    dead: tuple[str, ...] = ()  # the selectors that keep it from ever firing
    nearest: str = ""  # a sentence on the most similar series that exist
    counts_down: bool = False
    instead: str = ""  # the first dead selector, corrected to match those series
