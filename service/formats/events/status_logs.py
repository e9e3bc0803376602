"""Monitors' logs, which have a row for each change of state: up as well as down."""

import re
from collections.abc import Iterator
from datetime import tzinfo
from itertools import chain, islice
from typing import Any
from unicodedata import normalize

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import names_subject
from alertscore.core.record.monitors import runs_of
from alertscore.core.times import Millis, format_time
from alertscore.service.formats.columns import WRITTEN, stated_zone
from alertscore.service.formats.timestamps import TimeReader

LogItem = tuple[str, Any]
Row = tuple[str, str, dict[str, Any]]  # where it stands, its state, and its other fields

_KINDS = {
    **dict.fromkeys(("down", "offline", "outage", "failed", "failing", "unavailable"), "incident"),
    **dict.fromkeys(("maintenance", "under maintenance"), "maintenance"),
}
_RECOVERED = frozenset({"recovered", "recovery"})
_UNDECIDED = frozenset({"pending", "unknown"})  # the state before them still holds
_NO_OUTAGE = (
    frozenset({"up", "online", "ok", "operational", "available"})
    | {"started", "resumed", "paused", "unmonitored"}
    | _RECOVERED
    | _UNDECIDED
)
_STATE_LABEL = re.compile(r"(monitor|new|event)?[ _]?(status|state|event|type|result)")
_NAMES_A_MONITOR = re.compile(
    r"(friendly)?[ _]?(name|url)|(monitor|check|site|target|endpoint|component|probe|sensor|device)"
    r"[ _]?(name|url|id|key)?"
)
_DESCRIBES_A_ROW = re.compile(
    r".*(id|reason|message|msg|detail|error|note|comment|description|code|time|ping|latency|ms)s?"
    r"|important|retries|time_?zone|tz"
)
_SAMPLED = 1000


def from_status_log(items: Iterator[LogItem], times: TimeReader) -> Iterator[LogItem]:
    """The outages and maintenance in such a log. The items of any other file pass as they are."""
    first = list(islice(items, _SAMPLED))
    items = chain(first, items)
    field = _state_field([data for _, data in first if isinstance(data, dict)])
    if field is None:
        return items
    rows = [(where, _state(data, field), _without_state(data, field)) for where, data in items]
    for where, state, _ in rows:
        if state not in _NO_OUTAGE and state not in _KINDS:
            raise InputError(
                f"{where}: is {quoted(state)} an outage? Write up, down or maintenance"
            )
    if not any(data.get("end") or data.get("duration") for _, _, data in rows):
        _require_one_monitor_or_names(rows)
        rows = _with_ends(rows, times)
    else:
        rows = _with_recovered_as_down(rows)
    return ((where, data | {"type": _KINDS[s]}) for where, s, data in rows if s in _KINDS)


def _state_field(sample: list[dict[str, Any]]) -> str | None:
    """The field or label that says down in some rows, and up in others; or else maintenance."""
    if any("rule" in data for data in sample):
        return None
    names = {name for data in sample for name in _labels(data)}
    for field in ("title", "type", *sorted(filter(_STATE_LABEL.fullmatch, names))):
        states = [_state(data, field) for data in sample]
        has_down = any(_KINDS.get(state) == "incident" for state in states)
        has_other = any(
            state in _NO_OUTAGE or _KINDS.get(state) == "maintenance" for state in states
        )
        known = sum(state in _NO_OUTAGE or state in _KINDS for state in states)
        if has_down and has_other and known > len(states) / 2:
            return field
    return None


def _labels(data: dict[str, Any]) -> dict[str, Any]:
    labels = data.get("labels")
    return labels if isinstance(labels, dict) else {}


def _state(data: Any, field: str) -> str:
    if not isinstance(data, dict):
        return ""
    return str(data.get(field) or _labels(data).get(field) or "").strip().lower().replace("_", " ")


def _without_state(data: Any, field: str) -> dict[str, Any]:
    """The row without its state, which as a label would be compared with those of alerts."""
    if not isinstance(data, dict):
        return {}
    return data | {"labels": {name: text for name, text in _labels(data).items() if name != field}}


def _with_recovered_as_down(rows: list[Row]) -> list[Row]:
    """Mark a recovered row as down if it has an end, since it describes a finished outage."""
    return [
        (where, "down" if state in _RECOVERED and data.get("end") else state, data)
        for where, state, data in rows
    ]


def _require_one_monitor_or_names(rows: list[Row]) -> None:
    """Refuse a log that may be of several monitors, in which one's up would end another's down."""
    if any(_monitor(data, state) for _, state, data in rows):
        return
    for name in sorted({name for _, _, data in rows for name in _labels(data)}):
        values = {str(_labels(data).get(name, "")) for _, _, data in rows}
        if len(values) > 1 and not _DESCRIBES_A_ROW.fullmatch(name):
            raise InputError(
                f"{rows[0][0]}: the column {quoted(name)} may tell monitors apart; "
                "rename it to `monitor` if it does, or else remove it"
            )


def _with_ends(rows: list[Row], times: TimeReader) -> list[Row]:
    """Each state lasts until the same monitor's next one. A row that only repeats it is dropped."""

    def written(data: dict[str, Any]) -> str:
        return " ".join(str(data[name]) for name in ("date", "start") if data.get(name))

    reader = times.informed_by(written(data) for _, _, data in rows)

    def start(row: Row) -> Millis:
        try:
            zone = _zone(row[2])
            return (reader.in_zone(zone) if zone else reader).read(written(row[2]))
        except InputError as error:
            raise InputError(f"{row[0]}: {error}") from None

    def ended_by(row: Row, following: Row) -> Row:
        where, state, data = row
        # As it is written if it can be, since its date may settle the order of day and month.
        is_same_zone = _zone(data) == _zone(following[2])
        end = written(following[2]) if is_same_zone else format_time(start(following))
        return where, state, data | {"end": end}

    by_monitor: dict[object, list[Row]] = {}
    for row in sorted((row for row in rows if row[1] not in _UNDECIDED), key=start):
        by_monitor.setdefault(_monitor(row[2], row[1]), []).append(row)
    changes = [
        ended_by(row, following) if following else row
        for monitor_rows in by_monitor.values()
        for row, following in runs_of(monitor_rows, lambda row: _KINDS.get(row[1]))
    ]
    return sorted(changes, key=start)


def _zone(data: dict[str, Any]) -> tzinfo | None:
    """The zone that a row states. The row keeps it, to be read again as an event."""
    return stated_zone(data | {"labels": dict(_labels(data))}, data.get(WRITTEN) or {})


def _monitor(data: dict[str, Any], state: str) -> object:
    named = [
        (name, normalize("NFKC", str(value)).casefold().rstrip("."))
        for name, value in sorted(_labels(data).items())
        if names_subject(name) or _NAMES_A_MONITOR.fullmatch(name)
    ]
    return tuple(named) or (data.get("title") if _state(data, "title") != state else None)
