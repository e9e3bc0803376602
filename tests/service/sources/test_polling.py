"""Signals and past firings, read from a real Prometheus."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service.store import checkpoints
from tests.support import servers
from tests.support.data import T0, at, cells, rule, rule_file, samples


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    load = [90 if 1000 <= n < 1100 or n % 500 == 7 else 10 for n in range(3000)]
    series = {'load{instance="a"}': samples(load), 'load{instance="b.1"}': samples(load[::-1])}
    with servers.prometheus(tmp_path_factory.mktemp("prometheus"), series) as server:
        yield server


def test_a_signal_makes_incidents_from_when_it_first_held(real, db_url, make_app):
    signals = [
        {
            "name": "busy",
            "expr": "load > 50",
            "for": "5m",
            "labels": {"kind": "cpu"},
            "rules": ["R"],
        }
    ]
    app = make_app(db_url, prometheus=real.url, signals=signals)
    seen = []
    for minute in (1003, 1010, 1010, 2900):
        app.now = T0 + minute * MINUTE
        app.run("signal")
        seen.append([(e["labels"]["instance"], e["start"], e["end"]) for e in app.events()])
        if app.events() and minute == 1010:
            app.patch(app.events()[0]["id"], title="mine")
    assert seen == [
        [],
        *[[("a", at(1000), None)]] * 2,
        [("a", at(1000), at(1100)), ("b.1", at(1900), at(2000))],
    ]
    assert (app.events()[0]["title"], cells(app.report()["R"])) == ("mine", (0, 0, 2))


def test_past_firings_are_read_across_chunks_and_an_outage(tmp_path, make_app):
    firing = {*range(100, 103), 104, *range(300, 900), *range(2000, 2100)}
    series = {
        'ALERTS{alertname="Old",alertstate="firing",host="a"}': samples(
            [1 if n in firing else None for n in range(2100)]
        )
    }
    server = servers.prometheus(tmp_path / "p", series)
    app = make_app(prometheus=server.url)
    for minute, expected in (
        (500, [(100, 103), (104, 105), (300, None)]),
        (2500, [(100, 103), (104, 105), (300, 900), (2000, 2100)]),
    ):
        app.now = T0 + minute * MINUTE
        app.jobs.run("alerts-series")
        assert "cannot reach" in app.service.job_errors["alerts-series"]
        with server.start():
            app.run("alerts-series", "alerts-series")
        assert [(e["start"], e["end"]) for e in app.events()] == [
            (at(s), at(e)) for s, e in expected
        ]
    assert app.metric("job_failures_total", task="alerts-series") == 2


def test_a_signal_resumes_after_the_clock_was_ahead(real, make_app):
    app = make_app(
        prometheus=real.url, signals=[{"name": "busy", "expr": "load > 50", "for": "5m"}]
    )
    for minute in (900, 900_000, 1800, 2100):
        app.now = T0 + minute * MINUTE
        app.run("signal")
        if minute == 900_000:
            app.client.delete(f"/api/v1/events/{app.events()[0]['id']}")
    assert checkpoints.get(app.db, "signal busy")["next"] == T0 + 2100 * MINUTE
    assert [e["start"] for e in app.events()] == [at(1900)]


@pytest.mark.parametrize("today", ["5s", "5m"])
def test_history_is_read_at_the_interval_it_was_written_at(tmp_path, make_app, today):
    series = {'ALERTS{alertname="R",alertstate="firing"}': samples([1] * 10 + [None] + [1] * 5)}
    rules = rule_file(rule("no_such_metric > 1"), interval=today)
    with servers.prometheus(tmp_path / "p", series, rules=rules) as server:
        app = make_app(prometheus=server.url)
        app.run("alerts-series")
    assert [(e["start"], e["end"]) for e in app.events()] == [(at(0), at(10)), (at(11), at(16))]
