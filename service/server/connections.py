"""Keeping connections that do nothing, or hardly anything, from starving the others."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_CONNECTIONS = 512
MAX_HEADERS = 2**20
PATIENCE = 10.0  # seconds, to send a request's headers or to read some of a reply


class Impatient(HttpToolsProtocol):
    """A connection is safe only while the service is working on its request."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.active_at, self._unsent, self._unanswered = self.loop.time(), 0, 0
        self._timer = self.loop.call_later(PATIENCE, self._check)
        if len(self.connections) > MAX_CONNECTIONS:
            everyone: set[Any] = self.connections
            idlest = min((c for c in everyone if not c.is_served), key=lambda c: c.active_at)
            everyone.discard(idlest)
            idlest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    @property
    def is_served(self) -> bool:
        return bool(self.cycle) and not (self.cycle.response_complete or self.flow.write_paused)

    def data_received(self, data: bytes) -> None:
        self._unanswered += len(data)
        super().data_received(data)
        if self._unanswered > MAX_HEADERS:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self._unanswered = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        self.active_at, self._unanswered = self.loop.time(), 0
        super().on_response_complete()

    def _check(self) -> None:
        unsent, before = self.transport.get_write_buffer_size(), self._unsent
        if self.is_served or (unsent and unsent != before):
            self.active_at = self.loop.time()
        self._unsent, left = unsent, self.active_at + PATIENCE - self.loop.time()
        if left > 0:
            self._timer = self.loop.call_later(left, self._check)
        else:
            self.transport.abort()
