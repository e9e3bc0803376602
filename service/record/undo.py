"""Taking back an edit of the record, exactly."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import sqlalchemy as sa
from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.inference.suggestions import SUGGESTED
from alertscore.core.record.answers import Answer
from alertscore.core.record.events import Event
from alertscore.service.store import answers, checkpoints, event_rows
from alertscore.service.store.database import Database, batches
from alertscore.service.store.schema import events

T = TypeVar("T")
EVERYTHING = sa.true()


class _State(Struct, frozen=True):
    events: Mapping[str, Event]
    checkpoints: Mapping[str, object]
    answers: Mapping[tuple[str, str], Answer]


class Undo(Struct, frozen=True):
    """What an edit changed, and nothing else."""

    before: Sequence[Event]
    after: Sequence[Event]  # those that are not in `before` were added
    checkpoints: Mapping[str, object]  # as they were before
    withdrawn: Mapping[tuple[str, str], Answer]  # by rule and key

    def __bool__(self) -> bool:
        return bool(self.after)

    def apply(self, db: Database) -> None:
        """Put back what was there, unless that would also take back a later edit."""
        ids = {event.id for event in self.after}
        with db.write() as tx:
            now = {event.id: event for event in event_rows.load(tx.connection, ids)}
            if any(now.get(event.id) != event for event in self.after):
                raise InputError("that has been changed again since, so it cannot be undone")
            event_rows.save(tx, self.before)
            # A row marked as deleted would keep the same file from being uploaded again.
            for added in batches(ids - {event.id for event in self.before}):
                tx.connection.execute(sa.delete(events).where(events.c.id.in_(added)))
                tx.next_generation()
            for name, value in self.checkpoints.items():
                checkpoints.put(tx, name, value or [])
            for (rule, about), answer in self.withdrawn.items():
                answers.save(tx, rule, about, answer.yes, answer.at)


def undoably(db: Database, which: sa.ColumnElement[bool], edit: Callable[[], T]) -> tuple[T, Undo]:
    """Carry out an edit of the incidents and maintenance that `which` selects."""
    before = _state(db, which, ())
    result = edit()
    after = _state(db, which, list(before.events))
    changed = [event for key, event in after.events.items() if before.events.get(key) != event]
    old = [before.events[event.id] for event in changed if event.id in before.events]
    moved = {
        name: before.checkpoints.get(name)
        for name in {*before.checkpoints, *after.checkpoints}
        if before.checkpoints.get(name) != after.checkpoints.get(name)
    }
    withdrawn = {key: answer for key, answer in before.answers.items() if key not in after.answers}
    return result, Undo(old, changed, moved, withdrawn)


def reports_with(ids: Sequence[str]) -> sa.ColumnElement[bool]:
    """Selects these incidents, and all reports that are merged with them."""
    other = events.alias()
    roots = sa.select(sa.func.coalesce(other.c.merged_into, other.c.id)).where(other.c.id.in_(ids))
    return events.c.id.in_(ids) | events.c.id.in_(roots) | events.c.merged_into.in_(roots)


def starting_at(start: int) -> sa.ColumnElement[bool]:
    return events.c.start == start


def _state(db: Database, which: sa.ColumnElement[bool], also: Sequence[str]) -> _State:
    """The selected events, with the alerts and checkpoints that an edit of them may change."""
    with db.read() as connection:
        query = event_rows.SELECT_EVENTS.where(events.c.type != "alert", which)
        selected = [event_rows.to_event(row) for row in connection.execute(query)]
        selected += event_rows.load(connection, also)
        suggested = [event.id for event in selected if event.id.startswith(SUGGESTED)]
        values = {name: checkpoints.read(connection, name) or None for name in suggested}
        alerts = [alert for answer in values.values() if answer for alert in answer[1]]
        selected += event_rows.load(connection, alerts)
        given = answers.about_incidents(connection, (event.id for event in selected))
    return _State({event.id: event for event in selected}, values, given)
