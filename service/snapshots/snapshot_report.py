"""Stored snapshots, as JSON and as text."""

from collections.abc import Sequence

from alertscore.core.record.snapshots import Snapshot
from alertscore.core.times import format_time
from alertscore.core.wording import counted, megabytes, some
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Table, Text
from alertscore.service.formats.numbers import span_json
from alertscore.service.formats.text import Json


def snapshot_json(snapshot: Snapshot) -> Json:
    """One snapshot's entry in a list."""
    return {
        "id": snapshot.id,
        "title": snapshot.title,
        **span_json(snapshot.start, snapshot.end),
        "first_sample": format_time(snapshot.earliest),
        "series": snapshot.series,
        "bytes": snapshot.size,
        "left_out": snapshot.left_out,
        "selected": snapshot.selected,
        "server_version": snapshot.server_version,
        "stale_markers": snapshot.stale_markers,
    }


def snapshot_blocks(snapshots: Sequence[Snapshot], used: int, limit: int) -> list[Block]:
    """A table of snapshots, with what they left out and how much room they take."""
    rows = [
        [
            snapshot.id,
            f.minute(snapshot.start),
            f.length(snapshot.end - snapshot.start),
            f"{snapshot.series:,}",
            megabytes(snapshot.size),
            snapshot.title,
        ]
        for snapshot in snapshots
    ]
    header = ["Id", "Start (UTC)", "Length", "Series", "Size", "For"]
    blocks: list[Block] = [Table(header, rows)] if rows else []
    for snapshot in snapshots:
        if snapshot.left_out:
            exception = (
                f", except the series of {f.labels(snapshot.subject)}" if snapshot.subject else ""
            )
            metrics = counted(len(snapshot.left_out), "metric")
            blocks.append(
                Text(f"{snapshot.id} left out {metrics}{exception}: {some(snapshot.left_out)}.")
            )
        if snapshot.selected:
            blocks.append(Text(f"It holds what the rules select: {some(snapshot.selected, 3)}."))
    if not all(snapshot.stale_markers for snapshot in snapshots):
        blocks.append(
            Text("The server gave no staleness markers, so a series that ended lingers for 5m.")
        )
    return [*blocks, Text(f"Snapshots take {megabytes(used)} of the {megabytes(limit)} allowed.")]
