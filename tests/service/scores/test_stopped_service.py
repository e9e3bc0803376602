"""A webhook that is sent while the service is stopped is lost, so that time is unread."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service.store import checkpoints, listening
from tests.support.data import T0, alert, at, by_rule, cells
from tests.support.inferring import DAY_, outage
from tests.support.webhooks import deliver, listen, notified, send


@pytest.fixture
def app(connected):
    """Down caught the outage at the start. Others follow after one day and after two."""
    app = connected(0)
    send(app, "Down", 0, 10, "nas")
    app.post(*(outage(day * DAY_, day * DAY_ + 30) for day in range(3)))
    return app


def counts(cli, db, rule="Down"):
    return cells(by_rule(cli("report", db=db, format="json").json)[rule])


def test_an_outage_while_the_service_was_down_is_no_miss(connected, db_url):
    app = connected(0, db_url)
    send(app, "Down", 0, 10, "nas")
    listen(app, 0, 600)
    listen(app, 1500, 1800)
    send(app, "Long", 700, 1600)  # it still fired at the restart
    send(app, "Recent", 710, 1490)  # Prometheus sends a resolved alert for 15 minutes
    app.post(outage(300, 330), outage(900, 930), outage(1650, 1680))
    entry = app.report(rule="Down")["Down"]
    assert [each["outcome"] for each in entry["incidents"]] == ["missed", "left_out", "missed"]
    assert sum(entry["time"].values()) == 900 * 60
    assert app.metric("incidents", outcome="uncaught", window="7d") == 2


def test_the_scores_of_a_stopped_service_end_where_it_stopped(app, cli):
    listen(app, 0, 600)
    app.now = T0 + 5 * DAY_ * MINUTE
    cli("export", "export.jsonl", db=app.config.db)
    cli("import", "export.jsonl", db="restored.db")
    for db in (app.config.db, "restored.db"):
        report = cli("report", db=db, format="json").json
        assert cells(by_rule(report)["Down"]) == (1, 0, 0)
        assert any(f"last read at {at(600)}" in note for note in report["notes"])


@pytest.mark.parametrize("first_run", [3, 600])
def test_a_stop_counts_from_the_moment_of_the_restart(app, cli, first_run):
    listen(app, 0, first_run)
    listen(app, 3 * DAY_, 3 * DAY_)
    send(app, "Long", 700)
    assert app.metric("confusion_events", rule="Down", window="7d", cell="fn") == 0
    app.post(outage(4 * DAY_, 4 * DAY_ + 30))
    app.now = T0 + 6 * DAY_ * MINUTE
    assert counts(cli, app.config.db) == (1, 0, 0)


@pytest.mark.parametrize("wrong", [-30 * DAY_, 300, 365 * DAY_])
def test_a_clock_that_was_wrong_for_a_while_leaves_no_unread_time(app, cli, wrong):
    listen(app, 0, 600)
    listen(app, wrong, wrong + 30)
    listen(app, wrong + 150, wrong + 180)
    listen(app, 630, 3 * DAY_)
    assert counts(cli, app.config.db) == (1, 0, 2)
    app.now += 60 * DAY_ * MINUTE
    notes = cli("report", db=app.config.db, format="json").json["notes"]
    assert any(f"last read at {at(3 * DAY_)}" in note for note in notes)


@pytest.mark.parametrize(("read_from", "misses"), [(4 * DAY_, 0), (2000, 1), (0, 2)])
def test_prometheus_fills_in_the_part_of_a_stop_that_it_still_has(app, read_from, misses):
    listen(app, 0, 600)
    listen(app, 3 * DAY_, 5 * DAY_)
    with app.db.write() as tx:
        reading = {"from": T0 + read_from * MINUTE, "until": app.now}
        checkpoints.put_reading(tx, checkpoints.PROMETHEUS_READING + "server", reading)
    assert cells(app.report()["Down"]) == (1, 0, misses)


def test_alerts_that_were_imported_for_a_stop_end_it(app, cli):
    listen(app, 0, 600)
    listen(app, 3 * DAY_, 4 * DAY_)
    deliver(app, notified("Load", 800, 810), headers={"User-Agent": "Alertmanager/0.28.1"})
    app.post(alert(2000, 2010, "Down"))
    assert counts(cli, app.config.db) == (1, 1, 1)


@pytest.mark.parametrize("is_restarted", [False, True])
def test_posted_alerts_do_not_depend_on_the_service_running(app, cli, is_restarted):
    listen(app, 0, 600)
    app.post(alert(2000, 2010))
    app.now = T0 + 3 * DAY_ * MINUTE
    if is_restarted:
        app.run("upkeep")
    report = cli("report", db=app.config.db, format="json").json
    assert cells(by_rule(report)["R"]) == (0, 1, 3)
    assert cells(by_rule(report)["Down"]) == (1, 0, 0)
    assert sum(by_rule(report)["Down"]["time"].values()) == 600 * 60
    assert report["overall"]["coverage"]["partial"]
    assert any(note.startswith("the alerts of Down were not read") for note in report["notes"])


def test_a_stop_does_not_make_steady_false_alarms_look_like_bursts(connected):
    app = connected(0)
    for first, last in [(0, 1000), (6000, 7000)]:
        listen(app, first, last)
        for start in range(first + 10, last, 100):
            send(app, "Load", start, start + 5)
    app.post(outage(500, 505))
    app.run("scoring")
    assert app.service.scoreboard.refresh().rules["Load"].scores["7d"].burst_size == 1


def test_a_running_service_has_no_unread_time_beside_posted_alerts(app):
    app.post(alert(2000, 2010))
    listen(app, 0, 3 * DAY_)
    app.now += 20 * MINUTE
    assert sum(app.report()["Down"]["time"].values()) == (3 * DAY_ + 20) * 60


@pytest.mark.parametrize(
    ("reading", "misses"),
    [(checkpoints.GRAFANA_READING, (0, 3)), (checkpoints.PROMETHEUS_READING + "server", (2, 1))],
)
def test_a_poll_fills_in_a_stop_only_for_its_own_program(app, reading, misses):
    send(app, "OfGrafana", 100, 110, source="grafana")
    listen(app, 0, 600)
    listen(app, 3 * DAY_, 4 * DAY_)
    with app.db.write() as tx:
        checkpoints.put_reading(tx, reading, {"from": T0, "until": app.now})
    entries = app.report()
    assert (entries["Down"]["events"]["fn"], entries["OfGrafana"]["events"]["fn"]) == misses


@pytest.mark.parametrize(
    ("agent", "misses"), [("Alertmanager/0.28.1", 0), ("Grafana", 0), ("curl/8.5.0", 2)]
)
def test_alerts_that_their_sender_held_back_do_not_end_a_stop(app, cli, agent, misses):
    listen(app, 0, 600)
    listen(app, 3 * DAY_, 3 * DAY_)
    group = [notified("Load", 800, 810), notified("Load", 700, host="vps")]
    deliver(app, *group, headers={"User-Agent": agent})
    listen(app, 3 * DAY_, 4 * DAY_)
    cli("export", "export.jsonl", db=app.config.db)
    cli("import", "export.jsonl", db="restored.db")
    assert counts(cli, app.config.db) == counts(cli, "restored.db") == (1, 0, misses)


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_two_exports_are_read_for_the_times_of_both(connected, make_app, cli, tmp_path, order):
    for name, first_day, last_day in [("old", 1, 3), ("new", 5, 7)]:
        app = connected(first_day * DAY_, f"sqlite:///{tmp_path}/{name}.db")
        listen(app, first_day * DAY_, last_day * DAY_)
        send(app, "Down", (first_day + 1) * DAY_, (first_day + 1) * DAY_ + 10, "nas")
        app.post(*(outage(day * DAY_, day * DAY_ + 30) for day in (0, 1, 2, 4, 5, 6)))
        cli("export", f"{name}.jsonl", db=app.config.db)
    for name in order:
        cli("import", f"{name}.jsonl", db="both.db")
    app.now += DAY_ * MINUTE
    report = cli("report", db="both.db", format="json").json
    assert cells(by_rule(report)["Down"]) == (2, 0, 2)
    assert any(f"last read at {at(7 * DAY_)}" in note for note in report["notes"])
    with make_app(f"sqlite:///{tmp_path}/both.db").db.read() as connection:
        assert listening.first_heard(connection) == T0 + DAY_ * MINUTE
