"""Event files: JSON, JSON Lines, YAML and CSV."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from typing import Any

from alertscore.core.errors import InputError, quoted
from alertscore.core.rules.known import KnownRule
from alertscore.service.formats.fields import checked
from alertscore.service.formats.reports import EventReport, parse_report
from alertscore.service.formats.rule_reports import RuleReport
from alertscore.service.formats.table import Table, unprotect
from alertscore.service.formats.text import Document, YamlMap
from alertscore.service.formats.timestamps import TimeReader, is_day_number

CSV_FIELDS = ("type", "id", "start", "end", "title", "rule", "rules", "verdict")
LABEL_PREFIX = "label_"
EXTRA_COLUMN = "_extra"  # JSON that `export` writes for what has no column of its own

_FORMATS = {".json": "JSON", ".jsonl": "JSON", ".ndjson": "JSON", ".yml": "YAML", ".yaml": "YAML"}
_FORMATS |= {".csv": "CSV", ".tsv": "CSV"}
# Read as labels, these would silently leave every event without an end.
_MEANT_AS_END = re.compile(
    r"(end(ed|s)?|stop(ped)?|finish(ed)?|resolved|until|to)[ _-]?(at|time|date)?|duration"
)

Item = tuple[str, Any]


@dataclass
class EventFile:
    name: str
    format: str
    reports: list[EventReport] = field(default_factory=list)
    rules: list[KnownRule] = field(default_factory=list)


def read_events(document: Document, times: TimeReader) -> EventFile:
    kind = _FORMATS.get(PurePath(document.name).suffix.lower()) or _guess_format(document.text)
    items = list({"JSON": json_items, "YAML": _yaml_items, "CSV": _csv_items}[kind](document))
    written = [
        (where, str(value))
        for where, data in items
        if isinstance(data, dict)
        for name, value in data.items()
        if value and name.strip().lower() in ("start", "end")
    ]
    if written and all(is_day_number(text) for _, text in written):
        raise InputError(
            f"{written[0][0]}: the times look like a spreadsheet's "
            "day numbers; format them as dates"
        )
    times = times.informed_by(text for _, text in written)
    result = EventFile(document.name, kind)
    for where, data in items:
        if isinstance(data, dict):
            data = {key.strip().lower(): None if v == "" else v for key, v in data.items()}
            data = {key: v for key, v in data.items() if v is not None or key == "verdict"}
        if isinstance(data, dict) and data.get("type") == "rule":
            result.rules.append(checked(partial(RuleReport.model_validate, data), where).known())
        else:
            result.reports.append(parse_report(data, where, times))
    return result


def json_items(document: Document) -> Iterator[Item]:
    for line, value in document.json_values():
        events = _listed(value)
        if events is None:
            yield document.at(line), value
        else:
            yield from ((f"{document.name}, event {n}", e) for n, e in enumerate(events, 1))


def _yaml_items(document: Document) -> Iterator[Item]:
    for value in document.yaml_values():
        events = _listed(value)
        for event in [value] if events is None else events:
            if event is not None:
                yield (
                    document.at(event.line) if isinstance(event, YamlMap) else document.name,
                    event,
                )


def _listed(value: object) -> list[Any] | None:
    if isinstance(value, dict) and "start" not in value:
        value = value.get("events", value.get("incidents"))
    return value if isinstance(value, list) else None


def _csv_items(document: Document) -> Iterator[Item]:
    table = Table.find(document, lambda names: "start" in names, "a column called start")
    columns = [_column(table, unprotect(name)) for name in table.header]
    for line, cells in table.rows():
        data: dict[str, Any] = {"labels": {}}
        for (is_label, name), cell in zip(columns, cells, strict=True):
            if cell and name:
                (data["labels"] if is_label else data)[name] = unprotect(cell)
        if "rules" in data:
            data["rules"] = [rule for rule in re.split(r"[,;|]", data["rules"]) if rule.strip()]
        try:
            data |= json.loads(data.pop(EXTRA_COLUMN, "{}"))
        except (ValueError, TypeError, RecursionError):
            raise InputError(
                f"{document.at(line)}: {EXTRA_COLUMN} is damaged; clear the cell"
            ) from None
        if not data["labels"]:
            del data["labels"]
        yield document.at(line), data


def _column(table: Table, name: str) -> tuple[bool, str]:
    """Whether a column is a label, and the label's or the field's name."""
    lower, where = name.lower(), table.document.at(table.header_line)
    if lower in CSV_FIELDS or lower == EXTRA_COLUMN:
        return False, lower
    if lower.startswith(LABEL_PREFIX):
        label = name[len(LABEL_PREFIX) :]
        return True, label if name.startswith(LABEL_PREFIX) else label.lower()
    if lower.startswith("_"):
        raise InputError(
            f"{where}: column names that begin with _ are reserved; "
            f"for a label, call it {quoted(LABEL_PREFIX + name)}"
        )
    if "end" not in table.names and _MEANT_AS_END.fullmatch(lower):
        raise InputError(
            f"{where}: there is a column {quoted(name)} but none called end; "
            f"give end times under end, or call it {quoted(LABEL_PREFIX + lower)} if it is a label"
        )
    return True, label_name(name)


def label_name(header: str) -> str:
    """`Instance` and `INSTANCE` are `instance`; deliberate case such as `podName` is kept."""
    return header if header[:1].islower() else header.lower()


def _guess_format(text: str) -> str:
    start = text.lstrip()[:200]
    if start.startswith(("{", "[")):
        return "JSON"
    return "YAML" if re.match(r"---|- |\w+:\s", start) else "CSV"
