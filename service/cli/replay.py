"""The `replay` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from alertscore.core.errors import InputError
from alertscore.service.cli import replaying as h
from alertscore.service.cli.common import (
    AlertmanagerPlace,
    ConfigFile,
    DateOrderOption,
    Db,
    Format,
    Formatted,
    GrafanaUrl,
    Inferring,
    OldAlertmanager,
    PrometheusUrl,
    Timezone,
    progress_bar,
    show,
    text_option,
    warn,
    write_page,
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
    accept: Annotated[
        list[str] | None, text_option("RULE", "Let this rule's losses through, and print them.")
    ] = None,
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
    failures: h.Failures = None,
    infer: Inferring = None,
    html: h.Html = None,
    format: Formatted = Format.table,
    lookback: h.Lookback = None,
    timezone: Timezone = None,
    date_order: DateOrderOption = None,
    ca_file: h.CaFile = None,
    tenant: h.Tenant = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Run rules against history, and score what they would have fired."""
    from alertscore.core.replay.check import Policy
    from alertscore.service.formats.fields import duration
    from alertscore.service.present.replay_json import replay_json
    from alertscore.service.present.replay_text import replay_blocks
    from alertscore.service.replay.on_values import over_loaded_rules
    from alertscore.service.replay.opening import open_run
    from alertscore.service.replay.replay import run_replay
    from alertscore.service.replay.request import ReplayRequest
    from alertscore.service.scores.routes import RouteOptions

    policy = Policy(
        accepted=frozenset(accept or ()),
        no_regressions=no_regressions,
        max_delay=duration("--max-delay", max_delay),
        max_noise_rise=max_noise_rise / 100,
        max_extra_pages=max_extra_pages,
        no_new_misses=no_new_misses,
        min_precision=min_precision,
        min_recall=min_recall,
        max_false_alarms_per_week=max_false_alarms_per_week,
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
        config,
        db,
        timezone,
        date_order,
        prometheus,
        ca_file,
        tenant,
        alertmanager,
        grafana,
        failures,
    ).inferring(infer)
    options = h.run_options(
        settings,
        prometheus=prometheus,
        metrics=metrics,
        incidents=incidents,
        snapshots=snapshots,
        start=start,
        end=end,
        step=step,
        lookback=lookback,
    )
    options = replace(options, routes=RouteOptions(bool(alertmanager), alertmanager_baseline))
    if no_regressions:
        # As `advise` does, or noise that met an incident by chance would count as its catch.
        options = replace(options, infers_by_default=True)
    is_loaded = baseline == [Path(_LOADED)] and not Path(_LOADED).exists()
    baseline_paths = None if is_loaded else baseline
    unread: dict[str, str] = {}
    unread_before: dict[str, str] = {}
    refused: dict[str, str] = {}
    refused_before: dict[str, str] = {}
    with open_run(options) as run, progress_bar("Replaying") as progress:
        if values := over_loaded_rules(rules or [], baseline_paths or [], run):
            old, new, unread = values.old, values.new, values.unread
        else:
            old = (
                h.read_rules(baseline_paths, run, unread_before, refused_before) if baseline else []
            )
            new = h.read_rules(rules, run, unread, refused)
        request = ReplayRequest(
            rules=new,
            only=rule or [],
            baseline=old if baseline else None,
            replaces={name: former for name, _, former in renames},
            policy=policy,
            unread=unread,
            unread_before=unread_before if baseline_paths else None,
            refused=refused,
            refused_before=refused_before,
            drills=no_regressions,
            verify=verify,
            chart=html is not None,
            explain=bool(rule or html or not no_regressions),
        )
        result = run_replay(request, run, progress)
    if html:
        write_page(html, "replay", replay_json(result))
    show(result, replay_json, lambda r: replay_blocks(r, detail=bool(rule)), format)
    for failed in result.errors:
        warn(f"{failed.name}: {failed.message}", "error")
    if result.errors or not result.passed:
        raise Exit(2 if result.errors else 1)
