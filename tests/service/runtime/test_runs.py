"""Replays, tunings and shadow rules inside the service."""

import threading

import pytest

from alertscore.core.times import DAY
from alertscore.service.demo import homelab
from alertscore.service.demo.homelab import CANDIDATE, RULES
from alertscore.service.errors import SourceError
from alertscore.service.runtime.worker import Task, run_in_subprocess
from alertscore.service.store import runs
from tests.support.data import T0, cells, rule, rule_file
from tests.support.servers import mock_server, until


@pytest.fixture(scope="module")
def lab():
    return homelab.generate(T0 + DAY)


def fetch(app, run):
    return app.client.get(f"/api/v1/runs/{run['id']}").json()


@pytest.mark.parametrize("db_url", ["sqlite", "postgresql"], indirect=True)
def test_runs_are_queued_stored_and_never_touch_live_scores(db_url, make_app, lab):
    app = make_app(db_url, samples=lab.samples, scoring={"infer": "on"})
    app.post(*lab.events)
    before = app.report()
    replay = app.send(
        "/api/v1/replays",
        {"rules": CANDIDATE, "baseline": RULES, "rule": "CpuHigh"},
    )
    tuning = app.send(
        "/api/v1/tunings",
        {"rules": RULES, "rule": "CpuHigh", "thresholds": [70, 85], "for": ["10m"]},
    )
    wrong = app.send("/api/v1/replays", {"rules": RULES, "rule": "CpuHi"})
    cancelled = app.send("/api/v1/replays", {"rules": RULES})
    app.send(f"/api/v1/runs/{cancelled['id']}/cancel", None)
    assert replay["status"] == "queued"
    app.run("runs")
    app = make_app(db_url, scoring={"infer": "on"})
    assert cells(fetch(app, replay)["result"]["rules"][0]) == (12, 0, 0)
    assert fetch(app, tuning)["result"]["recommendation"]["action"] == "change"
    assert "did you mean 'CpuHigh'" in fetch(app, wrong)["error"]
    assert sorted(run["status"] for run in app.client.get("/api/v1/runs").json()["runs"]) == [
        "cancelled",
        "done",
        "done",
        "failed",
    ]
    assert app.report() == before


def test_a_runs_summary_counts_each_incident_once(make_app, lab):
    app = make_app(samples=lab.samples)
    app.post(*lab.events)
    lines = []
    for names in ("A", "ABC"):
        rules = rule_file(*(rule("cpu_percent > 85", name, "10m") for name in names))
        run = app.send("/api/v1/replays", {"rules": rules})
        app.run("runs")
        lines.append(runs.get(app.db, run["id"]).summary["text"].partition(",")[0])
    assert lines[0] == lines[1] and not lines[0].startswith("caught 0")


def test_a_run_names_no_server_and_the_queue_is_limited(make_app, lab):
    assert "--prometheus" in make_app().client.post("/api/v1/replays", json={"rules": RULES}).text
    app = make_app(samples=lab.samples)
    for body in (
        {"rules": RULES, "prometheus": "http://localhost"},
        {"rules": "a: b"},
        {"rules": "["},
    ):
        assert app.client.post("/api/v1/replays", json=body).status_code == 422
    statuses = [
        app.client.post("/api/v1/replays", json={"rules": CANDIDATE}).status_code
        for _ in range(runs.MAX_QUEUED + 1)
    ]
    assert statuses == [202] * runs.MAX_QUEUED + [429]


def test_a_run_stuck_on_a_silent_server_can_be_cancelled(make_app):
    release = threading.Event()
    with mock_server(lambda *_: (release.wait(60) and 500, b"")) as (url, requests):
        app = make_app(prometheus=url)
        run = app.send("/api/v1/replays", {"rules": CANDIDATE})
        (job := threading.Thread(target=app.run, args=["runs"])).start()
        until(lambda: requests)
        assert fetch(app, run)["status"] == "running"
        app.send(f"/api/v1/runs/{run['id']}/cancel", None)
        job.join(30)
        assert (job.is_alive(), fetch(app, run)["status"]) == (False, "cancelled")
        release.set()


def test_shadow_rules_have_their_own_metrics_and_old_ones_are_dropped(make_app, lab, write):
    file = write(
        "shadow.yml",
        rule_file(rule("cpu_percent > 85", "CpuHigh", "10m")),
    )
    app = make_app(samples=lab.samples, shadow={"files": [file]}, scoring={"infer": "on"})
    app.post(*lab.events)
    app.run("shadow")
    assert app.metric("shadow_confusion_events", rule="CpuHigh", window="30d", cell="tp") == 12
    assert (
        app.metric("shadow_f1_ratio", window="90d")
        is app.metric("f1_ratio", rule="CpuHigh")
        is None
    )
    app.now += DAY
    assert app.metric("shadow_f1_ratio", window="30d") is None


def test_one_of_two_services_on_a_sqlite_file_does_the_shared_work(make_app):
    first, second = make_app(), make_app()
    assert (first.metric("leader"), second.metric("leader")) == (1, 0)
    first.jobs.stop()
    assert second.metric("leader") == 1


def test_a_worker_that_fails_is_not_said_to_lack_memory(make_app, lab):
    with pytest.raises(SourceError, match="internal TypeError"):
        run_in_subprocess(Task(divmod, make_app().config, lab.samples, T0), lambda _: True)
