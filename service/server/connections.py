"""Keeping connections that do nothing, or hardly anything, from starving the others."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_CONNECTIONS = 512
MAX_HEADERS = 2**20
PATIENCE = 10.0  # seconds, to send a request's headers or to read some of a reply


class Impatient(HttpToolsProtocol):
    """Closes connections that stall. One is safe only while its request is being worked on."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start watching this connection, and drop the idlest if there are too many."""
        super().connection_made(transport)
        self.active_at = self.loop.time()
        self._unsent = 0
        self._unanswered = 0
        self._timer = self.loop.call_later(PATIENCE, self._check)
        if len(self.connections) > MAX_CONNECTIONS:
            everyone: set[Any] = self.connections
            idlest = min(
                (connection for connection in everyone if not connection.is_served),
                key=lambda connection: connection.active_at,
            )
            everyone.discard(idlest)
            idlest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop watching this connection."""
        self._timer.cancel()
        super().connection_lost(exc)

    @property
    def is_served(self) -> bool:
        """Whether the service is working on a request, as opposed to waiting for the client."""
        return bool(self.cycle) and not (self.cycle.response_complete or self.flow.write_paused)

    def data_received(self, data: bytes) -> None:
        """Drop the connection if it sends too much without getting to a body."""
        self._unanswered += len(data)
        super().data_received(data)
        if self._unanswered > MAX_HEADERS:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        """A body has its own limit, so its bytes do not count as headers."""
        self._unanswered = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        """Give the next request its full time and room."""
        self.active_at = self.loop.time()
        self._unanswered = 0
        super().on_response_complete()

    def _check(self) -> None:
        """Drop the connection unless it was served, or read some of a reply, within `PATIENCE`."""
        unsent = self.transport.get_write_buffer_size()
        before = self._unsent
        if self.is_served or (unsent and unsent != before):
            self.active_at = self.loop.time()
        self._unsent = unsent
        left = self.active_at + PATIENCE - self.loop.time()
        if left > 0:
            self._timer = self.loop.call_later(left, self._check)
        else:
            self.transport.abort()
