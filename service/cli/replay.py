"""The `replay` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from alertscore.core.errors import InputError
from alertscore.service.cli import replaying as h
from alertscore.service.cli.common import (
    ConfigFile,
    DateOrder,
    Db,
    Format,
    Formatted,
    PrometheusUrl,
    Timezone,
    show,
    text_option,
    warn,
)

if TYPE_CHECKING:
    from alertscore.core.replay.rules import Rule
    from alertscore.service.history import History

app = Typer()

_LOADED = "loaded"


def _gate(text: str, most: float | None = None) -> object:
    return Option(min=0, max=most, metavar="N", help=f"Exit 1 {text}.")


@app.command()
def replay(
    rules: h.RulePaths = None,
    prometheus: PrometheusUrl = None,
    metrics: h.Metrics = None,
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
    html: h.Html = None,
    format: Formatted = Format.table,
    lookback: h.Lookback = "5m",
    timezone: Timezone = None,
    date_order: DateOrder = None,
    ca_file: h.CaFile = None,
    tenant: h.Tenant = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Run rules against history, and score what they would have fired."""
    from alertscore.core.replay.gates import Gates
    from alertscore.service.replay.replay import Replay, run_replay
    from alertscore.service.views.replay import replay_blocks

    if no_new_misses and not baseline:
        raise InputError("--no-new-misses needs --baseline, the rules to compare with")
    if verify and metrics:
        raise InputError("--verify reads the ALERTS series, so it needs --prometheus")
    renames = [text.partition("=") for text in replaces or []]
    if not all(new and old for new, _, old in renames):
        raise InputError("--replaces must be written NEW=OLD")
    settings = h.settings(config, db, timezone, date_order, prometheus, ca_file, tenant)
    sources = h.Sources(settings, prometheus, metrics, incidents, start, end, step, lookback)
    with sources.open("Replaying") as (engine, basis):
        old = [] if baseline == [Path(_LOADED)] and not Path(_LOADED).exists() else baseline
        request = Replay(
            rules=_rules(rules, engine.history),
            only=rule or [],
            baseline=None if baseline is None else _rules(old, engine.history),
            replaces={new: old for new, _, old in renames},
            gates=Gates(
                no_new_misses=no_new_misses,
                min_precision=min_precision,
                min_recall=min_recall,
                max_false_alarms_per_week=max_false_alarms_per_week,
            ),
            verify=verify,
            chart=html is not None,
        )
        result = run_replay(request, engine, basis)
    show(result, lambda: replay_blocks(result, detail=bool(rule)), format)
    if html:
        h.write_page(html, "replay", result)
    entries = result["rules"]
    for entry in (failed := [entry for entry in entries if entry["status"] == "error"]):
        warn(f"{entry['rule']}: {entry['message']}", "error")
    if failed:
        raise Exit(2)
    differs = any(entry.get("verify", {}).get("differences") for entry in entries)
    if differs or not all(gate["passed"] for entry in entries for gate in entry["gates"]):
        raise Exit(1)


def _rules(paths: list[Path] | None, history: "History") -> list["Rule"]:
    from alertscore.service.files.rules import read_rule_paths

    return [entry.rule for entry in read_rule_paths(paths)] if paths else history.rules()
