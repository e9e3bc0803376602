"""The `snapshot` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace
from typer import Argument, Typer

from alertscore.core.errors import InputError
from alertscore.core.wording import counted, megabytes, some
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
    read_time,
    show,
    text_option,
    warn,
    warn_unread,
)
from alertscore.service.cli.replay_options import CaFile, End, RunFlags, Tenant
from alertscore.service.formats.blocks import Text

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

    If there is neither an incident nor a range to save, a calm period is saved instead.
    """
    from alertscore.core.scoring.counts import Window
    from alertscore.service.replay.from_store import scorer_for_replays
    from alertscore.service.snapshots.capture import take_calm, take_incidents, take_range
    from alertscore.service.snapshots.folder_export import exportable
    from alertscore.service.sources.registry import poll_once
    from alertscore.service.store.snapshots import StoredSnapshots

    settings, now = (
        RunFlags(
            prometheus=prometheus,
            timezone=timezone,
            ca_file=ca_file,
            tenant=tenant,
            config=config,
            db=db,
        ).settings(),
        clock.now(),
    )
    first, last = read_time(settings, "--start", start, now), read_time(settings, "--end", end, now)
    if not settings.prometheus.url:
        raise InputError("say where the samples are, with --prometheus URL")
    if first is None and last is not None:
        raise InputError("--end needs --start")
    with open_store(settings) as store, progress_bar("Taking snapshots") as progress:
        if first is None:  # what fired says which incidents to suggest, and who answers for each
            poll_once(store, settings, now)
        scorer = scorer_for_replays(store, settings, now)
        if first is None:
            taken = take_incidents(store, scorer, progress)
            if not exportable(StoredSnapshots(store).snapshots, scorer):
                calm = take_calm(store, scorer, progress)
                taken = replace(taken, snapshots=[*taken.snapshots, *calm.snapshots])
        else:
            taken = take_range(store, scorer, Window(first, last or now), progress)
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
    from alertscore.service.replay.from_store import scorer_for_replays
    from alertscore.service.snapshots.folder_export import export_snapshots
    from alertscore.service.snapshots.rule_tests import write_rule_tests

    settings, now = load(config, db=db), clock.now()
    rules, tested = (
        [e.rule for e in read_rule_paths(only or [], warn_unread)],
        read_rule_paths(promtool or [], warn_unread),
    )
    with open_store(settings, create=False) as store, progress_bar("Exporting") as progress:
        result = export_snapshots(store, scorer_for_replays(store, settings, now), folder, rules)
        if tested:
            result = replace(
                result, tests=write_rule_tests(folder, tested, settings, now, progress)
            )
    lines = [
        f"Wrote {counted(result.snapshots, 'snapshot')} of {counted(result.incidents, 'incident')} "
        f"to {folder}: {counted(result.metrics, 'metric')} in {megabytes(result.size)}.",
        (
            "Label values, the incidents and the loaded rules are included, so look before you "
            "publish it."
        ),
    ]
    if result.tests:
        lines += [f"No test for {reason}." for reason in result.tests.skipped]
        lines.append(
            f"Wrote {counted(len(result.tests.files), 'test file')}; "
            f"run them with: promtool test rules {folder}/tests/*.test.yml"
        )
    data = {name: getattr(result, name) for name in ("snapshots", "incidents", "metrics")}
    data |= {"bytes": result.size, "notes": lines[1:]}
    data |= {"tests": list(map(str, result.tests.files))} if result.tests else {}
    show(lines, lambda _: data, lambda _: list(map(Text, lines)), format)


@commands.command()
def delete(
    ids: Annotated[
        list[str], Argument(metavar="ID...", help="The ids, as shown by `snapshot list`.")
    ],
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Delete snapshots permanently. Their incidents are kept."""
    from alertscore.service.snapshots.retention import delete_snapshots

    with open_store(load(config, db=db), create=False) as store:
        delete_snapshots(store, ids)
    warn(f"deleted {counted(len(set(ids)), 'snapshot')}", "done")


def _show(found: Sequence["Snapshot"], store: "Database", config: "Config", form: Format) -> None:
    from alertscore.service.snapshots.snapshot_list import snapshot_blocks, snapshot_json
    from alertscore.service.store.snapshots import usage

    used, limit = usage(store)[1], config.limits.snapshot_bytes
    data = {"snapshots": list(map(snapshot_json, found)), "bytes": used, "limit_bytes": limit}
    show(found, lambda _: data, lambda _: snapshot_blocks(found, used, limit), form)
