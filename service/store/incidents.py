"""Incidents that come from other programs. The user's corrections outlast their reports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from alertscore.core.events import identity
from alertscore.core.times import DAY, Millis
from alertscore.service.events import Event, IncidentReport
from alertscore.service.store import rows, rules
from alertscore.service.store.database import Transaction
from alertscore.service.updates import from_source, new_event


@dataclass(frozen=True, slots=True)
class Transition:
    """A monitor's word that something went down or came back, at `incident.start`."""

    monitor: str
    down: bool
    incident: IncidentReport
    changed: bool = False  # the monitor says that it was up until now
    down_since: Millis | None = None


def record(
    tx: Transaction, reports: Sequence[IncidentReport], source: str, max_rules: int, polled: bool
) -> None:
    """A poll sees an incident as it now is; a webhook's report may be a late one."""
    given = [new_event(report, source) for report in reports]
    rules.admit(tx, (name for event in given for name in event.rules), max_rules)
    known = {event.id: event for event in rows.load(tx.connection, "id", (e.id for e in given))}
    changed = {}
    for event in given:
        if old := known.get(event.id):
            names = ["start", "title", "labels", "rules", "link"]
            if polled or (event.end is not None and event.end >= (old.end or 0)):
                names.append("end")
            event = from_source(old, **{name: getattr(event, name) for name in names})
        if event != old:
            changed[event.id] = known[event.id] = event
    rows.save(tx, changed.values())


def transition(tx: Transaction, news: Transition, source: str, max_rules: int) -> None:
    key, time = identity("monitor", f"{source}\0{news.monitor}", {}), news.incident.start
    history = sorted(rows.load(tx.connection, "key", [key]), key=lambda event: event.start)
    start = time if news.down else min(news.down_since or time, time)
    event_id = f"{source}-{identity('incident', key, {}, start)}"
    same = next(iter(rows.load(tx.connection, "id", [event_id])), None)
    last = same or next((event for event in reversed(history) if event.start <= time), None)
    ongoing = last is not None and (last.end is None or last.end_assumed or last.end > time)

    changed: list[Event] = []
    if news.down:
        if same or (ongoing and not news.changed) or (last and last.end and last.end > time):
            return
    elif last and (same or (ongoing and (news.down_since is None or last.start >= start))):
        if last.end is None or last.end_assumed:
            rows.save(tx, [from_source(last, end=time, end_assumed=False)])
        return
    elif news.down_since is None or (last and last.end == time):
        return
    if last and last.end is None:  # its recovery never came
        changed.append(from_source(last, end=min(start, last.start + DAY), end_assumed=True))
    event = new_event(news.incident, source)
    rules.admit(tx, event.rules, max_rules)
    event = replace(event, id=event_id, key=key, start=start, end=None if news.down else time)
    rows.save(tx, [*changed, event])
