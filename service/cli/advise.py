"""The commands that examine a whole rule set: `advise`, `drill` and `explain`."""

from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Exit, Option, Typer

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
@with_run_flags(without=["snapshots"])
def advise(
    flags: RunFlags,
    rules: RulePaths = None,
    write: Annotated[bool, Option("--write", help="Apply the patch to the rule files.")] = False,
    also: Annotated[
        list[str] | None,
        text_option(
            "RULE", "Also apply the change offered for this rule, or `all` offered changes."
        ),
    ] = None,
    skip: Annotated[
        list[str] | None,
        text_option(
            "RULE", "Leave this rule's change out. `all` leaves out every rule not named by --also."
        ),
    ] = None,
    format: Formatted = Format.table,
) -> None:
    """Propose a patch that removes recurring noise from your rules and keeps all other firings.

    If there is a database with incidents, this also saves snapshots of them.
    """
    from alertscore.core.wording import counted
    from alertscore.service.advice.advice_text import advice_blocks, advice_json
    from alertscore.service.advice.advise import (
        AdviceRequest,
        advice_options,
        run_advice,
        save_snapshots,
    )
    from alertscore.service.formats.file_edits import write_back
    from alertscore.service.replay.open_run import open_run

    if write and not rules:
        raise InputError(
            "--write needs the rule files, or a chart's values: alertscore advise RULES... --write"
        )
    options = advice_options(replace(flags.run_options(), expects_store=bool(flags.db)))
    with open_run(options) as run, progress_bar("Advising") as progress:
        request = AdviceRequest.of(rules or [], run)
        request = replace(request, also=also or (), skip=skip or ())
        advice = run_advice(request, run, progress)
    if write:  # before anything is printed, since a reader such as `head` may close the output
        write_back(*advice.edits)
    show(advice, advice_json, advice_blocks, format)
    if write:
        written = ", ".join(document.name for document, _ in advice.edits)
        warn(f"wrote {written}" if written else "there is nothing to write", "done")
    elif advice.edits:
        needed = (
            "--write" if rules else f"your {'values' if advice.chart else 'rule'} file and --write"
        )
        warn(f"to apply the patch, run this again with {needed}", "note")
    with progress_bar("Saving snapshots") as progress:
        saved = save_snapshots(options, run, progress)
    if saved:
        warn(f"saved {counted(saved, 'snapshot')} of known or possible outages", "note")


@app.command()
@with_run_flags(
    without=["grafana", "step", "alertmanager", "failures", "infer", "lookback"],
    start=Annotated[
        str | None,
        text_option("TIME", "Explain the range that starts at this time, instead of an incident."),
    ],
)
def explain(
    flags: RunFlags,
    incident: Annotated[
        str | None,
        Argument(metavar="INCIDENT", help="The incident's id, or words from its title."),
    ] = None,
    format: Formatted = Format.table,
) -> None:
    """Find the series that behaved unusually during an incident, and draft a rule to catch it."""
    from alertscore.service.advice.explain import run_explanation
    from alertscore.service.advice.explain_text import explanation_blocks, explanation_json
    from alertscore.service.replay.open_run import open_run

    options = flags.run_options()
    if incident and (flags.start or flags.end):
        raise InputError("an incident has its own times, so leave out --start and --end")
    if not (incident or flags.start):
        raise InputError("name an incident, or give --start and --end")
    with open_run(replace(options, routes=None)) as run, progress_bar("Searching") as progress:
        explanation = run_explanation(incident, run, progress)
    show(explanation, explanation_json, explanation_blocks, format)


@app.command()
@with_run_flags(
    without=["metrics", "step", "infer", "lookback", "date_order"],
    start=Annotated[
        str | None,
        text_option("TIME", "The earliest time from which to copy samples for the simulation."),
    ],
)
def drill(
    flags: RunFlags,
    rules: RulePaths = None,
    failure: Annotated[
        list[str] | None, text_option("NAME", "Simulate only this failure, and list each result.")
    ] = None,
    format: Formatted = Format.table,
) -> None:
    """Simulate failures in a copy of your samples, and show which of them would go unnoticed."""
    from alertscore.service.drills.drill import run_drills
    from alertscore.service.drills.drill_report import drill_blocks, drills_json
    from alertscore.service.replay.open_run import open_run
    from alertscore.service.replay.rule_sources import read_rule_set

    options = replace(flags.run_options(), expects_store=bool(flags.db))
    with open_run(options) as run, progress_bar("Drilling") as progress:
        report = run_drills(read_rule_set(rules or [], run).rules, run, progress, failure or ())
    show(report, drills_json, lambda _: drill_blocks(report, failure or ()), format)
    if failing := [proof for proof in report.proofs if proof.outcome == "fails"]:
        warn(f"{failing[0].rule.name}: {failing[0].detail}", "error")
        raise Exit(2)
