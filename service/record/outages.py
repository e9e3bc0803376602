"""Incidents that come from other programs. The user's corrections outlast their reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from alertscore.core.record.events import identity
from alertscore.core.record.monitors import Outage, StatusChange, apply
from alertscore.core.record.updates import from_source
from alertscore.core.times import Millis
from alertscore.service.formats.reports import IncidentReport, new_event
from alertscore.service.store import checkpoints, event_rows, rules
from alertscore.service.store.database import Transaction
from alertscore.service.store.schema import events

_RECOVERIES = 10  # kept for each monitor, in case their "down" is still on its way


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
    earlier = event_rows.REKEYED.where(events.c.key == key, events.c.start <= change.at)
    row = tx.connection.execute(earlier.order_by(events.c.start.desc()).limit(1)).first()
    last = event_rows.to_event(row) if row else None
    recoveries = checkpoints.read(tx.connection, checkpoint := f"recoveries {key}") or []
    outages = apply(
        change, Outage(last.start, last.end, last.end_assumed) if last else None, recoveries, limit
    )
    if not change.down and change.at not in recoveries:
        checkpoints.put(tx, checkpoint, sorted([*recoveries, change.at])[-_RECOVERIES:])
    for outage in outages:
        event_id = f"{source}-{identity('incident', key, {}, outage.start)}"
        same = (
            [last]
            if last and last.start == outage.start
            else event_rows.load(tx.connection, [event_id])
        )
        event = (
            same[0]
            if same
            else replace(new_event(news.incident, source), id=event_id, key=key, start=outage.start)
        )
        rules.admit(tx, event.rules, max_rules)
        event_rows.save(tx, [from_source(event, end=outage.end, end_assumed=outage.end_assumed)])
