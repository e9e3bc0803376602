"""Signals and past firings, read from a real Prometheus."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service.store import checkpoints
from tests.support import servers
from tests.support.data import T0, at, cells, incident, rule, rule_file, samples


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


@pytest.fixture
def edited(real, db_url, make_app):
    """Polls a signal with these settings, and returns the service and its counted incidents."""

    def poll(minute=2900, **settings):
        signal = {"name": "busy", "expr": 'load{instance="a"} > 50', **settings}
        app = make_app(db_url, prometheus=real.url, signals=[signal])
        app.now = T0 + minute * MINUTE
        try:
            app.run("signal")
        finally:
            app.jobs.stop()  # so that the next one leads
        return app, [(e["start"], e["end"]) for e in app.events() if not e.get("dismissed")]

    return poll


def test_an_edited_signal_reads_its_past_again(edited):
    app, brief_too = edited()
    assert len(brief_too) == 6
    first, second, *_ = app.events()
    app.patch(first["id"], title="mine")
    app.patch(second["id"], dismissed=True)
    assert edited(**{"for": "5m"})[1] == [(at(7), at(8)), (at(1000), at(1100))]
    assert edited()[1] == [span for span in brief_too if span != (at(507), at(508))]


def test_an_outage_that_an_edit_moves_stays_one_incident(edited):
    app, _ = edited(1050, **{"for": "5m"})
    (before,) = app.events()
    later = {"expr": 'min_over_time(load{instance="a"}[150s]) > 50', "rules": ["R"]}
    assert edited(1060, **later)[1] == [(at(1002), None)]
    app, counted = edited(1200, **later)
    assert counted == [(at(1002), at(1100))]
    assert [(e["id"], e["rules"]) for e in app.events()] == [(before["id"], ["R"])]


def test_an_edit_keeps_the_incidents_that_it_cannot_judge(edited):
    _, counted = edited()
    assert edited(expr="laod > 50")[1] == counted
    with pytest.raises(AssertionError, match="signal busy"):
        edited(expr="load >", minute=2901)
    assert edited(expr="load > 1000", minute=2901)[1] == []
    assert edited(minute=2902)[1] == counted


def test_an_edit_leaves_what_the_server_no_longer_has(real, make_app):
    def poll(backfill, limit):
        server = {"url": real.url, "backfill": backfill}
        signal = {"name": "busy", "expr": f'load{{instance="a"}} > {limit}'}
        app = make_app(prometheus=server, signals=[signal])
        app.now = T0 + 2900 * MINUTE
        app.run("signal")
        app.jobs.stop()  # so that the next one leads
        return [(e["start"], e["end"]) for e in app.events() if not e.get("dismissed")]

    counted = poll("3d", 50)
    assert poll("1850m", 60) == counted  # which begins within the long outage
    assert poll("1850m", 1000) == counted[:3]


def test_an_edit_keeps_an_incident_that_another_was_merged_into(edited):
    app, _ = edited()
    head = app.events()[0]["id"]
    (mine,) = app.post(incident(5, 60))
    app.patch(mine, merged_into=head)
    app, _ = edited(**{"for": "5m"})
    assert [e.get("dismissed", False) for e in app.events() if e["id"] == head] == [False]


def test_an_edit_that_fails_on_the_past_dismisses_nothing_and_goes_on(edited, caplog):
    _, counted = edited(1200)
    # The right side has two series whenever `a` is busy.
    clashing = 'load{instance="b.1"} * on() (load > 50 or load{instance="b.1"}) ^ 0 > 50'
    assert edited(1495, expr=clashing)[1] == [*counted, (at(1492), at(1493))]
    assert "stay as they are" in caplog.text


def test_an_edit_that_adds_labels_keeps_the_incidents(edited):
    app, counted = edited(expr='max(load{instance="a"}) > 50')
    app.patch(app.events()[0]["id"], dismissed=True)
    assert edited()[1] == counted[1:]


def test_an_edit_ends_an_open_incident_that_it_keeps(edited):
    app, _ = edited(1050, **{"for": "5m"})
    app.patch(app.events()[0]["id"], notes="looking")
    assert edited(1060, expr="load > 1000")[1] == [(at(1000), at(1050))]


def test_a_range_that_reaches_before_the_samples_is_no_outage(edited):
    assert edited(expr="count_over_time(load[1h]) < 50")[1] == []
    assert edited(expr="count_over_time(load[1h]) < 55")[1] == []


def test_an_upgrade_reads_no_past_again(edited):
    app, counted = edited()
    with app.db.write() as tx:  # as earlier releases wrote it
        checkpoints.put(tx, "signal busy", {"next": T0 + 2900 * MINUTE, "holding": []})
    assert edited(2901, expr="load > 1000")[1] == counted
