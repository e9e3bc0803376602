"""Taking back an edit of the record, exactly, whichever way it came in."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.inference.suggestions import SUGGESTED
from alertscore.core.record.answers import Answer
from alertscore.core.record.events import Event
from alertscore.service.formats.events.reports import EventReport, new_event
from alertscore.service.record import event_edits
from alertscore.service.record.event_edits import Receipt
from alertscore.service.store import answers, checkpoints, event_rows
from alertscore.service.store.database import Database, batches, is_one_of, to_json
from alertscore.service.store.schema import events

T = TypeVar("T")

ALL_BUT_ALERTS = events.c.type != "alert"
_TYPED = ("incident", "maintenance")  # named, so that the index on the type is used
_KEPT_EDITS = 50
_MOST_EVENTS = 20_000  # in an edit that can be undone, since it is kept as one value


class _State(Struct, frozen=True):
    events: Mapping[str, Event]
    checkpoints: Mapping[str, object]
    answers: Mapping[tuple[str, str], Answer]


class _Undo(Struct, frozen=True):
    """What an edit changed, and nothing else."""

    before: list[Event]
    after: dict[str, str]  # a digest of each event, by id. Those not in `before` were added
    checkpoints: dict[str, Any]  # as they were before
    withdrawn: list[tuple[str, str, Answer]]  # each with its rule and key


def undoably(
    db: Database, which: sa.ColumnElement[bool] | Sequence[str], edit: Callable[[], T]
) -> tuple[T, int | None]:
    """Carry out an edit of the events that `which` selects, or whose ids it lists.

    Returns its result, and the number for `take_back`, or None if there is nothing to take back.
    """
    condition, ids = (sa.false(), which) if isinstance(which, Sequence) else (which, ())
    before = _state(db, condition, ids)
    result = edit()
    after = _state(db, condition, list(before.events))
    changed = [event for key, event in after.events.items() if before.events.get(key) != event]
    if not 0 < len(changed) <= _MOST_EVENTS:
        return result, None
    undo = _Undo(
        before=[before.events[event.id] for event in changed if event.id in before.events],
        after={event.id: _digest(event) for event in changed},
        checkpoints={
            name: before.checkpoints.get(name)
            for name in {*before.checkpoints, *after.checkpoints}
            if before.checkpoints.get(name) != after.checkpoints.get(name)
        },
        withdrawn=[(*key, own) for key, own in before.answers.items() if key not in after.answers],
    )
    with db.write() as tx:
        kept = checkpoints.names_beginning_with(tx.connection, checkpoints.UNDO)
        checkpoints.remove(tx, sorted(kept, reverse=True)[_KEPT_EDITS - 1 :])
        checkpoints.put(tx, _name(tx.revision), undo)
    return result, tx.revision


def add_undoably(
    db: Database, reports: Sequence[EventReport], source: str
) -> tuple[Receipt, int | None]:
    """Store reports, and return the receipt and the number for `take_back`.

    Reports that include alerts get no number, or a sender would crowd out the user's own edits.
    """
    add = partial(event_edits.add, db, reports, source)
    if any(report.type == "alert" for report in reports):
        return add(), None
    return undoably(db, _repeated_by([new_event(report, source) for report in reports]), add)


def take_back(db: Database, number: int) -> int:
    """Put back what an edit changed, and return how many events that was.

    It is refused if that would also take back a later edit.
    """
    with db.write() as tx:
        stored = checkpoints.read(tx.connection, _name(number))
        if stored is None:
            raise InputError(
                f"that can no longer be undone: it has been, or is not among the last {_KEPT_EDITS}"
            )
        undo = msgspec.convert(stored, _Undo)
        now = event_rows.load(tx.connection, undo.after)
        if {event.id: _digest(event) for event in now} != undo.after:
            raise InputError("that has been changed again since, so it cannot be undone")
        event_rows.save(tx, undo.before)
        # A row marked as deleted would keep the same file from being uploaded again.
        for added in batches(undo.after.keys() - {event.id for event in undo.before}):
            tx.connection.execute(sa.delete(events).where(events.c.id.in_(added)))
        # Revisions show neither a removed row, nor an alert that went back to another rule.
        if {(e.id, e.rule) for e in now} != {(e.id, e.rule) for e in undo.before}:
            tx.next_generation()
        for name, value in undo.checkpoints.items():
            checkpoints.put(tx, name, value or [])
        for rule, about, answer in undo.withdrawn:
            answers.save(tx, rule, about, answer.yes, answer.at)
        checkpoints.remove(tx, [_name(number)])
    return len(undo.after)


def reports_with(ids: Sequence[str]) -> sa.ColumnElement[bool]:
    """Selects these events, and all reports that are merged with them."""
    other = events.alias()
    ids = [each for each in ids if "\0" not in each]  # PostgreSQL refuses to look for those
    roots = sa.select(sa.func.coalesce(other.c.merged_into, other.c.id)).where(other.c.id.in_(ids))
    is_merged_in = (events.c.type == "incident") & events.c.merged_into.in_(roots)
    return events.c.id.in_(ids) | events.c.id.in_(roots) | is_merged_in


def _repeated_by(given: Sequence[Event]) -> sa.ColumnElement[bool]:
    """Selects the incidents and maintenance that these may repeat, and those merged into them."""
    names = [name for event in given for name in (event.id, event.key)]
    other = events.alias()
    repeated = sa.select(other.c.id).where(
        other.c.type.in_(_TYPED), is_one_of(other.c.id, names) | is_one_of(other.c.key, names)
    )
    is_concerned = events.c.id.in_(repeated) | events.c.merged_into.in_(repeated)
    return events.c.type.in_(_TYPED) & is_concerned


def _name(number: int) -> str:
    return f"{checkpoints.UNDO}{number:019}"  # padded, so that names sort by age


def _digest(event: Event) -> str:
    return blake2b(to_json(event).encode(), digest_size=8).hexdigest()


def _state(db: Database, which: sa.ColumnElement[bool], also: Sequence[str]) -> _State:
    """The selected events, with the alerts and checkpoints that an edit of them may change."""
    with db.read() as connection:
        query = event_rows.SELECT_EVENTS.where(which)
        selected = [event_rows.to_event(row) for row in connection.execute(query)]
        selected += event_rows.load(connection, also)
        suggested = [event.id for event in selected if event.id.startswith(SUGGESTED)]
        values = {name: checkpoints.read(connection, name) or None for name in suggested}
        alerts = [alert for answer in values.values() if answer for alert in answer[1]]
        selected += event_rows.load(connection, alerts)
        incidents = (event.id for event in selected if event.type == "incident")
        given = answers.about_incidents(connection, incidents)
    return _State({event.id: event for event in selected}, values, given)
