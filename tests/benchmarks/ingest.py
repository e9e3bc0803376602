"""`/api/v2/alerts`: 6,400 alerts, 64 to a request, over 8 connections, beside Alertmanager."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from statistics import median

from alertscore.core.times import format_time
from tests.benchmarks.measure import show
from tests.support import servers

ALERTS, BATCH, CONNECTIONS, ROUNDS = 6400, 64, 8, 7


def bodies(generation, start, lease):
    alerts = [
        {
            "labels": {
                "alertname": f"Rule{n % 50}",
                "instance": f"h{generation}-{n}:9100",
                "job": "node",
                "severity": "page",
            },
            "annotations": {"summary": "generated"},
            "startsAt": format_time(start),
            "endsAt": format_time(start + lease),
            "generatorURL": "http://localhost:9090/graph",
        }
        for n in range(ALERTS)
    ]
    return [json.dumps(alerts[n : n + BATCH]).encode() for n in range(0, ALERTS, BATCH)]


def rate(server, requests):
    def send(share):
        connection = HTTPConnection("127.0.0.1", server.port)
        for body in share:
            connection.request("POST", "/api/v2/alerts", body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            assert (reply.status, reply.read() is not None) == (200, True)

    began = time.perf_counter()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(send, [requests[n::CONNECTIONS] for n in range(CONNECTIONS)]))
    return ALERTS / (time.perf_counter() - began)


def ingest(folder):
    now, hour, rates = round(time.time() * 1000), 3_600_000, {}
    for name, server in (
        ("Alertmanager", servers.alertmanager(folder / "am")),
        ("alertscore", servers.service(folder)),
    ):
        with server:
            rate(server, same := bodies(0, now, hour))
            rates[name] = [
                median(rate(server, requests(n)) for n in range(1, ROUNDS + 1))
                for requests in (
                    lambda _, same=same: same,
                    lambda n: bodies(0, now, hour + n * 1000),
                    lambda n: bodies(n, now, hour),
                )
            ]
    for number, work in enumerate(("re-sent unchanged", "re-sent with a longer lease", "all new")):
        peer, own = (rates[name][number] for name in rates)
        show(f"Alertmanager, {work}", peer, "alerts/s")
        show(f"alertscore, {work}", own, "alerts/s")
        show("  of Alertmanager's rate", own / peer, "x", at_least=0.25 if number == 2 else 0.8)
