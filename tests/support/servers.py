"""Real servers, started on loopback and stopped by their process id."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx

from tests.support.data import missing

ALERTSCORE = [sys.executable, "-m", "alertscore.service"]
# Each request has a new connection. A server may drop an idle one just as it is used again.
http = httpx.Client(timeout=30, limits=httpx.Limits(max_keepalive_connections=0))


def program(name):
    postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    found = shutil.which(name, path=os.pathsep.join([*postgres[::-1], os.environ["PATH"]]))
    if found is None:
        missing(f"{name} is not installed")
    return found


@cache
def prometheus_generation():
    printed = subprocess.run([program("promtool"), "--version"], capture_output=True, text=True)
    return int(re.search(r"version (\d+)", printed.stdout + printed.stderr)[1])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, timeout=60):
    """Wait for another process, whose clock cannot be injected."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := condition():
                return result
        except httpx.TransportError as error:
            result = error
        assert time.monotonic() < deadline, f"still {result!r} after {timeout}s"
        time.sleep(0.05)


class Process:
    def __init__(self, folder, command, port, ready="/-/ready", **options):
        self.folder, self.command, self.port, self._ready = Path(folder), command, port, ready
        self.url, self._options = f"http://127.0.0.1:{port}", options
        self.log = self.folder / f"{port}.log"
        self.process = None

    def launch(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, cwd=self.folder, **self._options
            )
        return self

    def wait(self):
        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            return self.is_ready()

        try:
            until(is_ready)
        except BaseException:
            self.kill()
            raise
        return self

    def is_ready(self):
        return http.get(self.url + self._ready).status_code == 200

    def start(self):
        return self.launch().wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self if self.process else self.start()

    def __exit__(self, *_):
        self.kill()

    def get(self, path, **params):
        return http.get(self.url + path, params=params)

    def post(self, path, body):
        return http.post(self.url + path, json=body)

    def query(self, expr):
        reply = self.get("/api/v1/query", query=expr).json()
        assert reply["status"] == "success", reply
        return reply["data"]["result"]


def service(folder, *flags, command="serve", port=None, **options):
    port = port or free_port()
    return Process(
        folder, [*ALERTSCORE, command, "--listen", f"127.0.0.1:{port}", *flags], port, **options
    )


def backfill(folder, series):
    """`series` maps 'name{labels}' to (seconds, value) pairs."""
    with (folder / "history.om").open("w") as file:
        for name, samples in series.items():
            file.writelines(f"{name} {value} {at}\n" for at, value in samples)
        file.write("# EOF\n")
    command = "tsdb create-blocks-from openmetrics --max-block-duration=8760h history.om data"
    subprocess.run(
        [program("promtool"), *command.split()], cwd=folder, check=True, capture_output=True
    )


def prometheus(folder, series=None, config=None, rules=None, flags=(), ready="/-/ready"):
    folder.mkdir(exist_ok=True)
    config = dict(config or {})
    if series:
        backfill(folder, series)
    if rules is not None:
        (folder / "rules.yml").write_text(rules)
        config["rule_files"] = ["rules.yml"]
    (folder / "prometheus.yml").write_text(json.dumps(config))
    port = free_port()
    command = [
        program("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--storage.tsdb.retention.time=100y",
        f"--web.listen-address=127.0.0.1:{port}",
        "--web.enable-lifecycle",
        *flags,
    ]
    return Process(folder, command, port, ready)


def alertmanager(folder, webhook=None, config=None, **receiver):
    folder.mkdir(exist_ok=True)
    prompt = {"group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    route = {"receiver": "scores", **(prompt if webhook else {})}
    receivers = [
        {"name": "scores", "webhook_configs": [{"url": webhook}] if webhook else [], **receiver}
    ]
    (folder / "alertmanager.yml").write_text(
        json.dumps(config or {"route": route, "receivers": receivers})
    )
    port = free_port()
    command = [
        program("prometheus-alertmanager"),
        "--config.file=alertmanager.yml",
        "--storage.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    return Process(folder, command, port)


@contextmanager
def victoria_metrics(folder, series=None, more_flags=()):
    folder.mkdir(exist_ok=True)
    port = free_port()
    flags = [f"-httpListenAddr=127.0.0.1:{port}", "-retentionPeriod=100y", "-storageDataPath=data"]
    command = [program("victoria-metrics"), *flags, *more_flags]
    with Process(folder, command, port, "/health") as server:
        if series:
            lines = (
                f"{n} {value} {at * 1000}\n"
                for n, samples in series.items()
                for at, value in samples
            )
            http.post(server.url + "/api/v1/import/prometheus", content="".join(lines))

            def all_visible():
                server.get("/internal/force_flush")
                exported = server.get("/api/v1/export", **{"match[]": '{__name__!=""}'}).text
                found = sum(len(json.loads(line)["values"]) for line in exported.splitlines())
                return found == sum(map(len, series.values()))

            until(all_visible)
        yield server


class Postgres(Process):
    def __init__(self):
        folder, port = tempfile.mkdtemp(), free_port()
        # It refuses to run as root.
        options = {"user": "nobody"} if os.geteuid() == 0 else {}
        if options:
            shutil.chown(folder, "nobody")
        initdb = [program("initdb"), "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(initdb, cwd=folder, check=True, capture_output=True, **options)
        command = [program("postgres"), "-D", "data", "-p", str(port), "-h", "127.0.0.1", "-k", ""]
        # No test cuts the machine's power, and syncing every test's database takes a minute.
        super().__init__(folder, [*command, "-F"], port, **options)
        self._databases = 0

    def is_ready(self):
        return (
            subprocess.run([program("pg_isready"), "-qh127.0.0.1", f"-p{self.port}"]).returncode
            == 0
        )

    def stop(self):
        self.process.send_signal(2)  # fast shutdown: does not wait for clients
        return self.process.wait(30)

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def database(self):
        import psycopg

        self._databases += 1
        base = f"postgresql://test@127.0.0.1:{self.port}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE db{self._databases}")
        return f"{base}/db{self._databases}"


@contextmanager
def mock_server(answer):
    """`answer(path, params, headers)` gives a status and a body. Yields URL and requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("content-length", 0))).decode(
                errors="replace"
            )
            url = urlsplit(self.path)
            params = dict(parse_qsl(url.query or sent)) | {"body": sent}
            requests.append((url.path, params, self.headers))
            status, body = answer(*requests[-1])
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that gave up
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:  # on a closed socket its loop would spin, and slow every later test
            server.shutdown()
