"""The queue of runs: adding one, and doing each in a process of its own."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from alertscore.core.errors import InputError, quoted
from alertscore.core.rules.rule import by_name
from alertscore.core.wording import some
from alertscore.service.errors import NotFoundError, SourceError, StoreError
from alertscore.service.formats.fields import checked
from alertscore.service.formats.text import Json
from alertscore.service.progress import Progress
from alertscore.service.replay.default_matching import with_default_matching
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.replay_json import replay_json
from alertscore.service.replay.replay_text import replay_summary
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.run import Run
from alertscore.service.runtime.run_requests import PostedExplanation, parse_request
from alertscore.service.runtime.service import Service
from alertscore.service.runtime.worker import Task, run_in_subprocess
from alertscore.service.store import runs
from alertscore.service.store.database import to_json
from alertscore.service.tuning.tune import run_tuning
from alertscore.service.tuning.tuning_text import tuning_json, tuning_summary


def submit(service: Service, kind: str, data: Json, form: Json | None = None) -> str:
    """Check a request, queue its run, and return the id.

    `form` is what was typed on a page, kept so that it can be edited again.
    """
    if not service.has_history:
        raise InputError("replays need history; start the service with --prometheus URL")
    now = service.clock()
    if kind == "explanation":
        wanted = checked(lambda: PostedExplanation.model_validate(data), "").incident
        if wanted not in service.scoreboard.inputs().record.rows:
            raise NotFoundError(f"there is no incident {quoted(wanted)}")
        if (run := runs.about_incident(service.db, wanted)) and run.status in runs.UNFINISHED:
            return run.id
    elif not by_name(parse_request(kind, data, service.config.times(now)).request().rules):
        raise InputError("rules: holds no alerting rule; it needs `alert` and `expr`")
    return runs.add(service.db, kind, data | ({"form": form} if form else {}), now)


def run_queued(service: Service, should_stop: Callable[[], bool]) -> None:
    """Do the queued runs, oldest first, until none is left."""
    runs.fail_abandoned(service.db)
    while not should_stop() and (run := runs.claim(service.db)):
        _run(service, run, should_stop)


def _run(service: Service, run: runs.StoredRun, should_stop: Callable[[], bool]) -> None:
    def keep_going(progress: float) -> bool:
        with suppress(StoreError):  # a busy database is no reason to give up
            return not should_stop() and runs.update(service.db, run.id, progress=progress)
        return not should_stop()

    work = partial(_perform, run.kind, {k: v for k, v in run.request.items() if k != "form"})
    task = Task(work, service.config, service.samples, service.clock())
    try:
        result = run_in_subprocess(task, keep_going)
    except SourceError as error:
        runs.update(service.db, run.id, status="failed", error=str(error))
        return
    if result is not None:
        runs.update(service.db, run.id, status="done", progress=1.0, **result)
    else:
        runs.fail_abandoned(service.db)


def _perform(kind: str, data: Json, run: Run, progress: Progress) -> Json:
    """Do a run in the worker, and give its result as the JSON that the API serves."""
    if kind == "explanation":
        from alertscore.service.advice.explain import run_explanation
        from alertscore.service.advice.explain_text import explanation_json

        explanation = run_explanation(data["incident"], run, progress)
        summary = {
            "ok": True,
            "text": some([anomaly.metric for anomaly in explanation.anomalies], 2),
        }
        return {"result": to_json(explanation_json(explanation)), "summary": to_json(summary)}
    posted = parse_request(kind, data, run.scorer.config.times(run.scorer.at))
    request, run = posted.request(run.scorer), replace(run, range=posted.range)
    if isinstance(request, ReplayRequest):
        replay = run_replay(request, with_default_matching(run, request), progress)
        result, (ok, text) = replay_json(replay), replay_summary(replay)
    else:
        tuning = run_tuning(request, run, progress)
        result, ok, text = tuning_json(tuning), True, tuning_summary(tuning)
    return {"result": to_json(result), "summary": to_json({"ok": ok, "text": text})}
