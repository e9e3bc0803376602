"""The job that takes a snapshot once an incident has ended."""

from collections.abc import Callable

from msgspec import Struct

from alertscore.core.record.events import Incident
from alertscore.core.times import HOUR, MINUTE, Millis
from alertscore.service.errors import SourceError
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.progress import Progress
from alertscore.service.replay.run import Run
from alertscore.service.runtime.service import Service
from alertscore.service.runtime.worker import Task, run_in_subprocess
from alertscore.service.snapshots.due import incidents_to_keep, missing
from alertscore.service.snapshots.take import kept_since, take_incidents
from alertscore.service.store.database import Database
from alertscore.service.store.snapshots import StoredSnapshots

_RETRY = HOUR
_RETRY_AFTER_ERROR = 5 * MINUTE


class _Attempt(Struct, frozen=True):
    lacking: list[tuple[Millis, Millis | None]]  # the incidents that still had no snapshot after it
    at: Millis
    error: str | None


class SnapshotJob:
    def __init__(self, service: Service, should_stop: Callable[[], bool]) -> None:
        self._service = service
        self._should_stop = should_stop
        self._last: _Attempt | None = None

    def __call__(self) -> None:
        service, now = self._service, self._service.clock()
        config, card = service.config, service.scoreboard.refresh()
        suggestions = card.questions.suggestions if card.questions else []
        wanted = incidents_to_keep(card.scorer(config, now), suggestions)
        snapshots = StoredSnapshots(service.db).snapshots
        lacking = missing(wanted, snapshots, 0, now)
        if not lacking:
            return
        # Starting a process costs too much to do for what the server is known not to have.
        last = self._last
        if last and last.lacking == _spans(lacking):
            if last.error and 0 <= now - last.at < _RETRY_AFTER_ERROR:
                raise SourceError(last.error)
            if not last.error and 0 <= now - last.at < _RETRY:
                return
        with PrometheusHistory(config.prometheus) as server:
            due = missing(wanted, snapshots, kept_since(server, config, now), now)
        error = None
        try:
            if due:
                run_in_subprocess(Task(_take, config, (), now), lambda _: not self._should_stop())
        except SourceError as failure:
            error = str(failure)
            raise
        finally:
            left = missing(wanted, StoredSnapshots(service.db).snapshots, 0, now)
            self._last = _Attempt(_spans(left), now, error)


def _spans(incidents: list[Incident]) -> list[tuple[Millis, Millis | None]]:
    return [(incident.start, incident.end) for incident in incidents]


def _take(run: Run, progress: Progress) -> int:

    with Database(run.scorer.config.db) as db:
        return len(take_incidents(db, run.scorer, progress).snapshots)
