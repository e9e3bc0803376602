"""The times at which a drill begins, for rules that read the calendar, and those that are worse."""

from collections.abc import Iterator, Sequence

from alertscore.core.drills import heuristics
from alertscore.core.drills.results import Hours
from alertscore.core.scoring.spans import Spans
from alertscore.core.times import DAY, HOUR, Millis, ceil_div


def onsets_in(period: Millis, step: Millis, after: Millis) -> list[Millis]:
    """Evenly spaced times through one period, from the next midnight on."""
    midnight = ceil_div(after, DAY) * DAY
    return list(range(midnight, midnight + period, step))


def hours_of(onsets: Sequence[Millis], is_worse: Sequence[bool], period: Millis) -> Iterator[Hours]:
    """Each run of onsets that turn out worse, as hours. A run may go on past the period's end."""
    count = len(onsets)
    for first in range(count):
        if is_worse[first] and not is_worse[first - 1]:
            length = next(n for n in range(1, count) if not is_worse[(first + n) % count])
            yield Hours(onsets[first], onsets[first] + length * period // count, period)


def holds_habit(hours: Hours, habit: Spans) -> bool:
    """Whether these are hours that may be left out for a routine, since it fires in them."""
    is_met = (
        (habit.end - hours.start) % hours.period < hours.length + habit.end - habit.start
    ).any()
    return bool(is_met) and hours.length <= heuristics.MOST_QUIET_HOURS * HOUR
