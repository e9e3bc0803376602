"""What users do to events: report, correct, delete and list them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import Labels, carries, comparable
from alertscore.core.record.answers import SUGGESTED
from alertscore.core.record.events import Event, EventType, Verdict
from alertscore.core.record.updates import Reported, changes_by_report, fold, rekeyed
from alertscore.core.scoring.implied import IMPLIED
from alertscore.core.times import LATEST, Millis
from alertscore.service.errors import NotFoundError
from alertscore.service.formats.events.reports import (
    REPORTS,
    Correction,
    EventReport,
    check_recurrence,
    check_span,
    parse_correction,
    reported,
)
from alertscore.service.formats.timestamps import TimeReader
from alertscore.service.store import answers, checkpoints, event_rows, rules, sightings
from alertscore.service.store.database import Database, Transaction, to_json
from alertscore.service.store.schema import events

_ROWS_AT_ONCE = 100


class Receipt(Struct, frozen=True):
    ids: list[str]
    new: int
    changed: int
    deleted: int = 0  # the user had deleted these, and they stay so


def add(tx: Transaction, reports: Sequence[EventReport], source: str) -> Receipt:
    """Store reports. One that is already known updates its event."""
    return put(tx, [reported(report, source) for report in reports])


def put(tx: Transaction, reports: Sequence[Reported], keep_edits: bool = False) -> Receipt:
    """Store reports within a transaction. With `keep_edits`, the user's own changes stay."""
    given = [event for event, _ in reports]
    names = (name for event in given for name in (event.rule, *event.rules) if name)
    rules.admit(tx, names)
    before, aliases = _stored(tx, given)
    ids, after = fold(reports, before, aliases, keep_edits)

    # An incident that took a new id takes along those that were merged into it.
    for renamed in [event for event in after.values() if event.deleted and event.merged_into]:
        if renamed != before.get(renamed.id):
            for follower in followers(tx.connection, renamed.id):
                follower = after.get(follower.id, follower)
                after[follower.id] = replace(follower, merged_into=renamed.merged_into)
    for event_id, (_, fields) in zip(ids, reports, strict=True):
        event = after[event_id]
        old = before.get(event_id)
        if "verdict" in fields and event.verdict != (old.verdict if old else None):
            after[event_id] = replace(event, verdict_revision=tx.revision)
    changed = [event for event in after.values() if event != before.get(event.id)]
    event_rows.save(tx, changed)
    answers.end_suggested(tx, changed)

    def final_id(event_id: str) -> str:
        event = after[event_id]
        was_renamed = event.deleted and event != before.get(event_id)
        return event.merged_into if was_renamed and event.merged_into else event_id

    ids = [final_id(event_id) for event_id in ids]
    undeleted = [event for event in changed if not event.deleted]
    new = sum(event.id not in before or before[event.id].deleted for event in undeleted)
    deleted = sum(after[event_id].deleted for event_id in set(ids))
    return Receipt(ids, new, len(undeleted) - new, deleted)


def _stored(tx: Transaction, given: Sequence[Event]) -> tuple[dict[str, Event], dict[str, str]]:
    """The stored events that these may repeat, by id, and the id that each key stands for."""
    alert_keys = [event.key for event in given if event.type == "alert"]
    aliases = sightings.alert_ids(tx.connection, alert_keys)
    by_key = event_rows.load_keyed(tx.connection, [event.key for event in given])
    aliases |= {event.key: event.id for event in by_key if not event.deleted}
    other_ids = {*(event.id for event in given), *aliases.values()} - {event.id for event in by_key}
    by_id = event_rows.load(tx.connection, other_ids)
    return {event.id: event for event in (*by_key, *by_id)}, aliases


def find(db: Database, event_id: str) -> Event:
    """As `get`, on a connection of its own."""
    with db.read() as connection:
        return get(connection, event_id)


def get(connection: sa.Connection, event_id: str) -> Event:
    """The event with this id, or NotFoundError. The id of a merged alert finds the survivor."""
    if "\0" not in event_id:
        for candidate in (event_id, *sightings.alert_ids(connection, [event_id]).values()):
            for event in event_rows.load(connection, [candidate]):
                if not event.deleted:
                    return event
    if event_id.startswith(IMPLIED):
        raise NotFoundError(
            f"{quoted(event_id)} is only implied by a verdict of real; to change or remove it, "
            "change that verdict, or record the incident"
        )
    raise NotFoundError(f"there is no event {quoted(event_id)}")


def correct(tx: Transaction, event_id: str, correction: Correction) -> Event:
    """Change the fields that a correction gives, and return the event as it then is."""
    changes: dict[str, Any] = {
        name: getattr(correction, name) for name in correction.model_fields_set
    }
    return apply(tx, get(tx.connection, event_id), changes)


def correct_each(
    tx: Transaction, kind: str, ids: Sequence[str], changes: dict[str, Any], times: TimeReader
) -> list[Event]:
    """Make the same typed change to several events, which must all be of this kind."""
    events = {event.id: event for event in (get(tx.connection, event_id) for event_id in ids)}
    for event in events.values():
        if event.type != kind:
            raise InputError(f"{event.id} is of type {event.type}, not {kind}")
    return [correct(tx, e.id, parse_correction(changes, times, e)) for e in events.values()]


def apply(tx: Transaction, old: Event, changes: dict[str, Any], alone: bool = False) -> Event:
    """Check and store the user's changes to an event, and mark those fields as corrected.

    A change to a merged incident is made to all of it, unless it is for this report `alone`.
    """
    for name in changes:
        if name not in REPORTS[old.type].model_fields:
            raise InputError(f"{name}: an event of type {old.type} has no such field")
    if "rules" in changes:
        changes["rules"] = tuple(changes["rules"])
    if old.type == "alert":
        changes.get("labels", {}).pop("alertname", None)
    if old.type == "incident" and not alone and (others := followers(tx.connection, old.id)):
        changes, *other_changes = changes_by_report([old, *others], changes)
        for other, its_changes in zip(others, other_changes, strict=True):
            apply(tx, other, its_changes, alone=True)
    changes = {name: value for name, value in changes.items() if value != getattr(old, name)}
    corrected = {*old.corrected, *changes} - {"verdict", "dismissed", "merged_into"}
    event = rekeyed(old, replace(old, **changes, corrected=tuple(sorted(corrected))))
    check_span(event.start, event.end)
    check_recurrence(event.start, event.end, event.every)
    if "end" in changes:
        event = replace(event, end_assumed=False)
    if "verdict" in changes:
        event = replace(event, verdict_revision=tx.revision)
    if changes.get("dismissed"):
        reopen_suggestion(tx, old.id)
    if assigned := set(event.rules) - set(old.rules):
        answers.withdraw_refusals(tx, assigned, event.id)
    if "rule" in changes:
        tx.next_generation()
    if event.type == "alert" and event.key != old.key:
        for twin in event_rows.load_keyed(tx.connection, [event.key]):
            if not twin.deleted:
                raise InputError(f"that would make it a copy of alert {twin.id}; delete it instead")
    if changes.get("merged_into"):
        event = _merge(tx, event, changes["merged_into"])
    rules.admit(tx, filter(None, (event.rule, *event.rules)))
    event_rows.save(tx, [event])
    return event


def reopen_suggestion(tx: Transaction, event_id: str) -> None:
    """If an incident came from a confirmed suggestion, clear that answer and its verdicts."""
    answer = checkpoints.read(tx.connection, event_id) if event_id.startswith(SUGGESTED) else None
    if answer:
        alerts = event_rows.load(tx.connection, answer[1])
        real = [alert for alert in alerts if alert.verdict == "real" and not alert.deleted]
        label(tx, [(alert.id, None) for alert in real])
        checkpoints.put(tx, event_id, [])


def _merge(tx: Transaction, event: Event, target_id: str) -> Event:
    """Merge an incident into another, and return it as it then is.

    Merges stay one level deep. The result is dismissed only if both were.
    """
    target = survivor(tx.connection, target_id)
    if target.type != "incident" or target.id == event.id:
        raise InputError("an incident can only be merged into another incident")
    dismissed = event.dismissed and target.dismissed
    moved = [
        replace(report, merged_into=target.id) for report in followers(tx.connection, event.id)
    ]
    event_rows.save(tx, [*moved, replace(target, merged_into=None, dismissed=dismissed)])
    return replace(event, merged_into=target.id, dismissed=False)


def survivor(connection: sa.Connection, event_id: str) -> Event:
    """The incident that this event is merged into, or else the event itself."""
    event = get(connection, event_id)
    targets = event_rows.load(connection, [event.merged_into] if event.merged_into else [])
    return next((target for target in targets if not target.deleted), event)


def followers(connection: sa.Connection, *ids: str) -> list[Event]:
    """The incidents that are merged into any of these, oldest first."""
    column = events.c
    query = event_rows.SELECT_EVENTS.where(
        column.type == "incident", column.merged_into.in_(ids), ~column.deleted
    )
    return [event_rows.to_event(row) for row in connection.execute(query.order_by(column.start))]


def label(tx: Transaction, verdicts: Sequence[tuple[str, Verdict | None]]) -> list[Event]:
    """Set alerts' verdicts. Returns them as they were, for undoing."""
    ids = (event_id for event_id, _ in verdicts if event_id.isalnum())
    loaded = {event.id: event for event in event_rows.load(tx.connection, ids) if not event.deleted}
    pairs = [
        (loaded.get(event_id) or get(tx.connection, event_id), verdict)
        for event_id, verdict in verdicts
    ]
    for event, _ in pairs:
        if event.type != "alert":
            raise InputError(f"{quoted(event.id)} is not an alert, so it takes no verdict")
    labelled = {
        event.id: replace(event, verdict=verdict, verdict_revision=tx.revision)
        for event, verdict in pairs
    }
    event_rows.save(tx, labelled.values())
    return [event for event, _ in pairs]


def answer_suggestion(
    db: Database, name: str, yes: bool | None, alerts: Sequence[str], report: EventReport | None
) -> None:
    """Store the answer to a suggested incident.

    Yes records the incident and calls its alerts real, no calls them noise, and None undoes both.
    """
    verdict: Verdict | None = None
    if yes is not None:
        verdict = "real" if yes else "noise"
    with db.write() as tx:
        undeleted = [
            event.id for event in event_rows.load(tx.connection, alerts) if not event.deleted
        ]
        label(tx, [(alert, verdict) for alert in undeleted])
        if yes and report:
            add(tx, [report], "suggestion")
        elif yes is None:
            event_rows.save(
                tx,
                (replace(event, deleted=True) for event in event_rows.load(tx.connection, [name])),
            )
        checkpoints.put(tx, name, [] if yes is None else [yes, alerts])


def delete(tx: Transaction, event_id: str) -> None:
    """Delete one event. If others were merged into it, the oldest of them takes its place."""
    event = get(tx.connection, event_id)
    others = followers(tx.connection, event.id) if event.type == "incident" else []
    reopen_suggestion(tx, event.id)
    changed = [replace(event, deleted=True)]
    if others:
        oldest, *rest = others
        changed += [replace(report, merged_into=oldest.id) for report in rest]
        changed.append(replace(oldest, merged_into=None, dismissed=event.dismissed))
    event_rows.save(tx, changed)


class Filter(Struct, frozen=True, kw_only=True):
    type: EventType | None = None
    rule: str | None = None
    verdict: str | None = None  # a verdict, or "none"
    labels: Labels = {}
    start: Millis | None = None
    end: Millis | None = None
    open: bool | None = None
    survivors: bool = False  # leave out the reports that are merged into another

    def admits(self, event: Event) -> bool:
        """Whether an incident that is not in the database passes this filter."""
        return (
            self.type == "incident"
            and self.verdict is None
            and self.rule in (None, *event.rules)
            and (self.start or 0) <= event.start <= (self.end or LATEST)
            and self.open in (None, event.end is None)
            and carries(comparable(event.labels), comparable(self.labels))
        )


def search(db: Database, where: Filter, limit: int | None = None, offset: int = 0) -> list[Event]:
    """Matching events, newest first."""
    return list(matching(db, where, limit, offset))


def only_open(db: Database, kind: EventType) -> str:
    """The id of the one incident or maintenance that has not ended."""
    events = search(db, Filter(type=kind, open=True))
    ids = {event.merged_into or event.id for event in events if not event.dismissed}
    if len(ids) != 1:
        raise InputError(f"{len(ids)} are open; give an id from `alertscore {kind} list`")
    return ids.pop()


def each_of(db: Database, ids: Sequence[str]) -> Iterator[Event]:
    """Yield the events with these ids, read a few at a time with no connection held between."""
    for first in range(0, len(ids), _ROWS_AT_ONCE):
        batch = ids[first : first + _ROWS_AT_ONCE]
        with db.read() as connection:
            by_id = {event.id: event for event in event_rows.load(connection, batch)}
        yield from (by_id[event_id] for event_id in batch if event_id in by_id)


def matching(db: Database, where: Filter, limit: int | None, offset: int) -> Iterator[Event]:
    """Yield one page of the events that pass a filter, newest first."""
    column = events.c
    query = event_rows.SELECT_EVENTS.where(~column.deleted).order_by(column.start.desc(), column.id)
    if where.type:
        query = query.where(column.type == where.type)
    if where.rule:
        named = column.rules.contains(to_json(where.rule), autoescape=True)
        query = query.where((column.rule == where.rule) | named)
    if where.verdict:
        verdict = None if where.verdict == "none" else where.verdict
        query = query.where(column.type == "alert", column.verdict == verdict)
    if where.start is not None:
        query = query.where(column.start >= where.start)
    if where.end is not None:
        query = query.where(column.start <= where.end)
    if where.open is not None:
        query = query.where(column.end.is_(None) == where.open)
    if where.survivors:
        other = events.alias()
        undeleted = sa.exists().where(other.c.id == column.merged_into, ~other.c.deleted)
        query = query.where(~undeleted)
    if not (where.labels or where.rule):  # then SQL alone decides, and can do the paging
        query = query.limit(limit).offset(offset)
        offset = 0
    # LIKE only narrows the search: it ignores case on SQLite, and knows nothing of ports.
    wanted = comparable(where.labels)
    for value in wanted.values():
        query = query.where(column.labels.contains(to_json(value)[1:-1], autoescape=True))
    query = query.execution_options(yield_per=_ROWS_AT_ONCE)
    with db.read() as connection, connection.execute(query) as result:
        matches = (
            event
            for event in map(event_rows.to_event, result)
            if carries(comparable(event.labels), wanted)
            and (not where.rule or where.rule in (event.rule, *event.rules))
        )
        yield from islice(matches, offset, None if limit is None else offset + limit)
