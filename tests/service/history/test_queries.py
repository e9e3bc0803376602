"""How a server is asked, against mocks: parameters, queries at once, retries and bad replies."""

import json
import signal
import subprocess
import threading

import pytest

from alertscore.core.firing.grid import Grid
from alertscore.core.times import MINUTE
from alertscore.service.config import Prometheus
from alertscore.service.errors import SourceError
from alertscore.service.history.prometheus import PrometheusHistory
from tests.support import servers
from tests.support.data import T0, rule, rule_file

GRID = Grid.within(T0, T0 + 2 * MINUTE, MINUTE)


def matrix(*times, **more):
    series = {"metric": {}, "values": [[T0 / 1000 + t, "NaN"] for t in times]}
    return {"status": "success", "data": {"result": [series]}, **more}


def fetch(*replies, **settings):
    left = list(replies)
    with servers.mock_server(lambda *_: left.pop(0) if left[1:] else left[0]) as (url, requests):
        config = Prometheus(url=url + "/prefix", **settings)
        with PrometheusHistory(config, sleep=lambda _: None) as server:
            return [
                s.ticks.size for _, chunk in server.evaluate("x", GRID) for s in chunk
            ], requests


def test_thanos_and_mimir_get_their_documented_parameters():
    _, [(path, params, headers)] = fetch((200, matrix(0)), token="t", tenant="a|b")
    assert (
        path,
        params["partial_response"],
        params["max_source_resolution"],
        params["nocache"],
    ) == ("/prefix/api/v1/query_range", "false", "0s", "1")
    assert [headers[name] for name in ("Authorization", "X-Scope-OrgID", "THANOS-TENANT")] == [
        "Bearer t",
        "a|b",
        "a|b",
    ]


def test_work_within_work_asks_as_many_queries_at_once_as_allowed_and_no_more():
    both_arrived, being_answered, most = threading.Barrier(2, timeout=10), [], []

    def answer(_, params, __):
        being_answered.append(params["query"])
        both_arrived.wait()  # breaks if the queries come one after another
        most.append(len(being_answered))
        both_arrived.wait()
        being_answered.remove(params["query"])
        return 200, matrix(*range(0, 60 * int(params["query"][-1]), 60))

    with (
        servers.mock_server(answer) as (url, _),
        PrometheusHistory(Prometheus(url=url, concurrency=2)) as server,
    ):

        def size(expr):
            return sum(s.ticks.size for _, chunk in server.evaluate(expr, GRID) for s in chunk)

        groups = [["a3", "a1"], ["b1", "b2"]]
        sizes = list(server.map(lambda exprs: list(server.map(size, exprs)), groups))
    assert (sizes, set(most)) == ([[3, 1], [1, 2]], {2})


def test_work_that_outlives_its_run_asks_nothing_more():
    with servers.mock_server(lambda *_: (200, matrix(0))) as (url, requests):
        with PrometheusHistory(Prometheus(url=url)) as server:
            unfinished = server.evaluate("x", GRID)
        with pytest.raises(SourceError, match="closed"):
            list(unfinished)
    assert not requests


def test_ctrl_c_does_not_wait_for_a_stalled_server(write):
    asked, released = threading.Event(), threading.Event()

    def stall(*_):
        asked.set()
        released.wait()
        return 503, b""

    rules = write("rules.yml", rule_file(*(rule(f"x > {n}", f"R{n}") for n in range(8))))
    with servers.mock_server(stall) as (url, _):
        command = [*servers.ALERTSCORE, "replay", rules, f"--prometheus={url}"]
        # A test run in the background ignores the signal, and its children would inherit that.
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            signal.signal(signal.SIGINT, usual)
            try:
                assert asked.wait(60)
                process.send_signal(signal.SIGINT)
                assert process.wait(30) == 130
            finally:
                released.set()
            assert b"Traceback" not in process.stderr.read()


def test_a_passing_fault_is_retried_and_histograms_are_present():
    histograms = {
        "status": "success",
        "data": {"result": [{"metric": {}, "histograms": [[T0 / 1000, {"count": "1"}]]}]},
    }
    sizes, requests = fetch((503, b"starting"), (429, b""), (200, histograms))
    assert (sizes, len(requests)) == ([1], 3)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((200, matrix(0, warnings=["a store is down"])), "partial"),
        ((200, matrix(0, isPartial=True)), "partial"),
        ((200, matrix(7)), "other times"),
        ((200, json.dumps(matrix(0)).encode()[:-9]), "not the Prometheus API"),
        ((200, b"<html>log in</html>"), "not the Prometheus API"),
        ((200, {"status": "success"}), "not the Prometheus API"),
        ((500, b"oops"), "HTTP 500"),
        (
            (422, {"status": "error", "error": "too many samples for hunter2"}),
            r"samples for \*\*\*",
        ),
    ],
)
def test_a_partial_or_failed_reply_is_never_silence(reply, words):
    with pytest.raises(SourceError, match=words):
        fetch(reply, token="hunter2")
