"""Outages from a monitor's word that something went down or came back."""

from collections.abc import Sequence
from dataclasses import dataclass

from alertscore.core.times import Millis


@dataclass(frozen=True, slots=True)
class StatusChange:
    down: bool
    at: Millis
    was_up: bool | None = None  # for `down`: whether this is news. None if the monitor cannot say
    down_since: Millis | None = None  # for up


@dataclass(frozen=True, slots=True)
class Outage:
    start: Millis
    end: Millis | None = None
    end_assumed: bool = False


def apply(
    change: StatusChange, last: Outage | None, recoveries: Sequence[Millis], limit: Millis
) -> list[Outage]:
    """The outages that are new or changed; one with the start of `last` replaces it.

    `last` is the latest to start by the time of the change. `recoveries` may have overtaken
    their "down". Past `limit`, an outage that nobody closed is taken to be over.
    """
    since = change.at if change.down else min(change.down_since or change.at, change.at)
    if last is not None and last.end is not None and not last.end_assumed and change.at <= last.end:
        came_back_sooner = not change.down and change.at < last.end
        return [Outage(last.start, change.at)] if came_back_sooner else []
    unfinished = last is not None and (last.end is None or last.end_assumed)
    if (
        last is not None
        and unfinished
        and not change.down
        and (change.down_since or 0) <= last.start
    ):
        return [Outage(last.start, change.at)]
    if last is not None and unfinished and change.down:
        recent = change.at <= last.start + limit
        if change.at == last.start or (recent if change.was_up is None else not change.was_up):
            return []
    if not change.down and change.down_since is None:
        return []
    end = min((at for at in recoveries if at >= since), default=None) if change.down else change.at
    if last is not None and last.end is None:  # its recovery never came
        return [Outage(last.start, min(since, last.start + limit), True), Outage(since, end)]
    return [Outage(since, end)]
