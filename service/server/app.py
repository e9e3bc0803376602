"""The routes put together, and how each kind of failure is answered."""

from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from alertscore.core.errors import InputError
from alertscore.service.api import questions, record, runs, scores, webhooks
from alertscore.service.api.common import JsonReply
from alertscore.service.api.guard import Guard
from alertscore.service.errors import BusyError, NotFoundError, StoreError
from alertscore.service.formats.fields import FieldError, explain
from alertscore.service.runtime.service import Service
from alertscore.service.sources.delivery import SignatureError
from alertscore.service.sources.registry import RECEIVERS
from alertscore.service.web import (
    advice,
    incidents,
    overview,
    reference,
    replay,
    review,
    rule,
    upload,
)
from alertscore.service.web.common import html

_STATUS: dict[type[Exception], int] = {
    InputError: 422,
    SignatureError: 401,
    NotFoundError: 404,
    BusyError: 429,
    StoreError: 503,  # a 5xx is what makes senders try again
}


_UNAVAILABLE = "the database is busy or unavailable, so nothing was saved; try again in a moment"


def create_app(service: Service) -> FastAPI:
    """The web application: the API and the pages, behind the guard."""
    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(title="alertscore", version=version("alertscore"), docs_url=None, redoc_url=None)
    app.state.service = service
    app.state.batcher = webhooks.WebhookBatcher(service)
    for module in (webhooks, scores, record, questions, runs):
        app.include_router(module.router)
    for pages in (overview, rule, advice, review, incidents, upload, replay, reference):
        app.include_router(pages.router)
    for kind in (*_STATUS, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _answer)

    sources = {receiver.path: name for name, receiver in RECEIVERS.items()} | {record.PATH: "api"}

    def count_refusal(path: str) -> None:
        if path in sources:
            service.health.refused.labels(sources[path]).inc()

    app.add_middleware(Guard, config=service.config, on_refusal=count_refusal)
    return app


async def _answer(request: Request, error: Exception) -> Response:
    """Answer an error: with a page for a browser on a page, and otherwise with JSON."""
    if isinstance(error, RequestValidationError):
        field, problem = explain(error.errors()[0])
        error = FieldError("", field.partition(".")[2], problem)
    headers: Any = {"Retry-After": "5"} if isinstance(error, StoreError | BusyError) else None
    if isinstance(error, HTTPException):
        status = error.status_code
        text = error.detail
        headers = error.headers
    else:
        status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
        text = str(error)
    path = request.url.path
    is_for_programs = path.startswith(("/api/", "/webhooks/", "/-/"))
    if "text/html" in request.headers.get("accept", "") and not is_for_programs:
        message = _UNAVAILABLE if isinstance(error, StoreError) else text
        if isinstance(error, HTTPException) and status == HTTPStatus.NOT_FOUND:
            message = "there is no page at this address"
        page = html(request.app.state.service, "error.html", status, message=message)
        # Links are relative, and made for pages that are one level deep.
        upwards = b'="./' + b"../" * (path.count("/") - 1)
        return HTMLResponse(bytes(page.body).replace(b'="./', upwards), status)
    body: dict[str, Any] = {"error": _printable(text)}
    if isinstance(error, FieldError):
        body |= {"index": error.event, "field": _printable(error.field) or None}
    return JsonReply(body, status, headers)


def _printable(text: str) -> str:
    """Replace lone surrogates with `?`. JSON can hold them, but UTF-8 cannot."""
    return text.encode(errors="replace").decode()
