"""The `snapshot` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from alertscore.core.errors import InputError
from alertscore.core.wording import counted, some
from alertscore.service import clock
from alertscore.service.cli.common import (
    ConfigFile,
    Db,
    Format,
    Formatted,
    PrometheusUrl,
    Timezone,
    load,
    open_store,
    progress_bar,
    read_range,
    show,
    text_option,
    warn,
    warn_unread,
)
from alertscore.service.cli.replay_options import CaFile, End, Tenant

if TYPE_CHECKING:
    from alertscore.core.record.snapshots import Snapshot
    from alertscore.service.config import Config
    from alertscore.service.store.database import Database

app = Typer()
commands = Typer(
    help="Save the samples around incidents, so that they outlast Prometheus's retention.",
    no_args_is_help=True,
)
app.add_typer(commands, name="snapshot")


@commands.command()
def take(
    prometheus: PrometheusUrl = None,
    start: Annotated[
        str | None,
        text_option("TIME", "Save the range that starts at this time, instead of the incidents."),
    ] = None,
    end: End = None,
    format: Formatted = Format.table,
    timezone: Timezone = None,
    ca_file: CaFile = None,
    tenant: Tenant = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Take the missing snapshots of incidents, or one of a time range.

    If there is neither an incident nor a range to save, an hour without incidents is saved instead.
    """
    from alertscore.core.scoring.counts import Window
    from alertscore.service.snapshots.take import take_missing, take_range

    settings = load(
        config,
        db=db,
        timezone=timezone,
        prometheus__url=prometheus,
        prometheus__ca_file=ca_file,
        prometheus__tenant=tenant,
    )
    now = clock.now()
    first, last = read_range(settings, start, end, now)
    if not settings.prometheus.url:
        raise InputError("say where the samples are, with --prometheus URL")
    if first is None and last is not None:
        raise InputError("--end needs --start; leave both out to save the incidents")
    with open_store(settings) as store, progress_bar("Taking snapshots") as progress:
        if first is None:
            taken = take_missing(store, settings, now, progress)
        else:
            taken = take_range(store, settings, now, Window(first, last or now), progress)
        if taken.gone:
            warn(f"the server has no samples left of {some(taken.gone, 3)}")
        if not taken.snapshots:
            warn("there is no new snapshot to take of any incident that has ended", "note")
        _show(taken.snapshots, store, settings, format)


@commands.command("list")
def list_snapshots(
    format: Formatted = Format.table, config: ConfigFile = None, db: Db = None
) -> None:
    """List the snapshots, their sizes, and what they leave out."""
    from alertscore.service.store.snapshots import StoredSnapshots

    with open_store(settings := load(config, db=db), create=False) as store:
        _show(StoredSnapshots(store).snapshots, store, settings, format)


@commands.command()
def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to write, or to update.")],
    only: Annotated[
        list[Path] | None, text_option("RULES", "Export only the metrics that these rules read.")
    ] = None,
    promtool: Annotated[
        list[Path] | None, text_option("RULES", "Also write promtool tests for these rules.")
    ] = None,
    format: Formatted = Format.table,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Export snapshots to a folder for `replay --snapshots`."""
    from alertscore.service.formats.rules.rule_files import read_rule_paths
    from alertscore.service.snapshots.folder_export import (
        ExportRequest,
        export_blocks,
        export_json,
        export_snapshots,
    )

    settings = load(config, db=db)
    request = ExportRequest(
        folder,
        only=[entry.rule for entry in read_rule_paths(only or [], warn_unread)],
        tested=read_rule_paths(promtool or [], warn_unread),
    )
    with open_store(settings, create=False) as store, progress_bar("Exporting") as progress:
        result = export_snapshots(request, store, settings, clock.now(), progress)
    show(result, export_json, export_blocks, format)


@commands.command()
def delete(
    ids: Annotated[list[str], Argument(metavar="ID", help="The ids, as shown by `snapshot list`.")],
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Delete snapshots permanently. Their incidents are kept."""
    from alertscore.service.snapshots.retention import delete_snapshots

    with open_store(load(config, db=db), create=False) as store:
        delete_snapshots(store, ids)
    warn(f"deleted {counted(len(set(ids)), 'snapshot')}", "done")


def _show(found: Sequence["Snapshot"], store: "Database", config: "Config", form: Format) -> None:
    from alertscore.service.snapshots.snapshot_report import snapshot_blocks, snapshot_json
    from alertscore.service.store.snapshots import usage

    used, limit = usage(store)[1], config.limits.snapshot_bytes
    data = {"snapshots": list(map(snapshot_json, found)), "bytes": used, "limit_bytes": limit}
    show(found, lambda _: data, lambda _: snapshot_blocks(found, used, limit), form)
