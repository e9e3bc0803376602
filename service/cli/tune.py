"""The `tune` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from alertscore.core.errors import InputError
from alertscore.service.cli.common import (
    Format,
    Formatted,
    progress_bar,
    show,
    text_option,
    warn,
    write_page,
)
from alertscore.service.cli.replay_options import Html, RulePaths, RunFlags, with_run_flags

if TYPE_CHECKING:
    from alertscore.service.tuning.result import TuningResult

app = Typer()

# The kind of message, and the exit status.
_BY_OUTCOME = {
    "written": ("done", 0),
    "no_change": ("warning", 0),
    "unsafe": ("warning", 1),
    "unwritable": ("error", 2),
}


@app.command()
@with_run_flags(without=["snapshots", "alertmanager", "failures"])
def tune(
    flags: RunFlags,
    rules: RulePaths = None,
    rule: Annotated[str | None, text_option("NAME", "The rule to tune.")] = None,
    thresholds: Annotated[
        str | None,
        text_option("70,80,90", "The thresholds to try. Defaults to round numbers from the data."),
    ] = None,
    hold: Annotated[
        str | None,
        text_option("0s,5m", "The values of `for` to try. Defaults to 0s to 30m.", "--for"),
    ] = None,
    keep_firing_for: Annotated[
        str | None,
        text_option(
            "0s,10m", "The values of `keep_firing_for` to try. Defaults to the current one."
        ),
    ] = None,
    shapes: Annotated[
        str | None,
        text_option(
            "all|NAME,...", "Also try these forms of the expression: smooth, zscore, ratio."
        ),
    ] = None,
    pick: Annotated[
        int | None, text_option("N", "Which threshold to tune, if the expression has several.")
    ] = None,
    split: Annotated[
        str | None,
        text_option(
            "KIND", "How to split the data for testing: time (default), group or stratified-group."
        ),
    ] = None,
    group_by: Annotated[
        str | None,
        text_option("LABEL", "The label that defines the groups of a split. Defaults to instance."),
    ] = None,
    folds: Annotated[
        int | None,
        text_option("N", "The number of test folds. Defaults to 4 by time, or 5 by group."),
    ] = None,
    beta: Annotated[
        float | None,
        text_option(
            "N", "Maximise the F-beta score. Above 1, misses count more than false alarms."
        ),
    ] = None,
    miss_cost: Annotated[
        float | None, text_option("N", "Minimise the total cost, where a missed incident costs N.")
    ] = None,
    page_cost: Annotated[
        float | None, text_option("N", "Minimise the total cost, where a false page costs N.")
    ] = None,
    budget: Annotated[
        float | None, text_option("N", "Maximise recall within N false alarms a week.")
    ] = None,
    max_detection: Annotated[
        str | None,
        text_option("DURATION", "The longest allowed median time to detect an incident."),
    ] = None,
    write: Annotated[
        bool, Option("--write", help="Apply a recommended change to the rule's file.")
    ] = False,
    force: Annotated[
        bool,
        Option(
            "--force",
            help="With --write, apply the best candidate even if it is not recommended or causes "
            "regressions.",
        ),
    ] = False,
    html: Html = None,
    format: Formatted = Format.table,
) -> None:
    """Find a better threshold and `for` for one rule, and test them on held-out data."""
    from alertscore.service.formats.fields import FieldError, checked
    from alertscore.service.replay.open_run import open_run
    from alertscore.service.replay.rule_sources import read_rule_set
    from alertscore.service.tuning.options import TuneOptions
    from alertscore.service.tuning.tune import TuningRequest, run_tuning
    from alertscore.service.tuning.tuning_text import tune_blocks, tuning_json

    if write and not rules:
        raise InputError("--write needs the rule's file")
    given = {
        "thresholds": thresholds,
        "for": hold,
        "keep_firing_for": keep_firing_for,
        "shapes": shapes,
        "pick": pick,
        "split": split,
        "group_by": group_by,
        "folds": folds,
        "beta": beta,
        "miss_cost": miss_cost,
        "page_cost": page_cost,
        "budget": budget,
        "max_detection": max_detection,
    }
    try:
        tune_options = checked(
            lambda: TuneOptions.model_validate({k: v for k, v in given.items() if v is not None}),
            "",
        )
    except FieldError as error:
        flag = error.field and "--" + error.field.partition(".")[0].replace("_", "-")
        raise FieldError("", flag, error.problem) from None
    options = flags.run_options()
    with open_run(options) as run, progress_bar("Tuning") as progress:
        rule_set = read_rule_set(rules or [], run)
        request = TuningRequest(
            rules=rule_set.rules,
            rule=rule,
            entries=rule_set.entries,
            options=tune_options,
            chart=html is not None,
            check=write,
        )
        result = run_tuning(request, run, progress)
    # Before anything is printed, since a reader such as `head` may close the output.
    status = _write(result, force) if write else 0
    if html:
        write_page(html, "tuning", tuning_json(result))
    show(result, tuning_json, tune_blocks, format)
    raise Exit(status)


def _write(result: "TuningResult", force: bool) -> int:
    """Have the best candidate written, say what was done, and give the exit status."""
    from alertscore.service.tuning.tune import write_best

    outcome, message = write_best(result, force)
    kind, status = _BY_OUTCOME[outcome]
    warn(message, kind)
    return status
