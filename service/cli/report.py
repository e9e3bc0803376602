"""Commands that score the stored events."""

from typing import Annotated

from typer import Option, Typer

from alertscore.core.errors import InputError
from alertscore.service import clock
from alertscore.service.cli.common import (
    ConfigFile,
    Db,
    Format,
    Formatted,
    Timezone,
    load,
    read_store,
    read_time,
    show,
    text_option,
    warn,
)

app = Typer()

Length = Annotated[str, Option("--window", metavar="DURATION", help="How far back to count.")]
At = Annotated[str | None, text_option("TIME", "The window's end; now by default.")]


@app.command()
def report(
    window: Length = "30d",
    at: At = None,
    rule: Annotated[
        str | None, text_option("NAME", "One rule, with each event's outcome and reason.")
    ] = None,
    alerts: Annotated[
        bool, Option("--alerts", help="List every rule's alerts and incidents.")
    ] = False,
    format: Formatted = Format.table,
    timezone: Timezone = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Score every rule, worst first."""
    from alertscore.core.scoring.windows import Window
    from alertscore.core.times import format_time
    from alertscore.service.fields import period
    from alertscore.service.report import build_report
    from alertscore.service.views.report import report_blocks

    settings, now = load(config, db=db, timezone=timezone), clock.now()
    end = read_time(settings, "--at", at, now)
    span = Window.ending(now if end is None else end, period("--window", window))
    snapshot = read_store(settings, now)
    result = build_report(snapshot, settings, span, rule, alerts)
    latest = max((int(t.start[-1]) for t in snapshot.alerts.values() if len(t)), default=span.end)
    if latest <= span.start:
        warn(f"the last alert, at {format_time(latest)}, is before the window; try --at")
    show(result, lambda: report_blocks(result), format)


@app.command("what-if")
def what_if(
    rule: Annotated[str, text_option("NAME", "The live rule.")],
    extra_for: Annotated[str, Option(metavar="DURATION", help="Lengthen `for` by this.")] = "0s",
    extra_keep_firing_for: Annotated[
        str, Option(metavar="DURATION", help="Lengthen `keep_firing_for` by this.")
    ] = "0s",
    exclude: Annotated[
        list[str] | None, text_option("SELECTOR", 'Drop alerts such as instance="pi".')
    ] = None,
    current_for: Annotated[
        str | None, text_option("DURATION", "Its `for` now, if Prometheus has not told us.")
    ] = None,
    window: Length = "30d",
    at: At = None,
    format: Formatted = Format.table,
    timezone: Timezone = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Score a stricter version of a rule from its stored alerts, with no metrics."""
    from alertscore.core.promql.selector import Selector
    from alertscore.core.replay.whatif import Change
    from alertscore.core.scoring.windows import Window
    from alertscore.service.fields import duration, period
    from alertscore.service.replay.basis import Basis
    from alertscore.service.replay.whatif import run_what_if
    from alertscore.service.views.replay import replay_blocks

    settings, now = load(config, db=db, timezone=timezone), clock.now()
    snapshot = read_store(settings, now)
    known = snapshot.rules[rule].current() if rule in snapshot.rules else []
    change = Change(
        extra_for=duration("--extra-for", extra_for),
        extra_keep_firing_for=duration("--extra-keep-firing-for", extra_keep_firing_for),
        exclude=tuple(map(Selector.parse, exclude or [])),
        current_for=duration("--current-for", current_for)
        if current_for
        else min((r.hold for r in known), default=0),
    )
    if not (change.extra_for or change.extra_keep_firing_for or change.exclude):
        raise InputError("say what to try: --extra-for, --extra-keep-firing-for or --exclude")
    end = read_time(settings, "--at", at, now)
    span = Window.ending(now if end is None else end, period("--window", window))
    result = run_what_if(Basis(settings, snapshot, now), rule, change, span)
    show(result, lambda: replay_blocks(result), format)
