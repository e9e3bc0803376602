"""Incidents that come from other programs. The user's corrections outlast their reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from alertscore.core.record.events import identity
from alertscore.core.record.monitors import Outage, StatusChange, apply
from alertscore.core.record.stored import Event
from alertscore.core.record.updates import from_source
from alertscore.core.times import LATEST, Millis
from alertscore.service.formats.reports import IncidentReport, new_event
from alertscore.service.store import checkpoints, event_rows, rules
from alertscore.service.store.database import Transaction
from alertscore.service.store.schema import events

_KEPT = 10  # of each monitor's ups and downs, in case an earlier one is still on its way


@dataclass(frozen=True, slots=True)
class Transition:
    monitor: str
    change: StatusChange
    incident: IncidentReport  # what to store if an outage begins


def save(
    tx: Transaction, reports: Sequence[IncidentReport], source: str, max_rules: int, polled: bool
) -> None:
    """A poll sees an incident as it now is; a webhook's report may be a late one."""
    given = [new_event(report, source) for report in reports]
    rules.admit(tx, (name for event in given for name in event.rules), max_rules)
    known = {event.id: event for event in event_rows.load(tx.connection, (e.id for e in given))}
    changed = {}
    for event in given:
        if old := known.get(event.id):
            names = ["start", "title", "labels", "rules", "link"]
            if polled or (event.end is not None and event.end >= (old.end or 0)):
                names.append("end")
            event = from_source(old, **{name: getattr(event, name) for name in names})
        if event != old:
            changed[event.id] = known[event.id] = event
    event_rows.save(tx, changed.values())


def transition(
    tx: Transaction, news: Transition, source: str, max_rules: int, limit: Millis
) -> None:
    key, change = identity("monitor", f"{source}\0{news.monitor}", {}), news.change
    recoveries = checkpoints.read(tx.connection, f"recoveries {key}") or []
    downs = checkpoints.read(tx.connection, f"downs {key}") or []
    rules.admit(tx, news.incident.rules, max_rules)
    _apply(tx, key, news, source, recoveries, limit)
    if change.down and [change.at, change.was_up] not in downs:
        checkpoints.put(tx, f"downs {key}", [*downs, [change.at, change.was_up]][-_KEPT:])
    elif not change.down and change.at not in recoveries:
        checkpoints.put(tx, f"recoveries {key}", sorted([*recoveries, change.at])[-_KEPT:])
        # What was taken for a repeat may have been the next outage.
        for at, was_up in sorted((d for d in downs if d[0] > change.at), key=lambda d: d[0]):
            again = Transition(news.monitor, StatusChange(True, at, was_up), news.incident)
            _apply(tx, key, again, source, recoveries, limit)


def _apply(
    tx: Transaction,
    key: str,
    news: Transition,
    source: str,
    recoveries: list[Millis],
    limit: Millis,
) -> None:
    def nearest(where: Any, order: Any) -> Event | None:
        query = event_rows.REKEYED.where(events.c.key == key, where).order_by(order).limit(1)
        return event_rows.to_event(row) if (row := tx.connection.execute(query).first()) else None

    change, start = news.change, events.c.start
    last, later = nearest(start <= change.at, start.desc()), nearest(start > change.at, start)
    known = Outage(last.start, last.end, last.end_assumed) if last else None
    for outage in apply(change, known, recoveries, limit):
        if later and outage.start == change.at and later.start < (outage.end or LATEST):
            # This "down" was overtaken by the next, with no recovery between the two.
            if change.was_up is None and later.start <= outage.start + limit:
                event_rows.save(tx, [from_source(later, start=outage.start)])
                continue
            outage = Outage(outage.start, min(later.start, outage.start + limit), True)
        event = (
            last if last and last.start == outage.start else _event(tx, key, news, source, outage)
        )
        event_rows.save(tx, [from_source(event, end=outage.end, end_assumed=outage.end_assumed)])


def _event(tx: Transaction, key: str, news: Transition, source: str, outage: Outage) -> Event:
    """Its id comes from its start, unless an outage that has since been moved holds that id."""
    event_id = f"{source}-{identity('incident', key, {}, outage.start)}"
    while found := event_rows.load(tx.connection, [event_id]):
        if found[0].start == outage.start or "start" in found[0].corrected:
            return found[0]
        event_id += "-2"
    return replace(new_event(news.incident, source), id=event_id, key=key, start=outage.start)
