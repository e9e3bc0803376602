"""Commands that move events between the store and files."""

import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from alertscore.service import clock
from alertscore.service.cli.common import (
    ConfigFile,
    DateOrderOption,
    Db,
    Format,
    Formatted,
    Timezone,
    load,
    offer_undo,
    open_store,
    show,
    text_option,
    warn,
)

app = Typer()


class FileFormat(StrEnum):
    jsonl = "jsonl"
    json = "json"
    yaml = "yaml"
    csv = "csv"


@app.command("import")
def import_files(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE",
            help="Files in JSON, JSON Lines, YAML, CSV or .xlsx format, or Uptime Kuma's kuma.db.",
        ),
    ],
    column: Annotated[
        list[str] | None,
        text_option(
            "FIELD=NAME", "Read a field, such as start, end or title, from the named column."
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would be stored, and store nothing.")
    ] = False,
    overwrite: Annotated[
        bool,
        Option(
            "--overwrite", help="Let the files override your earlier corrections and deletions."
        ),
    ] = False,
    format: Formatted = Format.table,
    timezone: Timezone = None,
    date_order: DateOrderOption = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Import incidents, alerts and maintenance from files.

    If there is an error, nothing is imported. It is safe to import a file twice.
    """
    from alertscore.service.formats.events.event_files import read_events
    from alertscore.service.formats.fields import pairs
    from alertscore.service.record.file_import import (
        ImportRequest,
        import_blocks,
        import_json,
        open_without_creating,
    )
    from alertscore.service.review.entry_checks import import_with_doubts
    from alertscore.service.scores.scorer import stored_scorer

    settings = load(config, db=db, timezone=timezone, date_order=date_order)
    columns = {field.lower(): name for field, name in pairs(column or []).items()}
    request = ImportRequest.of(
        [read_events(path, settings.typed_times(), columns) for path in files], overwrite, dry_run
    )
    for text in request.warnings():
        warn(text)
    with open_without_creating(settings) if dry_run else open_store(settings) as store:
        now = clock.now()
        scorer = partial(stored_scorer, store, settings, now)
        result, _ = import_with_doubts(request, store, settings, now, scorer)
    show(result, import_json, import_blocks, format)
    offer_undo(result.undo)


@app.command()
def export(
    file: Annotated[
        Path | None,
        Argument(metavar="FILE", help="The file to write. Defaults to standard output."),
    ] = None,
    format: Annotated[
        FileFormat | None,
        Option(help="The file format. Defaults to the file's extension, or to jsonl."),
    ] = None,
    snapshots: Annotated[bool, Option(help="Include snapshots, which can be large.")] = True,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Export all incidents, alerts and maintenance in a format that `import` can read."""
    from alertscore.service.record.file_export import export_text, export_to_file

    with open_store(load(config, db=db), create=False) as store:
        if file:
            export_to_file(store, file, format, snapshots, force)
        else:
            sys.stdout.writelines(export_text(store, format or FileFormat.jsonl, snapshots))


@app.command()
def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="The copy to create.")],
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Copy the SQLite database. This is safe while the service runs."""
    from alertscore.service.store import upkeep

    with open_store(load(config, db=db), create=False) as store:
        upkeep.backup(store, file)
        warn(f"copied {store.name} to {file}", "done")
