"""Candidate rules replayed on a schedule, so that they can be watched before they ever page."""

from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.scoring.counts import Counts, Window, count
from alertscore.core.times import MINUTE
from alertscore.service.errors import SourceError
from alertscore.service.formats.rules.rule_files import read_rule_paths
from alertscore.service.progress import Progress
from alertscore.service.replay.engine import Range
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.rule_sources import with_scrape_intervals
from alertscore.service.replay.run import Run
from alertscore.service.runtime.service import Service
from alertscore.service.runtime.worker import Task, run_in_subprocess
from alertscore.service.store import checkpoints

_CHECKPOINT = "shadow"
_STALE_AFTER = 3  # intervals


class ShadowResult(Struct, frozen=True):
    rules: dict[str, dict[str, Counts]]  # by rule and window
    problems: list[str]


def run_shadow(run: Run, progress: Progress) -> ShadowResult:
    """Replay the shadow rules over their range, and count them in each window that fits it."""
    config, now = run.scorer.config, run.scorer.at
    windows = {name: n for name, n in config.window_lengths.items() if n <= config.shadow.range}
    entries = with_scrape_intervals(read_rule_paths(config.shadow.files), config, run.scorer.warn)
    rules = [entry.rule for entry in entries]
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


def replay(service: Service, should_stop: Callable[[], bool]) -> None:
    """Run `run_shadow` in a worker, and store its counts."""
    task = Task(run_shadow, service.config, service.samples, service.clock())
    if (result := run_in_subprocess(task, lambda _: not should_stop())) is None:
        return
    with service.db.write() as tx:
        checkpoints.put(tx, _CHECKPOINT, {"at": service.clock(), "rules": result.rules})
    if result.problems:
        raise SourceError("; ".join(result.problems))


def results(service: Service) -> dict[str, dict[str, Counts]]:
    """Each shadow rule's counts by window. Old ones are dropped rather than passed off as new."""
    shadow = service.config.shadow
    stored = checkpoints.get(service.db, _CHECKPOINT) if shadow.files else None
    if not stored or service.clock() - stored["at"] >= _STALE_AFTER * max(shadow.interval, MINUTE):
        return {}
    return msgspec.convert(stored["rules"], dict[str, dict[str, Counts]])
