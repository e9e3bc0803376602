"""The part of a comparison that is about drills: which turn out worse with the new rules."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from alertscore.core.rules.severity import severity_rank
from alertscore.core.times import Millis

if TYPE_CHECKING:
    from alertscore.core.drills.results import DrillResult, DrillResults


DrillWeakness = Literal["lower_severity", "fewer_receivers", "fewer_subjects"]


class LostDrill(Struct, frozen=True):
    before: "DrillResult"
    after: "DrillResult"
    weakness: DrillWeakness | None = None  # if it is still told
    delay: Millis | None = None  # if it is only told later, at all hours or at some


def lost_drills(before: "DrillResults", after: "DrillResults") -> list[LostDrill]:
    """The drills that got worse: no longer noticed or delivered, or weaker, or later."""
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
            worst = max(delays, key=lambda drill: drill.delay or 0)
            if worst.delay:
                lost.append(worst)
    return lost


def _delay(old: "DrillResult", new: "DrillResult") -> Millis:
    """The longest delay from an old alert to the first new one that is at least as severe.

    While a gradual failure is still under way, no alert is late.
    """
    delays = [
        at - max(was, old.drill.duration)
        for was, labels in old.firsts
        if (at := new.first_as_severe(labels)) is not None
    ]
    return max([0, *delays])


def _at_new_hours(
    old: "DrillResult", before: "DrillResults", after: "DrillResults"
) -> "list[DrillResult]":
    """The drill's worse results at hours that were fully watched before the change."""
    if old.cause:
        return []
    known = [result.hours for result in before.at_other_hours if result.drill is old.drill]
    return [
        result
        for result in after.at_other_hours
        if result.drill is old.drill and result.hours
        if not any(hours and hours.covers(result.hours) for hours in known)
    ]


def _weakness(old: "DrillResult", new: "DrillResult") -> DrillWeakness | None:
    if any(new.first_as_severe(labels) is None for _, labels in old.firsts):
        return "lower_severity"
    if any(subject not in old.silent_on for subject in new.silent_on):
        return "fewer_subjects"
    is_more_urgent = _top_severity(new) > _top_severity(old)
    if set(old.receivers or ()) - set(new.receivers or ()) and not is_more_urgent:
        return "fewer_receivers"
    return None


def _top_severity(result: "DrillResult") -> int:
    return max((severity_rank(labels) for _, labels in result.firsts), default=0)
