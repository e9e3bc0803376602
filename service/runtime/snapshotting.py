"""The job that takes a snapshot once an incident has ended."""

from collections.abc import Callable

from alertscore.core.record.events import Incident
from alertscore.core.times import HOUR, MINUTE, Millis
from alertscore.service.errors import SourceError
from alertscore.service.history.past import Past
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.progress import Progress
from alertscore.service.runtime.service import Service
from alertscore.service.runtime.worker import Task, run_apart
from alertscore.service.scores.scorer import Scorer
from alertscore.service.snapshots.missing import kept_since, missing, occasions_to_keep
from alertscore.service.store.database import Database
from alertscore.service.store.snapshots import StoredSnapshots

_RETRY = HOUR


class SnapshotJob:
    def __init__(self, service: Service, should_stop: Callable[[], bool]) -> None:
        self._service, self._should_stop = service, should_stop
        self._last: tuple[object, Millis, str | None] = None, 0, None  # tried, when, its error

    def __call__(self) -> None:
        service, now = self._service, self._service.clock()
        config, card = service.config, service.scoreboard.refresh()
        kept = occasions_to_keep(card.inputs, card.questions.suggestions if card.context else [])
        held, (tried, at, error) = StoredSnapshots(service.db).snapshots, self._last
        if not (lacking := missing(kept, held, 0, now)):
            return
        # Starting a process costs too much to do for what the server is known not to have.
        if _spans(lacking) == tried and 0 <= now - at < _RETRY:
            if error:
                raise SourceError(error)
            return
        with PrometheusHistory(config.prometheus) as server:
            due, error = missing(kept, held, kept_since(server, config, now), now), None
        try:
            if due:
                run_apart(Task(_take, config, (), now), lambda _: not self._should_stop())
        except SourceError as failure:
            error = str(failure)
            raise
        finally:
            left = missing(kept, StoredSnapshots(service.db).snapshots, 0, now)
            self._last = _spans(left), now - (_RETRY - 5 * MINUTE) * bool(error), error


def _spans(incidents: list[Incident]) -> list[tuple[Millis, Millis | None]]:
    return [(incident.start, incident.end) for incident in incidents]


def _take(_: Past, scorer: Scorer, progress: Progress) -> int:
    from alertscore.service.snapshots.capture import take_incidents

    with Database(scorer.config.db) as db:
        return len(take_incidents(db, scorer, progress).snapshots)
