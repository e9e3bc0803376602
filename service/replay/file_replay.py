"""The use case of `replay`: rule files or a chart's values, against others or the loaded rules."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.gate.check import Policy
from alertscore.core.rules.rule import by_name
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.service.formats.rules.values_files import read_values_file
from alertscore.service.formats.text import Document
from alertscore.service.progress import Progress
from alertscore.service.replay.default_matching import with_default_matching
from alertscore.service.replay.loaded_settings import comparable
from alertscore.service.replay.open_run import RunOptions, open_run
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.result import Replay
from alertscore.service.replay.rule_sources import RuleSet, read_rule_set
from alertscore.service.replay.run import Run


class FileReplayRequest(Struct, frozen=True, kw_only=True):
    """What to replay. An empty list of files means the server's loaded rules."""

    rules: Sequence[Path]
    baseline: Sequence[Path] | None = None  # None if the user named nothing to compare with
    only: Sequence[str] = ()
    replaces: Mapping[str, str] = {}
    policy: Policy = field(default_factory=Policy)
    verify: bool = False
    chart: bool = False
    misses_shown: int | None = None  # of each rule; None for all


def replay_files(request: FileReplayRequest, options: RunOptions, progress: Progress) -> Replay:
    """Open a run, read both sides, and replay them. A gate also infers and drills."""
    baseline = _baseline(request, has_server=not options.metrics)
    is_gate = request.policy.no_regressions
    if is_gate:  # as `advise` does, or noise that met an incident by chance would be its catch
        options = replace(options, infers_by_default=True)
    with open_run(options) as run:
        old, new = _read_sides(baseline, request.rules, run)
        if baseline == []:
            if not by_name(old.rules):
                _report_empty_baseline(request.policy, run)
            loaded, written = comparable(old.rules, new.rules, request.policy.max_delay, run)
            old, new = replace(old, rules=loaded), replace(new, rules=written)
        asked = ReplayRequest(
            rules=new.rules,
            only=request.only,
            baseline=None if baseline is None else old.rules,
            replaces=request.replaces,
            policy=request.policy,
            unread=new.unread,
            unread_before=old.unread if baseline else None,
            refused=new.refused,
            refused_before=old.refused,
            drills=is_gate,
            verify=request.verify,
            chart=request.chart,
            misses_shown=request.misses_shown,
            explain=bool(request.only or request.chart or not is_gate),
        )
        return run_replay(asked, with_default_matching(run, asked), progress)


def _baseline(request: FileReplayRequest, has_server: bool) -> Sequence[Path] | None:
    """The files to compare with. A gate needs a baseline, and by default takes the loaded rules."""
    policy = request.policy
    if request.baseline is not None or not (policy.no_regressions or policy.no_new_misses):
        return request.baseline
    if policy.no_regressions and has_server:
        return []
    gate = "--no-regressions" if policy.no_regressions else "--no-new-misses"
    raise InputError(f"{gate} needs --baseline, the rules to compare with")


def _report_empty_baseline(policy: Policy, run: Run) -> None:
    """Warn that the server has no rules to compare with, or refuse if a gate rests on them.

    It is probably the wrong server, and against nothing every loss would pass.
    """
    problem = "the server has no alerting rules loaded, so there is nothing to compare with"
    if policy.no_regressions or policy.no_new_misses:
        raise InputError(f"{problem}; check --prometheus, or pass --baseline FILE")
    run.scorer.warn(problem)


def _read_sides(
    old: Sequence[Path] | None, new: Sequence[Path], run: Run
) -> tuple[RuleSet, RuleSet]:
    """Read the baseline and the new rules, from a chart's values or else from rule files."""
    if from_values := _read_values(old, new, run):
        return from_values
    return RuleSet([]) if old is None else read_rule_set(old, run), read_rule_set(new, run)


def _read_values(
    old: Sequence[Path] | None, new: Sequence[Path], run: Run
) -> tuple[RuleSet, RuleSet] | None:
    """Read both sides from a chart's values files.

    None if the paths are no such files, or the server does not have that chart's rules.
    """
    after = read_values_file(new)
    before = read_values_file(old) if old else Document("loaded", "")
    if not (after and before):
        return None
    from alertscore.service.charts.installed import Installed

    installed = Installed.on(run.history)
    if installed is None:
        return None
    unread = {
        key: Unjudged(f"what {key} does cannot be told from the rules that are loaded")
        for key in installed.unjudged(before, after)
    }
    if not old:  # what was taken out of the values cannot be seen, so no gate may pass
        why = Unjudged("to judge a change of values, give the old ones with --baseline")
        unread = {after.name: why}
    return RuleSet(installed.rules(before)), RuleSet(installed.rules(after, before), unread)
