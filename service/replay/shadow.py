"""Replaying the configured shadow rules, and counting them over the live rules' windows."""

from dataclasses import dataclass, replace

from alertscore.core.scoring.windows import Counts, Window, count
from alertscore.service.formats.rule_files import read_rule_paths
from alertscore.service.progress import Progress
from alertscore.service.replay.engine import Range
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.run import Run


@dataclass(frozen=True, slots=True)
class ShadowResult:
    rules: dict[str, dict[str, Counts]]  # by rule and window
    problems: list[str]


def run_shadow(run: Run, progress: Progress) -> ShadowResult:
    config, now = run.scorer.config, run.scorer.at
    windows = {name: n for name, n in config.window_lengths.items() if n <= config.shadow.range}
    rules = [entry.rule for entry in read_rule_paths(config.shadow.files)]
    recent = replace(run, snapshots=None, range=Range(now - config.shadow.range, now))
    result = ShadowResult({}, [])
    for replay in run_replay(ReplayRequest(rules=rules, explain=False), recent, progress).rules:
        if replay.candidate.in_range is None:
            result.problems.append(f"{replay.name}: {replay.message}")
            continue
        judgement = replay.candidate.in_range.judgement
        result.rules[replay.name] = {
            name: count(judgement, Window.ending(judgement.at, length))
            for name, length in windows.items()
        }
    return result
