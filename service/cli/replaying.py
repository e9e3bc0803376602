"""The options that say which history and which incidents, for the commands that replay."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from alertscore.core.errors import InputError
from alertscore.service import clock
from alertscore.service.cli.common import (
    load,
    read_time,
    text_option,
    warn,
)

if TYPE_CHECKING:
    from alertscore.core.rules.rule import Rule
    from alertscore.service.config import Config
    from alertscore.service.replay.opening import RunOptions
    from alertscore.service.replay.run import Run

RulePaths = Annotated[
    list[Path] | None,
    Argument(
        metavar="[RULES]...", help="Rule files or folders; by default, the server's own rules."
    ),
]
Metrics = Annotated[
    Path | None, text_option("FILE", "History as CSV, or a saved query_range reply.")
]
Snapshots = Annotated[
    Path | None, text_option("DIR", "Exported snapshots and their incidents, with no database.")
]
Incidents = Annotated[Path | None, text_option("FILE", "Judge by these, and touch no database.")]
Start = Annotated[
    str | None, text_option("TIME", "By default 30d ago, or a week before the first incident.")
]
End = Annotated[str | None, text_option("TIME", "By default, now.")]
Step = Annotated[
    str | None, text_option("DURATION", "By default the group's interval, else the server's.")
]
Lookback = Annotated[
    str | None, text_option("DURATION", "How long a file's sample stands: 5m, or its rows' gap.")
]
CaFile = Annotated[
    Path | None, text_option("FILE", "The authority that signed the server's certificate.")
]
Tenant = Annotated[str | None, text_option("ID", "For Mimir or Thanos.")]
Failures = Annotated[
    list[Path] | None, text_option("FILE", "Failures of your own, to drill beside the usual ones.")
]
Html = Annotated[Path | None, text_option("FILE", "Also write a self-contained page.")]


def settings(
    config: Path | None,
    db: str | None,
    timezone: str | None,
    date_order: str | None,
    prometheus: str | None,
    ca_file: Path | None,
    tenant: str | None,
    alertmanager: str | None = None,
    grafana: str | None = None,
    failures: list[Path] | None = None,
) -> "Config":
    server = {
        "prometheus__url": prometheus,
        "prometheus__ca_file": ca_file,
        "prometheus__tenant": tenant,
        "alertmanager": alertmanager,
        "grafana__url": grafana,
        "failures": failures or None,
    }
    return load(config, db=db, timezone=timezone, date_order=date_order, **server)


def run_options(
    config: "Config",
    *,
    prometheus: str | None,
    metrics: Path | None = None,
    incidents: Path | None = None,
    snapshots: Path | None = None,
    start: str | None = None,
    end: str | None = None,
    step: str | None = None,
    lookback: str | None = None,
) -> "RunOptions":
    """Read the flags that say which history and which incidents."""
    from alertscore.service.formats.fields import period
    from alertscore.service.replay.engine import Range
    from alertscore.service.replay.opening import RunOptions
    from alertscore.service.scores.routes import RouteOptions

    if metrics and prometheus:
        raise InputError("give one source of history: --prometheus URL or --metrics FILE")
    now = clock.now()
    return RunOptions(
        config=config,
        now=now,
        range=Range(
            read_time(config, "--start", start, now),
            read_time(config, "--end", end, now),
            period("--step", step) if step else None,
        ),
        metrics=metrics,
        lookback=period("--lookback", lookback) if lookback else None,
        # A folder of snapshots stands alone, unless a flag asks for the server too.
        use_server=bool(prometheus or not snapshots),
        incidents=incidents,
        snapshots=snapshots,
        routes=RouteOptions(),
        warn=warn,
    )


def read_rules(
    paths: list[Path] | None,
    run: "Run",
    unread: dict[str, str] | None = None,
    refused: dict[str, str] | None = None,
) -> list["Rule"]:
    """The rules in these files, or without any the loaded ones.

    `unread` gets what was left out, and `refused` the rules that Prometheus would not load.
    """
    from alertscore.service.formats.rule_files import read_rule_paths
    from alertscore.service.replay.opening import loaded_rules

    def leave_out(name: str, text: str) -> None:
        warn(text)
        if unread is not None:
            unread[name] = text

    if not paths:
        return loaded_rules(run, leave_out)
    entries = read_rule_paths(paths, leave_out)
    if refused is not None:
        refused |= {entry.rule.name: entry.refusal for entry in entries if entry.refusal}
    return [entry.rule for entry in entries]
