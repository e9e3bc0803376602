"""Listing stored and implied events, and their table and JSON."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.record.events import Event
from alertscore.core.scoring.implied import implied_event
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Table, Text
from alertscore.service.formats.events.reports import event_json
from alertscore.service.formats.text import Json
from alertscore.service.record import event_edits
from alertscore.service.scores.scorer import Scorer, implied_incidents, stored_scorer
from alertscore.service.scores.timelines import Timeline, story, timeline_json, timelines_of
from alertscore.service.store.database import Database


class EventList(Struct, frozen=True):
    events: Sequence[Event]
    timelines: Mapping[str, Timeline] = {}  # of the incidents, by id
    summary: str = ""  # of the edit that led to the list


def list_events(where: event_edits.Filter, db: Database, config: Config, now: Millis) -> EventList:
    """The events that pass a filter, newest first. Incidents come with what the rules did."""
    events = event_edits.search(db, where)
    if where.type != "incident":
        return EventList(events)
    scorer = stored_scorer(db, config, now)
    timelines = timelines_of(scorer, [event.id for event in events], coincidences=False)
    events += implied_events(where, scorer)
    return EventList(sorted(events, key=lambda event: -event.start), timelines)


class EventPage(Struct, frozen=True):
    """One page of the stored events that pass a filter."""

    ids: Sequence[str]  # newest first
    has_more: bool
    where: event_edits.Filter  # narrowed to the time between the neighbouring pages


def event_page(where: event_edits.Filter, db: Database, size: int, offset: int) -> EventPage:
    """Find one page of events. Only their ids are kept, since a page may be large."""
    events = event_edits.matching(db, where, size + 1, offset)
    starts = {event.id: event.start for event in events}
    ids, has_more = list(starts), len(starts) > size
    if offset and ids:
        where = replace(where, end=starts[ids[0]])
    if has_more:
        where = replace(where, start=starts[ids[size]] + 1)
    return EventPage(ids[:size], has_more, where)


def implied_events(where: event_edits.Filter, scorer: Scorer) -> list[Event]:
    """The implied incidents that pass a filter, as events, newest first."""
    return list(filter(where.admits, map(implied_event, reversed(implied_incidents(scorer)))))


def event_list_json(listed: EventList) -> Json:
    data: Json = {"events": [event_json(event) for event in listed.events]}
    if listed.timelines:
        data["timelines"] = [timeline_json(timeline) for timeline in listed.timelines.values()]
    return data


def event_blocks(listed: EventList) -> list[Block]:
    """A table of events. With timelines, a last column says what the rules did in each."""
    timelines = listed.timelines
    header = ["Id", "What", "Start (UTC)", "End", "Labels", "Notes"]
    if timelines:
        header.append("Rules")
    rows = []
    for event in listed.events:
        timeline = timelines.get(event.id)
        span = timeline.incident if timeline else event  # a merged incident's row shows all of it
        row = [
            event.id,
            event.rule or event.title,
            f.moment(span.start),
            f.moment(span.end),
            f.labels(event.labels),
            _remarks(event),
        ]
        if timelines:
            row.append(story(timeline) if timeline else "")
        rows.append(row)
    table = Table(header, rows) if rows else Text("There are none.")
    return [table, Text(listed.summary)] if listed.summary else [table]


def _remarks(event: Event) -> str:
    remarks = [event.verdict, *(f"for {rule} to catch" for rule in event.rules)]
    if event.every:
        remarks.append(f"every {f.length(event.every)} in {event.timezone}")
    if event.end_assumed:
        remarks.append("end assumed")
    if event.dismissed:
        remarks.append("dismissed")
    if event.merged_into:
        remarks.append(f"merged into {event.merged_into}")
    remarks.append(event.notes)
    return ", ".join(remark for remark in remarks if remark)
