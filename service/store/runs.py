"""Replays, tunings and explanations that were asked for. The table is also their queue."""

import json
import secrets
from typing import Any

import sqlalchemy as sa
from msgspec import Struct

from alertscore.core.errors import quoted
from alertscore.core.times import Millis
from alertscore.service.errors import BusyError, NotFoundError
from alertscore.service.formats.text import Json
from alertscore.service.store.database import Database, to_json
from alertscore.service.store.schema import runs

MAX_QUEUED = 20
UNFINISHED = ("queued", "running")

_SUMMARY = sa.select(*(column for column in runs.c if column.name != "result"))


class StoredRun(Struct, frozen=True):
    id: str
    kind: str
    status: str
    request: Json  # as it was posted
    error: str | None
    created: Millis
    progress: float
    summary: Json | None  # of the result: `text`, and whether it is `ok`
    result: Json | None = None  # as the API gives it; never loaded for a list


def add(db: Database, kind: str, request: dict[str, Any], now: Millis) -> str:
    """Queue a run, and return its id. Raises BusyError if the queue is full."""
    run_id = secrets.token_hex(8)
    with db.write() as tx:
        waiting = sa.select(sa.func.count()).where(runs.c.status == "queued")
        if tx.connection.execute(waiting).scalar_one() >= MAX_QUEUED:
            raise BusyError(
                f"{MAX_QUEUED} runs are already waiting; cancel one, or try again later"
            )
        row = {"id": run_id, "kind": kind, "request": to_json(request), "created": now}
        tx.connection.execute(sa.insert(runs).values(**row, status="queued", progress=0.0))
        tx.wrote = True
    return run_id


def get(db: Database, run_id: str) -> StoredRun:
    """One run, with its result."""
    with db.read() as connection:
        row = connection.execute(
            sa.select(runs).where(runs.c.id == run_id.replace("\0", " "))
        ).first()
    if row is None:
        raise NotFoundError(f"there is no run {quoted(run_id)}")
    return _run(row)


def about_incident(db: Database, incident_id: str) -> StoredRun | None:
    """The latest run that explains this incident, if any."""
    query = sa.select(runs).where(runs.c.request == to_json({"incident": incident_id}))
    with db.read() as connection:
        rows = connection.execute(query.order_by(runs.c.created.desc()).limit(1))
        return next(map(_run, rows), None)


def recent(db: Database, limit: int, offset: int = 0, of_rules: bool = False) -> list[StoredRun]:
    """Runs without their results, newest first. `of_rules` leaves out explanations."""
    query = _SUMMARY.where(runs.c.kind != "explanation") if of_rules else _SUMMARY
    query = query.order_by(runs.c.created.desc(), runs.c.id).limit(limit).offset(offset)
    with db.read() as connection:
        return [_run(row) for row in connection.execute(query)]


def claim(db: Database) -> StoredRun | None:
    """The oldest queued run, now marked as running."""
    with db.read() as connection:
        query = _SUMMARY.where(runs.c.status == "queued").order_by(runs.c.created).limit(1)
        row = connection.execute(query).first()
    if row and update(db, row.id, ("queued",), status="running"):
        return _run(row)
    return None


def update(
    db: Database, run_id: str, only_if: tuple[str, ...] = ("running",), **values: Any
) -> bool:
    """Change a run whose status is in `only_if`. False if it has moved on, as by a cancel."""
    change = sa.update(runs).where(runs.c.id == run_id, runs.c.status.in_(only_if)).values(values)
    with db.write() as tx:
        return bool(tx.connection.execute(change).rowcount)


def cancel(db: Database, run_id: str) -> None:
    """Cancel a run, unless it has finished."""
    update(db, get(db, run_id).id, UNFINISHED, status="cancelled")


def fail_abandoned(db: Database) -> None:
    """Fail every run that is marked as running.

    The leader calls this between runs, when any such run has lost its process.
    """
    with db.read() as connection:
        abandoned = connection.execute(sa.select(runs.c.id).where(runs.c.status == "running")).all()
    for (run_id,) in abandoned:
        update(db, run_id, status="failed", error="cut off by a restart; start it again")


def _run(row: sa.Row[Any]) -> StoredRun:
    data = row._asdict()
    for name in ("request", "result", "summary"):
        if data.get(name):
            data[name] = json.loads(data[name])
    return StoredRun(**data)
