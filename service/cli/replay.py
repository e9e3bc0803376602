"""The `replay` command."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from alertscore.core.errors import InputError
from alertscore.service.cli import replaying as h
from alertscore.service.cli.common import (
    AlertmanagerPlace,
    ConfigFile,
    DateOrder,
    Db,
    Format,
    Formatted,
    GrafanaUrl,
    Inferring,
    OldAlertmanager,
    PrometheusUrl,
    Timezone,
    progress_bar,
    routed,
    show,
    text_option,
    warn,
)

app = Typer()

_LOADED = "loaded"


def _gate(text: str, most: float | None = None) -> object:
    return Option(min=0, max=most, metavar="N", help=f"Exit 1 {text}.")


@app.command()
def replay(
    rules: h.RulePaths = None,
    prometheus: PrometheusUrl = None,
    grafana: GrafanaUrl = None,
    metrics: h.Metrics = None,
    snapshots: h.Snapshots = None,
    incidents: h.Incidents = None,
    start: h.Start = None,
    end: h.End = None,
    step: h.Step = None,
    rule: Annotated[
        list[str] | None, text_option("NAME", "Only this rule, with every event.")
    ] = None,
    baseline: Annotated[
        list[Path] | None, text_option("RULES", f"Compare with these, or with `{_LOADED}`.")
    ] = None,
    replaces: Annotated[
        list[str] | None, text_option("NEW=OLD", "A renamed rule, and its old name.")
    ] = None,
    no_regressions: Annotated[
        bool,
        Option(
            "--no-regressions", help="Exit 1 if the change makes the rule set as a whole worse."
        ),
    ] = False,
    max_delay: Annotated[
        str, Option(metavar="DURATION", help="How much later an incident's first alert may come.")
    ] = "10m",
    max_noise_rise: Annotated[
        float, Option(min=0, metavar="PERCENT", help="By how much false pages may rise.")
    ] = 10,
    max_extra_pages: Annotated[
        float, Option(min=0, metavar="N", help="So many more false pages always pass.")
    ] = 2,
    no_new_misses: Annotated[
        bool,
        Option("--no-new-misses", help="Exit 1 if an incident that the baseline caught is missed."),
    ] = False,
    min_precision: Annotated[float | None, _gate("below this precision", 1)] = None,
    min_recall: Annotated[float | None, _gate("below this recall", 1)] = None,
    max_false_alarms_per_week: Annotated[float | None, _gate("above this rate")] = None,
    verify: Annotated[
        bool, Option("--verify", help="Compare with the ALERTS series; exit 1 if they differ.")
    ] = False,
    alertmanager: AlertmanagerPlace = None,
    alertmanager_baseline: OldAlertmanager = None,
    infer: Inferring = None,
    html: h.Html = None,
    format: Formatted = Format.table,
    lookback: h.Lookback = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    ca_file: h.CaFile = None,
    tenant: h.Tenant = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Run rules against history, and score what they would have fired."""
    from alertscore.core.replay.gates import Gates
    from alertscore.core.replay.regressions import Margins
    from alertscore.service.formats.fields import duration
    from alertscore.service.present.replay_json import replay_json
    from alertscore.service.present.replay_text import replay_blocks
    from alertscore.service.replay.replay import run_replay
    from alertscore.service.replay.request import ReplayRequest

    margins = Margins(
        delay=duration("--max-delay", max_delay),
        noise_share=max_noise_rise / 100,
        noise_pages=max_extra_pages,
    )
    if no_regressions and not baseline and not metrics:
        baseline = [Path(_LOADED)]
    if no_regressions and not baseline:
        raise InputError("--no-regressions needs --baseline, the rules to compare with")
    if no_new_misses and not baseline:
        raise InputError("--no-new-misses needs --baseline, the rules to compare with")
    if verify and metrics:
        raise InputError("--verify reads the ALERTS series, so it needs --prometheus")
    renames = [text.partition("=") for text in replaces or []]
    if not all(new and old for new, _, old in renames):
        raise InputError("--replaces must be written NEW=OLD")
    settings = h.settings(
        config, db, timezone, date_order, prometheus, ca_file, tenant, alertmanager, grafana
    ).inferring(infer)
    sources = h.Sources(
        settings, prometheus, metrics, incidents, start, end, step, lookback, snapshots
    )
    asked = sources.range()
    with sources.open() as (past, scorer), progress_bar("Replaying") as progress:
        old = [] if baseline == [Path(_LOADED)] and not Path(_LOADED).exists() else baseline
        scorer, old_routing = routed(scorer, alertmanager, alertmanager_baseline)
        unread, unread_before = dict[str, str](), dict[str, str]()
        request = ReplayRequest(
            old_routing=old_routing,
            range=asked,
            rules=sources.rules(rules, past, scorer, unread),
            only=rule or [],
            baseline=None if baseline is None else sources.rules(old, past, scorer, unread_before),
            replaces={new: old for new, _, old in renames},
            gates=Gates(
                no_regressions=margins if no_regressions else None,
                no_new_misses=no_new_misses,
                min_precision=min_precision,
                min_recall=min_recall,
                max_false_alarms_per_week=max_false_alarms_per_week,
            ),
            unread=unread,
            unread_before=unread_before if old else None,
            verify=verify,
            chart=html is not None,
            explain=bool(rule or html or not no_regressions),
        )
        result = run_replay(request, past, scorer, progress)
    show(result, replay_json, lambda r: replay_blocks(r, detail=bool(rule)), format)
    if html:
        h.write_page(html, "replay", replay_json(result))
    for each in result.errors:
        warn(f"{each.rule}: {each.message}", "error")
    if result.errors or not result.passed:
        raise Exit(2 if result.errors else 1)
