"""Replaying the configured shadow rules, and counting them over the live rules' windows."""

from dataclasses import dataclass

from alertscore.core.scoring.windows import Counts, Window, count
from alertscore.service.formats.rule_files import read_rule_paths
from alertscore.service.history.past import Past
from alertscore.service.progress import Progress
from alertscore.service.replay.engine import Range
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.scores.scorer import Scorer


@dataclass(frozen=True, slots=True)
class ShadowResult:
    rules: dict[str, dict[str, Counts]]  # by rule and window
    problems: list[str]


def run_shadow(past: Past, scorer: Scorer, progress: Progress) -> ShadowResult:
    shadow, now = scorer.config.shadow, scorer.at
    windows = {name: n for name, n in scorer.config.window_lengths.items() if n <= shadow.range}
    rules = [entry.rule for entry in read_rule_paths(shadow.files)]
    request = ReplayRequest(rules=rules, range=Range(now - shadow.range, now), explain=False)
    result = ShadowResult({}, [])
    for replay in run_replay(request, Past(past.history), scorer, progress).rules:
        if replay.candidate is None:
            result.problems.append(f"{replay.rule}: {replay.message}")
        else:
            judgement = replay.candidate.listing.judgement
            result.rules[replay.rule] = {
                name: count(judgement, Window.ending(judgement.at, n))
                for name, n in windows.items()
            }
    return result
