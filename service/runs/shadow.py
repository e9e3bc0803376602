"""Candidate rules replayed on a schedule, so that they can be watched before they ever page."""

from collections.abc import Callable

from alertscore.service.errors import SourceError
from alertscore.service.runs.worker import Task, run_apart
from alertscore.service.shapes import Json
from alertscore.service.state import Service
from alertscore.service.store import notes

_NOTE = "shadow"
_STALE_AFTER = 3  # intervals


def replay(service: Service, should_stop: Callable[[], bool]) -> None:
    task = Task("shadow", {}, service.config, service.samples, service.clock())
    if (result := run_apart(task, lambda _: not should_stop())) is None:
        return
    with service.db.write() as tx:
        notes.put(tx, _NOTE, {"at": service.clock(), "rules": result["rules"]})
    if result["problems"]:
        raise SourceError("; ".join(result["problems"]))


def results(service: Service) -> Json:
    """Each shadow rule's counts by window. Old ones are dropped rather than passed off as new."""
    shadow = service.config.shadow
    stored = notes.get(service.db, _NOTE) if shadow.files else None
    fresh = stored and service.clock() - stored["at"] < _STALE_AFTER * max(shadow.interval, 60_000)
    return dict(stored["rules"]) if stored and fresh else {}
