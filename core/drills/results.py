"""What came of each drill."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from alertscore.core.labels import Labels
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.severity import is_as_severe
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import Millis

if TYPE_CHECKING:
    from alertscore.core.drills.failures import Drill

Cause = Literal[
    "unread",  # no rule reads the series that changed
    "selector",  # rules read the metric, but not these series
    "vanished",  # the rules that read them need them to exist
    "threshold",  # a rule reads them, and its condition is not met
    "already_firing",
    "rule_fails",  # a rule that reads them cannot be evaluated then
    "invisible",  # the exporter does not show it
    "no_heartbeat",  # it takes Prometheus or Alertmanager with it
    "hours",  # the rules leave out some hours
    "muted",
    "inhibited",
    "dropped",  # by Prometheus's alert_relabel_configs
    "unrouted",
    "too_brief",  # it is over before a message goes out
    "too_late",  # it lasts, and the routes hold its message back for longer than is of use
]
UNWATCHED_CAUSES: tuple[Cause, ...] = ("unread", "selector", "vanished", "threshold")


class Hours(Struct, frozen=True):
    """A recurring span of the day, week or month."""

    start: Millis
    end: Millis
    period: Millis

    @property
    def length(self) -> Millis:
        return self.end - self.start

    def covers(self, other: "Hours") -> bool:
        """Whether every recurrence of `other` lies within these hours."""
        is_inside = (other.start - self.start) % self.period + other.length <= self.length
        return is_inside and other.period % self.period == 0


class DrillResult(Struct, frozen=True, kw_only=True):
    drill: "Drill"
    rules: Sequence[str] = ()  # those that fire for it
    firsts: Sequence[tuple[Millis, Labels]] = ()  # each rule's first alert, from the onset
    receivers: Sequence[str] | None = None  # None while no routes are known
    cause: Cause | None = None  # why nobody would hear of it, if that is known to be so
    concerned: Sequence[str] = ()  # the rules that the cause is about
    blind: Sequence[str] = ()  # those whose series vanish, so that they cannot fire for it
    # Rules that read the changed series, but could not be run or fire without the change too.
    unjudged_rules: Sequence[str] = ()
    hours: Hours | None = None  # if this is the same drill again, at hours that are watched less
    stops_alerting: bool = False  # so that only a heartbeat can tell of it
    fired: Sequence[Rule] = ()  # the rules themselves, since some share a name
    silent_on: Sequence[Labels] = ()  # those of the drill's `on_subjects` that no alert is about

    @property
    def after(self) -> Millis | None:
        """The time from the onset to the first alert."""
        return self.firsts[0][0] if self.firsts else None

    @property
    def is_noticed(self) -> bool:
        return bool(self.rules)

    @property
    def is_unknown(self) -> bool:
        return not self.rules and self.cause is None

    @property
    def is_slow(self) -> bool:
        return self.after is not None and self.after > self.drill.duration + self.drill.slow_after

    def first_as_severe(self, than: Labels) -> Millis | None:
        """When the first alert comes that is at least as urgent as another."""
        return min((at for at, labels in self.firsts if is_as_severe(labels, than)), default=None)


class Proof(Struct, frozen=True):
    """Whether one rule was made to fire."""

    rule: Rule
    outcome: Literal["fired", "not_fired", "dead", "unknown", "fails"]
    detail: str = ""  # when it fires, what it lacks, or why it could not be run


class DrillResults(Struct, frozen=True, kw_only=True):
    """The results of one rule set in all drills."""

    results: Sequence[DrillResult]  # of the failures, at an ordinary hour
    breaches: Sequence[DrillResult] = ()  # of the edited rules' own breaches
    at_other_hours: Sequence[DrillResult]  # only those that turn out worse then
    calm: tuple[Millis, Millis]  # the stretch that was copied
    unjudged: Mapping[str, Unjudged] = {}  # the rules that could not be run
    without_subjects: Sequence[str] = ()  # the user's own failures that no series is a subject of

    @property
    def noticed(self) -> int:
        return sum(result.is_noticed for result in self.results)

    @property
    def told(self) -> int | None:
        if any(result.receivers is None for result in self.results):
            return None
        return sum(bool(result.receivers) for result in self.results)

    @property
    def all_noticed(self) -> list[DrillResult]:
        """The failures and breaches for which something fires."""
        return [result for result in (*self.results, *self.breaches) if result.is_noticed]

    def exercises(self, rule: Rule) -> bool:
        """Whether some drill makes this rule fire, and not only a namesake."""
        return any(rule.is_like(other) for result in self.all_noticed for other in result.fired)
