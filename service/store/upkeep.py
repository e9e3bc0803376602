"""Care of the database itself: retention and backups."""

from pathlib import Path

import sqlalchemy as sa

from alertscore.core.errors import InputError
from alertscore.core.times import WEEK, Millis
from alertscore.service.formats.file_edits import replacing
from alertscore.service.store import checkpoints, snapshots
from alertscore.service.store.database import Database, Transaction
from alertscore.service.store.schema import events, evidence, runs, sightings

CLOCK = "clock"  # a checkpoint
_LEAP = WEEK


def prune(db: Database, before: Millis) -> int:
    """Remove for good the events that ended before a time. Open ones stay.

    What the user deleted keeps a blank row, so that no source brings it back. Merged incidents go
    only together.
    """
    column = events.c
    absorbed = column.deleted & (column.type == "alert") & column.merged_into.is_not(None)
    over = ((column.end < before) & ~column.deleted & column.every.is_(None)) | (
        absorbed & (column.start < before)
    )
    with db.write() as tx:
        outliving = _outliving(tx, before)
        removed = tx.connection.execute(
            sa.delete(events).where(over, column.id.not_in(outliving))
        ).rowcount
        deleted_with_text = (
            column.deleted
            & (column.start < before)
            & ((column.title != "") | (column.labels != "{}"))
        )
        blank = {"title": "", "notes": "", "labels": "{}", "link": None}
        tx.connection.execute(sa.update(events).where(deleted_with_text).values(blank))
        tx.connection.execute(sa.delete(sightings).where(sightings.c.until < before))
        tx.connection.execute(sa.delete(runs).where(runs.c.created < before))
        orphaned = (evidence.c.kind == "incident") & evidence.c.name.not_in(
            sa.select(column.id).where(column.type == "incident")
        )
        tx.connection.execute(sa.delete(evidence).where(orphaned))
        if removed:
            tx.next_generation()
    return removed


def believes_clock(db: Database, now: Millis) -> bool:
    """False for a week after the clock has leapt ahead, which leaves time to set it right."""
    with db.write() as tx:
        newest = sa.select(sa.func.max(events.c.start)).where(events.c.every.is_(None))
        known = checkpoints.read(tx.connection, CLOCK)
        seen, doubted_until = known or (tx.connection.execute(newest).scalar() or now, 0)
        if now - seen > _LEAP:
            doubted_until = now + _LEAP
        elif known and now < seen:
            doubted_until = 0
        checkpoints.put(tx, CLOCK, [now, doubted_until])
    return bool(now >= doubted_until)


def _outliving(tx: Transaction, before: Millis) -> set[str]:
    """The ids of events that outlive retention.

    They lie within a snapshot, or are merged with an incident that stays.
    """
    column = events.c
    query = sa.select(column.id, column.merged_into, column.end)
    rows = tx.connection.execute(query.where(column.type == "incident", ~column.deleted)).all()
    ties = [(one, other) for one, other, _ in rows if other]
    tied = {name for tie in ties for name in tie}
    staying = {name for name, _, end in rows if name in tied and (end is None or end >= before)}
    for snapshot in snapshots.listed(tx.connection):
        overlapping = (column.start <= snapshot.end) & (column.end >= snapshot.start)
        # An alert that is labelled real may be all that there is of its incident.
        is_record = (column.type != "alert") | (column.verdict == "real")
        in_snapshot = sa.select(column.id).where(is_record, overlapping)
        staying.update(tx.connection.execute(in_snapshot).scalars())
    while True:
        merged_with = {name for tie in ties if not staying.isdisjoint(tie) for name in tie}
        if merged_with <= staying:
            return staying
        staying |= merged_with


def probe(db: Database) -> None:
    """Make a real write, which is the only proof that a full disk has room again."""
    with db.write() as tx:
        _ = tx.revision  # taking one writes the counter


def backup(db: Database, target: Path) -> None:
    """Write a consistent copy of a SQLite store, which may be in use. The target appears whole."""
    if not db.is_sqlite:
        raise InputError("backup copies SQLite stores; for PostgreSQL use pg_dump")
    if target.exists():
        raise InputError(f"{target} already exists; choose another name")
    with replacing(target) as copy, db.read() as connection:
        connection.exec_driver_sql("VACUUM INTO ?", (str(copy),))
