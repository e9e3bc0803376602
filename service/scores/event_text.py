"""Stored events as a table."""

from collections.abc import Mapping, Sequence

from alertscore.core.record.events import Event
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Table, Text
from alertscore.service.scores.timelines import Timeline, story


def event_blocks(
    events: Sequence[Event], summary: str = "", timelines: Mapping[str, Timeline] = {}
) -> list[Block]:
    """A table of events. With `timelines`, a last column says what the rules did in each."""
    header = ["Id", "What", "Start (UTC)", "End", "Labels", "Notes"]
    if timelines:
        header.append("Rules")
    rows = []
    for event in events:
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
    listed = Table(header, rows) if rows else Text("There are none.")
    return [listed, Text(summary)] if summary else [listed]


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
