"""Instants and durations. Both are whole milliseconds, Prometheus's own resolution."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import overload

from alertscore.core.errors import InputError, quoted

Millis = int

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY

# The first instant of the year 2200. Scoring packs a time into 43 bits, which reach 2248.
LATEST = 7_258_118_400_000
MAX_DURATION = 100 * YEAR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {"y": YEAR, "w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_DURATION = re.compile("".join(rf"(?:(\d{{1,15}}){unit})?" for unit in _UNITS), re.ASCII)


def parse_duration(text: str) -> Millis:
    """Read a duration as a rule file spells it.

    promql-parser cannot do this: it refuses `0s` and takes `300`.
    """
    if text == "0":
        return 0
    match = _DURATION.fullmatch(text)
    if months := re.fullmatch(r"(\d{1,4}) ?(M|mo|mon|months?)", text):
        raise InputError(
            f"{quoted(text)}: there is no unit for months; write {30 * int(months[1])}d"
        )
    if not text or not match:
        raise InputError(f"{quoted(text)} is not a duration; write it like 90s, 15m, 1h30m or 7d")
    total = sum(int(n) * unit for n, unit in zip(match.groups(0), _UNITS.values(), strict=True))
    if total > MAX_DURATION:
        raise InputError(f"{quoted(text)} is longer than the limit of 100y")
    return total


def format_duration(duration: Millis) -> str:
    """The exact duration, in the form that `parse_duration` and Prometheus read."""
    return "".join(_parts(duration)) or "0s"


_NEXT_UNIT = ((DAY, HOUR), (HOUR, MINUTE), (MINUTE, SECOND))


def describe_duration(duration: float) -> str:
    """A duration for people: signed, and cut to its two largest units."""
    # Whole seconds, unless that would round it away.
    rounded = round(abs(duration) / SECOND) * SECOND or round(abs(duration))
    # Beside days, minutes are noise. So the second unit is always the next smaller one.
    for large, small in _NEXT_UNIT:
        if rounded >= large:
            rounded -= rounded % small
            break
    parts = _parts(rounded)
    if not parts:
        return "0s"
    sign = "-" if duration < 0 else ""
    return sign + "".join(parts)


def _parts(duration: Millis) -> list[str]:
    """Split a duration into units, largest first, such as `["1h", "30m"]`."""
    parts = []
    for unit in ("d", "h", "m", "s", "ms"):
        count, duration = divmod(duration, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return parts


def ceil_div(duration: Millis, step: Millis) -> int:
    """How many steps it takes to cover a duration: division rounded up, without floats."""
    return -(-duration // step)


def from_datetime(moment: datetime) -> Millis:
    """Milliseconds since 1970 of a datetime that has a zone."""
    return (moment - _EPOCH) // _MILLISECOND


def parse_time(text: str) -> Millis:
    """Read a time that `format_time` wrote."""
    return from_datetime(datetime.fromisoformat(text))


def to_datetime(time: Millis) -> datetime:
    """The instant as a datetime in UTC."""
    return _EPOCH + int(time) * _MILLISECOND


def utc_offset(zone: tzinfo, time: Millis) -> Millis:
    """How far a zone's clocks are ahead of UTC at a time."""
    offset = to_datetime(time).astimezone(zone).utcoffset()
    return round(offset.total_seconds() * SECOND) if offset else 0


@overload
def format_time(time: Millis) -> str: ...
@overload
def format_time(time: None) -> None: ...
def format_time(time: Millis | None) -> str | None:
    """Write an instant as RFC 3339, in UTC."""
    if time is None:
        return None
    precision = "milliseconds" if time % SECOND else "seconds"
    return to_datetime(time).isoformat(timespec=precision).replace("+00:00", "Z")


@overload
def seconds(duration: float) -> float: ...
@overload
def seconds(duration: None) -> None: ...
def seconds(duration: float | None) -> float | None:
    """Seconds for output, without a fraction where there is none."""
    if duration is None:
        return None
    return float(duration) / SECOND if duration % SECOND else int(duration) // SECOND


def minute_of_day(text: str) -> int:
    """Read a time such as `07:30` as minutes since midnight. `24:00` is allowed."""
    match = re.fullmatch(r"([0-9]{1,2})(?::([0-5][0-9]))?", text.strip())
    if match:
        minute = int(match[1]) * 60 + int(match[2] or 0)
        if minute <= DAY // MINUTE:
            return minute
    raise InputError(f"{quoted(text)} is not a time of day; write it like 07:30")
