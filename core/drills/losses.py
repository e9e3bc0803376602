"""The drills that turn out worse with one rule set than with another."""

from dataclasses import dataclass
from typing import Literal

from alertscore.core.drills.results import Drilled, DrillResult
from alertscore.core.rules.severity import severity_rank
from alertscore.core.times import Millis

DrillWeakness = Literal["lower_severity", "fewer_receivers"]


@dataclass(frozen=True, slots=True)
class LostDrill:
    before: DrillResult
    after: DrillResult
    weakness: DrillWeakness | None = None  # if it is still told
    delay: Millis | None = None  # if it is only told later, at all hours or at some


def lost_drills(before: Drilled, after: Drilled) -> list[LostDrill]:
    """The drills that were noticed or told, and no longer are as well or as soon."""
    now = {result.drill.id: result for result in (*after.results, *after.breaches)}
    lost = []
    for old in before.all_noticed:
        new = now[old.drill.id]
        if not new.is_noticed or (old.receivers and not new.receivers):
            lost.append(LostDrill(old, new))
        elif weakness := _weakness(old, new):
            lost.append(LostDrill(old, new, weakness))
        else:
            delays = [LostDrill(old, new, delay=_delay(old, new))]
            delays += [
                LostDrill(old, worse, delay=worse.hours.length)
                for worse in _at_new_hours(old, before, after)
                if worse.hours
            ]
            worst = max(delays, key=lambda each: each.delay or 0)
            lost += [worst] if worst.delay else []
    return lost


def _delay(old: DrillResult, new: DrillResult) -> Millis:
    """By how much an alert of some severity comes later.

    While a gradual failure is still under way, no alert is late.
    """
    delays = [
        at - max(was, old.drill.duration)
        for was, labels in old.firsts
        if (at := new.first_as_severe(labels)) is not None
    ]
    return max([0, *delays])


def _at_new_hours(old: DrillResult, before: Drilled, after: Drilled) -> list[DrillResult]:
    """The drill at those hours that are watched less now, and were not before."""
    if old.cause:
        return []
    known = [each.hours for each in before.at_other_hours if each.drill is old.drill]
    return [
        result
        for result in after.at_other_hours
        if result.drill is old.drill and result.hours
        if not any(hours and hours.covers(result.hours) for hours in known)
    ]


def _weakness(old: DrillResult, new: DrillResult) -> DrillWeakness | None:
    if any(new.first_as_severe(labels) is None for _, labels in old.firsts):
        return "lower_severity"
    is_more_urgent = _top_severity(new) > _top_severity(old)
    if set(old.receivers or ()) - set(new.receivers or ()) and not is_more_urgent:
        return "fewer_receivers"
    return None


def _top_severity(result: DrillResult) -> int:
    return max((severity_rank(labels) for _, labels in result.firsts), default=0)
