"""What an import read and stored."""

from dataclasses import asdict

from alertscore.core.times import format_time
from alertscore.service.formats.text import Json
from alertscore.service.present import figures as f
from alertscore.service.present.blocks import Block, Table, Text
from alertscore.service.record.importing import Imported


def import_json(result: Imported) -> Json:
    """An import's result as JSON."""
    files = [
        asdict(file) | {"first": format_time(file.first), "last": format_time(file.last)}
        for file in result.files
    ]
    return asdict(result) | {"files": files}


def import_blocks(result: Imported) -> list[Block]:
    """A table of the files that were read, and a line on what was stored."""
    rows = [
        [
            file.file,
            file.alerts,
            file.incidents,
            file.maintenance,
            f.moment(file.first),
            f.moment(file.last),
            ", ".join(file.labels),
        ]
        for file in result.files
    ]
    counts = f"{result.new} new, {result.changed} changed, {result.unchanged} unchanged"
    if result.deleted:
        counts += f"; {result.deleted} that you deleted stay deleted, unless you pass --overwrite"
    return [
        Table(
            ["File", "Alerts", "Incidents", "Maintenance", "First (UTC)", "Last", "Labels"], rows
        ),
        Text(f"Dry run, nothing stored: {counts}." if result.dry_run else f"Stored: {counts}."),
        *(Text(f"Note: {remark}.") for remark in result.remarks),
    ]
