"""Candidate rules replayed on a schedule, so that they can be watched before they ever page."""

from collections.abc import Callable

import msgspec

from alertscore.core.scoring.windows import Counts
from alertscore.service.errors import SourceError
from alertscore.service.replay.shadow import run_shadow
from alertscore.service.runtime.service import Service
from alertscore.service.runtime.worker import Task, run_apart
from alertscore.service.store import checkpoints

_CHECKPOINT = "shadow"
_STALE_AFTER = 3  # intervals


def replay(service: Service, should_stop: Callable[[], bool]) -> None:
    task = Task(run_shadow, service.config, service.samples, service.clock())
    if (result := run_apart(task, lambda _: not should_stop())) is None:
        return
    with service.db.write() as tx:
        checkpoints.put(tx, _CHECKPOINT, {"at": service.clock(), "rules": result.rules})
    if result.problems:
        raise SourceError("; ".join(result.problems))


def results(service: Service) -> dict[str, dict[str, Counts]]:
    """Each shadow rule's counts by window. Old ones are dropped rather than passed off as new."""
    shadow = service.config.shadow
    stored = checkpoints.get(service.db, _CHECKPOINT) if shadow.files else None
    fresh = stored and service.clock() - stored["at"] < _STALE_AFTER * max(shadow.interval, 60_000)
    return (
        msgspec.convert(stored["rules"], dict[str, dict[str, Counts]]) if stored and fresh else {}
    )
