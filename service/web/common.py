"""What the pages' routes share."""

import math
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import parse_qsl, urlencode
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, RedirectResponse
from msgspec import Struct

from alertscore.core.errors import InputError, suggest
from alertscore.core.times import SECOND, Millis
from alertscore.service.config import Config
from alertscore.service.runtime.service import Service
from alertscore.service.web.rendering import render, url

_MOST_NOTICES = 50
_DOUBLE_SUBMIT = 5 * SECOND

PAGE_SIZE = 25

T = TypeVar("T")
PageNumber = Annotated[int, Query(ge=1, le=100_000)]


class Notice(Struct, frozen=True):
    text: str
    remarks: Sequence[str] = ()
    undo_path: str = ""
    undo: Mapping[str, str] = {}  # the form that takes it back

    @classmethod
    def of_edit(cls, text: str, undo: int | None, back: str, remarks: Sequence[str]) -> "Notice":
        """A notice with a button that takes an edit back, if it changed anything."""
        if undo is None:
            return cls(text, remarks)
        return cls(text, remarks, "incident-action", {"action": f"undo {undo}", "back": back})


class Notices:
    """Messages that wait for the page after a redirect, and the last form that was submitted."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: dict[str, Notice] = {}
        self._last: tuple[object, Millis, Notice] | None = None

    def keep(self, notice: Notice) -> str:
        """Keep a notice until a page takes it, and return its token. Old ones are dropped."""
        token = secrets.token_hex(6)
        with self._lock:
            self._waiting[token] = notice
            for stale in list(self._waiting)[:-_MOST_NOTICES]:
                del self._waiting[stale]
        return token

    def take(self, token: str) -> Notice | None:
        """The notice with this token, which is given out only once."""
        with self._lock:
            return self._waiting.pop(token, None)

    def forget(self) -> None:
        """Forget the last form, so that submitting it again after a deletion is not a repeat."""
        self._last = None

    def once(self, form: object, now: Millis, action: Callable[[], Notice]) -> Notice:
        """Carry out a form's action. An immediate resubmission gets the first result instead."""
        with self._lock:
            if self._last:
                last_form, last_time, last_notice = self._last
                if last_form == form and now - last_time < _DOUBLE_SUBMIT:
                    return last_notice
            notice = action()
            self._last = (form, now, notice)
            return notice


_of_service: WeakKeyDictionary[Service, Notices] = WeakKeyDictionary()


def notices(service: Service) -> Notices:
    """A service's notices, made on first use."""
    return _of_service.setdefault(service, Notices())


class Page(Struct, Generic[T], frozen=True):
    items: Sequence[T]
    number: int
    more: bool

    @classmethod
    def of(cls, items: Sequence[T], number: int) -> "Page[T]":
        """One page of a list, or its last if there are no longer so many."""
        number = min(number, max(1, math.ceil(len(items) / PAGE_SIZE)))
        return cls(
            items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE],
            number,
            len(items) > number * PAGE_SIZE,
        )


def new_router() -> APIRouter:
    """A router for pages, which stay out of the API's reference."""
    return APIRouter(include_in_schema=False)


def html(
    service: Service, template: str, status: int = 200, done: str = "", **context: Any
) -> HTMLResponse:
    """Render a page. `done` names a notice that an action left."""
    context.setdefault("notice", notices(service).take(done))
    text = render(
        template,
        waiting=service.scoreboard.card.waiting,
        generated=bool(service.samples),
        **context,
    )
    return HTMLResponse(text.encode(errors="replace"), status, {"Cache-Control": "no-store"})


def see(path: str, **query: Any) -> RedirectResponse:
    """Redirect to a page after a POST."""
    return RedirectResponse(url(path, **query), 303)


def back_to(service: Service, back: str, notice: Notice) -> RedirectResponse:
    """Redirect to the page that a form came from, with a notice.

    It goes only to one of our own pages, whatever the form said.
    """
    path, _, query = back.removeprefix("./").partition("?")
    given = {**dict(parse_qsl(query)), "done": notices(service).keep(notice)}
    return RedirectResponse(f"./{path if path.isalpha() else ''}?{urlencode(given)}", 303)


def chosen_window(service: Service, window: str | None) -> str:
    """The configured window that a page was asked for, or the default one."""
    windows = service.config.windows
    if window and window not in windows:
        raise InputError(f"window: is not one of the configured ones; {suggest(window, windows)}")
    return window or ("30d" if "30d" in windows else windows[-1])


def night_of(config: Config) -> str:
    """The hours that count as night, with their zone."""
    return f"{config.sleep_hours} in {config.local_timezone}"
