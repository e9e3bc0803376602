"""Writing the whole store in a form that `import` reads back to the same store."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from alertscore.service.formats.events.event_files import CSV_FIELDS, EXTRA_COLUMN, LABEL_PREFIX
from alertscore.service.formats.table import write_table
from alertscore.service.formats.yaml_values import MAX_VALUES, to_yaml

Items = Callable[[], Iterator[dict[str, Any]]]

_LABEL_COLUMNS = 200
_PLAIN_NAME = re.compile(r"[a-z0-9_.-]+")


def _json(items: Items) -> Iterator[str]:
    yield "[\n"
    for number, item in enumerate(items()):
        separator = ",\n" if number else ""
        yield separator + json.dumps(item, ensure_ascii=False)
    yield "\n]\n"


def _json_lines(items: Items) -> Iterator[str]:
    return (json.dumps(item, ensure_ascii=False) + "\n" for item in items())


def _yaml(items: Items) -> Iterator[str]:
    """Write one YAML list, or several documents where one would be too long to read back."""
    values = 0
    for item in items():
        size = _size(item)
        values += size
        if values >= MAX_VALUES:
            values = size
            yield "---\n"
        yield to_yaml([item])
    if not values:
        yield "[]\n"


def _size(value: object) -> int:
    """How many values the YAML reader counts in this one, keys included."""
    if isinstance(value, dict):
        return 1 + len(value) + sum(map(_size, value.values()))
    return 1 + (sum(map(_size, value)) if isinstance(value, list) else 0)


def _csv(items: Items) -> Iterator[str]:
    counts = Counter(name for item in items() for name in item.get("labels", ()))
    labels = {name for name, _ in counts.most_common(_LABEL_COLUMNS) if _PLAIN_NAME.fullmatch(name)}
    header = [*CSV_FIELDS, *(LABEL_PREFIX + name for name in sorted(labels)), EXTRA_COLUMN]
    rows = (_row(item, labels) for item in items())
    return write_table(header, ([row.get(name, "") for name in header] for row in rows))


def _row(item: dict[str, Any], labels: set[str]) -> dict[str, str]:
    """An item's CSV cells. What a cell would not give back unchanged goes into the JSON column."""
    row: dict[str, str] = {}
    extra = {}
    for name, value in item.items():
        if name == "labels" and value.keys() <= labels and all(map(_survives, value.values())):
            row |= {LABEL_PREFIX + label: text for label, text in value.items()}
        elif name == "rules" and all(_survives(r) and set(",;|").isdisjoint(r) for r in value):
            row[name] = ",".join(value)
        elif name in CSV_FIELDS and isinstance(value, str) and _survives(value):
            row[name] = value
        elif value:
            extra[name] = value
    return row | {EXTRA_COLUMN: json.dumps(extra, ensure_ascii=False)}


def _survives(text: str) -> bool:
    return text == text.strip() and text.isprintable()


WRITERS: dict[str, Callable[[Items], Iterator[str]]] = {
    "jsonl": _json_lines,
    "json": _json,
    "yaml": _yaml,
    "csv": _csv,
}
