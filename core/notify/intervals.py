"""When a route's time intervals hold."""

from calendar import monthrange
from collections.abc import Iterator, Sequence
from datetime import date, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from alertscore.core.arrays import ints
from alertscore.core.rules.routing import Route, Routing, TimeInterval
from alertscore.core.scoring.spans import Spans
from alertscore.core.times import DAY, MINUTE, SECOND, Millis, to_datetime


def muted_spans(route: Route, routing: Routing, start: Millis, end: Millis) -> Spans:
    def spans(names: Sequence[str]) -> Spans:
        found = [
            s for n in names for each in routing.intervals[n] for s in _spans(each, start, end)
        ]
        return Spans.union(*ints(found).reshape(-1, 2).T)

    muted = spans(route.muted_in)
    if not route.active_in:
        return muted
    active = spans(route.active_in)
    gaps = np.append(start, active.end), np.append(active.start, end)
    return Spans.union(np.append(muted.start, gaps[0]), np.append(muted.end, gaps[1]))


def _spans(interval: TimeInterval, start: Millis, end: Millis) -> Iterator[tuple[Millis, Millis]]:
    for first, after, offset in _steady(ZoneInfo(interval.location), start, end):
        for day in range((first + offset) // DAY, (after + offset) // DAY + 1):
            if _is_on(interval, to_datetime(day * DAY).date()):
                for low, high in interval.times or [(0, 24 * 60)]:
                    midnight = day * DAY - offset
                    yield max(first, midnight + low * MINUTE), min(after, midnight + high * MINUTE)


def _steady(zone: tzinfo, start: Millis, end: Millis) -> Iterator[tuple[Millis, Millis, Millis]]:
    """The stretches between changes of the clocks, each with its offset from UTC."""

    def offset(time: Millis) -> Millis:
        shift = to_datetime(time).astimezone(zone).utcoffset()
        return round(shift.total_seconds() * SECOND) if shift else 0

    first, own = start, offset(start)
    for day in range(start - start % DAY, end, DAY):
        if offset(day + DAY) != own:
            change = next(
                t for t in range(day, day + DAY + 1, MINUTE) if t > first and offset(t) != own
            )
            yield first, min(change, end), own
            first, own = change, offset(change)
    yield first, end, own


def _is_on(interval: TimeInterval, day: date) -> bool:
    length = monthrange(day.year, day.month)[1]
    days = [[n if n > 0 else length + n + 1 for n in pair] for pair in interval.days_of_month]
    return all(
        not ranges or any(low <= value <= high for low, high in ranges)
        for ranges, value in (
            (interval.weekdays, day.isoweekday() % 7),
            (days, day.day),
            (interval.months, day.month),
            (interval.years, day.year),
        )
    )
