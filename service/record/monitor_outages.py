"""Storing an uptime monitor's ups and downs as incidents."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.record.events import Event
from alertscore.core.record.monitors import Outage, StatusChange, apply, monitor_key, outage_id
from alertscore.core.record.updates import Reported, from_source
from alertscore.core.times import DAY, LATEST, MINUTE, Millis
from alertscore.service.formats.events.kuma_history import HISTORY
from alertscore.service.formats.events.reports import IncidentReport, new_event
from alertscore.service.store import checkpoints, event_rows, rules
from alertscore.service.store.database import Transaction
from alertscore.service.store.schema import events

_GROUP_LAG = 5 * MINUTE  # a group goes by its members' last checks, so it is a little behind
_KEPT = 10  # of each monitor's ups and downs, in case an earlier one is still on its way


class Transition(Struct, frozen=True):
    monitor: str
    change: StatusChange
    incident: IncidentReport  # what to store if an outage begins
    members: Sequence[str] = ()  # if the monitor is a group of others


def transition(tx: Transaction, news: Transition, source: str, limit: Millis) -> None:
    """Store a monitor's change of status, which may begin or end an outage."""
    key = monitor_key(source, news.monitor)
    change = news.change
    if _repeats_a_member(tx, news, source):
        return
    recoveries = checkpoints.read(tx.connection, f"recoveries {key}") or []
    downs = checkpoints.read(tx.connection, f"downs {key}") or []
    rules.admit(tx, news.incident.rules)
    _apply(tx, key, news, source, recoveries, limit)
    if change.down and [change.at, change.was_up] not in downs:
        checkpoints.put(tx, f"downs {key}", [*downs, [change.at, change.was_up]][-_KEPT:])
    elif not change.down and change.at not in recoveries:
        checkpoints.put(tx, f"recoveries {key}", sorted([*recoveries, change.at])[-_KEPT:])
        # This recovery arrived late, so a later "down" that seemed a repeat may be a new outage.
        later_downs = [(at, was_up) for at, was_up in downs if at > change.at]
        for at, was_up in sorted(later_downs, key=itemgetter(0)):
            again = Transition(news.monitor, StatusChange(True, at, was_up), news.incident)
            _apply(tx, key, again, source, recoveries, limit)


def _repeats_a_member(tx: Transaction, news: Transition, source: str) -> bool:
    """Whether a group's outage is on record already, as that of one of its members."""
    change = news.change
    began = change.at if change.down else change.down_since
    if not news.members or began is None:
        return False

    def under_way(monitors: Iterable[str], lag: Millis) -> bool:
        keys = (monitor_key(source, monitor) for monitor in monitors)
        stored = event_rows.load_keyed(tx.connection, keys)
        return any(each.start <= began <= (each.end or LATEST) + lag for each in stored)

    return under_way(news.members, _GROUP_LAG) and not under_way([news.monitor], 0)


def matched_to_stored(tx: Transaction, reports: Sequence[Reported]) -> list[Reported]:
    """Match the outages in a monitor's history to those that its webhook stored.

    A match updates only the end. The stored one has the labels that the webhook's URL added, and
    may have missed the true start.
    """
    keys = {event.key for event, _ in reports if event.source == HISTORY}
    sent: dict[str, list[Event]] = {}
    for event in event_rows.load_keyed(tx.connection, keys):
        if event.source != HISTORY:
            sent.setdefault(event.key, []).append(event)

    def matched(event: Event, given: set[str]) -> Reported:
        # In an old copy of the history, an outage with no end may be long over.
        until = event.end or event.start + DAY
        for old in sent.get(event.key, ()) if event.source == HISTORY else ():
            is_inside = not old.end_assumed and old.start <= event.start < (old.end or 0)
            if old.id == event.id or event.start <= old.start <= until or is_inside:
                is_known = old.end is not None and not old.end_assumed and event.end_assumed
                return replace(event, id=old.id, end=None if is_known else event.end), set()
        return event, given

    return [matched(*report) for report in reports]


def _apply(
    tx: Transaction,
    key: str,
    news: Transition,
    source: str,
    recoveries: list[Millis],
    limit: Millis,
) -> None:
    """Store the outages that one change of status makes or alters."""

    def nearest(where: Any, order: Any) -> Event | None:
        query = event_rows.REKEYED.where(events.c.key == key, where).order_by(order).limit(1)
        row = tx.connection.execute(query).first()
        return event_rows.to_event(row) if row else None

    change = news.change
    start = events.c.start
    last = nearest(start <= change.at, start.desc())
    later = nearest(start > change.at, start)
    last_outage = Outage(last.start, last.end, last.end_assumed) if last else None
    for outage in apply(change, last_outage, recoveries, limit):
        if later and outage.start == change.at and later.start < (outage.end or LATEST):
            # This "down" was overtaken by the next, with no recovery between the two.
            if change.was_up is None and later.start <= outage.start + limit:
                event_rows.save(tx, [from_source(later, start=outage.start)])
                continue
            outage = Outage(outage.start, min(later.start, outage.start + limit), end_assumed=True)
        event = (
            last if last and last.start == outage.start else _event(tx, key, news, source, outage)
        )
        event_rows.save(tx, [from_source(event, end=outage.end, end_assumed=outage.end_assumed)])


def _event(tx: Transaction, key: str, news: Transition, source: str, outage: Outage) -> Event:
    """The event for an outage: the stored one, or a new one.

    Its id comes from its start, unless an outage that has since been moved holds that id.
    """
    event_id = outage_id(source, key, outage.start)
    while stored := event_rows.load(tx.connection, [event_id]):
        (event,) = stored
        if event.start == outage.start or "start" in event.corrected:
            return event
        event_id += "-2"
    return replace(new_event(news.incident, source), id=event_id, key=key, start=outage.start)
