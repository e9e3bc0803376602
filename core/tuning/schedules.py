"""Whether some firings start by the clock, more than their number explains."""

from dataclasses import dataclass
from math import exp, lgamma, log

import numpy as np

from alertscore.core.arrays import Flags, Ints
from alertscore.core.times import DAY, MINUTE, WEEK, Millis
from alertscore.core.tuning import heuristics

_SLOT = 15 * MINUTE


@dataclass(frozen=True, slots=True)
class Schedule:
    """When in each day or week firings begin. In UTC, counted from 1970; `last` may wrap round."""

    period: Millis
    first: Millis
    last: Millis

    def holds(self, onsets: Ints) -> Flags:
        return np.asarray((onsets - self.first) % self.period <= self.last - self.first)


def daily_schedule(onsets: Ints) -> Schedule | None:
    """The time of day at which these begin on the most days, if chance does not explain it."""
    best: tuple[int, float, Schedule] | None = None
    for width in heuristics.DAILY_WIDTHS:
        days, chance, schedule = _busiest(onsets, DAY, width)
        if days < heuristics.FEWEST_SCHEDULED or chance >= heuristics.SCHEDULE_CHANCE:
            continue
        if best is None or (days, -chance) > (best[0], -best[1]):
            best = days, chance, schedule
    if best is None:
        return None
    schedule = _grown(best[2], onsets)
    weekdays = (onsets[schedule.holds(onsets)] - schedule.first) // DAY
    is_weekly = len(np.unique(weekdays % (WEEK // DAY))) == 1
    if is_weekly or schedule.last - schedule.first > heuristics.WIDEST_SCHEDULE:
        return None
    return schedule


def weekly_schedule(onsets: Ints) -> Schedule | None:
    """The time of the week at which these begin three weeks running, if there is one."""
    _, chance, schedule = _busiest(onsets, WEEK, heuristics.WEEKLY_WIDTH)
    weeks = np.unique((onsets[schedule.holds(onsets)] - schedule.first) // WEEK)
    span = heuristics.FEWEST_SCHEDULED - 1
    is_running = len(weeks) > span and (weeks[span:] - weeks[:-span] == span).any()
    return schedule if is_running and chance < heuristics.SCHEDULE_CHANCE else None


def _busiest(onsets: Ints, period: Millis, width: Millis) -> tuple[int, float, Schedule]:
    """The window of this width that holds an onset in the most days or weeks.

    It gives their number, the chance that onsets at random times would fill a window as well, and
    the part of the window that is used.
    """
    slots = np.unique(onsets // _SLOT) * _SLOT
    best_cycles, best_start = 0, 0
    for start in np.unique(slots % period).tolist():
        inside = (slots - start) % period <= width
        cycles = len(np.unique((slots[inside] - start) // period))
        if cycles > best_cycles:
            best_cycles, best_start = cycles, start
    into = (onsets - best_start) % period
    inside = into < width + _SLOT
    # Onsets that follow each other closely are one trial, or flapping would look significant.
    trials = best_cycles + len(np.unique(onsets[~inside] // width))
    # Any of the trials could have opened the window, which the others then had to hit.
    chance = trials * binomial_tail(trials - 1, best_cycles - 1, width / period)
    first, last = (best_start + int(edge) for edge in (into[inside].min(), into[inside].max()))
    return best_cycles, chance, Schedule(period, first, last)


def _grown(schedule: Schedule, onsets: Ints) -> Schedule:
    """Take in the onsets that lie just outside, since a job does not start on the minute."""
    while schedule.last - schedule.first <= heuristics.WIDEST_SCHEDULE:
        reach = heuristics.SCHEDULE_DRIFT
        near = Schedule(schedule.period, schedule.first - reach, schedule.last + reach)
        into = (onsets[near.holds(onsets)] - near.first) % near.period
        wider = Schedule(near.period, near.first + int(into.min()), near.first + int(into.max()))
        if wider == schedule:
            break
        schedule = wider
    return schedule


def binomial_tail(trials: int, hits: int, chance: float) -> float:
    """How likely it is that at least so many of the trials hit."""
    if hits <= 0 or chance >= 1:
        return 1.0
    if chance <= 0:
        return 0.0
    return sum(
        exp(
            lgamma(trials + 1)
            - lgamma(n + 1)
            - lgamma(trials - n + 1)
            + n * log(chance)
            + (trials - n) * log(1 - chance)
        )
        for n in range(hits, trials + 1)
    )
