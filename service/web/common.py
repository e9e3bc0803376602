"""What the pages' routes share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, RedirectResponse

from alertscore.core.errors import InputError, suggest
from alertscore.service.runtime.service import Service
from alertscore.service.web.notices import Notice, notices
from alertscore.service.web.rendering import render, url

PAGE_SIZE = 25

T = TypeVar("T")
PageNumber = Annotated[int, Query(ge=1, le=100_000)]


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: Sequence[T]
    number: int
    more: bool

    @classmethod
    def of(cls, items: Sequence[T], number: int) -> "Page[T]":
        number = min(number, max(1, -(-len(items) // PAGE_SIZE)))  # the list may have shrunk
        return cls(
            items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE],
            number,
            len(items) > number * PAGE_SIZE,
        )


def new_router() -> APIRouter:
    return APIRouter(include_in_schema=False)


def html(
    service: Service, template: str, status: int = 200, done: str = "", **context: Any
) -> HTMLResponse:
    """`done` names a notice that an action left."""
    context.setdefault("notice", notices(service).take(done))
    text = render(
        template, waiting=waiting_count(service), generated=bool(service.samples), **context
    )
    return HTMLResponse(text.encode(errors="replace"), status, {"Cache-Control": "no-store"})


def waiting_count(service: Service) -> int:
    """With inference, the questions stand for the alerts."""
    card = service.scoreboard.card
    return (
        len(card.questions)
        if card.context
        else sum(len(r.unexplained) for r in card.rules.values())
    )


def see(path: str, **query: Any) -> RedirectResponse:
    return RedirectResponse(url(path, **query), 303)


def back_to(service: Service, back: str, notice: Notice) -> RedirectResponse:
    """Only to one of our own pages, whatever the form said."""
    path, _, query = back.removeprefix("./").partition("?")
    given = {**dict(parse_qsl(query)), "done": notices(service).keep(notice)}
    return RedirectResponse(f"./{path if path.isalpha() else ''}?{urlencode(given)}", 303)


def chosen_window(service: Service, window: str | None) -> str:
    windows = service.config.windows
    if window and window not in windows:
        raise InputError(f"window: is not one of the configured ones; {suggest(window, windows)}")
    return window or ("30d" if "30d" in windows else windows[-1])
