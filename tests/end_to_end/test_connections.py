"""Clients without the token, against a service of the test's own."""

import os
import socket
from contextlib import ExitStack, suppress

from alertscore.service.server.http_server import MAX_CONNECTIONS, MAX_HEADERS
from tests.benchmarks.measure import megabytes
from tests.support import servers


def test_idle_connections_and_unfinished_bodies_starve_nobody(tmp_path):
    environment = os.environ | {"ALERTSCORE_TOKEN": "secret"}
    with servers.service(tmp_path, env=environment) as server, ExitStack() as stack:

        def connect():
            return stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30))

        before = megabytes(server.process)
        for path in ("/-/healthy", "/metrics") * 3:
            head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 16000000\r\n\r\n"
            with suppress(ConnectionError):
                connect().sendall(head.encode() + b"x" * 15_000_000)
        with suppress(ConnectionError):
            connect().sendall(b"GET / HTTP/1.1\r\nA: " + b"x" * 50 * MAX_HEADERS)
        assert megabytes(server.process) - before < 30
        idle = [connect() for _ in range(MAX_CONNECTIONS + 8)]
        assert server.get("/-/healthy").status_code == 200
        with suppress(ConnectionError):
            assert idle[-1].recv(1) == b""  # dropped, well before our own 30 s are up
