"""Turning an uptime monitor's "down" and "up" reports into outages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from msgspec import Struct

from alertscore.core.record.events import identity
from alertscore.core.times import Millis

Check = TypeVar("Check")


class StatusChange(Struct, frozen=True):
    down: bool
    at: Millis
    was_up: bool | None = None  # for `down`: whether this is news. None if the monitor cannot say
    down_since: Millis | None = None  # for up


class Outage(Struct, frozen=True):
    start: Millis
    end: Millis | None = None
    end_assumed: bool = False


def apply(
    change: StatusChange, last: Outage | None, recoveries: Sequence[Millis], limit: Millis
) -> list[Outage]:
    """Apply one status change, and return the outages that are new or changed.

    One with the start of `last` replaces it. `last` is the latest to start by the time of the
    change. `recoveries` may have overtaken their "down". Past `limit`, an outage that nobody closed
    is taken to be over.
    """
    if last is not None and last.end is not None and not last.end_assumed and change.at <= last.end:
        came_back_sooner = not change.down and change.at < last.end
        return [Outage(last.start, change.at)] if came_back_sooner else []

    if last is not None and (last.end is None or last.end_assumed):
        if change.down and _repeats(change, last, limit):
            return []
        if not change.down and (change.down_since or 0) <= last.start:
            return [Outage(last.start, change.at)]

    if change.down:
        later_recoveries = [at for at in recoveries if at >= change.at]
        outage = Outage(change.at, min(later_recoveries, default=None))
    elif change.down_since is not None:
        outage = Outage(min(change.down_since or change.at, change.at), change.at)
    else:
        return []
    if last is not None and last.end is None:  # its recovery never came
        assumed_end = min(outage.start, last.start + limit)
        return [Outage(last.start, assumed_end, end_assumed=True), outage]
    return [outage]


def _repeats(down: StatusChange, unfinished: Outage, limit: Millis) -> bool:
    """Whether a "down" only reminds us of an outage that has not been closed."""
    if down.at == unfinished.start:
        return True
    if down.was_up is None:
        return down.at <= unfinished.start + limit
    return not down.was_up


def monitor_key(source: str, monitor: str) -> str:
    """The key that all outages of one monitor are stored under."""
    return identity("monitor", f"{source}\0{monitor}", {})


def outage_id(source: str, key: str, start: Millis) -> str:
    """The id of a monitor's outage, which is the same however it was reported."""
    return f"{source}-{identity('incident', key, {}, start)}"


def runs_of(
    checks: Iterable[Check], state_of: Callable[[Check], object]
) -> Iterator[tuple[Check, Check | None]]:
    """Split a monitor's checks into runs of one state.

    Yields the first check of each run, with the first of the next run or None. It is for a
    monitor's whole log, in order. `apply` is for reports that arrive in any order.
    """
    firsts = [next(run) for _, run in groupby(checks, state_of)]
    return zip(firsts, [*firsts[1:], None], strict=False)
