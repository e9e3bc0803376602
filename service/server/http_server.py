"""Running the HTTP server until it is told to stop, and dropping connections that stall."""

import asyncio
import ctypes
import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from alertscore.core.errors import InputError
from alertscore.service.api.guard import is_loopback
from alertscore.service.config import Config
from alertscore.service.runtime.jobs import Jobs
from alertscore.service.runtime.service import Service
from alertscore.service.server.app import create_app

MAX_CONNECTIONS = 512
MAX_HEADERS = 2**20
IDLE_TIMEOUT = 10.0  # seconds, to send a request's headers or to read some of a reply

log = logging.getLogger("alertscore")

_SHUTDOWN_TIMEOUT = 5  # seconds, for requests and then for jobs to finish
_CLOCK_CHECK = 5  # seconds
_M_ARENA_MAX = -8  # from glibc's malloc.h


class IdleTimeoutProtocol(HttpToolsProtocol):
    """Closes connections that stall, except those whose request is being handled."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start watching this connection, and drop the idlest if there are too many."""
        super().connection_made(transport)
        self.active_at = self.loop.time()
        self._unsent = 0
        self._header_bytes = 0
        self._timer = self.loop.call_later(IDLE_TIMEOUT, self._check)
        if len(self.connections) > MAX_CONNECTIONS:
            connections: set[Any] = self.connections
            idlest = min(
                (connection for connection in connections if not connection.is_served),
                key=lambda connection: connection.active_at,
            )
            connections.discard(idlest)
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
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADERS:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        """Take a part of the body. It has its own limit, and so does not count as headers."""
        self._header_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        """Give the next request its full time and room."""
        self.active_at = self.loop.time()
        self._header_bytes = 0
        super().on_response_complete()

    def _check(self) -> None:
        """Drop the connection if it was neither served nor read any reply for `IDLE_TIMEOUT`."""
        unsent = self.transport.get_write_buffer_size()
        before = self._unsent
        if self.is_served or (unsent and unsent != before):
            self.active_at = self.loop.time()
        self._unsent = unsent
        left = self.active_at + IDLE_TIMEOUT - self.loop.time()
        if left > 0:
            self._timer = self.loop.call_later(left, self._check)
        else:
            self.transport.abort()


def listen(config: Config) -> socket.socket:
    """Check that the config is safe to serve with, and open its socket."""
    host, port = config.address
    if not (is_loopback(host) or config.token or config.allow_unauthenticated):
        raise InputError(
            f"listening on {host} without a token lets anyone who can reach it read and change "
            "events; set ALERTSCORE_TOKEN, or pass --allow-unauthenticated"
        )
    if config.protect_metrics and not config.token:
        raise InputError("protect_metrics needs a token; set ALERTSCORE_TOKEN")
    if (config.signals or config.shadow.files) and not config.prometheus.url:
        raise InputError(
            "signals and shadow rules need a server; set prometheus.url or --prometheus"
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(
            f"cannot listen on {config.listen}: {cause}; choose another --listen"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    service: Service, listener: socket.socket, ready: Callable[[str], None] = lambda _: None
) -> None:
    """Run the jobs and the HTTP server until a signal stops them. `ready` is told the address."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", stream=sys.stderr)
    log.setLevel(logging.INFO)
    _share_one_heap()
    server = uvicorn.Server(
        uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            http=IdleTimeoutProtocol,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT,
        )
    )
    # uvicorn raises the signal again once it has stopped, which would end us without clean-up.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    jobs = Jobs(service)
    stopped = threading.Event()

    def watch_clock() -> None:
        while not stopped.wait(_CLOCK_CHECK):
            jobs.check_clock()

    try:
        jobs.start()
        threading.Thread(target=watch_clock, daemon=True).start()
        sys.setswitchinterval(0.001)  # a request waits this long for each turn beside a job
        gc.freeze()  # what start-up made stays, so the collector need not walk it again
        gc.set_threshold(100_000)  # less than for a command, whose garbage does not pile up
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        log.info("listening on %s, storing in %s", url, service.db.name)
        ready(url)
        server.run([listener])
    finally:
        stopped.set()
        jobs.stop()
        # A poll may be waiting on a server that never answers, and exiting waits for its thread.
        # Leaving it is safe: whatever was acknowledged is committed.
        deadline = threading.Timer(_SHUTDOWN_TIMEOUT, os._exit, [0])
        deadline.daemon = True
        deadline.start()
    log.info("stopped")


def _share_one_heap() -> None:
    """Make glibc use one heap. With one for each thread, freed memory is seldom used again."""
    if sys.platform == "linux":
        mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
        if mallopt:
            mallopt(_M_ARENA_MAX, 1)
