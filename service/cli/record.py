"""Commands that keep the record by hand. They work while the service runs."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option, Typer

from alertscore.core.errors import InputError
from alertscore.service import clock
from alertscore.service.cli.common import (
    ConfigFile,
    Db,
    Format,
    Formatted,
    Timezone,
    load,
    offer_undo,
    open_store,
    read_range,
    show,
    text_option,
    warn,
)

if TYPE_CHECKING:
    from alertscore.core.record.events import Event
    from alertscore.service.config import Config
    from alertscore.service.record.event_edits import Filter

app = Typer()

Id = Annotated[str, Argument(metavar="ID", help="The incident's id, as shown by `incident list`.")]
LabelPairs = Annotated[
    list[str] | None,
    text_option("NAME=VALUE", "A label, such as host=nas. May be repeated.", "--label"),
]
From = Annotated[
    str | None,
    text_option("TIME", "Select only events that start at or after this time.", "--start"),
]
Until = Annotated[
    str | None,
    text_option("TIME", "Select only events that start at or before this time.", "--end"),
]


class VerdictWord(StrEnum):
    real = "real"
    noise = "noise"
    ignore = "ignore"
    none = "none"


def _show(events: Sequence["Event"], form: Format, summary: str = "") -> None:
    from alertscore.service.review.event_list import EventList, event_blocks, event_list_json

    show(EventList(events, summary=summary), event_list_json, event_blocks, form)


def _correct(
    settings: "Config", kind: str, ids: Sequence[str], form: Format, **changes: Any
) -> None:
    """Make the same change to several events, and show them."""
    from alertscore.service.record import event_edits
    from alertscore.service.record.undo import undoably

    times = settings.typed_times(clock.now())
    with open_store(settings, create=False) as store:
        corrected, undo = undoably(
            store, lambda tx: event_edits.correct_each(tx, kind, ids, changes, times)
        )
    _show(corrected, form)
    offer_undo(undo)


def _add_event_commands(kind: Literal["incident", "maintenance"], text: str) -> Typer:
    """Add the group of commands that incidents and maintenance have in common."""
    group = Typer(help=text, no_args_is_help=True)
    app.add_typer(group, name=kind)

    noun = "incident" if kind == "incident" else "maintenance window"
    article = "an" if kind == "incident" else "a"

    @group.command(help=f"Record {article} {noun}.")
    def add(
        title: Annotated[str, Argument(metavar="TITLE", help="A few words that describe it.")] = "",
        start: Annotated[
            str, Option(metavar="TIME", help="When it started, such as '2h ago'.")
        ] = "now",
        end: Annotated[
            str | None, text_option("TIME", "When it ended. Omit this if it is still going on.")
        ] = None,
        label: LabelPairs = None,
        rule: Annotated[
            list[str] | None,
            Option(
                metavar="NAME",
                help="A rule that should catch the incident.",
                hidden=kind != "incident",
            ),
        ] = None,
        every: Annotated[
            str | None,
            Option(
                metavar="DURATION",
                help="How often the maintenance repeats, such as 1w.",
                hidden=kind == "incident",
            ),
        ] = None,
        format: Formatted = Format.table,
        timezone: Timezone = None,
        config: ConfigFile = None,
        db: Db = None,
    ) -> None:
        from alertscore.service.formats.events.reports import parse_report
        from alertscore.service.formats.fields import pairs
        from alertscore.service.review.entry_checks import add_with_remarks
        from alertscore.service.scores.scorer import stored_scorer

        settings = load(config, db=db, timezone=timezone)
        data: dict[str, Any] = {
            "type": kind,
            "title": title,
            "start": start,
            "end": end,
            "labels": pairs(label or [], once=True),
        }
        if every:
            data["every"] = every
        if rule:
            data["rules"] = rule
        report = parse_report(data, "", settings.typed_times(clock.now()))
        with open_store(settings) as store:
            added = add_with_remarks(
                report, "cli", store, stored_scorer(store, settings, clock.now())
            )
        _show([added.event], format)
        for text in filter(None, (added.repeat, *added.remarks)):
            warn(text, "note")
        offer_undo(added.undo)

    @group.command(help=f"Set the end time of an open {noun}.")
    def close(
        id: Annotated[
            str | None,
            Argument(
                metavar="ID", help="The id, as shown by `list`. May be omitted if only one is open."
            ),
        ] = None,
        end: Annotated[str, Option(metavar="TIME", help="When it ended.")] = "now",
        format: Formatted = Format.table,
        timezone: Timezone = None,
        config: ConfigFile = None,
        db: Db = None,
    ) -> None:
        from alertscore.service.record import event_edits

        settings = load(config, db=db, timezone=timezone)
        if id is None:
            with open_store(settings, create=False) as store:
                id = event_edits.only_open(store, kind)
        _correct(settings, kind, [id], format, end=end)

    @group.command("list", help=f"List {noun}s, newest first.")
    def list_events(
        open: Annotated[
            bool, Option("--open", help=f"List only {noun}s that have not ended.")
        ] = False,
        label: LabelPairs = None,
        start: From = None,
        end: Until = None,
        format: Formatted = Format.table,
        timezone: Timezone = None,
        config: ConfigFile = None,
        db: Db = None,
    ) -> None:
        from alertscore.service.review import event_list

        settings = load(config, db=db, timezone=timezone)
        where = _filter(settings, label, start, end, type=kind, open=open or None)
        with open_store(settings, create=False) as store:
            listed = event_list.list_events(where, store, settings, clock.now())
        show(listed, event_list.event_list_json, event_list.event_blocks, format)

    return group


def _filter(
    settings: "Config", labels: list[str] | None, start: str | None, end: str | None, **where: Any
) -> "Filter":
    from alertscore.service.formats.fields import pairs
    from alertscore.service.record.event_edits import Filter

    now = clock.now()
    first, last = read_range(settings, start, end, now)
    return Filter(labels=pairs(labels or [], once=True), start=first, end=last, **where)


incident_commands = _add_event_commands(
    "incident", "Add, close, list, merge, split, dismiss and suggest incidents."
)
_add_event_commands(
    "maintenance", "Add, close and list maintenance windows, which are left out of the scores."
)


@incident_commands.callback(invoke_without_command=True)
def _undo_edit(
    context: Context,
    undo: Annotated[
        int | None, text_option("N", "Undo an edit, using the number that its command printed.")
    ] = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    is_flag = context.get_parameter_source("config").name == "COMMANDLINE"  # type: ignore[union-attr]
    if context.invoked_subcommand and (undo is not None or db or is_flag):
        raise InputError(f"give the options after `{context.invoked_subcommand}`")
    if context.invoked_subcommand:
        return
    if undo is None:
        raise InputError("give a command such as `list`, or --undo")
    from alertscore.core.wording import counted
    from alertscore.service.record.undo import take_back

    with open_store(load(config, db=db), create=False) as store:
        print(f"Undid the edit of {counted(take_back(store, undo), 'event')}.")


@incident_commands.command()
def merge(
    id: Id,
    others: Annotated[
        list[str],
        Argument(metavar="OTHER", help="The ids of other incidents that are the same outage."),
    ],
    format: Formatted = Format.table,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Merge incidents that describe the same outage into the first one."""
    from alertscore.service.record import incident_merges
    from alertscore.service.review.entry_checks import remarks_on_merge

    settings = load(config, db=db)
    _correct(settings, "incident", others, format, merged_into=id)
    with open_store(settings, create=False) as store:
        for text in remarks_on_merge(incident_merges.parts(store, id)):
            warn(text, "note")


@incident_commands.command()
def split(
    id: Id, format: Formatted = Format.table, config: ConfigFile = None, db: Db = None
) -> None:
    """Split a merged incident into its original incidents."""
    from alertscore.service.record import incident_merges
    from alertscore.service.record.undo import undoably

    with open_store(load(config, db=db), create=False) as store:
        apart, undo = undoably(store, lambda tx: incident_merges.split(tx, id))
    _show(apart, format)
    offer_undo(undo)


@incident_commands.command()
def dismiss(
    id: Id,
    undo: Annotated[bool, Option("--undo", help="Count the incident again.")] = False,
    format: Formatted = Format.table,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Leave an incident out of the scores. Later updates from its source do not undo this."""
    _correct(load(config, db=db), "incident", [id], format, dismissed=not undo)


@app.command()
def label(
    verdict: Annotated[
        VerdictWord,
        Argument(metavar="VERDICT", help="The verdict to give. `none` clears an earlier verdict."),
    ],
    ids: Annotated[
        list[str] | None,
        Argument(metavar="ID", help="The ids of alerts, as shown by `report --rule`."),
    ] = None,
    rule: Annotated[str | None, text_option("NAME", "Select only this rule's alerts.")] = None,
    label: LabelPairs = None,
    start: From = None,
    end: Until = None,
    overwrite: Annotated[
        bool,
        Option("--overwrite", help="Also relabel selected alerts that already have a verdict."),
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the alerts, and change nothing.")
    ] = False,
    format: Formatted = Format.table,
    timezone: Timezone = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Label alerts as real or noise. Select them by id, or by rule, label and time."""
    from alertscore.service.review.verdicts import LabelRequest, label_alerts

    settings = load(config, db=db, timezone=timezone)
    if bool(ids) == bool(rule or label or start or end):
        raise InputError("give either alerts' ids, or some of --rule, --label, --start and --end")
    given: Any = None if verdict == VerdictWord.none else verdict.value
    request = LabelRequest(
        verdict=given,
        ids=ids or [],
        where=None if ids else _filter(settings, label, start, end, type="alert", rule=rule),
        overwrite=overwrite,
        dry_run=dry_run,
    )
    with open_store(settings, create=False) as store:
        done = label_alerts(request, store, settings, clock.now())
    summary = f"{'Would label' if dry_run else 'Labelled'} {len(done.alerts)} as {verdict.value}."
    if done.kept:
        summary += f" {done.kept} keep an earlier verdict; --overwrite changes those too."
    if done.matched:
        summary += (
            f" {done.matched} of these had matched an incident, which an alert labelled "
            "noise cannot do."
        )
    _show(done.alerts, format, summary)
    offer_undo(done.undo)
