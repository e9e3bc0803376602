"""The `drill` command."""

from dataclasses import replace
from typing import Annotated

from typer import Typer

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
    """Simulate failures in a copy of your samples, and show which nobody would be told of."""
    from alertscore.core.record.answers import rejected_holes
    from alertscore.service.present.drills import drill_blocks, drills_json
    from alertscore.service.replay.on_drills import run_drills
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
        drilled = run_drills(to_drill, run, progress, failure or ())
    rejected = rejected_holes(run.scorer.inputs.answers)
    show(
        drilled,
        lambda _: drills_json(drilled, rejected),
        lambda _: drill_blocks(drilled, rejected, detail=bool(failure)),
        format,
    )
