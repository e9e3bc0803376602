"""Start times for drills of rules that read the clock, and the hours that turn out worse."""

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
    """Join consecutive onsets with a worse result into hours, which may wrap round the period."""
    count = len(onsets)
    for first in range(count):
        if is_worse[first] and not is_worse[first - 1]:
            length = next(n for n in range(1, count) if not is_worse[(first + n) % count])
            yield Hours(onsets[first], onsets[first] + length * period // count, period)


def holds_habit(hours: Hours, habit: Spans) -> bool:
    """Whether a routine fires in these hours, and they are few enough for a rule to skip."""
    is_met = (
        (habit.end - hours.start) % hours.period < hours.length + habit.end - habit.start
    ).any()
    return bool(is_met) and hours.length <= heuristics.MOST_QUIET_HOURS * HOUR
