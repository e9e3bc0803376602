"""Routes that start, watch, cancel and fetch replays and tunings."""

from fastapi import APIRouter
from msgspec.structs import asdict

from alertscore.core.times import format_time
from alertscore.service.api.common import (
    JsonReply,
    Offset,
    PageLimit,
    RawBody,
    Running,
    json_object,
    takes,
)
from alertscore.service.formats.text import Json
from alertscore.service.runtime.recurring import ADVICE, latest_changes, latest_drills
from alertscore.service.runtime.run_queue import submit
from alertscore.service.runtime.run_requests import PostedExplanation, PostedReplay, PostedTuning
from alertscore.service.runtime.service import Service
from alertscore.service.store import runs

router = APIRouter(prefix="/api/v1", tags=["runs"])


def _json(run: runs.StoredRun, listed: bool = False) -> Json:
    data = asdict(run) | {"created": format_time(run.created)}
    if listed:
        del data["result"]
    return data


def _start(service: Service, kind: str, body: bytes) -> JsonReply:
    run_id = submit(service, kind, json_object(body))
    return JsonReply(
        _json(runs.get(service.db, run_id)), 202, {"Location": f"/api/v1/runs/{run_id}"}
    )


@router.post("/replays", status_code=202, openapi_extra=takes(PostedReplay))
def start_replay(service: Running, body: RawBody) -> JsonReply:
    """Queue a replay against the configured server."""
    return _start(service, "replay", body)


@router.post("/tunings", status_code=202, openapi_extra=takes(PostedTuning))
def start_tuning(service: Running, body: RawBody) -> JsonReply:
    """Queue a tuning against the configured server."""
    return _start(service, "tuning", body)


@router.post("/explanations", status_code=202, openapi_extra=takes(PostedExplanation))
def start_explanation(service: Running, body: RawBody) -> JsonReply:
    """Queue a search for the series that tell of an incident."""
    return _start(service, "explanation", body)


@router.get("/advice")
def get_advice(service: Running) -> JsonReply:
    """The latest advice on the loaded rules. It is null while there is nothing to advise on."""
    return JsonReply({"advice": ADVICE.latest(service)})


@router.get("/changes")
def get_changes(service: Running) -> JsonReply:
    """The rules that changed lately, and what their previous versions would have done since."""
    service.scoreboard.refresh()
    return JsonReply({"changes": latest_changes(service)})


@router.get("/drills")
def get_drills(service: Running) -> JsonReply:
    """The latest simulated failures. It is null while the loaded rules are not known."""
    service.scoreboard.refresh()
    return JsonReply({"drills": latest_drills(service)})


@router.get("/runs")
def list_runs(service: Running, limit: PageLimit = 100, offset: Offset = 0) -> JsonReply:
    """Newest first, without their results."""
    return JsonReply(
        {"runs": [_json(run, listed=True) for run in runs.recent(service.db, limit, offset)]}
    )


@router.get("/runs/{id}")
def get_run(service: Running, id: str) -> JsonReply:
    """A run's status and progress, and its result once it is done."""
    return JsonReply(_json(runs.get(service.db, id)))


@router.post("/runs/{id}/cancel")
def cancel_run(service: Running, id: str) -> JsonReply:
    """Stop a run that is queued or running."""
    runs.cancel(service.db, id)
    return JsonReply(_json(runs.get(service.db, id)))
