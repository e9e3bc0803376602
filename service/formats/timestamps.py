"""Times as people and programs write them. What could mean two instants is refused."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from datetime import time as time_of_day
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from alertscore.core.errors import InputError, quoted
from alertscore.core.times import LATEST, SECOND, Millis, from_datetime, parse_duration, to_datetime

DateOrder = Literal["dmy", "mdy"]

_EXAMPLE = "write it like 2026-03-10T14:30:00Z"
_NUMBER = re.compile(r"\d{1,19}([.,]\d{1,9})?", re.ASCII)
_COMPACT = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)(\d{4}|\d{6})?", re.ASCII)
_DAY_AND_MONTH = re.compile(r"(?<![\d:/.-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(?:\d{4}|\d\d)(?![\d:])")
# A year of two digits between dashes, a point between hours and minutes, or an offset whose
# plus sign a URL turned into a space.
_UNCLEAR = re.compile(
    r"^\d\d-\d\d-\d\d(?!\d)|\d{2}[ T]\d\d?[.,]\d\d(?![\d.])|\d:\d\d(?<!:\d\d:\d\d)\.\d"
    r"|:\d\d(\.\d+)? \d\d:\d\d$"
)
_RELATIVE = re.compile(r"now|(?:now)?-(\w+)|(\w+)ago|(?:now\+|\+|in)(\w+)")
_UNIT_WORDS = re.compile(r"(?<=\d)(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay|(w)eek)s?")


_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_AGO = {"yesterday": 1, "today": 0, "tomorrow": -1}
_CLOCK = re.compile(
    r"(?:(?:every |last )?([a-z]+),? (?:at )?)?(\d\d?)(?::(\d\d)(?::(\d\d))?|(?= ?[ap]m)) ?([ap]m)?"
)
_NO_YEAR = re.compile(r"(?:[a-z]{3,9}\.? \d\d?|\d\d?\.? [a-z]{3,9}\.?),? (?:at )?\d\d?:\d\d.*")


def zone_of(name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{quoted(name)} is no time zone; use a name like Europe/Vienna") from None


@dataclass(frozen=True, slots=True)
class TimeReader:
    zone: tzinfo = UTC
    date_order: DateOrder | None = None
    now: Millis | None = None  # where given, `2h ago` is a time too

    def informed_by(self, texts: Iterable[str]) -> "TimeReader":
        """With the order of day and month settled, if dates such as 25/03/2026 settle it."""
        if self.date_order:
            return self
        dates = [found for text in texts if (found := _DAY_AND_MONTH.search(text[:80]))]
        day_first = any(int(found[1]) > 12 for found in dates)
        if day_first == any(int(found[3]) > 12 for found in dates):
            return self
        return replace(self, date_order="dmy" if day_first else "mdy")

    def read(self, value: object, after: Millis | None = None) -> Millis:
        """A time of day, or of the week, is the latest such; or with `after`, the next."""
        if isinstance(value, bool) or not isinstance(value, str | int | float | date):
            raise InputError(f"must be a time; {_EXAMPLE}")
        try:
            time = self._read(" ".join(str(value).split()), after)
        except InputError:
            raise
        except (ValueError, ArithmeticError):
            relative = "" if self.now is None else " or 3h ago"
            raise InputError(f"{quoted(value)} is not a time; {_EXAMPLE}{relative}") from None
        if not 0 <= time < LATEST:
            raise InputError(f"{quoted(value)} is not between the years 1970 and 2199")
        return time

    def _read(self, text: str, after: Millis | None) -> Millis:
        if len(text) > 80:
            raise ValueError(text)
        if _UNCLEAR.search(text):
            raise InputError(f"{quoted(text)} can be read in more than one way; {_EXAMPLE}")
        if compact := _COMPACT.fullmatch(text):
            text = f"{compact[1]}T{compact[2] or '00'}"
        elif _NUMBER.fullmatch(text):
            return _epoch(text)
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            squeezed = _UNIT_WORDS.sub(r"\1\2\3\4\5", text.lower().replace(" ", ""))
            if self.now is not None and (relative := _RELATIVE.fullmatch(squeezed)):
                ago = parse_duration(relative[1] or relative[2] or "0")
                return self.now - ago + parse_duration(relative[3] or "0")
            moment = self._near_now(text.lower(), after) or self._spelled_out(text)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self.zone)
            if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                raise InputError(
                    f"{quoted(text)} falls in a change of clocks in {self.zone}; "
                    "add its offset, such as +01:00"
                )
        return from_datetime(moment)

    def _near_now(self, text: str, after: Millis | None) -> datetime | None:
        if self.now is None:
            return None
        now, origin = (
            to_datetime(time).astimezone(self.zone).replace(tzinfo=None)
            for time in (self.now, after or self.now)
        )
        if _NO_YEAR.fullmatch(text) and not re.search(r"\d{4}", text):
            years = (self._spelled_out(f"{text} {now.year + n}") for n in (-1, 0, 1))
            return min(years, key=lambda moment: abs(moment.replace(tzinfo=None) - now))
        if not (found := _CLOCK.fullmatch(text)):
            return None
        day, hour, minute, second, half = found.groups()
        hour = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
        clock = time_of_day(hour, int(minute or 0), int(second or 0))
        if day in _DAYS_AGO:
            return datetime.combine(now.date() - timedelta(_DAYS_AGO[day]), clock)
        for days in range(8):
            moment = datetime.combine(origin.date() + timedelta(days if after else -days), clock)
            fits = day is None or (len(day) >= 3 and _WEEKDAYS[moment.weekday()].startswith(day))
            if fits and (
                moment >= origin.replace(second=0, microsecond=0) if after else moment <= origin
            ):
                return moment
        return None

    def _spelled_out(self, text: str) -> datetime:
        from dateutil import parser

        day_first = False
        if found := _DAY_AND_MONTH.search(text):
            first, second = int(found[1]), int(found[3])
            # Only day-first countries write dots.
            order = self.date_order or ("dmy" if found[2] == "." else None)
            if order is None and first != second and max(first, second) <= 12:
                raise InputError(
                    f"{quoted(text)} could be day/month or month/day; "
                    "write the year first (2026-04-03), or pass --date-order dmy or mdy"
                )
            day_first = order == "dmy" if order else first > 12
            if (second if day_first else first) > 12:
                raise InputError(f"{quoted(text)} is not in the date order {order}; {_EXAMPLE}")
        # dateutil reads GMT+2 the POSIX way, as two hours behind.
        plain = re.sub(r"(?:UTC|GMT) *(?=[+-]\d)|(?<=[+-]\d{4}) [A-Z]+$|\(.*\)$", "", text)
        # It also fills what is missing from a default, which two different defaults reveal.
        one, other = (
            parser.parse(plain, default=default, dayfirst=day_first, tzinfos=_named_zone)
            for default in (datetime.fromisoformat(day) for day in ("2000-01-01", "2004-03-03"))
        )
        if one != other:
            raise InputError(f"{quoted(text)} lacks a day, month or year; {_EXAMPLE}")
        return one


def _named_zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise InputError(
            f"the zone {quoted(name)} means different things in different places; "
            "write its offset, such as +01:00"
        )
    return offset


def is_day_number(text: str) -> bool:
    """Whether a spreadsheet would show it as a date in this century."""
    return bool(_NUMBER.fullmatch(text)) and 36_526 <= float(text.replace(",", ".")) < 73_051


def _epoch(text: str) -> Millis:
    number = float(text.replace(",", "."))
    if is_day_number(text) and number % 1:
        raise InputError(f"{text} looks like a spreadsheet's day number; format the cell as a date")
    if number < 1e11:
        return round(number * SECOND)
    while number >= 1e14:  # microseconds or nanoseconds
        number /= 1000
    return round(number)
