"""Running the service until it is told to stop."""

import ctypes
import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable

import uvicorn

from alertscore.core.errors import InputError
from alertscore.service.api.guard import is_loopback
from alertscore.service.config import Config
from alertscore.service.runtime.jobs import Jobs
from alertscore.service.runtime.service import Service
from alertscore.service.server.app import create_app
from alertscore.service.server.connections import Impatient

log = logging.getLogger("alertscore")

_PATIENCE = 5  # seconds, for requests and then for jobs to finish
_CLOCK_CHECK = 5  # seconds
_M_ARENA_MAX = -8  # from glibc's malloc.h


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
            http=Impatient,
            timeout_graceful_shutdown=_PATIENCE,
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
        deadline = threading.Timer(_PATIENCE, os._exit, [0])
        deadline.daemon = True
        deadline.start()
    log.info("stopped")


def _share_one_heap() -> None:
    """Save memory: glibc gives each thread a heap, and reuses what one frees for no other."""
    if sys.platform == "linux":
        mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
        if mallopt:
            mallopt(_M_ARENA_MAX, 1)
