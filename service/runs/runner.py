"""Taking runs into the queue, and out of it one at a time."""

from collections.abc import Callable
from contextlib import suppress

from alertscore.core.errors import InputError
from alertscore.core.replay.rules import by_name
from alertscore.service.errors import SourceError, StoreError
from alertscore.service.fields import checked
from alertscore.service.runs.requests import REQUESTS
from alertscore.service.runs.worker import Task, run_apart
from alertscore.service.shapes import Json
from alertscore.service.state import Service
from alertscore.service.store import runs
from alertscore.service.store.database import to_json


def submit(service: Service, kind: str, data: Json) -> str:
    """What can be seen to be wrong without history is refused at once."""
    if not service.has_history:
        raise InputError("replays need history; start the service with --prometheus URL")
    now = service.clock()
    request = checked(
        lambda: REQUESTS[kind].model_validate(data, context=service.config.times(now)), ""
    )
    if not by_name([entry.rule for entry in request.entries()]):
        raise InputError("rules: holds no alerting rule; it needs `alert` and `expr`")
    return runs.add(service.db, kind, data, now)


def run_queued(service: Service, should_stop: Callable[[], bool]) -> None:
    runs.fail_abandoned(service.db)
    while not should_stop() and (run := runs.claim(service.db)):
        _run(service, run, should_stop)


def _run(service: Service, run: Json, should_stop: Callable[[], bool]) -> None:
    def keep_going(progress: float) -> bool:
        with suppress(StoreError):  # a busy database is no reason to give up
            return not should_stop() and runs.update(service.db, run["id"], progress=progress)
        return not should_stop()

    task = Task(run["kind"], run["request"], service.config, service.samples, service.clock())
    try:
        result = run_apart(task, keep_going)
    except SourceError as error:
        runs.update(service.db, run["id"], status="failed", error=str(error))
        return
    if result is not None:
        runs.update(service.db, run["id"], status="done", progress=1.0, result=to_json(result))
    else:
        runs.fail_abandoned(service.db)
