"""What a rule set did in a replay, reduced to what a comparison needs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.alertmanager.notifications import NotificationReport
from alertscore.core.arrays import Flags, distinct
from alertscore.core.drills.results import DrillResults
from alertscore.core.inference.heuristics import (
    ABOUT_AS_LONG,
    STUCK,
    STUCK_SHARE_OF_HISTORY,
    TIME_TOLERANCE,
    UNLIKELY,
)
from alertscore.core.inference.roles import inference_of
from alertscore.core.inference.subjects import OTHER, UNKNOWN, Subjects
from alertscore.core.labels import SUBJECT_LABELS, LabelKey, Labels, carries, label_key, without
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.severity import is_as_severe
from alertscore.core.scoring.counts import Window, count
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.reasons import Listing
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import Millis

Obstacle = Literal[
    "error",  # it could not be run, so nothing is known
    "invalid",  # the server cannot parse it, so it can never have fired
    "no_metrics",  # it is sound, but none of its metrics exists
    "no_data",  # the history lacks the samples that one incident needs
]

Weakness = Literal["over", "other_subject", "chance", "lower_severity"]


class Unjudged(Struct, frozen=True):
    reason: str
    obstacle: Obstacle = "error"
    # What the user can do. For an incident, None if the rule is known not to have caught it.
    remedy: str | None = None
    incident: Incident | None = None


class Catch(Struct, frozen=True, kw_only=True):
    """The first alert that one series of one rule raised for one incident."""

    incident: Incident
    rule: str
    at: Millis
    labels: Labels = {}  # the alert's
    is_own: bool = True  # the rule answers for the incident, and is no mere side effect of it
    is_over: bool = False  # all of the series' alerts had resolved when the incident began
    subject: int = UNKNOWN  # how its labels relate to the incident's
    chance: float = 0  # how likely it is that an idle firing as long comes as close by chance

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
        return bool(
            Subjects([named], frozenset(), frozenset()).relations(self.labels)[0] <= UNKNOWN
        )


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
    kinds = inferred.context.kinds if inferred else frozenset()
    is_caught = counting(judgement, window) & (judgement.first_alert >= 0)
    idle = _IdleFirings(judgement, observed)
    catches = []
    for incident_row, rows in judgement.agreeing.where(judgement.is_eligible, is_caught).partners():
        incident = judgement.incident(incident_row)
        subjects = Subjects([incident.labels], kinds, judgement.settings.ignore_labels)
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
                chance=min(idle.chance_of(row, incident) for row in series_rows.tolist()),
            )
            catches.append(catch)
    return sorted(catches, key=lambda catch: (catch.incident.start, catch.at))


class _IdleFirings:
    """A rule's alerts that belong to no incident."""

    def __init__(self, judgement: Judgement, observed: Millis) -> None:
        self._alerts = judgement.alerts
        self._lengths = judgement.alert_end - judgement.alerts.start
        self._observed = observed
        is_idle = np.isin(judgement.alert_outcome, (AlertOutcome.FALSE, AlertOutcome.UNREVIEWED))
        self._series, self._idle_lengths = self._alerts.series[is_idle], self._lengths[is_idle]

    def chance_of(self, row: int, incident: Incident) -> float:
        """The chance that an idle firing like this alert starts as near the incident.

        Only firings of the same series that are about as long count.
        """
        is_as_long = self._idle_lengths >= ABOUT_AS_LONG * self._lengths[row]
        alike = int((is_as_long & (self._series == self._alerts.series[row])).sum())
        distance = max(abs(int(self._alerts.start[row]) - incident.start), TIME_TOLERANCE)
        return 1 - math.exp(-alike * 2 * distance / self._observed)


def standing_in(judgement: Judgement, window: Window, rules: Sequence[Rule]) -> list[Labels]:
    """The labels of stuck alerts: firing nearly all the window, or for days without a catch."""
    alerts = judgement.alerts
    pending = max((rule.hold for rule in rules), default=0)
    lengths = np.minimum(alerts.end, window.end) - alerts.start
    fills_window = lengths + pending >= STUCK_SHARE_OF_HISTORY * (window.end - window.start)
    is_catch = np.isin(np.arange(len(alerts)), judgement.first_alert)
    is_standing = fills_window | ((lengths >= STUCK) & ~is_catch)
    return [alerts.labels(row) for row in np.flatnonzero(is_standing).tolist()]


def series_of(alerts: Iterable[Labels], rules: Sequence[Rule]) -> frozenset[LabelKey]:
    """The alerts' labels without the rules' own, so that two versions of a rule can be compared."""
    rule_labels = {name for rule in rules for name in rule.labels}
    return frozenset(label_key(without(labels, rule_labels)) for labels in alerts)


class RuleOutcome(Struct, frozen=True, kw_only=True):
    """What the rules of one name did: on the range, on snapshots, in drills, or on all of those."""

    name: str
    rules: Sequence[Rule] = ()  # none if this side has no such rule, and so is silent
    catches: Sequence[Catch] = ()
    judged: frozenset[str] = frozenset()  # the ids of the incidents that it could be judged on
    unjudged: Mapping[str, Unjudged] = {}  # the others, by their ids
    in_range: Listing | None = None  # its alerts on unbroken history
    false_pages: float = 0
    standing: frozenset[LabelKey] = frozenset()  # the series for which it never stops firing
    drilled: Sequence[Rule] = ()  # those of the rules that some drill makes fire
    problem: Unjudged | None = None  # why some part of the history could not be replayed at all
    undrilled: Unjudged | None = None
    untested: Unjudged | None = None  # set if no drill fires an `or` branch that the edit changes
    dead: str | None = None  # why it can never fire
    protected: AlertTable | None = None  # the alerts in the range that the next version must keep
    weakened: Sequence[Rule] = ()  # the rules that may fire where their next version does not

    @classmethod
    def of_range(cls, name: str, rules: Sequence[Rule], listing: Listing) -> "RuleOutcome":
        """The outcome of the rules of one name on unbroken history."""
        judgement, window = listing.judgement, listing.window
        rows = np.flatnonzero(counting(judgement, window)).tolist()
        return cls(
            name=name,
            catches=catches_of(judgement, window),
            judged=frozenset(judgement.incident(row).id for row in rows),
            in_range=listing,
            false_pages=count(judgement, window).false_pages,
            standing=series_of(standing_in(judgement, window, rules), rules),
        )

    @classmethod
    def of_drills(cls, name: str, rules: Sequence[Rule], drilled: DrillResults) -> "RuleOutcome":
        """The outcome of the rules of one name in their rule set's drills."""
        reason = dict(drilled.unjudged).get(name)
        return cls(
            name=name,
            drilled=list(filter(drilled.exercises, rules)),
            undrilled=Unjudged(reason) if reason else None,
        )

    def with_segment(self, segment: "RuleOutcome") -> "RuleOutcome":
        """This outcome, together with that of one more segment."""
        # Snapshots are no fair sample of quiet time, so their false pages count only by themselves.
        in_range = [part.false_pages for part in (self, segment) if part.in_range]
        return replace(
            self,
            catches=[*self.catches, *segment.catches],
            judged=self.judged | segment.judged,
            unjudged={**self.unjudged, **segment.unjudged},
            in_range=self.in_range or segment.in_range,
            false_pages=in_range[0] if in_range else self.false_pages + segment.false_pages,
            standing=self.standing | segment.standing,
            drilled=[*self.drilled, *segment.drilled],
            undrilled=self.undrilled or segment.undrilled,
        )

    @property
    def only_stands(self) -> bool:
        """Whether it never stops firing, for every series that it fires for at all."""
        firing = self.in_range.judgement.alerts.firing_series() if self.in_range else []
        return bool(self.standing) and series_of(firing, self.rules) <= self.standing

    def exercises(self, rule: Rule) -> bool:
        """Whether an incident or a drill made this very rule fire, and not only a namesake."""
        fixed = rule.fixed_labels
        return rule in self.drilled or any(carries(catch.labels, fixed) for catch in self.catches)


class Outcome(Struct, frozen=True, kw_only=True):
    """One side of a change. A renamed rule stands under its new name on both sides."""

    rules: Mapping[str, RuleOutcome]
    notified: NotificationReport | None = None  # if Alertmanager's routes are known
    drilled: DrillResults | None = None
    unread: Mapping[str, str] = {}  # files left out, with the reasons
    refused: Mapping[str, str] = {}  # rules that would not load, and why
    stopped_heartbeats: Sequence[str] = ()  # the baseline's heartbeats that no longer fire here

    @property
    def catches(self) -> list[Catch]:
        return [catch for rule in self.rules.values() for catch in rule.catches]

    @property
    def false_pages(self) -> float | None:
        """The sum over all rules. None if it is 0 only because some alerts are not judged."""
        pages = sum(rule.false_pages for rule in self.rules.values())
        listings = (rule.in_range for rule in self.rules.values() if rule.in_range)
        has_unjudged = any(listing.judgement.is_unjudged.any() for listing in listings)
        return None if has_unjudged and not pages else pages
