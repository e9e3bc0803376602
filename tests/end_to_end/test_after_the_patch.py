"""A real Prometheus loads a patch, and then an outage comes that only the old rule catches."""

import html
import json
import logging
import re
import shlex
from pathlib import Path

import pytest

from alertscore.core.times import DAY, HOUR, MINUTE, WEEK
from alertscore.service import clock
from alertscore.service.errors import SourceError
from alertscore.service.formats.file_edits import diff
from alertscore.service.formats.text import Document
from alertscore.service.runtime import recurring
from tests.support import servers
from tests.support.data import T0, alert, at, incident, rule, rule_file, samples

CHANGE, OUTAGE, LENGTH = 8 * 1440, 9 * 1440 + 600, 10 * 1440
OLD = [rule("cpu > 80", "Busy", "5m"), rule("disk > 80", "Full")]
NEW = [rule("cpu > 80", "Busy", "1h"), rule("disk > 85", "Full")]
BURSTS = [1440 * day + 120 for day in range(10)]


def cpu(minute):
    if OUTAGE <= minute < OUTAGE + 45:
        return 99
    return 85 if 120 <= minute % 1440 < 135 else 10


SERIES = {
    "up": samples([1] * LENGTH),
    'cpu{instance="nas"}': samples(list(map(cpu, range(LENGTH)))),
    "disk": samples([50] * LENGTH),
}


@pytest.fixture
def receiver():
    replies = [200]
    with servers.mock_server(lambda *_: (replies[0], b"")) as (url, requests):
        yield url.replace("http://", "json://") + "/SECRET", requests, replies


def test_the_old_rule_keeps_watch(tmp_path, make_app, cli, write, receiver, monkeypatch):
    address, requests, _ = receiver
    with servers.prometheus(tmp_path / "p", SERIES, rules=rule_file(*OLD)) as server:
        app = make_app(prometheus={"url": server.url}, digest={"to": [address]})
        monkeypatch.setattr(clock, "now", lambda: app.now)
        app.now = T0 + (CHANGE - 60) * MINUTE
        app.post(*(alert(n + 5, n + 15, "Busy", labels={"instance": "nas"}) for n in BURSTS[:8]))
        app.post(incident(3000, 3030, labels={"host": "pi"}))
        app.run("alerts-series", "scoring")
        assert app.report()["Busy"]["finding"]["kind"] == "routine"

        (tmp_path / "p/rules.yml").write_text(rule_file(*NEW))
        server.post("/-/reload", None).raise_for_status()
        app.now = T0 + CHANGE * MINUTE
        app.run("alerts-series")
        app.now = T0 + LENGTH * MINUTE
        app.run("alerts-series", "scoring", "watch", "notifications")
        finding = app.report()["Busy"]["finding"]
        assert (
            finding["kind"] == "too little evidence" and "2d since: no alert" in finding["summary"]
        )
        changes = {c["rule"]: c for c in app.client.get("/api/v1/changes").json()["changes"]}
        (asked,) = changes["Busy"]["questions"]
        assert (asked["start"], changes["Full"]["questions"]) == (at(OUTAGE), [])
        assert "Was this real?" in app.client.get("/").text
        app.send("/api/v1/answers", {"answer": "reject", "id": asked["id"]})
        assert "Was this real?" not in app.client.get("/").text

        times = {"start": asked["start"], "end": asked["end"]}
        app.client.post(
            "/incidents", data={"title": "@everyone <b>", "labels": "instance=nas", **times}
        )
        app.now += MINUTE
        app.run("scoring", "watch", "notifications")
        assert "A change to Busy lost an incident" in app.client.get("/").text
        assert [app.metric("change_lost_incidents", rule=name) for name in ("Busy", "Full")] == [
            1,
            0,
        ]

        page = app.client.get("/rule?name=Busy").text
        assert "lost an incident" in page and "Leave it alone" not in page

        config = write("c.yml", {"db": app.config.db, "digest": {"to": address}})
        text = cli("digest", "--send", config=config, prometheus=server.url).out
        assert (
            text.startswith("A rule change lost an incident: the old Busy")
            and "so far: Full" in text
        )
        body = json.loads(requests[0][1]["body"])["message"]
        app.now += 2 * DAY  # with no watch since
        text = cli("digest", config=config, prometheus=server.url).out
        assert "have not been checked" in text and "so far" not in text
        app.now -= 2 * DAY
        assert "lost an incident" in body and "@everyone" not in body

        file = write("rules.yml", rule_file(*NEW))
        text = cli("advise", file, "--write", prometheus=server.url, db=app.config.db).out
        assert text.startswith("The change to Busy lost an incident, so the patch reverts it")
        assert json.loads(Path(file).read_text())["groups"][0]["rules"][:2] == [OLD[0], NEW[1]]

    app.now += DAY  # and Prometheus is away
    app.run("watch")
    assert "A change to Busy lost an incident" in app.client.get("/").text
    assert app.metric("change_lost_incidents", rule="Busy") == 1

    changes = {c["rule"]: c for c in app.client.get("/api/v1/changes").json()["changes"]}
    assert "Accept the loss" in app.client.get("/").text
    app.client.post("/answer", data={"answer": "reject", "id": changes["Busy"]["loss_id"]})
    app.run("scoring", "notifications")
    assert "lost an incident" not in app.client.get("/").text
    assert app.metric("change_lost_incidents", rule="Busy") == 0


def test_an_earlier_outage_that_is_recorded_later_brings_a_deleted_rule_back_whole(
    tmp_path, make_app, cli, write, monkeypatch
):
    busy = rule("cpu > 80", "Busy", "5m", annotations={"summary": "It is busy"})
    with servers.prometheus(tmp_path / "p", SERIES, rules=rule_file(busy, OLD[1])) as server:
        app = make_app(prometheus={"url": server.url})
        monkeypatch.setattr(clock, "now", lambda: app.now)
        app.now = T0 + (OUTAGE + 100) * MINUTE
        app.run("alerts-series")
        (tmp_path / "p/rules.yml").write_text(rule_file(OLD[1]))
        server.post("/-/reload", None).raise_for_status()
        app.now += 60 * MINUTE
        app.run("alerts-series")
        app.post(incident(OUTAGE, OUTAGE + 45, labels={"instance": "nas"}))
        app.run("scoring", "watch", "advice")
        assert "A change to Busy lost an incident" in app.client.get("/").text

        advice = app.client.get("/api/v1/advice").json()["advice"]["result"]
        page = html.unescape(app.client.get("/advice").text)
        command = shlex.split(re.search(r"<pre>alertscore (advise .*?)</pre>", page)[1])
        rules = Path(command[1])
        before = rules.read_text()
        cli(*command)
    assert advice["files"] == [str(tmp_path / "p/rules.yml")]
    assert diff(Document(str(rules), before), rules.read_text()) == advice["diff"]
    assert busy in json.loads(rules.read_text())["groups"][0]["rules"]


def test_the_digest_is_sent_once_and_retried(make_app, receiver, caplog):
    address, requests, replies = receiver
    caplog.set_level(logging.INFO)
    app = make_app(digest={"to": [address]})
    app.run("digest")
    app.now += WEEK
    app.run("digest")
    assert requests == []  # there was nothing to say

    app.post(alert(10 * 1440, 10 * 1440 + 5))
    app.now += WEEK
    replies[0] = 500
    app.jobs.run("digest")
    page = app.client.get("/").text
    assert "did not reach address 1" in page and "SECRET" not in page + caplog.text
    replies[0] = 200
    requests.clear()
    for _ in range(2):
        app.now += DAY
        app.run("digest")
    ((_, sent, _),) = requests
    assert json.loads(sent["body"])["message"] == "1 alert this week."


@pytest.mark.parametrize(("job", "every"), [("watch", 6 * HOUR), ("advice", DAY), ("drills", DAY)])
def test_work_recurs_on_time_and_a_failure_is_tried_again(
    tmp_path, make_app, monkeypatch, job, every
):
    turns, failures = [], []

    def run_in_subprocess(task, _):
        turns.append(task.now)
        if failures:
            raise SourceError(failures.pop())
        return {"turn": len(turns)}

    def turns_after(wait):
        app.now += wait
        app.run(job)
        return len(turns)

    monkeypatch.setattr(recurring, "run_in_subprocess", run_in_subprocess)
    work = {"watch": recurring.WATCH, "advice": recurring.ADVICE, "drills": recurring.DRILLS}[job]
    with servers.prometheus(tmp_path / "p", SERIES, rules=rule_file(*OLD)) as server:
        app = make_app(prometheus={"url": server.url})
        app.run("alerts-series")
    assert [turns_after(wait) for wait in (0, every - MINUTE, MINUTE)] == [1, 1, 2]
    failures.append("Prometheus is away")
    assert turns_after(every) == 3
    latest = work.latest(app.service)
    assert (latest["error"], latest["result"]) == ("Prometheus is away", {"turn": 2})
    assert [turns_after(MINUTE) for _ in range(3)] == [3, 4, 4]
    assert work.latest(app.service)["error"] is None
    app.post(incident(10, 20))
    assert turns_after(MINUTE) == 5


def test_a_change_is_watched_for_ninety_days(tmp_path, make_app):
    with servers.prometheus(tmp_path / "p", SERIES, rules=rule_file(*OLD)) as server:
        app = make_app(prometheus={"url": server.url})
        app.now = T0 + (CHANGE - 60) * MINUTE
        app.run("alerts-series")
        (tmp_path / "p/rules.yml").write_text(rule_file(*NEW))
        server.post("/-/reload", None).raise_for_status()
        app.now = changed = T0 + CHANGE * MINUTE
        app.run("alerts-series")
        watched = []
        for age in (90 * DAY - HOUR, 90 * DAY + 6 * HOUR):
            app.now = changed + age
            app.run("scoring", "watch")
            watched.append([c["rule"] for c in app.client.get("/api/v1/changes").json()["changes"]])
    assert watched == [["Busy", "Full"], []]


def test_the_digest_counts_the_incidents_that_a_change_lost(tmp_path, make_app, cli, monkeypatch):
    with servers.prometheus(tmp_path / "p", SERIES, rules=rule_file(*OLD)) as server:
        app = make_app(prometheus={"url": server.url})
        monkeypatch.setattr(clock, "now", lambda: app.now)
        app.now = T0 + CHANGE * MINUTE
        app.run("alerts-series")
        (tmp_path / "p/rules.yml").write_text(rule_file(*NEW))
        server.post("/-/reload", None).raise_for_status()
        app.now = T0 + LENGTH * MINUTE
        for title, start in (("slow", OUTAGE), ("stuck", OUTAGE + 2)):
            app.post(incident(start, OUTAGE + 45, title=title, labels={"instance": "nas"}))
        app.run("alerts-series", "scoring", "watch")
    text = cli("digest", db=app.config.db).out
    assert 'lost 2 incidents: the old Busy would have caught "stuck" and 1 more.' in text
