"""Commands that move events between the store and files."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from alertscore.core.errors import InputError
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
    from alertscore.service.scores.entry_checks import import_with_remarks

    settings = load(config, db=db, timezone=timezone, date_order=date_order)
    columns = {field.lower(): name for field, name in pairs(column or []).items()}
    request = ImportRequest.of(
        [read_events(path, settings.typed_times(), columns) for path in files], overwrite, dry_run
    )
    for text in request.warnings():
        warn(text)
    with open_without_creating(settings) if dry_run else open_store(settings) as store:
        result = import_with_remarks(request, store, settings, clock.now())
    show(result, import_json, import_blocks, format)
    offer_undo(result.undo)


@app.command()
def export(
    file: Annotated[
        Path | None, Argument(help="The file to write. Defaults to standard output.")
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
    from alertscore.service.formats.file_edits import write_text
    from alertscore.service.record.file_export import WRITERS, export_items

    ending = file.suffix.lower().lstrip(".").replace("yml", "yaml") if file else "jsonl"
    if format is None and ending not in WRITERS:
        raise InputError(f"{file}: end the name in .{', .'.join(WRITERS)}, or pass --format")
    with open_store(load(config, db=db), create=False) as store:
        if file and file.is_file() and file.resolve() == Path(store.name).resolve():
            raise InputError(f"{file} is the database itself; choose another name")
        if file and file.is_file() and not force:
            raise InputError(f"{file} already exists; choose another name, or pass --force")
        parts = WRITERS[format or ending](lambda: export_items(store, snapshots))
        if file:
            write_text(file, parts)
        else:
            sys.stdout.writelines(parts)


@app.command()
def backup(
    file: Annotated[Path, Argument(help="The copy to create.")],
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Copy the SQLite database. This is safe while the service runs."""
    from alertscore.service.store import upkeep

    with open_store(load(config, db=db), create=False) as store:
        upkeep.backup(store, file)
        warn(f"copied {store.name} to {file}", "done")
