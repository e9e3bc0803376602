"""Stored events as a table."""

from collections.abc import Mapping, Sequence

import msgspec

from alertscore.core.record.stored import Event
from alertscore.service.present import figures as f
from alertscore.service.present.blocks import Block, Table, Text
from alertscore.service.present.timelines import story
from alertscore.service.scores.timelines import Timeline


def event_blocks(
    events: Sequence[Event], summary: str = "", timelines: Mapping[str, Timeline] = {}
) -> list[Block]:
    # A merged incident's row shows all of it.
    events = [
        msgspec.structs.replace(e, start=whole.start, end=whole.end)
        if (whole := timelines[e.id].incident if e.id in timelines else None)
        else e
        for e in events
    ]
    rows = [
        [
            e.id,
            e.rule or e.title,
            f.moment(e.start),
            f.moment(e.end),
            f.labels(e.labels),
            _remarks(e),
            *([story(timelines[e.id]) if e.id in timelines else ""] if timelines else []),
        ]
        for e in events
    ]
    header = ["Id", "What", "Start (UTC)", "End", "Labels", "Notes"] + ["Rules"] * bool(timelines)
    listed = Table(header, rows) if rows else Text("There are none.")
    return [listed, Text(summary)] if summary else [listed]


def _remarks(event: Event) -> str:
    remarks = [
        event.verdict,
        *event.rules,
        event.every and f"every {f.length(event.every)} in {event.timezone}",
        "end assumed" * event.end_assumed,
        "dismissed" * event.dismissed,
        event.merged_into and f"merged into {event.merged_into}",
        event.notes,
    ]
    return ", ".join(str(remark) for remark in remarks if remark)
