"""Several reports of one outage as one incident."""

from collections.abc import Sequence

import sqlalchemy as sa
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.record.events import Event
from alertscore.core.scoring.inputs import record_of
from alertscore.core.times import Millis
from alertscore.service.record import event_edits
from alertscore.service.store import event_rows
from alertscore.service.store.database import Database, Transaction


def parts(db: Database, event_id: str) -> list[Event]:
    """All reports of the incident that this one is part of, the surviving report first."""
    with db.read() as connection:
        return _parts(connection, event_id)


def parts_of_each(db: Database, ids: Sequence[str]) -> list[list[Event]]:
    """As `parts`, for several surviving reports at once."""
    with db.read() as connection:
        parts = {event.id: [event] for event in event_rows.load(connection, ids)}
        for report in event_edits.followers(connection, *ids):
            parts[str(report.merged_into)].append(report)
    return [parts[event_id] for event_id in ids if event_id in parts]


def _parts(connection: sa.Connection, event_id: str) -> list[Event]:
    survivor = event_edits.survivor(connection, event_id)
    return [survivor, *event_edits.followers(connection, survivor.id)]


def as_one(reports: Sequence[Event]) -> Event:
    """The reports that `parts` gives as one event, with their whole span."""
    if len(reports) == 1:
        return reports[0]
    counted = [replace(report, dismissed=False) for report in reports]
    (whole,) = record_of([replace(counted[0], merged_into=None), *counted[1:]]).incidents.events
    names = "start", "end", "end_assumed", "labels", "rules"
    return replace(reports[0], **{name: getattr(whole, name) for name in names})


def merge(tx: Transaction, ids: Sequence[str]) -> Event:
    """Merge incidents, and return the earliest report, which survives."""
    survivors = (event_edits.survivor(tx.connection, event_id) for event_id in ids)
    by_id = {survivor.id: survivor for survivor in survivors}
    if len(by_id) < 2:
        raise InputError("tick two or more incidents to merge them")
    first, *others = sorted(by_id.values(), key=lambda report: (report.start, report.id))
    for other in others:
        event_edits.apply(tx, other, {"merged_into": first.id})
    return first


def split(tx: Transaction, event_id: str) -> list[Event]:
    """Make each report of a merged incident an incident of its own again, with its edits."""
    reports = _parts(tx.connection, event_id)
    dismissed = reports[0].dismissed
    apart = [replace(report, merged_into=None, dismissed=dismissed) for report in reports]
    event_rows.save(tx, apart)
    return apart


def close(tx: Transaction, event_id: str, now: Millis) -> bool:
    """End an incident now. False if it had already ended, which then stands."""
    open_reports = [report for report in _parts(tx.connection, event_id) if report.end is None]
    for report in open_reports:
        event_edits.apply(tx, report, {"end": max(now, report.start)}, alone=True)
    return bool(open_reports)


def delete(tx: Transaction, event_id: str) -> None:
    """Delete an incident with all the reports that are merged into it."""
    reports = _parts(tx.connection, event_id)
    for report in reports:
        event_edits.reopen_suggestion(tx, report.id)
    event_rows.save(tx, [replace(report, deleted=True) for report in reports])
