"""The `replay` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from alertscore.core.errors import InputError
from alertscore.service.cli.common import (
    Format,
    Formatted,
    OldAlertmanager,
    progress_bar,
    show,
    text_option,
    warn,
    write_page,
)
from alertscore.service.cli.replay_options import Html, RulePaths, RunFlags, with_run_flags

if TYPE_CHECKING:
    from alertscore.service.formats.text import Json
    from alertscore.service.replay.result import Replay

app = Typer()

_LOADED = "loaded"


def _limit_option(text: str, most: float | None = None) -> object:
    return Option(min=0, max=most, metavar="N", help=f"Exit 1 if {text}.")


@app.command()
@with_run_flags()
def replay(
    flags: RunFlags,
    rules: RulePaths = None,
    rule: Annotated[
        list[str] | None,
        text_option("NAME", "Replay only this rule, and list its alerts and incidents."),
    ] = None,
    baseline: Annotated[
        list[Path] | None,
        text_option("RULES", f"Rule files to compare with, or `{_LOADED}` for the server's rules."),
    ] = None,
    replaces: Annotated[
        list[str] | None,
        text_option("NEW=OLD", "Compare the renamed rule NEW with the baseline's rule OLD."),
    ] = None,
    no_regressions: Annotated[
        bool,
        Option(
            "--no-regressions", help="Exit 1 if the change makes the rule set as a whole worse."
        ),
    ] = False,
    accept: Annotated[
        list[str] | None,
        text_option("RULE", "Report this rule's regressions, but do not fail because of them."),
    ] = None,
    max_delay: Annotated[
        str, Option(metavar="DURATION", help="How much later an incident's first alert may come.")
    ] = "10m",
    max_noise_rise: Annotated[
        float,
        Option(
            min=0,
            metavar="PERCENT",
            help="The allowed rise in false pages (notifications for false alarms).",
        ),
    ] = 10,
    max_extra_pages: Annotated[
        float,
        Option(min=0, metavar="N", help="The number of extra false pages that is always allowed."),
    ] = 2,
    no_new_misses: Annotated[
        bool,
        Option("--no-new-misses", help="Exit 1 if an incident that the baseline caught is missed."),
    ] = False,
    min_precision: Annotated[
        float | None, _limit_option("a rule's precision is below N", 1)
    ] = None,
    min_recall: Annotated[float | None, _limit_option("a rule's recall is below N", 1)] = None,
    max_false_alarms_per_week: Annotated[
        float | None, _limit_option("a rule raises more than N false alarms a week")
    ] = None,
    verify: Annotated[
        bool,
        Option(
            "--verify", help="Compare the replay with the ALERTS series, and exit 1 if they differ."
        ),
    ] = False,
    alertmanager_baseline: OldAlertmanager = None,
    html: Html = None,
    format: Formatted = Format.table,
) -> None:
    """Run rules against past samples, and score the alerts that they would have raised."""
    from alertscore.core.gate.check import Policy
    from alertscore.service.formats.fields import duration
    from alertscore.service.replay.file_replay import FileReplayRequest, replay_files
    from alertscore.service.replay.replay_text import MISSES_SHOWN, replay_blocks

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
    request = FileReplayRequest(
        rules=rules or [],
        baseline=_baseline(baseline),
        only=rule or [],
        replaces=_renames(replaces or []),
        policy=policy,
        verify=verify,
        chart=html is not None,
        misses_shown=None if rule or html or format == Format.json else MISSES_SHOWN,
    )
    options = flags.run_options(old_routes=alertmanager_baseline)
    with progress_bar("Replaying") as progress:
        result = replay_files(request, options, progress)
    if html:
        write_page(html, "replay", _as_json(result))
    show(result, _as_json, lambda r: replay_blocks(r, detail=bool(rule)), format)
    for failed in result.errors:
        warn(f"{failed.name}: {failed.message}", "error")
    if result.errors or not result.passed:
        raise Exit(2 if result.errors else 1)


def _as_json(result: "Replay") -> "Json":
    from alertscore.service.replay.replay_json import replay_json

    return replay_json(result)


def _baseline(paths: list[Path] | None) -> list[Path] | None:
    """The files to compare with. An empty list stands for the loaded rules, and None for none."""
    return [] if paths == [Path(_LOADED)] and not Path(_LOADED).exists() else paths or None


def _renames(texts: list[str]) -> dict[str, str]:
    """The old name of each renamed rule."""
    pairs = [text.partition("=") for text in texts]
    if not all(new and old for new, _, old in pairs):
        raise InputError("--replaces must be written NEW=OLD")
    return {new: old for new, _, old in pairs}
