"""The outages in Uptime Kuma's database, or in its `heartbeat` table saved as CSV."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import groupby, starmap
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from alertscore.core.errors import InputError, quoted
from alertscore.core.record.monitors import Outage, monitor_key, outage_id, runs_of
from alertscore.core.scoring.settings import Settings
from alertscore.core.times import SECOND, WEEK, Millis, format_time
from alertscore.service.formats.events.monitor_tags import kuma_fields
from alertscore.service.formats.fields import MAX_TEXT, fitted
from alertscore.service.formats.table import InputTable, column_key
from alertscore.service.formats.text import Document, Json
from alertscore.service.formats.timestamps import TimeReader

if TYPE_CHECKING:
    import sqlite3

WEBHOOK = "uptime-kuma"  # the source of what Kuma sends
HISTORY = "uptime-kuma-history"  # and of what is read here
SQLITE_HEADER = b"SQLite format 3\0"

DOWN, UP, PENDING = range(3)  # Kuma's statuses; 3 is maintenance

_COLUMNS = {"monitor_id", "status", "time"}
_SMALL_NUMBER = re.compile(r"[0-9]{1,9}")
_HEADER_SEARCHED = 2000  # characters
_LONGEST_DELAY = WEEK  # retries that take longer are a way to never be told
_UTC = TimeReader()  # Kuma stores every time in UTC
# What a group's heartbeat says. The table alone does not tell groups from other monitors.
_OF_A_GROUP = re.compile(r"Child monitors down|Child inaccessible|All children up|Group empty")


class _Heartbeat(NamedTuple):
    monitor: int
    status: int
    time: str
    message: str | None


class _StoredMonitor(Struct, frozen=True):
    name: str
    tags: list[tuple[str, str | None]]
    is_active: bool = True
    delay: Millis = 0  # see `retry_delay`


def retry_delay(retries: int, interval_seconds: int) -> Millis:
    """By how much to move an outage's start back, since Kuma says "down" only after its retries.

    A delay that the default `lead` covers is left alone, so that the times are those in Kuma.
    """
    delay = retries * interval_seconds * SECOND
    return delay if Settings().lead < delay <= _LONGEST_DELAY else 0


def is_database(path: Path) -> bool:
    """Whether a file is a SQLite database."""
    try:
        with path.open("rb") as file:
            return path.is_file() and file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
    except OSError:
        return False  # whoever reads it next says why that fails


def database_as_json(path: Path, name: str | None = None) -> str:
    """The outages in `kuma.db`, as JSON Lines. It only reads, so Kuma may keep running."""
    import sqlite3

    # Without its log beside it, nobody is writing. SQLite then need not make files next to it.
    is_in_use = Path(f"{path.resolve()}-wal").exists()
    address = f"{path.resolve().as_uri()}?{'mode=ro' if is_in_use else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True)) as db:
            db.execute("BEGIN")  # so that all queries see the same moment
            tables = {row[0] for row in db.execute("SELECT name FROM sqlite_master")}
            if not tables.issuperset(("heartbeat", "monitor", "monitor_tag", "tag")):
                advice = "export its events as CSV or JSON"
                if "sightings" in tables:
                    advice = "it is alertscore's own, so use it with --db, or `export` it"
                raise InputError(
                    f"{name or path} is a SQLite database, but not Uptime Kuma's; {advice}"
                )
            beats = "SELECT monitor_id, status, time, msg FROM heartbeat ORDER BY monitor_id, time"
            return _as_json(starmap(_Heartbeat, db.execute(beats)), _monitors_in(db))
    except sqlite3.Error as error:
        raise InputError(
            f"{name or path}: cannot be read as Uptime Kuma's database: {error}; "
            "try a copy made with `sqlite3 kuma.db '.backup copy.db'`"
        ) from None


def uploaded_as_json(name: str, data: bytes) -> str:
    """As `database_as_json`, for a database's bytes."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "kuma.db")
        path.write_bytes(data)
        return database_as_json(path, name)


def _monitors_in(db: "sqlite3.Connection") -> dict[int, _StoredMonitor]:
    """The monitors by id, less the groups, whose outages only repeat those of their members."""
    rows = db.execute("SELECT * FROM monitor WHERE type IS NOT 'group'")
    columns = [column[0] for column in rows.description]
    monitors = {}
    for values in rows:
        row = dict(zip(columns, values, strict=True))
        delay = retry_delay(row.get("maxretries") or 0, row.get("retry_interval") or 0)
        name = row["name"] or f"Monitor {row['id']}"
        monitors[row["id"]] = _StoredMonitor(name, [], bool(row["active"]), delay)
    tags = "SELECT monitor_id, name, value FROM monitor_tag JOIN tag ON tag.id = tag_id"
    for number, tag, value in db.execute(f"{tags} ORDER BY monitor_tag.id"):
        if number in monitors:
            monitors[number].tags.append((tag, value))
    return monitors


def is_heartbeat_table(document: Document) -> bool:
    """Whether a document is CSV with the columns of Kuma's `heartbeat` table."""
    start = document.text[:_HEADER_SEARCHED]
    headers = (set(map(column_key, re.split(r"[^\w ]+", line))) for line in start.splitlines())
    is_json = start.lstrip().startswith(("{", "["))
    return not is_json and any(names >= _COLUMNS | {"important"} for names in headers)


def table_as_json(document: Document) -> str:
    """The outages in the `heartbeat` table, as JSON Lines.

    It may be joined with the columns `name`, `maxretries` and `retry_interval` of its monitors.
    """
    table = InputTable.find(
        document,
        lambda names: _COLUMNS.issubset(map(column_key, names)),
        "the columns of Kuma's heartbeat table",
    )
    beats: list[_Heartbeat] = []
    monitors = {}
    groups = set()
    for line, cells in table.rows():
        row = dict(zip(map(column_key, table.names), cells, strict=True))
        try:
            if not (row["monitor_id"].isdecimal() and row["status"] in ("0", "1", "2", "3")):
                raise InputError(
                    f"the monitor {quoted(row['monitor_id'])} must be a whole number, and the "
                    f"status {quoted(row['status'])} one from 0 to 3"
                )
            time = format_time(_UTC.read(row["time"]))
        except InputError as error:
            raise InputError(f"{document.at(line)}: {error}") from None
        number = int(row["monitor_id"])
        beats.append(_Heartbeat(number, int(row["status"]), time, row.get("msg")))
        retries, interval = (row.get(name, "") for name in ("maxretries", "retry_interval"))
        has_retries = _SMALL_NUMBER.fullmatch(retries) and _SMALL_NUMBER.fullmatch(interval)
        delay = retry_delay(int(retries), int(interval)) if has_retries else 0
        monitors[number] = _StoredMonitor(row.get("name") or f"Monitor {number}", [], delay=delay)
        if _OF_A_GROUP.match(row.get("msg", "")):
            groups.add(number)
    beats.sort(key=lambda beat: (beat.monitor, _UTC.read(beat.time)))
    return _as_json(beats, {key: each for key, each in monitors.items() if key not in groups})


def _as_json(beats: Iterable[_Heartbeat], monitors: Mapping[int, _StoredMonitor]) -> str:
    entries = (
        entry
        for number, own in groupby(beats, key=attrgetter("monitor"))
        if number in monitors
        for outage, message in _outages(own, monitors[number].is_active)
        for entry in _entries(number, monitors[number], outage, message)
    )
    return "\n".join(map(json.dumps, entries)) or "[]"


def _outages(beats: Iterable[_Heartbeat], is_active: bool) -> Iterator[tuple[Outage, str]]:
    """One monitor's outages, each with the message of its first failed check.

    Kuma checks nothing during maintenance or a pause, so the end is then only assumed.
    """
    checks = list(beats)
    decided = (check for check in checks if check.status != PENDING)
    for first, following in runs_of(decided, attrgetter("status")):
        if first.status != DOWN:
            continue
        start = _UTC.read(first.time)
        if following:
            outage = Outage(start, _UTC.read(following.time), end_assumed=following.status != UP)
        elif is_active:
            outage = Outage(start)
        else:
            outage = Outage(start, _UTC.read(checks[-1].time), end_assumed=True)
        yield outage, first.message or ""


def _entries(number: int, monitor: _StoredMonitor, outage: Outage, message: str) -> Iterator[Json]:
    """An incident with the webhook's key, so that the two meet.

    Its id leaves out the monitor's delay, which may have been changed before the next import.
    """
    key = monitor_key(WEBHOOK, str(number))
    event_id = outage_id(WEBHOOK, key, outage.start)
    fields = kuma_fields(monitor.name, monitor.tags)
    yield {"type": "state", "id": event_id, "key": key}
    yield fields | {
        "type": "incident",
        "id": event_id,
        "labels": fitted(fields["labels"]),
        "start": format_time(outage.start - monitor.delay),
        "end": format_time(outage.end),
        "end_assumed": outage.end_assumed,
        "notes": message.replace("\0", " ")[:MAX_TEXT],
        "source": HISTORY,
    }
