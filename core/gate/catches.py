"""A rule's catches, how sound each is, and which new catch stands in for an old one."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, distinct
from alertscore.core.inference.heuristics import ABOUT_AS_LONG, TIME_TOLERANCE, UNLIKELY
from alertscore.core.inference.inferred import inference_of
from alertscore.core.labels import SUBJECT_LABELS, Labels, carries
from alertscore.core.record.events import Incident
from alertscore.core.rules.severity import is_as_severe
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.matching import IncidentOutcome, Judgement
from alertscore.core.scoring.subjects import NO_LABEL_MAP, OTHER, UNKNOWN, Subjects
from alertscore.core.times import Millis

Weakness = Literal["over", "other_subject", "chance", "lower_severity"]


class Catch(Struct, frozen=True, kw_only=True):
    """The first alert that one series of one rule raised for one incident."""

    incident: Incident
    rule: str
    at: Millis
    labels: Labels = {}  # the alert's
    is_own: bool = True  # the rule answers for the incident, and is no mere side effect of it
    is_over: bool = False  # all of the series' alerts had resolved when the incident began
    subject: int = UNKNOWN  # how its labels relate to the incident's
    chance: float = 0  # how likely it is that an unmatched firing as long comes as close by chance

    @property
    def is_credible(self) -> bool:
        return not self.is_over and self.chance <= UNLIKELY

    def weakness(self, old: "Catch") -> Weakness | None:
        """Why this catch cannot stand in for an old one, or None if it can."""
        if self.is_over and not old.is_over:
            return "over"
        if self.subject < old.subject or self._is_on_another_subject(old):
            return "other_subject"
        # Twice the old one's, since any edit moves the estimate a little.
        if self.chance > max(UNLIKELY, 2 * old.chance):
            return "chance"
        return None if is_as_severe(self.labels, old.labels) else "lower_severity"

    def _is_on_another_subject(self, old: "Catch") -> bool:
        """Whether two alerts are on different subjects, of which the incident names neither."""
        if self.subject != UNKNOWN or old.subject != UNKNOWN:
            return False
        named = {name: old.labels[name] for name in SUBJECT_LABELS if name in old.labels}
        if carries(self.labels, named):
            return False
        return bool(Subjects([named]).relations(self.labels)[0] <= UNKNOWN)


class WeakerCatch(Struct, frozen=True):
    """An incident now caught only by a weaker alert: the old catch, the best new one, and why."""

    before: Catch
    after: Catch
    weakness: Weakness


class MovedCatch(Struct, frozen=True):
    """A catch, and the one that stands in for it at another time."""

    before: Catch
    after: Catch

    @property
    def delay(self) -> Millis:
        return self.after.at - self.before.at


def by_incident(catches: Iterable[Catch]) -> dict[str, list[Catch]]:
    """The catches of each incident, by its id. Both are in order of time."""
    grouped: dict[str, list[Catch]] = {}
    for catch in sorted(catches, key=lambda catch: (catch.at, catch.rule)):
        grouped.setdefault(catch.incident.id, []).append(catch)
    return grouped


def first_catches(catches: Iterable[Catch]) -> dict[str, Catch]:
    """The earliest catch of each incident, by the incident's id, in order of time."""
    return {key: of_incident[0] for key, of_incident in by_incident(catches).items()}


def stand_ins(
    old: Sequence[Catch], new: Sequence[Catch]
) -> tuple[WeakerCatch | None, MovedCatch | None]:
    """Match one incident's old catches with new ones that are as good.

    Returns the first old catch that has no match, and the match that is most delayed. Old catches
    that were already over, due to chance or on another subject are skipped if there is a better.
    """
    credible = [catch for catch in old if catch.is_credible] or old[:1]
    on_subject = [catch for catch in credible if catch.subject != OTHER]
    weakened, moves = None, []
    for catch in on_subject or credible:
        stand_in = next((other for other in new if other.weakness(catch) is None), None)
        if stand_in:
            moves.append(MovedCatch(catch, stand_in))
        elif weakened is None:
            nearest = min(new, key=lambda other: (other.is_over, -other.subject, other.chance))
            weakened = WeakerCatch(catch, nearest, nearest.weakness(catch) or "chance")
    latest = max(moves, key=lambda moved: moved.delay, default=None)
    if latest and latest.delay <= 0:  # nothing is later, so show how the first alert moved
        latest = moves[0]
    return weakened, latest if latest and latest.delay else None


def counting(judgement: Judgement, window: Window) -> Flags:
    """Flag the incidents that count for any rule: in the window, and not in maintenance."""
    return window.holds(judgement.incident_start) & judgement.outside_maintenance


def catches_of(judgement: Judgement, window: Window, observed: Millis = 0) -> list[Catch]:
    """For each incident in the window, the first alert of every series that matched it.

    `observed` is for how long the rule was replayed, if not for the whole window.
    """
    alerts = judgement.alerts
    observed = observed or max(1, window.end - window.start)
    inferred = inference_of(judgement)
    label_map = inferred.context.label_map if inferred else NO_LABEL_MAP
    is_caught = counting(judgement, window) & (judgement.first_alert >= 0)
    coincidences = _Coincidences(judgement, observed)
    catches = []
    for incident_row, rows in judgement.agreeing.where(judgement.is_eligible, is_caught).partners():
        incident = judgement.incident(incident_row)
        subjects = Subjects([incident.labels], label_map, judgement.settings.ignore_labels)
        starts = alerts.start[rows]
        in_time = starts >= judgement.match_from[incident_row]
        in_time &= starts <= judgement.match_until[incident_row]
        matching = np.sort(rows[in_time])
        # With inference a rule answers for whatever it catches.
        is_own = inferred is not None or (
            judgement.incident_outcome[incident_row] == IncidentOutcome.CAUGHT
        )
        for series in distinct(alerts.series[matching]):
            series_rows = matching[alerts.series[matching] == series]
            labels = alerts.labels(int(series_rows[0]))
            catch = Catch(
                incident=incident,
                rule=alerts.rule,
                at=int(alerts.start[series_rows[0]]),
                labels=labels,
                is_own=bool(is_own),
                is_over=bool(judgement.alert_end[series_rows].max() < incident.start),
                subject=int(subjects.relations(labels)[0]),
                chance=min(coincidences.chance_of(row, incident) for row in series_rows.tolist()),
            )
            catches.append(catch)
    return sorted(catches, key=lambda catch: (catch.incident.start, catch.at))


class _Coincidences:
    """How easily a rule's alerts that belong to no incident could meet one by chance."""

    def __init__(self, judgement: Judgement, observed: Millis) -> None:
        self._alerts = judgement.alerts
        self._lengths = judgement.alert_end - judgement.alerts.start
        self._observed = observed
        self._series = self._alerts.series[judgement.is_unmatched]
        self._unmatched_lengths = self._lengths[judgement.is_unmatched]

    def chance_of(self, row: int, incident: Incident) -> float:
        """The chance that an unmatched firing like this alert starts as near the incident.

        Only firings of the same series that are about as long count.
        """
        is_as_long = self._unmatched_lengths >= ABOUT_AS_LONG * self._lengths[row]
        alike = int((is_as_long & (self._series == self._alerts.series[row])).sum())
        distance = max(abs(int(self._alerts.start[row]) - incident.start), TIME_TOLERANCE)
        return 1 - math.exp(-alike * 2 * distance / self._observed)
