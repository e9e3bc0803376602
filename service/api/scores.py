"""Routes that show scores and health."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from alertscore.service.api.common import Running, streamed, time_parameter
from alertscore.service.formats.fields import period
from alertscore.service.scores.metrics import CONTENT_TYPE
from alertscore.service.scores.report import ReportRequest, build_report
from alertscore.service.scores.report_text import report_json
from alertscore.service.scores.scorer import Scorer

router = APIRouter(tags=["scores"])


@router.get("/api/v1/report")
def report(
    service: Running,
    window: str = "30d",
    at: Annotated[str | None, Query(description="The window's end; by default, now.")] = None,
    rule: Annotated[str | None, Query(description="This rule alone, with its events.")] = None,
    alerts: Annotated[bool, Query(description="List every rule's alerts and incidents.")] = False,
    infer: Annotated[bool | None, Query(description="Override `scoring.infer`.")] = None,
) -> Response:
    """Every rule's scores, worst first, from everything committed."""
    request = ReportRequest(period("window", window or "30d"), rule, alerts)
    end = time_parameter(service, "at", at)
    if end is None and infer is None:
        return streamed(report_json(service.scoreboard.report(request)))
    scorer = service.scoreboard.scorer(end)
    if infer is not None:
        scorer = Scorer(service.config.inferring(infer), scorer.inputs, scorer.at)
    return streamed(report_json(build_report(request, scorer)))


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: Running) -> Response:
    """Scores and the service's own health, for Prometheus to scrape."""
    text = service.exposition.text + generate_latest(service.health.registry)
    return Response(text, media_type=CONTENT_TYPE)


@router.get("/-/healthy", response_class=PlainTextResponse)
async def healthy() -> str:
    """200 while the process answers."""
    return "healthy\n"


@router.get("/-/ready", response_class=PlainTextResponse)
async def ready(service: Running) -> Response:
    """200 while the database can be read and written, else 503."""
    if service.problem:  # its text is for the log: this route needs no token
        return PlainTextResponse("not ready: the database is unavailable\n", 503)
    return PlainTextResponse("ready\n")
