"""Commands that keep the record by hand. They work while the service runs."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from alertscore.core.errors import InputError
from alertscore.service import clock
from alertscore.service.cli.common import (
    ConfigFile,
    Db,
    Format,
    Formatted,
    Timezone,
    load,
    open_store,
    read_time,
    show,
    text_option,
)
from alertscore.service.views.blocks import Block, Table, Text

if TYPE_CHECKING:
    from alertscore.service.config import Config
    from alertscore.service.events import Event

app = Typer()

Id = Annotated[str, Argument(help="As `list` shows it.")]
LabelPairs = Annotated[
    list[str] | None, text_option("NAME=VALUE", "A label; may be repeated.", "--label")
]
From = Annotated[
    str | None, text_option("TIME", "Only those that start at or after this.", "--start")
]
Until = Annotated[
    str | None, text_option("TIME", "Only those that start at or before this.", "--end")
]


class Verdict(StrEnum):
    real = "real"
    noise = "noise"
    ignore = "ignore"
    none = "none"


def _show(events: Sequence["Event"], form: Format, summary: str = "") -> None:
    from alertscore.service.views import formats as f

    def blocks() -> list[Block]:
        rows = [
            [
                e["id"],
                e.get("rule") or e["title"],
                f.moment(e["start"]),
                f.moment(e["end"]),
                f.labels(e["labels"]),
                _remarks(e),
            ]
            for e in listed
        ]
        table: list[Block] = [Table(["Id", "What", "Start (UTC)", "End", "Labels", "Notes"], rows)]
        return [
            *(table if rows else [Text("There are none.")]),
            *([Text(summary)] if summary else []),
        ]

    listed = [event.as_json() for event in events]
    show({"events": listed}, blocks, form)


def _remarks(event: dict[str, Any]) -> str:
    merged = event.get("merged_into") and f"merged into {event['merged_into']}"
    remarks = [
        event.get("verdict"),
        *event.get("rules", []),
        event.get("dismissed") and "dismissed",
        merged,
    ]
    return ", ".join(filter(None, remarks))


def _correct(
    settings: "Config", kind: str, ids: Sequence[str], form: Format, **changes: Any
) -> None:
    from alertscore.service.events import Correction
    from alertscore.service.fields import checked
    from alertscore.service.store import events

    times = settings.times(clock.now())
    correction = checked(lambda: Correction.model_validate(changes, context=times), "")
    with open_store(settings, create=False) as store:
        with store.read() as connection:
            for event in [events.get(connection, event_id) for event_id in ids]:
                if event.type != kind:
                    raise InputError(f"{event.id} is of type {event.type}, not {kind}")
        _show([events.correct(store, event_id, correction) for event_id in ids], form)


def _commands(kind: Literal["incident", "maintenance"], text: str) -> Typer:
    group = Typer(help=text, no_args_is_help=True)
    app.add_typer(group, name=kind)

    @group.command()
    def add(
        title: Annotated[str, Argument(help="What happened.")] = "",
        start: Annotated[str, Option(metavar="TIME", help="Such as '2h ago'.")] = "now",
        end: Annotated[str | None, text_option("TIME", "Leave out while it lasts.")] = None,
        label: LabelPairs = None,
        rule: Annotated[
            list[str] | None,
            Option(metavar="NAME", help="A rule that should catch it.", hidden=kind != "incident"),
        ] = None,
        format: Formatted = Format.table,
        timezone: Timezone = None,
        config: ConfigFile = None,
        db: Db = None,
    ) -> None:
        """Record one."""
        from alertscore.service.events import parse_report
        from alertscore.service.fields import pairs
        from alertscore.service.store import events

        settings = load(config, db=db, timezone=timezone)
        data = {
            "type": kind,
            "title": title,
            "start": start,
            "end": end,
            "labels": pairs(label or []),
        }
        report = parse_report(
            data | ({"rules": rule} if rule else {}), "", settings.times(clock.now())
        )
        with open_store(settings) as store, store.write() as tx:
            event = events.get(
                tx.connection, events.put(tx, [report], "cli", store.max_rules).ids[0]
            )
        _show([event], format)

    @group.command()
    def close(
        id: Annotated[str | None, Argument(help="By default, the only open one.")] = None,
        end: Annotated[str, Option(metavar="TIME", help="When it ended.")] = "now",
        format: Formatted = Format.table,
        timezone: Timezone = None,
        config: ConfigFile = None,
        db: Db = None,
    ) -> None:
        """Give one its end."""
        from alertscore.service.store import events

        settings = load(config, db=db, timezone=timezone)
        if id is None:
            with open_store(settings, create=False) as store:
                found = events.search(store, events.Filter(type=kind, open=True))
            ids = [event.id for event in found if not event.dismissed]
            if len(ids) != 1:
                raise InputError(f"{len(ids)} are open; give an id from `alertscore {kind} list`")
            id = ids[0]
        _correct(settings, kind, [id], format, end=end)

    @group.command("list")
    def list_events(
        open: Annotated[bool, Option("--open", help="Only those with no end.")] = False,
        label: LabelPairs = None,
        start: From = None,
        end: Until = None,
        format: Formatted = Format.table,
        timezone: Timezone = None,
        config: ConfigFile = None,
        db: Db = None,
    ) -> None:
        """List them, newest first."""
        _show(
            _search(
                load(config, db=db, timezone=timezone),
                label,
                start,
                end,
                type=kind,
                open=open or None,
            ),
            format,
        )

    return group


def _search(
    settings: "Config", labels: list[str] | None, start: str | None, end: str | None, **where: Any
) -> list["Event"]:
    from alertscore.service.fields import pairs
    from alertscore.service.store import events

    now = clock.now()
    where |= {
        "start": read_time(settings, "--start", start, now),
        "end": read_time(settings, "--end", end, now),
    }
    with open_store(settings, create=False) as store:
        return events.search(store, events.Filter(labels=pairs(labels or []), **where))


_incident = _commands("incident", "Add, close, list, merge and dismiss incidents.")
_commands("maintenance", "Add, close and list planned work.")


@_incident.command()
def merge(
    id: Id,
    others: Annotated[list[str], Argument(help="Other reports of the same outage.")],
    format: Formatted = Format.table,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Count several reports of one outage as the first."""
    _correct(load(config, db=db), "incident", others, format, merged_into=id)


@_incident.command()
def dismiss(
    id: Id,
    undo: Annotated[bool, Option("--undo", help="Count it again.")] = False,
    format: Formatted = Format.table,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Stop counting one, whatever its source says later."""
    _correct(load(config, db=db), "incident", [id], format, dismissed=not undo)


@app.command()
def label(
    verdict: Annotated[Verdict, Argument(help="`none` clears it.")],
    ids: Annotated[
        list[str] | None, Argument(help="Alerts, as `report --rule` shows them.")
    ] = None,
    rule: Annotated[str | None, text_option("NAME", "Only this rule's alerts.")] = None,
    label: LabelPairs = None,
    start: From = None,
    end: Until = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="In bulk, also change earlier verdicts.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the alerts, and change nothing.")
    ] = False,
    format: Formatted = Format.table,
    timezone: Timezone = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Say whether alerts were real or noise: by id, or in bulk."""
    from msgspec.structs import replace

    from alertscore.service.report import count_matched
    from alertscore.service.store import events
    from alertscore.service.store.mirror import Mirror

    settings = load(config, db=db, timezone=timezone)
    if bool(ids) == bool(rule or label or start or end):
        raise InputError("give either alerts' ids, or some of --rule, --label, --start and --end")
    given: Any = None if verdict == Verdict.none else verdict.value
    found = [] if ids else _search(settings, label, start, end, type="alert", rule=rule)
    chosen = [
        event for event in found if overwrite or given is None or event.verdict in (None, given)
    ]
    kept = len(found) - len(chosen)
    with open_store(settings, create=False) as store:
        with store.read() as connection:
            chosen += [events.get(connection, event_id) for event_id in ids or []]
        matched = (
            count_matched(Mirror(store).sync(), settings, chosen, clock.now())
            if given == "noise"
            else 0
        )
        if not dry_run:
            events.label(store, [(event.id, given) for event in chosen])
    summary = f"{'Would label' if dry_run else 'Labelled'} {len(chosen)} as {verdict.value}."
    summary += f" {kept} keep an earlier verdict; --overwrite changes those too." if kept else ""
    summary += (
        f" {matched} of these had matched an incident, and as noise cannot." if matched else ""
    )
    _show(
        chosen if dry_run else [replace(event, verdict=given) for event in chosen], format, summary
    )
