"""The `drill` command."""

from typing import Annotated

from msgspec.structs import replace
from typer import Exit, Typer

from alertscore.core.errors import InputError
from alertscore.service.cli.common import (
    Format,
    Formatted,
    progress_bar,
    show,
    text_option,
    warn,
)
from alertscore.service.cli.replay_options import RulePaths, RunFlags, with_run_flags

app = Typer()


@app.command()
@with_run_flags(
    without=["metrics", "step", "infer", "lookback", "date_order"],
    start=Annotated[str | None, text_option("TIME", "Seek the calm stretch from then.")],
)
def drill(
    flags: RunFlags,
    rules: RulePaths = None,
    failure: Annotated[
        list[str] | None, text_option("NAME", "Only this failure, with every drill.")
    ] = None,
    format: Formatted = Format.table,
) -> None:
    """Simulate failures in a copy of your samples, and show which rules can fire."""
    from alertscore.service.drills.drill import run_drills
    from alertscore.service.drills.drill_report import drill_blocks, drills_json
    from alertscore.service.replay.open_run import open_run
    from alertscore.service.replay.rule_sources import read_rule_set

    options = replace(flags.run_options(), expects_store=bool(flags.db))
    with open_run(options) as run, progress_bar("Drilling") as progress:
        to_drill = read_rule_set(rules or [], run).rules
        if all(rule.records for rule in to_drill):
            raise InputError("the server has no alerting rules loaded; name your rule files")
        report = run_drills(to_drill, run, progress, failure or ())
    show(report, drills_json, lambda _: drill_blocks(report, failure or ()), format)
    if failing := [proof for proof in report.proofs if proof.outcome == "fails"]:
        warn(f"{failing[0].rule.name}: {failing[0].detail}", "error")
        raise Exit(2)
