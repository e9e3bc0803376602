"""Writing the whole store in a form that `import` reads back to the same scores."""

import json
from collections.abc import Callable
from typing import Any

from alertscore.service.formats.event_files import CSV_FIELDS, EXTRA_COLUMN, LABEL_PREFIX
from alertscore.service.formats.table import write_table
from alertscore.service.formats.text import to_yaml

Items = list[dict[str, Any]]


def _json(items: Items) -> str:
    return "[\n" + ",\n".join(json.dumps(item, ensure_ascii=False) for item in items) + "\n]\n"


def _json_lines(items: Items) -> str:
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in items)


def _csv(items: Items) -> str:
    rows = [_row(item) for item in items]
    labels = sorted({name for row in rows for name in row if name.startswith(LABEL_PREFIX)})
    header = [*CSV_FIELDS, *labels, EXTRA_COLUMN]
    return write_table(header, ([row.get(name, "") for name in header] for row in rows))


def _row(item: dict[str, Any]) -> dict[str, str]:
    """What a cell would not give back unchanged goes into the JSON column."""
    row: dict[str, str] = {}
    extra = {}
    for name, value in item.items():
        if (
            name == "labels"
            and all(map(_survives, [*value, *value.values()]))
            and all(label == label.lower() for label in value)
        ):
            row |= {LABEL_PREFIX + label: text for label, text in value.items()}
        elif name == "rules" and not set(",;|") & set("".join(value)):
            row[name] = ",".join(value)
        elif name in CSV_FIELDS and isinstance(value, str) and _survives(value):
            row[name] = value
        elif value:
            extra[name] = value
    return row | {EXTRA_COLUMN: json.dumps(extra, ensure_ascii=False)}


def _survives(text: str) -> bool:
    return text == text.strip() and text.isprintable()


WRITERS: dict[str, Callable[[Items], str]] = {
    "jsonl": _json_lines,
    "json": _json,
    "yaml": to_yaml,
    "csv": _csv,
}
