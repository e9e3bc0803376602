"""The `drill` command."""

from dataclasses import replace
from typing import Annotated

from typer import Exit, Typer

from alertscore.core.errors import InputError
from alertscore.service.cli import replaying as h
from alertscore.service.cli.common import (
    AlertmanagerPlace,
    ConfigFile,
    Db,
    Format,
    Formatted,
    GrafanaUrl,
    PrometheusUrl,
    Timezone,
    progress_bar,
    show,
    text_option,
    warn,
)

app = Typer()


@app.command()
def drill(
    rules: h.RulePaths = None,
    prometheus: PrometheusUrl = None,
    grafana: GrafanaUrl = None,
    snapshots: h.Snapshots = None,
    incidents: h.Incidents = None,
    start: Annotated[str | None, text_option("TIME", "Seek the calm stretch from then.")] = None,
    end: h.End = None,
    alertmanager: AlertmanagerPlace = None,
    failure: Annotated[
        list[str] | None, text_option("NAME", "Only this failure, with every drill.")
    ] = None,
    failures: h.Failures = None,
    format: Formatted = Format.table,
    timezone: Timezone = None,
    ca_file: h.CaFile = None,
    tenant: h.Tenant = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Simulate failures in a copy of your samples, and show which rules can fire."""
    from alertscore.service.present.drills import drill_blocks, drills_json
    from alertscore.service.replay.drill_run import run_drills
    from alertscore.service.replay.opening import open_run
    from alertscore.service.scores.routes import RouteOptions

    settings = h.settings(
        config, db, timezone, None, prometheus, ca_file, tenant, alertmanager, grafana, failures
    )
    options = h.run_options(
        settings,
        prometheus=prometheus,
        incidents=incidents,
        snapshots=snapshots,
        start=start,
        end=end,
    )
    options = replace(options, routes=RouteOptions(bool(alertmanager)), expects_store=bool(db))
    with open_run(options) as run, progress_bar("Drilling") as progress:
        to_drill = h.read_rules(rules, run)
        if all(rule.records for rule in to_drill):
            raise InputError("the server has no alerting rules loaded; name your rule files")
        report = run_drills(to_drill, run, progress, failure or ())
    show(report, drills_json, lambda _: drill_blocks(report, failure or ()), format)
    if failing := [proof for proof in report.proofs if proof.outcome == "fails"]:
        warn(f"{failing[0].rule.name}: {failing[0].detail}", "error")
        raise Exit(2)
