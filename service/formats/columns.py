"""What people and their programs call an incident's start, end and title."""

import re
from collections.abc import Iterable, Mapping
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import available_timezones

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.times import MAX_DURATION, Millis, format_time, parse_duration
from alertscore.service.formats.timestamps import TimeReader, with_colon, zone_of

FIELDS = ("start", "end", "title", "date", "end_date", "duration")
CSV_FIELDS = ("type", "id", "start", "end", "title", "rule", "rules", "verdict")
MORE_FIELDS = ("every",)  # read from a column, but exported in `_extra`
WRITTEN = "\0written"  # a key that no file has, for the map of its column names to fields
_WHEN = r"(at|on|time|datetime|timestamp)?"
_OF = "(outage|incident|down|downtime|event|window)"
_END = "end(ed|s)?|stop(ped)?|finish(ed)?|resol(ved|ution)|recover(ed|y)|restored|until|till|to"
# Whole words, since "ms" and "months" begin as "min" does.
_UNITS = {
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisecond", "milliseconds"), "ms"),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("m", "mn", "min", "mins", "minute", "minutes"), "m"),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), "h"),
    **dict.fromkeys(("d", "day", "days"), "d"),
    **dict.fromkeys(("w", "week", "weeks"), "w"),
}
# For each field, the names in order of how surely they mean it.
_NAMES = {
    "start": (
        "start",
        rf"(start(ed|s)?|begins?|began|begun|from|since|{_OF}(start|begin)(ed)?){_WHEN}|down(since|from|at)?",
        r"(start|begin|from)date",
        rf"(open(ed)?|detected|triggered|occurred){_WHEN}",
        rf"(created|reported){_WHEN}|when|time|timestamp|datetime",
        "date",
    ),
    "end": (
        "end",
        rf"(?!(resolution|recovery)$)({_END}|{_OF}({_END})){_WHEN}|(up|fixed)(at|on)",
        rf"({_END})date",
        rf"closed{_WHEN}",
        rf"(back(up|online)?|(up|online)again){_WHEN}",
    ),
    "title": (
        "title",
        "summary|incident(name|title)?|outage|what(happened|broke)?|problem|issue|event",
        "name|subject",
        "description",
    ),
    "date": ("startdate", "date|day"),
    "end_date": (rf"({_END})date",),
    "duration": (rf"(duration|length|downtime)(in)?({'|'.join(_UNITS)})?",),
}
_AMOUNT = r"\d{1,12}(?:[.,]\d{1,20})?"
_AMOUNT_AND_UNIT = rf"({_AMOUNT})\s*([a-z]+)[\s,]*"
_TIME_OF_DAY = r"(?i)\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"


_ZONE_IN_NAME = (
    r"(?i)(?<![a-z])(?:(?:utc|gmt)(?: ?([+-])(\d\d?)(?::?(\d\d))?)?(?![a-z])"
    r"|(?:[cew]es?t|[ecmp][sd]t|bst|ist|jst|ae[sd]t)(?![a-z])"
    r"|((?:africa|america|asia|atlantic|australia|europe|indian|pacific|us)/[\w/-]+))"
)
_TIMES = ("start", "end", "date", "end_date")
_ZONE_COLUMNS = ("timezone", "tz")


def _squeezed(name: str) -> str:
    """A column's name in lower case, without spaces, punctuation or a time zone."""
    return re.sub(r"[\W_]+", "", re.sub(_ZONE_IN_NAME, "", name).lower())


def stated_zone(data: dict[str, Any], names: Mapping[str, str]) -> tzinfo | None:
    """The zone that a row's own column gives, or else the headers of its times.

    Such a column is taken out of the row, since it is no label.
    """
    labels = data["labels"] if isinstance(data.get("labels"), dict) else {}
    column = next((name for name in labels if _squeezed(name) in _ZONE_COLUMNS), None)
    # Our own JSON has no columns, and there a label of that name is just a label.
    written = labels.pop(column) if column and names else data.pop("timezone", None)
    if written:
        zone = _zone_in(str(written)) or zone_of(str(written))
        if str(data.get("type", "")).strip().lower() == "maintenance" and data.get("every"):
            data["timezone"] = str(written)
        return zone
    zones = {_zone_in(name) for name, field in names.items() if field in _TIMES} - {None}
    if len(zones) > 1:
        raise InputError("the columns of times name different zones; write them all in one")
    return zones.pop() if zones else None


@lru_cache(64)
def _zone_in(text: str) -> tzinfo | None:
    """The zone that a text such as `Start (UTC+2)` names, if it names one."""
    match = re.search(_ZONE_IN_NAME, text)
    if match is None:
        return None
    sign, hours, minutes, place = match.groups()
    if place:
        known = {name.lower(): name for name in available_timezones()}
        return zone_of(known.get(place.lower(), place))
    name = match[0].upper()
    if name in ("CET", "EET", "WET"):
        return zone_of(name)
    if not name.startswith(("UTC", "GMT")):
        raise InputError(
            f"the zone {quoted(name)} in {quoted(text)} may mean more than one offset; "
            "write a name such as America/New_York, or an offset such as UTC-5"
        )
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    if offset >= timedelta(days=1):
        raise InputError(f"{quoted(text)} has an offset that no time zone has")
    return timezone(-offset if sign == "-" else offset)


def is_start(name: str) -> bool:
    """Whether a column with this name could be the start."""
    return any(re.fullmatch(pattern, _squeezed(name)) for pattern in _NAMES["start"])


def fields_of(where: str, names: Iterable[str], given: Mapping[str, str]) -> dict[str, str]:
    """Map each column that stands for a field to that field.

    `given` is the user's own choice of column, by field.
    """
    unclaimed = {name.lower(): name for name in names if name}
    fields: dict[str, str] = {}
    for field, name in given.items():
        if name.lower() not in unclaimed:
            advice = suggest(name, unclaimed.values())
            raise InputError(f"{where}: there is no column {quoted(name)}; {advice}")
        fields[unclaimed.pop(name.lower())] = field
    for field in _NAMES:
        if not _is_wanted(field, set(fields.values()), unclaimed):
            continue
        fitting = _best_fitting(field, tuple(unclaimed))
        if len(fitting) == 1:
            fields[unclaimed.pop(fitting[0])] = field
        elif len(fitting) > 1:
            if field in ("title", "date") and "start" in fields:
                continue  # they can stay labels, as the times do not depend on them
            raise InputError(
                f"{where}: both {quoted(unclaimed[fitting[0]])} and "
                f"{quoted(unclaimed[fitting[1]])} could be the {field}; "
                f"choose with --column {field}=NAME"
            )
    return fields


def _is_wanted(field: str, taken: set[str], unclaimed: Mapping[str, str]) -> bool:
    """Whether to look for a column for this field, given the fields that have one already."""
    if field in taken:
        return False
    if field == "title":  # in a log of alerts, a column such as `name` is one of their labels
        return "rule" not in unclaimed
    if field == "duration":
        return "end" not in taken
    if field == "date":  # it only completes a start
        return "start" in taken
    return True


@lru_cache(256)  # the events of a JSON file mostly have the same keys
def _best_fitting(field: str, names: tuple[str, ...]) -> list[str]:
    """The names that match the surest of the field's patterns that any of them matches."""
    for pattern in _NAMES[field]:
        fitting = [name for name in names if re.fullmatch(pattern, _squeezed(name))]
        if fitting:
            return fitting
    return []


def with_times_joined(
    data: dict[str, Any], names: Mapping[str, str], times: TimeReader
) -> dict[str, Any]:
    """Turn a date beside a time of day, or a duration in place of an end, into start and end."""
    day = data.pop("date", None)
    last_day = data.pop("end_date", None)
    length = data.pop("duration", None)
    columns = {field: name for name, field in names.items()}
    written = {field: columns.get(field, field) for field in FIELDS}  # JSON has no columns
    if last_day and not data.get("end"):
        raise InputError(f"{written['end_date']} is given without {columns.get('end', 'a time')}")
    for name in ("start", "end"):
        if isinstance(data.get(name), str):
            data[name] = with_colon(data[name])
    is_joined = day and re.fullmatch(_TIME_OF_DAY, str(data.get("start")))
    if is_joined:
        last_day = _date_alone(last_day or day)
        day = _date_alone(day)
        data["start"] = f"{day} {data['start']}"
        if re.fullmatch(_TIME_OF_DAY, str(data.get("end"))):
            data["end"] = f"{last_day} {data['end']}"
            if day == last_day and times.read(data["end"]) < times.read(data["start"]):
                raise InputError(
                    "it ends before it starts; if that is the next day, give "
                    f"{written['end']} its date"
                )
    elif last_day and data.get("end") and re.fullmatch(_TIME_OF_DAY, str(data["end"])):
        data["end"] = f"{_date_alone(last_day)} {data['end']}"
    if day and not is_joined and isinstance(data.setdefault("labels", {}), dict):
        data["labels"][written["date"].lower()] = day
    # An end outranks a duration, unless the user chose the duration's column.
    if length is not None and data.get("start") and ("duration" in columns or "end" not in data):
        data["end"] = format_time(
            times.read(data["start"]) + _duration(str(length), written["duration"])
        )
    return data


def _date_alone(day: object) -> str:
    return str(day).removesuffix(" 00:00:00")  # a spreadsheet stores a date as its midnight


def _duration(text: str, column: str) -> Millis:
    """Read a duration: as `1:30:00`, as a number in the column's unit, or as `1 hour 30 mins`."""
    unit = _UNITS.get(re.sub(r".*(duration|length|downtime)(in)?", "", _squeezed(column)))
    if clock := re.fullmatch(r"(\d{1,4}):(\d\d):(\d\d)", text):
        return parse_duration("{}h{}m{}s".format(*clock.groups()))
    if re.search(r"\d,\d{3}", text):
        raise InputError(f"{column}: {quoted(text)} can be read in two ways; leave out the comma")
    spelt = text.lower() + (unit if unit and re.fullmatch(_AMOUNT, text) else "")
    parts = re.findall(_AMOUNT_AND_UNIT, spelt)
    is_whole = parts and not re.sub(_AMOUNT_AND_UNIT, "", spelt)
    if text != "0" and not (is_whole and all(word in _UNITS for _, word in parts)):
        raise InputError(f"{column}: {quoted(text)} needs a unit, as in 45m or 1h30m")
    length = sum(float(n.replace(",", ".")) * parse_duration("1" + _UNITS[w]) for n, w in parts)
    if length > MAX_DURATION:
        raise InputError(f"{column}: {quoted(text)} is too long; check its unit")
    return round(length)
