"""Times as people and programs write them. What could mean two instants is refused."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo
from datetime import time as time_of_day
from functools import partial
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError, quoted
from alertscore.core.times import (
    HOUR,
    LATEST,
    SECOND,
    Millis,
    from_datetime,
    parse_duration,
    to_datetime,
)

DateOrder = Literal["dmy", "mdy"]

_EXAMPLE = "write it like 2026-03-10 14:30, or 2026-03-10T14:30:00Z for UTC"
_NUMBER = re.compile(r"\d{1,19}([.,]\d{1,9})?", re.ASCII)
# A year or a time of day. As seconds it would be in January 1970.
_SHORT_NUMBER = re.compile(r"(?!0$)\d{1,6}([.,]\d+)?", re.ASCII)
_DOTTED_CLOCK = re.compile(r"((?:[a-z]+,? (?:at )?)?(?:[01]?\d|2[0-3]))\.([0-5]\d)", re.IGNORECASE)
_COMPACT = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)(\d{4}|\d{6})?", re.ASCII)
_DAY_AND_MONTH = re.compile(r"(?<![\d:/.-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(?:\d{4}|\d\d)(?![\d:])")
# A year of two digits between dashes, a point between hours and minutes, or an offset whose
# plus sign a URL turned into a space.
_UNCLEAR = re.compile(
    r"^\d\d-\d\d-\d\d(?!\d)|\d{2}[ T]\d\d?[.,]\d\d(?![\d.])|\d:\d\d(?<!:\d\d:\d\d)\.\d"
    r"|:\d\d(\.\d+)? \d\d:\d\d$"
)
_STATED_ZONE = re.compile(
    r":\d\d(?:\.\d+)? ?(?:[ap]m )?(?:Z|UTC|GMT|[+-][01]\d(?::?[0-5]\d)?)$", re.IGNORECASE
)
# A tilde between two numbers, as in `2~3 hours ago`, is a range, unless a time of day follows it.
_ROUGHLY = re.compile(
    r"(?i)(?:(?<!\d)(?<!\d )[~≈] ?|[~≈] ?(?=\d+[:.]\d)|\b(?:about|around|approx\.?|ca\.?) )(?=\d)"
)
_SHORT_END = re.compile(r"(?i)\+.+|[\d:. ]+(?:[ap]m)?")
_TIME_RANGE = re.compile(r"(?<![\d:T])(\d\d?:\d\d)(?:-| - | ?– ?)(\d\d?:\d\d)$")
_MONTHS_AGO = re.compile(r"now[+-](\d+M)")  # as Grafana writes it
_RELATIVE = re.compile(r"now|(?:now)?-(\w+)|(\w+)ago|(?:now\+|\+|in)(\w+)")
_UNIT_WORDS = re.compile(r"(?<=\d)(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay|(w)eek)s?")


_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NEAREST_DAYS = (0, -1, 1, -2, 2, -3, 3)
_NEAR = timedelta(hours=6)
_DAYS_AGO = {"yesterday": 1, "today": 0, "tomorrow": -1}
_CLOCK = re.compile(
    r"(?:(?:every |last )?([a-z]+),? (?:at )?)?(\d\d?)(?::(\d\d)(?::(\d\d))?|(?= ?[ap]m)) ?([ap]m)?"
)
_NO_YEAR = re.compile(
    r"(?:[a-z]{3,9}\.? \d\d?|\d\d?\.? [a-z]{3,9}\.?),? (?:at )?\d\d?(?::\d\d| ?[ap]m).*"
)

_LONGEST = 80  # characters; no time needs more, and the patterns are slow on long text
_MONTHS = 12
_JUST_BEGUN = HOUR  # planned work is often typed in once it is under way
# A spreadsheet's numbers for 1 January 2000 and 2100.
_FIRST_DAY_NUMBER = 36_526
_LAST_DAY_NUMBER = 73_051
# As seconds this would be past the year 5000, so a larger number is in a smaller unit.
_MOST_SECONDS = 1e11


def zone_of(name: str) -> tzinfo:
    """The time zone with this name."""
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{quoted(name)} is no time zone; use a name like Europe/Vienna") from None


def with_colon(text: str) -> str:
    """A time of day that is written `23.30`, as `23:30`. Any other text stays as it is."""
    clock = _DOTTED_CLOCK.fullmatch(text)
    return f"{clock[1]}:{clock[2]}" if clock else text


def _plain(value: object) -> str:
    """A time's text with single spaces, `pm` for `p.m.`, and no mark of being rough."""
    text = _ROUGHLY.sub("", " ".join(str(value).split()))
    return re.sub(r"(?i)(?<![a-z])([ap])\. ?m\b\.?", r"\1m", text)


class TimeReader(Struct, frozen=True):
    zone: tzinfo = UTC
    date_order: DateOrder | None = None
    now: Millis | None = None  # where given, `2h ago` is a time too
    # Those of an event that is edited, so that `12:10` stays on their day.
    edited_start: Millis | None = None
    edited_end: Millis | None = None
    looks_ahead: bool = False  # `23:00` is the next one, as for planned work
    counts_from_zero: bool = False  # a small number is seconds too, as in generated samples
    fold: Literal[0, 1] | None = None  # which of the two, in the hour that comes twice in autumn
    rival_zone: str | None = None  # this machine's zone; if set, a zoneless time is refused
    is_zone_default: bool = False  # nobody chose the zone

    def in_zone(self, zone: tzinfo) -> "TimeReader":
        """A reader for times that are known to be in this zone."""
        return replace(self, zone=zone, rival_zone=None)

    def informed_by(self, texts: Iterable[str]) -> "TimeReader":
        """A reader with the order of day and month settled, if a date like 25/03/2026 does so."""
        if self.date_order:
            return self
        matches = (_DAY_AND_MONTH.search(text[:_LONGEST]) for text in texts)
        dates = [match for match in matches if match]
        day_first = any(int(match[1]) > _MONTHS for match in dates)
        month_first = any(int(match[3]) > _MONTHS for match in dates)
        if day_first == month_first:
            return self
        return replace(self, date_order="dmy" if day_first else "mdy")

    def read(self, value: object, after: Millis | None = None) -> Millis:
        """Read a time in any spelling that can mean only one instant.

        A time of day, or of the week, is the latest such; or with `after`, the next.
        """
        if isinstance(value, bool) or not isinstance(value, str | int | float | date):
            raise InputError(f"must be a time; {_EXAMPLE}")
        try:
            time = self._read(_plain(value), after)
        except InputError:
            raise
        except (ValueError, ArithmeticError):
            relative = "" if self.now is None else ", or 3h ago"
            raise InputError(f"{quoted(value)} is not a time; {_EXAMPLE}{relative}") from None
        if not 0 <= time < LATEST:
            raise InputError(f"{quoted(value)} is not between the years 1970 and 2199")
        return time

    def _read(self, text: str, after: Millis | None) -> Millis:
        if len(text) > _LONGEST:
            raise ValueError(text)
        if not self.counts_from_zero:
            text = with_colon(text)
        if (span := _TIME_RANGE.search(text)) and span[1].zfill(5) < span[2].zfill(5):
            raise InputError(
                f"{quoted(text)} can be a range or an offset; give the end by itself, or write "
                "the time like 2026-03-10T14:30-05:00"
            )
        if _UNCLEAR.search(text):
            raise InputError(f"{quoted(text)} can be read in more than one way; {_EXAMPLE}")
        if compact := _COMPACT.fullmatch(text):
            text = f"{compact[1]}T{compact[2] or '00'}"
        elif _NUMBER.fullmatch(text):
            time = _epoch(text)
            if _SHORT_NUMBER.fullmatch(text) and not self.counts_from_zero:
                raise ValueError(text)
            return time
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            if (relative := self._relative(text, after)) is not None:
                return relative
            moment = self._near_now(text.lower(), after) or self._spelled_out(text)
        if moment.tzinfo is None and self.rival_zone:
            raise InputError(
                f"{quoted(text)} could be in {self.rival_zone}, as this machine is, or in UTC; "
                f"pass --timezone {self.rival_zone}, or set `timezone`"
            )
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self.zone)
            first, second = moment.utcoffset(), moment.replace(fold=1).utcoffset()
            if (
                self.fold is not None
                and first is not None
                and second is not None
                and first > second
            ):
                moment = moment.replace(fold=self.fold)
            elif first != second:
                raise InputError(
                    f"{quoted(text)} falls in a change of clocks in {self.zone}; "
                    "add its offset, such as +01:00"
                )
        return from_datetime(moment)

    def _relative(self, text: str, after: Millis | None) -> Millis | None:
        """Read a time such as `2h ago`, or an end such as `+45m`. None for others."""
        if months := _MONTHS_AGO.fullmatch(text):
            parse_duration(months[1])  # refuses it, where in lower case it would be minutes
        squeezed = _UNIT_WORDS.sub(r"\1\2\3\4\5", text.lower().replace(" ", ""))
        if after and re.fullmatch(r"(\d+[hms])+", squeezed):
            raise InputError(f"{quoted(text)} is not a time; for a length, write +{squeezed}")
        relative = _RELATIVE.fullmatch(squeezed)
        if relative and after and squeezed.startswith("+"):
            return after + parse_duration(relative[3])
        if relative and self.now is not None:
            ago = parse_duration(relative[1] or relative[2] or "0")
            return self.now - ago + parse_duration(relative[3] or "0")
        return None

    def _near_now(self, text: str, after: Millis | None) -> datetime | None:
        """Read a time that lacks its year or its date, such as `Sunday 04:00`. None for others."""
        if self.now is None:
            return self._on_day_of(after, text) if after else None
        now = self._on_the_wall(self.now)
        near = self._on_the_wall(after or self.edited_start or self.now)
        if _NO_YEAR.fullmatch(text) and not re.search(r"\d{4}", text):
            years = (self._spelled_out(f"{text} {near.year + n}") for n in (-1, 0, 1))
            return min(years, key=lambda moment: abs(moment.replace(tzinfo=None) - near))
        match = _CLOCK.fullmatch(text)
        if not match:
            return None
        day, hour, minute, second, half = match.groups()
        hour = int(hour)
        if half:
            if not 1 <= hour <= 12:
                raise ValueError(text)
            hour = hour % 12 + (12 if half == "pm" else 0)
        clock = time_of_day(hour, int(minute or 0), int(second or 0))
        if day in _DAYS_AGO:
            return datetime.combine(now.date() - timedelta(_DAYS_AGO[day]), clock)
        edited = self.edited_end if after else self.edited_start
        if edited and not text.startswith("last "):
            moment = self._in_place_of(edited, clock, day)
            if moment is None or not after or moment >= self._on_the_wall(after):
                return moment
        if self.looks_ahead and not (after or text.startswith("last ")):
            after = self.now - _JUST_BEGUN
        origin = self._on_the_wall(after or self.now)
        for days in range(len(_WEEKDAYS) + 1):  # today's weekday may be a whole week away
            if after:
                moment = datetime.combine(origin.date() + timedelta(days), clock)
                is_on_its_side = moment >= origin.replace(second=0, microsecond=0)
            else:
                moment = datetime.combine(origin.date() - timedelta(days), clock)
                is_on_its_side = moment <= origin
            if is_on_its_side and (day is None or _names_weekday(day, moment)):
                return moment
        return None

    def _on_day_of(self, start: Millis, text: str) -> datetime | None:
        """Read a file's end that is only a time of day. None for any other.

        Nobody sees how each row was read, so a slip must not become a day-long event.
        """
        match = _CLOCK.fullmatch(text)
        moment = replace(self, now=start)._near_now(text, start) if match and not match[1] else None
        if moment and moment.date() != self._on_the_wall(start).date():
            raise InputError(
                f"{quoted(text)} is before the start; if that is the next day, give its date"
            )
        return moment

    def _in_place_of(self, old: Millis, clock: time_of_day, weekday: str | None) -> datetime | None:
        """Choose the date for a time of day that replaces `old` in an edit.

        It is the named weekday, or a neighbouring day if that lies near `old`, or else the old day.
        """
        before = self._on_the_wall(old)
        around = [datetime.combine(before.date() + timedelta(n), clock) for n in _NEAREST_DAYS]
        if weekday:
            return next((moment for moment in around if _names_weekday(weekday, moment)), None)
        return next((moment for moment in around if abs(moment - before) < _NEAR), around[0])

    def read_end(self, end: str, start: str, after: Millis) -> Millis:
        """Read a range's end. Only a bare time of day, or a length, counts from its start."""
        if _SHORT_END.fullmatch(_plain(end)):
            return self.in_zone_of(start, end).read(end, after)
        return self.read(end)

    def in_zone_of(self, start: object, end: object) -> "TimeReader":
        """A reader for an end such as `11:00`, which shares the zone that its start states."""
        if not _CLOCK.fullmatch(with_colon(_plain(str(end)[:_LONGEST])).lower()):
            return self
        try:
            zone = self._spelled_out(_plain(str(start)[:_LONGEST])).tzinfo
        except (ValueError, ArithmeticError):  # a start such as `2h ago` states none
            return self
        return self.in_zone(zone) if zone else self

    def _on_the_wall(self, time: Millis) -> datetime:
        return to_datetime(time).astimezone(self.zone).replace(tzinfo=None)

    def _spelled_out(self, text: str) -> datetime:
        """Read a full date and time with dateutil, refusing what it would guess at."""
        from dateutil import parser

        day_first = False
        if match := _DAY_AND_MONTH.search(text):
            first = int(match[1])
            second = int(match[3])
            # Only day-first countries write dots.
            order = self.date_order or ("dmy" if match[2] == "." else None)
            if order is None and first != second and max(first, second) <= _MONTHS:
                raise InputError(
                    f"{quoted(text)} could be day/month or month/day; "
                    "write the year first (2026-04-03), or pass --date-order dmy or mdy"
                )
            day_first = order == "dmy" if order else first > _MONTHS
            if (second if day_first else first) > _MONTHS:
                raise InputError(f"{quoted(text)} is not in the date order {order}; {_EXAMPLE}")
        # dateutil reads GMT+2 the POSIX way, as two hours behind, and zones only in capitals.
        plain = re.sub(r"(?:UTC|GMT) *(?=[+-]\d)|(?<=[+-]\d{4}) [A-Z]+$|\(.*\)$", "", text.upper())
        # It also fills what is missing from a default, which two different defaults reveal.
        parse = partial(parser.parse, plain, dayfirst=day_first, tzinfos=_named_zone)
        moment = parse(default=datetime.fromisoformat("2000-01-01"))
        if moment != parse(default=datetime.fromisoformat("2004-03-03")):
            raise InputError(f"{quoted(text)} lacks a day, month or year; {_EXAMPLE}")
        return moment


def _names_weekday(word: str, moment: datetime) -> bool:
    """Whether the word is the moment's weekday, in full or cut to no less than "mon"."""
    return len(word) >= len("mon") and _WEEKDAYS[moment.weekday()].startswith(word)


def _named_zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise InputError(
            f"the zone {quoted(name)} means different things in different places; "
            "write its offset, such as +01:00"
        )
    return offset


def states_zone(text: str) -> bool:
    """Whether a time ends in `Z`, `UTC` or an offset."""
    return bool(_STATED_ZONE.search(text[:_LONGEST]))


def is_day_number(text: str) -> bool:
    """Whether a spreadsheet would show it as a date in this century."""
    return (
        bool(_NUMBER.fullmatch(text))
        and _FIRST_DAY_NUMBER <= float(text.replace(",", ".")) < _LAST_DAY_NUMBER
    )


def _epoch(text: str) -> Millis:
    """Read a number since 1970, whose size tells its unit."""
    number = float(text.replace(",", "."))
    if is_day_number(text) and number % 1:
        raise InputError(f"{text} looks like a spreadsheet's day number; format the cell as a date")
    if number < _MOST_SECONDS:
        return round(number * SECOND)
    while number >= _MOST_SECONDS * SECOND:  # microseconds or nanoseconds
        number /= 1000
    return round(number)
