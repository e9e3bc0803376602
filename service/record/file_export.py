"""Writing the whole store in a form that `import` reads back to the same state."""

import json
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from alertscore.core.errors import InputError
from alertscore.core.record.sightings import Sighting
from alertscore.core.times import format_time
from alertscore.service.formats.columns import CSV_FIELDS
from alertscore.service.formats.events.event_tables import EXTRA_COLUMN, LABEL_PREFIX
from alertscore.service.formats.events.reports import event_json
from alertscore.service.formats.events.state_reports import known_json, state_json
from alertscore.service.formats.file_edits import write_text
from alertscore.service.formats.table import write_table
from alertscore.service.formats.text import Json
from alertscore.service.formats.yaml_values import MAX_VALUES, to_yaml
from alertscore.service.store import answers, event_rows, mishaps, rules, schema, sightings, upkeep
from alertscore.service.store.checkpoints import UNDO
from alertscore.service.store.database import Database, to_json
from alertscore.service.store.snapshots import StoredSnapshots

# Checkpoints that are about this service and not about a source, and so are not exported.
_LOCAL = (
    "shadow",
    "patch",
    "drill results",
    "advice",  # older stores have the two above under these names
    "drills",
    "watch",
    "digest",
    upkeep.CLOCK,
    mishaps.CHECKPOINT,
)

Items = Callable[[], Iterator[dict[str, Any]]]

_LABEL_COLUMNS = 200
_PLAIN_NAME = re.compile(r"[a-z0-9_.-]+")


def export_to_file(
    db: Database, path: Path, format: str | None, with_snapshots: bool, replaces: bool
) -> None:
    """Export the store to a file, by default in the format that its name ends in."""
    format = format or path.suffix.lower().lstrip(".").replace("yml", "yaml")
    if format not in _WRITERS:
        raise InputError(f"{path}: end the name in .{', .'.join(_WRITERS)}, or pass --format")
    if path.is_file() and path.resolve() == Path(db.name).resolve():
        raise InputError(f"{path} is the database itself; choose another name")
    if path.is_file() and not replaces:
        raise InputError(f"{path} already exists; choose another name, or pass --force")
    write_text(path, export_text(db, format, with_snapshots))


def export_text(db: Database, format: str, with_snapshots: bool = True) -> Iterator[str]:
    """Yield the text of an export, piece by piece."""
    return _WRITERS[format](lambda: export_items(db, with_snapshots))


def export_items(db: Database, with_snapshots: bool = True) -> Iterator[Json]:
    """Yield every entry of an export, in the order in which `import` needs them."""
    with db.read() as connection:
        yield from (known_json(rule) for _, rule in sorted(rules.known(connection).items()))
        # Read before the events: a source that starts again too early loses nothing.
        is_undo = schema.checkpoints.c.name.startswith(UNDO)
        query = sa.select(schema.checkpoints).where(~is_undo).order_by("name")
        checkpoints = connection.execute(query).all()
        yield from _events(connection)
        for rule, given in sorted(answers.changed(connection).items()):
            for about, answer in sorted(given.items()):
                said = {"about": about, "yes": answer.yes, "at": format_time(answer.at)}
                yield {"type": "answer", "rule": rule, **said}
        for kind, name, value, _ in connection.execute(
            sa.select(schema.evidence).order_by("kind", "name")
        ):
            yield {"type": "evidence", "name": name, f"of_{kind}": value}
    for name, value in checkpoints:
        if name not in _LOCAL:
            yield {"type": "checkpoint", "name": name, "value": value}

    if not with_snapshots:
        return
    store = StoredSnapshots(db)
    for snapshot in store.snapshots:
        for block in store.blocks(snapshot.id):
            data = b64encode(store.data(snapshot.id, block.digest)).decode()
            yield {"type": "block", "snapshot": snapshot.id, "value": to_json(block), "data": data}
        yield {"type": "snapshot", "value": to_json(snapshot)}


def _events(connection: sa.Connection) -> Iterator[Json]:
    """Yield the events, oldest first, each after its `state` entry if it needs one.

    An alert that is over, and just as it was sent, needs no sightings.
    """
    event = schema.events.c
    seen = schema.sightings.c
    needs_sightings = event.end.is_(None) | event.end_assumed | event.deleted
    needs_sightings |= (event.id != event.key) | (event.corrected != "[]")
    columns = [seen[name] for name in (*Sighting.__struct_fields__, "alert_id")]
    query = (
        event_rows.SELECT_EVENTS.add_columns(*columns)
        .outerjoin(schema.sightings, (seen.alert_id == event.id) & needs_sightings)
        .order_by(event.start, event.id.desc(), seen.key, seen.source)
    )
    result = connection.execute(query.execution_options(yield_per=500))
    for _, group in groupby(result, key=lambda row: row[0]):
        rows = list(group)
        split = -len(columns)
        stored = event_rows.to_event(rows[0][:split])
        its_sightings = [sightings.to_sighting(row[split:]) for row in rows if row[-1]]
        if state := state_json(stored, its_sightings):
            yield state
        if not stored.deleted:
            yield event_json(stored)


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


_WRITERS: dict[str, Callable[[Items], Iterator[str]]] = {
    "jsonl": _json_lines,
    "json": _json,
    "yaml": _yaml,
    "csv": _csv,
}
