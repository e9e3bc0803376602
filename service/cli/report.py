"""Commands that score the stored events."""

from typing import Annotated

from msgspec.structs import replace
from typer import Option, Typer

from alertscore.service import clock
from alertscore.service.cli.common import (
    AlertmanagerPlace,
    ConfigFile,
    Db,
    Format,
    Formatted,
    Inferring,
    OldAlertmanager,
    PrometheusUrl,
    Timezone,
    load,
    open_store,
    read_scorer,
    read_time,
    show,
    text_option,
    warn,
)

app = Typer()

Length = Annotated[
    str, Option("--window", metavar="DURATION", help="The length of the time window to score.")
]
At = Annotated[str | None, text_option("TIME", "The end of the time window. Defaults to now.")]


@app.command()
def report(
    window: Length = "30d",
    at: At = None,
    rule: Annotated[
        str | None,
        text_option("NAME", "Show only this rule, and explain each of its alerts and incidents."),
    ] = None,
    alerts: Annotated[
        bool, Option("--alerts", help="List every rule's alerts and incidents.")
    ] = False,
    alertmanager: AlertmanagerPlace = None,
    alertmanager_baseline: OldAlertmanager = None,
    infer: Inferring = None,
    format: Formatted = Format.table,
    timezone: Timezone = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Show the scores of every rule, worst first."""
    from alertscore.service.formats.fields import period
    from alertscore.service.scores.report import ReportRequest, build_report
    from alertscore.service.scores.report_text import report_blocks, report_json
    from alertscore.service.scores.scorer import RouteOptions, with_routes

    settings = load(config, db=db, timezone=timezone, alertmanager=alertmanager).inferring(infer)
    length, now = period("--window", window), clock.now()
    end = read_time(settings, "--at", at, now)
    scorer = replace(read_scorer(settings, now), at=now if end is None else end)
    scorer, old_routing = with_routes(
        scorer, RouteOptions(bool(alertmanager), alertmanager_baseline)
    )
    result = build_report(ReportRequest(length, rule, alerts, old_routing), scorer)
    show(result, report_json, report_blocks, format)


@app.command("what-if")
def what_if(
    rule: Annotated[str, text_option("NAME", "The rule whose stored alerts are used.")],
    extra_for: Annotated[
        str, Option(metavar="DURATION", help="Lengthen `for` by this duration.")
    ] = "0s",
    extra_keep_firing_for: Annotated[
        str, Option(metavar="DURATION", help="Lengthen `keep_firing_for` by this duration.")
    ] = "0s",
    exclude: Annotated[
        list[str] | None,
        text_option("SELECTOR", 'Drop the alerts that match, such as instance="pi".'),
    ] = None,
    current_for: Annotated[
        str | None,
        text_option(
            "DURATION", "The rule's current `for`, if it has not been read from Prometheus."
        ),
    ] = None,
    window: Length = "30d",
    at: At = None,
    infer: Inferring = None,
    format: Formatted = Format.table,
    timezone: Timezone = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Score a stricter version of a rule from its stored alerts, without querying metrics."""
    from alertscore.core.firing.whatif import Adjustment
    from alertscore.core.promql.selector import Selector
    from alertscore.core.scoring.counts import Window
    from alertscore.service.formats.fields import duration, period
    from alertscore.service.replay.replay_json import replay_json
    from alertscore.service.replay.replay_text import replay_blocks
    from alertscore.service.replay.whatif import WhatIfRequest, run_what_if

    settings, now = load(config, db=db, timezone=timezone).inferring(infer), clock.now()
    end = read_time(settings, "--at", at, now)
    request = WhatIfRequest(
        rule=rule,
        window=Window.ending(now if end is None else end, period("--window", window)),
        adjustment=Adjustment(
            extra_for=duration("--extra-for", extra_for),
            extra_keep_firing_for=duration("--extra-keep-firing-for", extra_keep_firing_for),
            exclude=tuple(map(Selector.parse, exclude or [])),
        ),
        current_for=duration("--current-for", current_for) if current_for else None,
    )
    result = run_what_if(request, read_scorer(settings, now))
    show(result, replay_json, replay_blocks, format)


@app.command()
def digest(
    send: Annotated[
        bool, Option("--send", help="Also send the digest now, to the addresses in `digest.to`.")
    ] = False,
    prometheus: PrometheusUrl = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Print the weekly summary that the service would send."""
    from alertscore.service.runtime.digest_delivery import current, send_now
    from alertscore.service.runtime.service import Service

    settings = load(config, db=db, prometheus__url=prometheus)
    with open_store(settings) as store:
        service = Service(settings, store, clock.now)
        service.scoreboard.refresh()
        text = current(service).text or "There is nothing to report this week."
        print(text)
        if send:
            send_now(service, text)
            warn("sent the digest", "done")
