"""What people and status pages call an incident's start, end and title."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.times import Millis, format_time, parse_duration
from alertscore.service.formats.timestamps import TimeReader

FIELDS = ("start", "end", "title", "date", "end_date", "duration")
_WHEN = r"(at|on|time|datetime|timestamp)?"
_END = "end(ed|s)?|stop(ped)?|finish(ed)?|resol(ved|ution)|recover(ed|y)|restored|until|till|to"
# For each field, the names in order of how surely they mean it.
_NAMES = {
    "start": (
        "start",
        rf"(start(ed|s)?|begins?|began|begun|from|since|(outage|incident)start){_WHEN}|down(since|from|at)?",
        r"(start|begin|from)date",
        rf"(open(ed)?|detected|triggered|occurred){_WHEN}",
        rf"(created|reported){_WHEN}|when|time|timestamp|datetime",
        "date",
    ),
    "end": (
        "end",
        rf"(?!(resolution|recovery)$)({_END}|(outage|incident)end){_WHEN}|(up|fixed)(at|on)",
        rf"({_END})date",
        rf"closed{_WHEN}",
    ),
    "title": (
        "title",
        "summary|incident(name|title)?|outage|what(happened|broke)?|problem|issue|event",
        "name|subject",
        "description",
    ),
    "date": ("startdate", "date|day"),
    "end_date": (rf"({_END})date",),
    "duration": (
        r"(duration|length|downtime)(in)?(s|secs?|seconds|m|mins?|minutes|h|hrs?|hours)?",
    ),
}
_TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]+|\butc\b", "", name.lower())


def is_start(name: str) -> bool:
    return any(re.fullmatch(pattern, _squeezed(name)) for pattern in _NAMES["start"])


def fields_of(names: Iterable[str], given: Mapping[str, str]) -> dict[str, str]:
    """Which of these columns are fields, and which. `given` is the user's word, by field."""
    left, found = {name.lower(): name for name in names if name}, dict[str, str]()
    for field, name in given.items():
        if name.lower() not in left:
            raise InputError(f"there is no column {quoted(name)}; {suggest(name, left.values())}")
        found[left.pop(name.lower())] = field
    for field, patterns in _NAMES.items():
        taken = set(found.values())
        # In a log of alerts, a column such as `name` is one of their labels.
        is_needless = {"title": "rule" in left, "duration": "end" in taken}.get(field, False)
        if field == "date":  # beside a start that was always read, such a column was a label
            is_needless = "start" not in taken
        for pattern in () if field in taken or is_needless else patterns:
            fitting = [key for key in left if re.fullmatch(pattern, _squeezed(key))]
            if fitting[1:] and field in ("title", "date") and "start" in found:
                break  # they can stay labels, as the times do not depend on them
            if fitting[1:]:
                one, other = (quoted(left[key]) for key in fitting[:2])
                raise InputError(
                    f"both {one} and {other} could be the {field}; choose with --column "
                    f"{field}=NAME"
                )
            if fitting:
                found[left.pop(fitting[0])] = field
                break
    return found


def with_times_joined(
    data: dict[str, Any], names: Mapping[str, str], times: TimeReader
) -> dict[str, Any]:
    """A date beside a time of day, or a duration in place of an end, become start and end."""
    day, last_day, length = (data.pop(name, None) for name in ("date", "end_date", "duration"))
    written = {field: name for name, field in names.items()}
    if last_day and not data.get("end"):
        raise InputError(f"{written['end_date']} is given without {written.get('end', 'a time')}")
    if is_joined := day and _TIME_OF_DAY.fullmatch(str(data.get("start"))):
        day, last_day = (str(each).removesuffix(" 00:00:00") for each in (day, last_day or day))
        data["start"] = f"{day} {data['start']}"
        if _TIME_OF_DAY.fullmatch(str(data.get("end"))):
            data["end"] = f"{last_day} {data['end']}"
            if day == last_day and times.read(data["end"]) < times.read(data["start"]):
                raise InputError(
                    "it ends before it starts; if that is the next day, give "
                    f"{written['end']} its date"
                )
    elif last_day and data.get("end") and _TIME_OF_DAY.fullmatch(str(data["end"])):
        data["end"] = f"{str(last_day).removesuffix(' 00:00:00')} {data['end']}"
    if day and not is_joined:
        data.setdefault("labels", {})[written["date"].lower()] = day
    if length is not None and data.get("start"):
        data["end"] = format_time(
            times.read(data["start"]) + _duration(str(length), written["duration"])
        )
    return data


def _duration(text: str, column: str) -> Millis:
    unit = re.search(r"(?:duration|length|downtime)(?:in)?([smh])", _squeezed(column))
    if clock := re.fullmatch(r"(\d{1,4}):(\d\d):(\d\d)", text):
        return parse_duration("{}h{}m{}s".format(*clock.groups()))
    if unit and re.fullmatch(r"\d{1,9}([.,]\d+)?", text):
        return round(float(text.replace(",", ".")) * parse_duration("1" + unit[1]))
    try:
        return parse_duration(re.sub(r"(?<=\d)\s*([dhms])[a-z]*\b|[\s,]+", r"\1", text.lower()))
    except InputError:
        raise InputError(f"{column}: {quoted(text)} needs a unit, as in 45m or 1h30m") from None


def from_statuspage(item: dict[str, Any]) -> dict[str, Any]:
    """One of its incidents or maintenances. Anything else passes as it is."""
    if not ("impact" in item and {"name", "incident_updates"} & item.keys()) or "start" in item:
        return item
    is_planned = item["impact"] == "maintenance" or bool(item.get("scheduled_for"))
    listed = item.get("components") if isinstance(item.get("components"), list) else []
    names = [
        str(each["name"]) for each in listed or () if isinstance(each, dict) and each.get("name")
    ]
    times = {
        "start": item.get("scheduled_for") or item.get("started_at") or item.get("created_at"),
        "end": item.get("resolved_at") or item.get("scheduled_until"),
    }
    return times | {
        "type": "maintenance" if is_planned else "incident",
        "id": item.get("id") and f"statuspage-{item['id']}",
        "title": item.get("name"),
        "labels": {"component": ", ".join(names)} if names else {},
    }
