"""What came of each drill, and the holes that they show."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from alertscore.core.drills.failures import Drill
from alertscore.core.labels import Labels
from alertscore.core.record.answers import HOLE
from alertscore.core.rules.severity import is_as_severe, severity_rank
from alertscore.core.times import Millis

Cause = Literal[
    "unread",  # no rule reads the series that changed
    "selector",  # rules read the metric, but not these series
    "vanished",  # the rules that read them need them to exist
    "threshold",  # a rule reads them, and its condition is not met
    "already_firing",
    "hours",  # the rules leave out some hours
    "muted",
    "inhibited",
    "unrouted",
    "too_brief",  # it is over before a message goes out
    "too_late",  # it lasts, and the routes hold its message back for longer than is of use
]
UNWATCHED_CAUSES: tuple[Cause, ...] = ("unread", "selector", "vanished", "threshold")


@dataclass(frozen=True, slots=True)
class Hours:
    """A time of the day or week that comes again."""

    start: Millis
    end: Millis
    is_daily: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class DrillResult:
    drill: Drill
    rules: Sequence[str] = ()  # those that fire for it
    after: Millis | None = None  # from the onset to the first alert
    firsts: Sequence[tuple[Millis, Labels]] = ()  # each rule's first alert, from the onset
    receivers: Sequence[str] | None = None  # None while no routes are known
    cause: Cause | None = None  # why nobody would hear of it, if that is known to be so
    concerned: Sequence[str] = ()  # the rules that the cause is about
    blind: Sequence[str] = ()  # those whose series vanish, so that they cannot fire for it
    unjudged: Sequence[str] = ()  # those that read it, and could not be run
    hours: Hours | None = None  # if this is the same drill again, at hours that are watched less

    @property
    def is_noticed(self) -> bool:
        return bool(self.rules)

    @property
    def is_unknown(self) -> bool:
        return not self.rules and self.cause is None

    @property
    def is_slow(self) -> bool:
        return self.after is not None and self.after > self.drill.duration + self.drill.slow_after

    @property
    def hole_id(self) -> str:
        parts = (self.drill.failure, *self.drill.group, self.cause or "")
        return HOLE + re.sub(r"[^\w.]+", "-", "-".join(filter(None, parts)))


@dataclass(frozen=True, slots=True)
class Hole:
    """Drills of one failure that nobody would be told of, for one cause."""

    id: str
    results: Sequence[DrillResult]

    @property
    def first(self) -> DrillResult:
        return self.results[0]

    @property
    def subjects(self) -> int:
        return sum(result.drill.stands_for for result in self.results)

    @property
    def blind(self) -> list[str]:
        return list(dict.fromkeys(name for result in self.results for name in result.blind))

    @property
    def concerned(self) -> list[str]:
        return sorted({name for result in self.results for name in result.concerned})


@dataclass(frozen=True, slots=True, kw_only=True)
class Drilled:
    """One rule set through all drills."""

    results: Sequence[DrillResult]  # at an ordinary hour
    at_other_hours: Sequence[DrillResult]  # only those that turn out worse then
    calm: tuple[Millis, Millis]  # the stretch that was copied
    unjudged: Sequence[tuple[str, str]] = ()  # rules that could not be run, with the reasons
    without_subjects: Sequence[str] = ()  # the user's own failures that nothing here can have

    @property
    def noticed(self) -> int:
        return sum(result.is_noticed for result in self.results)

    @property
    def told(self) -> int | None:
        if any(result.receivers is None for result in self.results):
            return None
        return sum(bool(result.receivers) for result in self.results)

    def holes(self, rejected: Collection[str] = ()) -> list[Hole]:
        """The worst first: at all hours before some, and by kind, rules blinded and subjects."""
        grouped: dict[str, list[DrillResult]] = {}
        for result in (*self.results, *self.at_other_hours):
            if result.cause and result.hole_id not in rejected:
                grouped.setdefault(result.hole_id, []).append(result)
        kinds = list(dict.fromkeys(result.drill.failure for result in self.results))

        def mildness(hole: Hole) -> tuple[bool, int, int, int]:
            kind = kinds.index(hole.first.drill.failure)
            return hole.first.hours is not None, kind, -len(hole.blind), -hole.subjects

        return sorted((Hole(*item) for item in grouped.items()), key=mildness)


@dataclass(frozen=True, slots=True)
class LostDrill:
    before: DrillResult
    after: DrillResult
    weakness: Literal["lower_severity", "fewer_receivers"] | None = None  # if it is still told
    delay: Millis = 0  # if it is only noticed later


def lost_drills(before: Drilled, after: Drilled) -> list[LostDrill]:
    """The drills that were noticed or told, and no longer are as well, at any hour or at some."""
    now = {result.drill.id: result for result in after.results}
    had_bad_hours = {result.drill.id: result for result in before.at_other_hours}
    has_bad_hours = {result.drill.id: result for result in after.at_other_hours}
    lost = []
    for old in (result for result in before.results if result.is_noticed):
        new = now[old.drill.id]
        if not new.is_noticed or (old.receivers and not new.receivers):
            lost.append(LostDrill(old, new))
        elif weakness := _weakness(old, new):
            lost.append(LostDrill(old, new, weakness))
        elif (worst := has_bad_hours.get(old.drill.id)) and old.cause is None:
            was = had_bad_hours.get(old.drill.id)
            if was is None or _length(worst) > _length(was):
                lost.append(LostDrill(old, worst))
    return lost


def delayed_drills(before: Drilled, after: Drilled) -> list[LostDrill]:
    """The drills for which an alert of some severity comes later than it did.

    While a gradual failure is still under way, no alert is late.
    """
    now = {result.drill.id: result for result in after.results}
    delayed = []
    for old in before.results:
        new = now[old.drill.id]
        delays = [
            at - max(was, old.drill.duration)
            for was, labels in old.firsts
            if (at := _first_as_severe(new, labels)) is not None
        ]
        if max(delays, default=0) > 0:
            delayed.append(LostDrill(old, new, delay=max(delays)))
    return delayed


def _first_as_severe(result: DrillResult, than: Labels) -> Millis | None:
    return min((at for at, labels in result.firsts if is_as_severe(labels, than)), default=None)


def _weakness(
    old: DrillResult, new: DrillResult
) -> Literal["lower_severity", "fewer_receivers"] | None:
    if any(_first_as_severe(new, labels) is None for _, labels in old.firsts):
        return "lower_severity"
    is_more_urgent = _top_severity(new) > _top_severity(old)
    if set(old.receivers or ()) - set(new.receivers or ()) and not is_more_urgent:
        return "fewer_receivers"
    return None


def _top_severity(result: DrillResult) -> int:
    return max((severity_rank(labels) for _, labels in result.firsts), default=0)


def _length(result: DrillResult) -> Millis:
    return result.hours.end - result.hours.start if result.hours else 0
