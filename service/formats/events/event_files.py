"""Event files: JSON, JSON Lines, YAML and CSV."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta, timezone
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, TypeAlias, cast, get_args

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.labels import names_subject
from alertscore.core.record.events import EventType
from alertscore.core.record.sightings import ALERTS_SERIES
from alertscore.core.rules.versions import KnownRule
from alertscore.core.times import Millis
from alertscore.service.formats.columns import (
    CSV_FIELDS,
    FIELDS,
    MORE_FIELDS,
    WRITTEN,
    fields_of,
    stated_zone,
    with_times_joined,
)
from alertscore.service.formats.events import kuma_history
from alertscore.service.formats.events.reports import EventReport, parse_report
from alertscore.service.formats.events.status_logs import from_status_log
from alertscore.service.formats.fields import MAX_TEXT, checked, fitted
from alertscore.service.formats.text import Document
from alertscore.service.formats.timestamps import DateOrder, TimeReader, is_day_number, states_zone
from alertscore.service.formats.yaml_values import YamlMap, read_yaml

if TYPE_CHECKING:
    from alertscore.service.formats.events.state_reports import RuleReport, StateReport

_FORMATS = {".json": "JSON", ".jsonl": "JSON", ".ndjson": "JSON", ".yml": "YAML", ".yaml": "YAML"}
_FORMATS |= dict.fromkeys((".csv", ".tsv", ".xlsx", ".xlsm"), "CSV")
_DAY_ALONE = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}( 00:00:00)?")
_PROBLEMS = 100
_CACHED_ENTRIES = 20_000  # a longer file is read again each time instead
_SAMPLED = 200  # times, from which it is judged whether a file gives only days

Item = tuple[str, Any]
Entry: TypeAlias = "EventReport | RuleReport | StateReport"


class EventFile:
    """A file of events, parsed each time that it is read unless it is small."""

    def __init__(
        self, name: str, format: str, items: Callable[[], Iterator[Item]], times: TimeReader
    ) -> None:
        self.name = name
        self.format = format
        self._given_items = items
        self._times = times
        self._cached: list[Entry] | None = None

    def entries(self) -> Iterator[Entry]:
        """Yield each entry that can be read. At the end, raise one error for all that cannot."""
        if self._cached is not None:
            yield from self._cached
            return
        self._refuse_day_numbers()
        cached: list[Entry] = []
        is_small = True
        problems: list[str] = []
        try:
            for where, data in self._items():
                try:
                    entry = self.parse(where, data)
                except InputError as error:
                    problems.append(str(error))
                    if len(problems) == _PROBLEMS:
                        raise InputError("and perhaps more; these are the first") from None
                    continue
                yield entry
                if entry.type == "block" or len(cached) == _CACHED_ENTRIES:
                    is_small = False
                if is_small:
                    cached.append(entry)
        except InputError as error:
            problems.append(str(error))
        if problems:
            raise InputError("\n".join(problems))
        self._cached = cached if is_small else None

    def _items(self) -> Iterator[Item]:
        return from_status_log(self._given_items(), self._times)

    def _refuse_day_numbers(self) -> None:
        """Raise if every time is a spreadsheet's day number, which would be read as 1970."""
        if self._first_times and all(is_day_number(text) for _, text in self._first_times):
            where, _ = self._first_times[0]
            raise InputError(
                f"{where}: the times look like a spreadsheet's day numbers; format them as dates"
            )

    @property
    def reports(self) -> list[EventReport]:
        return [entry for entry in self.entries() if isinstance(entry, EventReport)]

    @property
    def rules(self) -> list[KnownRule]:
        return [entry.known() for entry in self.entries() if entry.type == "rule"]

    def parse(self, where: str, data: Any) -> Entry:
        """Check one item of the file, and make an entry of it."""
        if not isinstance(data, dict):
            return parse_report(data, where)
        data = {key.strip().lower(): None if value == "" else value for key, value in data.items()}
        names = data.pop(WRITTEN, None) or {}
        data = {key: value for key, value in data.items() if value is not None or key == "verdict"}
        if model := _export_model(data):
            return cast(Entry, checked(partial(model.model_validate, data), where))
        if data.get("source") == ALERTS_SERIES and isinstance(data.get("labels"), dict):
            # Format 0001 stored these at any length.
            data["labels"] = fitted({name: str(value) for name, value in data["labels"].items()})
        # Only other dates need the order of day and month, which takes a pass over the whole file.
        year_first = all(str(data.get(name, "1970"))[:4].isdigit() for name in ("start", "end"))
        is_in_parts = not data.keys().isdisjoint(("date", "end_date", "duration"))
        times = self._times if year_first and not is_in_parts else self._times_with_date_order
        try:
            if zone := stated_zone(data, names):
                times = times.in_zone(zone)
            if is_in_parts:
                data = with_times_joined(data, names, times)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        return parse_report(data, where, times)

    @property
    def date_order(self) -> DateOrder | None:
        """The order of day and month, as given or as the file's dates settle it.

        None if nothing in the file depends on one.
        """
        return self._times_with_date_order.date_order

    def warnings(self) -> list[str]:
        """What the user should know about a file that can be read all the same."""
        texts = [text for _, text in self._first_times]
        if texts and all(_DAY_ALONE.fullmatch(text) for text in texts):
            return [
                f"{self.name} gives days but no times, so each event begins at midnight; "
                "add rough times, or any alert of that day may be taken for its catch"
            ]
        # Servers and containers often keep UTC, while the people who write their logs do not.
        if self._times.is_zone_default and self.depends_on_the_zone():
            return [
                f"the times in {self.name} name no zone, and are read as UTC; if they are local "
                "times, pass --timezone, as in --timezone Europe/Vienna"
            ]
        return []

    def _some_spans(self) -> list[tuple[Millis, Millis | None]]:
        reports = (entry for entry in self.entries() if isinstance(entry, EventReport))
        return [(report.start, report.end) for report in islice(reports, _SAMPLED)]

    def depends_on_the_zone(self) -> bool:
        """Whether the file reads differently in another zone, so that some time states none."""
        if all(states_zone(text) for _, text in self._first_times):  # which spares a second reading
            return False
        spans, times = self._some_spans(), self._times.in_zone(timezone(-timedelta(hours=1)))
        elsewhere = EventFile(self.name, self.format, self._given_items, times)
        try:
            return spans != elsewhere._some_spans()
        except InputError:  # a start has moved past an end that states its zone
            return True

    @cached_property
    def _times_with_date_order(self) -> TimeReader:
        return self._times.informed_by(text for _, text in self._written())

    @cached_property
    def _first_times(self) -> list[tuple[str, str]]:
        return list(islice(self._written(), _SAMPLED))

    def _written(self) -> Iterator[tuple[str, str]]:
        """Every time in the file as it is written, with its place."""
        return (
            (where, str(value))
            for where, data in self._items()
            if isinstance(data, dict)
            for name, value in data.items()
            if value and name.strip().lower() in ("start", "end", "date", "end_date")
        )


def read_events(
    source: Document | Path, times: TimeReader, columns: Mapping[str, str] = {}
) -> EventFile:
    """Open an event file of any format.

    `columns` names the column of a field. Nothing is parsed until it is asked for, and JSON Lines
    are never whole in memory.
    """
    fields = {*CSV_FIELDS, *FIELDS}
    for field in columns:
        if field not in fields:
            raise InputError(
                f"--column: there is no field {quoted(field)}; {suggest(field, fields)}"
            )
    if (
        isinstance(source, Path)
        and source.suffix.lower() in (".jsonl", ".ndjson")
        and source.is_file()
    ):
        path = source

        def lines() -> Iterator[Item]:
            return (item for piece in Document.pieces(path, b"{") for item in json_items(piece))

        return EventFile(str(path), "JSON", lambda: _renamed(lines(), columns), times)
    if isinstance(source, Path) and kuma_history.is_database(source):
        source = Document(str(source), kuma_history.database_as_json(source))
    document = Document.read(source) if isinstance(source, Path) else source
    if kuma_history.is_heartbeat_table(document):
        document = Document(document.name, kuma_history.table_as_json(document))
        return EventFile(document.name, "CSV", partial(json_items, document), times)
    kind = _FORMATS.get(PurePath(document.name).suffix.lower()) or _guess_format(document.text)
    if kind == "CSV":
        from alertscore.service.formats.events.event_tables import csv_items

        return EventFile(document.name, kind, partial(csv_items, document, columns), times)
    reader = json_items if kind == "JSON" else _yaml_items
    return EventFile(document.name, kind, lambda: _renamed(reader(document), columns), times)


def _export_model(data: dict[str, Any]) -> "type[RuleReport | StateReport] | None":
    """The model of an entry that only exports hold, or None for an event."""
    if data.get("type") in (None, *get_args(EventType)):
        return None  # spares most files a slow import
    from alertscore.service.formats.events.state_reports import MODELS

    return MODELS.get(str(data["type"]))


def _renamed(items: Iterator[Item], given: Mapping[str, str]) -> Iterator[Item]:
    """Give the keys of JSON or YAML events the names of the fields that they stand for."""
    for where, data in items:
        if isinstance(data, dict) and not _export_model(data) and (given or not _is_plain(data)):
            refuse_upptime_summary(data)
            data = from_statuspage(data)
            keys = {key.lower() for key in data}
            given_here = {field: name for field, name in given.items() if name.lower() in keys}
            names = fields_of(where, data, given_here)
            data = {names.get(key, key): value for key, value in data.items()}
            is_foreign = "start" in names.values() and "start" not in keys
            data = (_with_further_keys(data) if is_foreign else data) | {WRITTEN: names}
        yield where, data


def refuse_upptime_summary(item: dict[str, Any]) -> None:
    """Raise for Upptime's summary, whose `time` is a response time."""
    if "dailyMinutesDown" in item:
        raise InputError(
            "this is Upptime's summary, which has minutes of downtime for each day and no times; "
            "import the issues that Upptime opened instead, from "
            "`gh issue list --state all --label status --json title,createdAt,closedAt`"
        )


def from_statuspage(item: dict[str, Any]) -> dict[str, Any]:
    """Convert one of Statuspage's incidents or maintenances. Anything else passes as it is."""
    if not ("impact" in item and {"name", "incident_updates"} & item.keys()) or "start" in item:
        return item
    is_planned = item["impact"] == "maintenance" or bool(item.get("scheduled_for"))
    components = item.get("components")
    if not isinstance(components, list):
        components = []
    names = [
        str(part["name"]) for part in components if isinstance(part, dict) and part.get("name")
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


def _with_further_keys(data: dict[str, Any]) -> dict[str, Any]:
    """Another program's event: what names a subject or a state is a label, and the rest notes.

    In an event with our own keys, an unknown one is a mistake, and is refused.
    """
    known = {*CSV_FIELDS, *FIELDS, *MORE_FIELDS, "timezone", "labels", "notes", "link", "source"}
    event = {key: value for key, value in data.items() if key.lower() in known}
    further = {
        key.lower(): value
        for key, value in data.items()
        if key not in event and isinstance(value, str | int | float) and value != ""
    }
    labels = {
        key: further.pop(key)
        for key in list(further)
        if names_subject(key) or key in ("status", "state")
    }
    if labels and isinstance(event.get("labels", {}), dict):
        event["labels"] = labels | event.get("labels", {})
    if further:
        lines = [event.get("notes"), *(f"{key}: {value}" for key, value in further.items())]
        event["notes"] = "\n".join(map(str, filter(None, lines)))[:MAX_TEXT]
    return event


def _is_plain(data: dict[str, Any]) -> bool:
    """Whether an event already has our own field names."""
    return "start" in data and ("rule" in data or data.keys() >= {"end", "title"})


def json_items(document: Document) -> Iterator[Item]:
    """Each event of a JSON or JSON Lines document, with its place."""
    for line, value in document.json_values():
        events = _listed(value)
        if events is None:
            yield document.at(line), value
        else:
            for number, event in enumerate(events, 1):
                yield f"{document.name}, event {number}", event


def _yaml_items(document: Document) -> Iterator[Item]:
    for value in read_yaml(document.text, document.at):
        events = _listed(value)
        if events is None:
            events = [value]
        for event in events:
            if event is not None:
                where = document.at(event.line) if isinstance(event, YamlMap) else document.name
                yield where, event


def _listed(value: object) -> list[Any] | None:
    """The events in a list, or in an object that wraps lists. None if it is a single event."""
    if isinstance(value, dict) and "start" not in value:
        parts = [value.get(key) for key in ("events", "incidents", "scheduled_maintenances")]
        lists = [part for part in parts if isinstance(part, list)]
        value = [item for part in lists for item in part] if lists else None
    return value if isinstance(value, list) else None


def _guess_format(text: str) -> str:
    start = text.lstrip()[:200]
    if start.startswith(("{", "[")):
        return "JSON"
    return "YAML" if re.match(r"---|- |\w+:\s", start) else "CSV"
