"""Taking back an edit of the record, exactly, whichever way it came in."""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.record.answers import Answer
from alertscore.core.record.events import Event
from alertscore.core.times import Millis
from alertscore.service.formats.events.reports import EventReport
from alertscore.service.record.event_edits import Receipt, add, followers
from alertscore.service.store import answers, checkpoints, event_rows, schema, sightings
from alertscore.service.store.database import Database, Transaction, batches, to_json

T = TypeVar("T")

_KEPT_EDITS = 50
_MOST_EVENTS = 20_000  # the largest edit that can be undone, since it is stored as one value
# Ends the name of an edit posted to the API. Those are counted apart, so that a script cannot push
# out a person's edits.
_POSTED = " posted"


class _Undo(Struct, frozen=True):
    """What an edit changed, and nothing else."""

    before: list[Event]
    after: dict[str, str]  # a digest of each event, by id. Those not in `before` were added
    checkpoints: dict[str, Any]  # as they were before
    withdrawn: list[tuple[str, str, Answer]]  # each with its rule and key
    added_sightings: list[tuple[sightings.Key, Millis]] = []  # each with when it was last seen


class _Journal:
    """Notes what a transaction is about to overwrite."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._events: dict[str, Event | None] = {}  # None for those that are added
        self._checkpoints: dict[str, Any] = {}
        self._withdrawn: list[tuple[str, str, Answer]] = []
        self._added_sightings: dict[sightings.Key, Millis] = {}

    def note(self, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
        """Read the rows that these will replace, unless they were read before."""
        connection = self._connection
        if table is schema.events and len(self._events) <= _MOST_EVENTS:
            ids = {row["id"] for row in rows} - self._events.keys()
            self._events |= dict.fromkeys(ids)
            self._events |= {event.id: event for event in event_rows.load(connection, ids)}
        elif table is schema.sightings and len(self._events) <= _MOST_EVENTS:
            seen = {(row["key"], row["source"]): row["seen"] for row in rows}
            self._added_sightings |= {key: seen[key] for key in sightings.absent(connection, seen)}
        elif table is schema.checkpoints:
            for name in (row["name"] for row in rows):
                self._checkpoints.setdefault(name, checkpoints.read(connection, name))
        elif table is schema.answers:
            for rule, about in ((row["rule"], row["about"]) for row in rows if row["yes"] is None):
                if answer := answers.changed(connection).get(rule, {}).get(about):
                    self._withdrawn.append((rule, about, answer))

    def undo(self) -> _Undo | None:
        """What it takes to undo the writes so far. None if they changed no event, or too many."""
        if len(self._events) > _MOST_EVENTS:
            return None
        written = event_rows.load(self._connection, self._events)
        changed = [event for event in written if event != self._events[event.id]]
        if not changed:
            return None
        return _Undo(
            before=[old for event in changed if (old := self._events[event.id])],
            after={event.id: _digest(event) for event in changed},
            checkpoints=self._checkpoints,
            withdrawn=self._withdrawn,
            added_sightings=list(self._added_sightings.items()),
        )


def undoably(
    db: Database, edit: Callable[[Transaction], T], is_posted: bool = False
) -> tuple[T, int | None]:
    """Carry out an edit, and store what it takes to undo it, in one transaction.

    Returns its result, and the number for `take_back`, or None if there is nothing to take back.
    """
    with db.write() as tx:
        journal = _Journal(tx.connection)
        tx.before_upsert = journal.note
        result = edit(tx)
        tx.before_upsert = None
        undo = journal.undo()
        if undo is None:
            return result, None
        names = checkpoints.names_beginning_with(tx.connection, checkpoints.UNDO)
        alike = [name for name in names if name.endswith(_POSTED) == is_posted]
        checkpoints.remove(tx, sorted(alike, reverse=True)[_KEPT_EDITS - 1 :])
        checkpoints.put(tx, _name(tx.revision, is_posted), undo)
        return result, tx.revision


def add_posted(db: Database, reports: Sequence[EventReport]) -> tuple[Receipt, int | None]:
    """Store the events of one API request. Returns what `undoably` does."""
    # Alerts without verdicts are no edit, and a flood of them would push out those that are.
    if all(r.type == "alert" and "verdict" not in r.model_fields_set for r in reports):
        with db.write() as tx:
            return add(tx, reports, "api"), None
    return undoably(db, lambda tx: add(tx, reports, "api"), is_posted=True)


def take_back(db: Database, number: int) -> int:
    """Put back what an edit changed, and return how many events that was.

    It is refused if that would also take back a later edit.
    """
    names = [_name(number, is_posted) for is_posted in (False, True)]
    with db.write() as tx:
        stored = next(filter(None, (checkpoints.read(tx.connection, name) for name in names)), None)
        if stored is None:
            raise InputError(
                "that edit can no longer be undone: either it was undone already, or it is not "
                f"among the last {_KEPT_EDITS}"
            )
        undo = msgspec.convert(stored, _Undo)
        now = event_rows.load(tx.connection, undo.after)
        is_unchanged = {event.id: _digest(event) for event in now} == undo.after
        if not is_unchanged or _strands_a_later_merge(tx.connection, undo):
            raise InputError("that has been changed again since, so it cannot be undone")
        added = undo.after.keys() - {event.id for event in undo.before}
        alerts = [event.id for event in now if event.type == "alert" and event.id in added]
        sighted = sightings.of_alerts(tx.connection, alerts) if alerts else {}
        if sighted.items() - set(undo.added_sightings):
            raise InputError(
                "a source has since reported one of its alerts, so it cannot be undone"
            )
        event_rows.save(tx, undo.before)
        sightings.remove(tx, dict(undo.added_sightings))
        # A row marked as deleted would keep the same file from being uploaded again.
        for ids in batches(added):
            tx.connection.execute(sa.delete(schema.events).where(schema.events.c.id.in_(ids)))
        # Revisions show neither a removed row, nor an alert that went back to another rule.
        if {(e.id, e.rule) for e in now} != {(e.id, e.rule) for e in undo.before}:
            tx.next_generation()
        for name, value in undo.checkpoints.items():
            if value is None:
                checkpoints.remove(tx, [name])
            else:
                checkpoints.put(tx, name, value)
        for rule, about, answer in undo.withdrawn:
            answers.save(tx, rule, about, answer.yes, answer.at)
        checkpoints.remove(tx, names)
    return len(undo.after)


def _strands_a_later_merge(connection: sa.Connection, undo: _Undo) -> bool:
    """Whether a report was since merged into an incident that the undo would take away."""
    staying = {event.id for event in undo.before if not (event.deleted or event.merged_into)}
    return any(
        report.id not in undo.after
        for ids in batches(undo.after.keys() - staying)
        for report in followers(connection, *ids)
    )


def _name(number: int, is_posted: bool) -> str:
    # Padded, so that names sort by age.
    return f"{checkpoints.UNDO}{number:019}{_POSTED if is_posted else ''}"


def _digest(event: Event) -> str:
    return blake2b(to_json(event).encode(), digest_size=8).hexdigest()
