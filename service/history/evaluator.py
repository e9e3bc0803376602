"""All of PromQL on samples that no server has: a throwaway Prometheus reads them from us."""

import json
import re
import secrets
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import bcrypt
from pydantic import SecretStr

from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid
from alertscore.core.record.snapshots import Samples
from alertscore.core.times import Millis
from alertscore.service.config import Prometheus
from alertscore.service.errors import MissingProgramError, SourceError, StoreError, UnreachableError
from alertscore.service.formats.samples import remote_read
from alertscore.service.formats.samples.remote_read import RawQuery
from alertscore.service.history import Chunk
from alertscore.service.history.prometheus import PrometheusHistory

Select = Callable[[RawQuery], list[Samples]]
_USER = "alertscore"
_START_UP = 60  # seconds
_LISTENING = re.compile(r'"Listening on".* address=(127\.0\.0\.1:\d+)')


def program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise MissingProgramError(
        f"this needs the program `{name}` on PATH; install the package prometheus (apt, brew, "
        "conda-forge), unpack it from prometheus.io/download, or use alertscore's image"
    )


class Evaluator:
    """A local Prometheus. It starts at the first query, since many runs never make one."""

    def __init__(self, select: Select, lookback: Millis, interval: Millis) -> None:
        self._select, self._lookback, self._interval = select, lookback, interval
        self._stack, self._lock = ExitStack(), threading.Lock()
        self._server: PrometheusHistory | None = None
        self._failure: Exception | None = None

    @property
    def is_running(self) -> bool:
        return self._server is not None

    def close(self) -> None:
        self._stack.close()
        self._server = None

    def evaluate(self, expr: str, grid: Grid, is_small: bool = False) -> Iterator[Chunk]:
        """With `is_small`, the caller knows that all results fit into memory at once."""
        try:
            server = self._started()
            yield from (
                server.evaluate_at_once(expr, grid) if is_small else server.evaluate(expr, grid)
            )
        except SourceError as error:
            raise (self._failure or error) from None

    def version(self) -> str | None:
        return self._started().version()

    def _started(self) -> PrometheusHistory:
        with self._lock:
            if self._server is None:
                program("prometheus")
                password = secrets.token_hex(16)
                source = self._stack.enter_context(_serving(self._answer))
                url = self._stack.enter_context(
                    _prometheus(source, password, self._lookback, self._interval)
                )
                access = Prometheus(
                    url=url, username=_USER, password=SecretStr(password), concurrency=2
                )
                self._server = self._stack.enter_context(PrometheusHistory(access))
            return self._server

    def _answer(self, body: bytes) -> bytes | None:
        try:
            return remote_read.encode_response(map(self._select, remote_read.decode_request(body)))
        except (InputError, StoreError) as error:
            self._failure = UnreachableError(str(error))
            return None


@contextmanager
def _serving(answer: Callable[[bytes], bytes | None]) -> Iterator[str]:
    secret = "/" + secrets.token_hex(16)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # so that one connection serves all reads
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):  # Ctrl-C ends Prometheus in the middle of a read
                super().handle()

        def do_POST(self) -> None:
            reply = None
            if self.path == secret:
                reply = answer(self.rfile.read(int(self.headers["Content-Length"])))
            self.close_connection = reply is None
            self.send_response(400 if reply is None else 200)
            for name, value in remote_read.HEADERS.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(reply or b"")))
            self.end_headers()
            self.wfile.write(reply or b"")

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{secret}"
        finally:
            server.shutdown()


@contextmanager
def _prometheus(source: str, password: str, lookback: Millis, interval: Millis) -> Iterator[str]:
    command = [
        program("prometheus"),
        "--config.file=config.yml",
        "--web.config.file=web.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
        f"--query.lookback-delta={lookback}ms",
        "--enable-feature=promql-experimental-functions",
    ]
    reading = {"url": source, "read_recent": True, "filter_external_labels": False}
    timing = {"evaluation_interval": f"{interval}ms"}  # a subquery's step, where it names none
    with TemporaryDirectory(prefix="alertscore-") as folder, Path(folder, "log").open("wb") as log:
        Path(folder, "config.yml").write_text(
            json.dumps({"global": timing, "remote_read": [reading]})
        )
        # Loopback is open to every user of the machine. The password is random, so the cheapest
        # hash will do.
        hashed = bcrypt.hashpw(password.encode(), bcrypt.gensalt(rounds=4)).decode()
        Path(folder, "web.yml").write_text(json.dumps({"basic_auth_users": {_USER: hashed}}))
        # The pipe closes however this process ends, and the shell then ends its whole group.
        guard = ["/bin/sh", "-c", 'read _; rm -rf "$0"; kill -9 0', folder]
        with subprocess.Popen(guard, stdin=subprocess.PIPE, process_group=0) as watcher:
            process = subprocess.Popen(
                command, cwd=folder, stdout=log, stderr=log, process_group=watcher.pid
            )
            try:
                yield _address(process, Path(folder, "log"))
            finally:
                for each in (process, watcher):
                    each.kill()
                    each.wait()


def _address(process: subprocess.Popen[bytes], log: Path) -> str:
    deadline, text = time.monotonic() + _START_UP, ""
    while process.poll() is None and time.monotonic() < deadline:
        text = log.read_text(errors="replace")
        if "ready to receive web requests" in text and (listening := _LISTENING.search(text)):
            return f"http://{listening[1]}"
        time.sleep(0.002)
    last = log.read_text(errors="replace").strip().rpartition("\n")[2][-300:]
    raise MissingProgramError(
        f"`prometheus` did not start; it must be 2.42 or newer. It said: {last}"
    )
