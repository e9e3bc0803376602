"""When a route's time intervals hold."""

from calendar import monthrange
from collections.abc import Iterator, Sequence
from datetime import date, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from alertscore.core.arrays import ints
from alertscore.core.rules.routing import Paging, Route, Routing, TimeInterval
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import DAY, MINUTE, SECOND, Millis, to_datetime


def muted_spans(route: Route, routing: Routing, start: Millis, end: Millis) -> Spans:
    """When a route sends nothing: in its mute intervals, and outside any active ones."""

    def spans_of(names: Sequence[str]) -> Spans:
        intervals = [interval for name in names for interval in routing.intervals[name]]
        spans = [span for interval in intervals for span in _spans(interval, start, end)]
        return Spans.union(*ints(spans).reshape(-1, 2).T)

    muted = spans_of(route.muted_in)
    if not route.active_in:
        return muted
    active = spans_of(route.active_in)
    inactive_start = np.append(start, active.end)
    inactive_end = np.append(active.start, end)
    return Spans.union(np.append(muted.start, inactive_start), np.append(muted.end, inactive_end))


def _spans(interval: TimeInterval, start: Millis, end: Millis) -> Iterator[tuple[Millis, Millis]]:
    """The spans in which one time interval holds, day by day."""
    for first, after, offset in _steady(ZoneInfo(interval.location), start, end):
        for day in range((first + offset) // DAY, (after + offset) // DAY + 1):
            if _is_on(interval, to_datetime(day * DAY).date()):
                for low, high in interval.times or [(0, DAY // MINUTE)]:
                    midnight = day * DAY - offset
                    yield max(first, midnight + low * MINUTE), min(after, midnight + high * MINUTE)


def _steady(zone: tzinfo, start: Millis, end: Millis) -> Iterator[tuple[Millis, Millis, Millis]]:
    """The stretches between changes of the clocks, each with its offset from UTC."""

    def offset(time: Millis) -> Millis:
        shift = to_datetime(time).astimezone(zone).utcoffset()
        return round(shift.total_seconds() * SECOND) if shift else 0

    first = start
    current = offset(start)
    for day in range(start - start % DAY, end, DAY):
        if offset(day + DAY) != current:
            minutes = range(day, day + DAY + 1, MINUTE)
            change = next(time for time in minutes if time > first and offset(time) != current)
            yield first, min(change, end), current
            first = change
            current = offset(change)
    yield first, end, current


def _is_on(interval: TimeInterval, day: date) -> bool:
    """Whether a day passes the interval's weekdays, days of the month, months and years."""
    _, length = monthrange(day.year, day.month)
    # A negative day counts from the end of the month.
    days = [[n if n > 0 else length + n + 1 for n in pair] for pair in interval.days_of_month]
    return (
        _allows(interval.weekdays, day.isoweekday() % 7)
        and _allows(days, day.day)
        and _allows(interval.months, day.month)
        and _allows(interval.years, day.year)
    )


def _allows(ranges: Sequence[Sequence[int]], value: int) -> bool:
    return not ranges or any(low <= value <= high for low, high in ranges)


def are_muted(alerts: AlertTable, paging: Paging, until: Millis) -> bool:
    """Whether there are alerts, and every route of each is muted for as long as it fires."""
    routing = paging.routing
    if routing is None or not len(alerts):
        return False
    for row in range(len(alerts)):
        start, end = int(alerts.start[row]), min(int(alerts.end[row]), until)
        labels = {**paging.external_labels, **alerts.labels(row), "alertname": alerts.rule}
        for route in routing.root.match(labels):
            if muted_spans(route, routing, start, end).within(start, end) < end - start:
                return False
    return True
