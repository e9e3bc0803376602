"""What a rule set did in a replay, reduced to what a comparison needs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from alertscore.core.arrays import Flags
from alertscore.core.labels import Labels
from alertscore.core.notify.notifications import Notified
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.listing import Listing
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.tables import NOISE, AlertTable
from alertscore.core.scoring.windows import Window
from alertscore.core.times import Millis


@dataclass(frozen=True, slots=True, kw_only=True)
class Catch:
    """The first alert that one series of one rule raised for one incident."""

    incident: Incident
    rule: str
    at: Millis
    labels: Labels = field(default_factory=dict)  # the alert's
    is_own: bool = True  # the rule answers for the incident, and is no mere side effect of it


@dataclass(frozen=True, kw_only=True)
class RuleOutcome:
    """What the rules of one name did, over all segments of the history."""

    name: str
    rules: Sequence[Rule] = ()  # none if this side has no such rule, and so is silent
    catches: Sequence[Catch] = ()
    judged: frozenset[str] = frozenset()  # the ids of the incidents that it could be judged on
    unjudged: Mapping[str, str] = field(default_factory=dict)  # the others' ids, with the reasons
    in_range: Listing | None = None  # its alerts on unbroken history
    protected: AlertTable | None = None  # those of them that the next version must keep
    false_pages: float = 0
    problem: str | None = None  # why some segment could not be replayed at all
    dead: str | None = None  # why it can never fire


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One side of a change. A renamed rule stands under its new name on both sides."""

    rules: Mapping[str, RuleOutcome]
    notified: Notified | None = None  # if Alertmanager's routes are known
    unread: Mapping[str, str] = field(default_factory=dict)  # files left out, with the reasons

    @property
    def catches(self) -> list[Catch]:
        return [catch for rule in self.rules.values() for catch in rule.catches]


def first_catches(catches: Iterable[Catch]) -> dict[str, Catch]:
    """The earliest catch of each incident, by the incident's id, in order of time."""
    first: dict[str, Catch] = {}
    for catch in sorted(catches, key=lambda catch: (catch.at, catch.rule)):
        first.setdefault(catch.incident.id, catch)
    return first


def counting(judgement: Judgement, window: Window) -> Flags:
    """Which incidents anything is expected to catch, whichever rule answers for them."""
    counts = window.holds(judgement.incident_start)
    counts[: judgement.recorded] &= ~judgement.record.incidents_in_maintenance
    return counts


def catches_of(judgement: Judgement, window: Window) -> list[Catch]:
    """For each incident in the window, the first alert of every series that matched it."""
    alerts = judgement.alerts
    is_caught = counting(judgement, window) & (judgement.first_alert >= 0)
    is_eligible = (judgement.alert_outcome != AlertOutcome.LEFT_OUT) & (alerts.verdict != NOISE)
    catches = []
    for incident_row, rows in judgement.agreeing.where(is_eligible, is_caught).partners():
        starts = alerts.start[rows]
        in_time = starts >= judgement.match_from[incident_row]
        in_time &= starts <= judgement.match_until[incident_row]
        matching = np.sort(rows[in_time])
        _, firsts = np.unique(alerts.series[matching], return_index=True)
        # With inference a rule answers for whatever it catches.
        is_own = judgement.attribution is not None or (
            judgement.incident_outcome[incident_row] == IncidentOutcome.CAUGHT
        )
        catches += [
            Catch(
                incident=judgement.incident(incident_row),
                rule=alerts.rule,
                at=int(alerts.start[row]),
                labels=alerts.labels(row),
                is_own=bool(is_own),
            )
            for row in matching[firsts].tolist()
        ]
    return sorted(catches, key=lambda catch: (catch.incident.start, catch.at))
