"""Several reports of one outage as one incident."""

from collections.abc import Sequence

import sqlalchemy as sa
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.record.stored import Event
from alertscore.core.scoring.inputs import record_of
from alertscore.core.times import Millis
from alertscore.service.record import editing
from alertscore.service.store import event_rows
from alertscore.service.store.database import Database


def parts(db: Database, event_id: str) -> list[Event]:
    """The incident that this report is part of: the surviving report first."""
    with db.read() as connection:
        return _parts(connection, event_id)


def _parts(connection: sa.Connection, event_id: str) -> list[Event]:
    event = editing.get(connection, event_id)
    survivors = event_rows.load(connection, [event.merged_into or event.id])
    root = next((each for each in survivors if not each.deleted), event)
    return [root, *editing.followers(connection, root.id)]


def as_one(reports: Sequence[Event]) -> Event:
    if len(reports) == 1:
        return reports[0]
    counted = [replace(each, dismissed=False) for each in reports]
    (whole,) = record_of([replace(counted[0], merged_into=None), *counted[1:]]).incidents.events
    names = "start", "end", "end_assumed", "labels", "rules"
    return replace(reports[0], **{name: getattr(whole, name) for name in names})


def merge(db: Database, ids: Sequence[str]) -> Event:
    """All or none. The earliest report survives."""
    with db.write() as tx:
        roots = {(root := _parts(tx.connection, each)[0]).id: root for each in ids}
        if len(roots) < 2:
            raise InputError("tick two or more incidents to merge them")
        first, *others = sorted(roots.values(), key=lambda each: (each.start, each.id))
        for other in others:
            editing.apply(tx, other, {"merged_into": first.id}, db.max_rules)
    return first


def split(db: Database, event_id: str) -> list[Event]:
    with db.write() as tx:
        apart = [replace(each, merged_into=None) for each in _parts(tx.connection, event_id)]
        event_rows.save(tx, apart)
    return apart


def close(db: Database, event_id: str, now: Millis) -> bool:
    """False if it had already ended, which then stands."""
    with db.write() as tx:
        open_ = [each for each in _parts(tx.connection, event_id) if each.end is None]
        for each in open_:
            editing.apply(tx, each, {"end": max(now, each.start)}, db.max_rules, alone=True)
    return bool(open_)


def delete(db: Database, event_id: str) -> None:
    with db.write() as tx:
        event_rows.save(
            tx, [replace(each, deleted=True) for each in _parts(tx.connection, event_id)]
        )
