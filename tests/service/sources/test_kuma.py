"""Uptime Kuma's history. The payloads and the table were captured from one run of version 2.5.3."""

import csv
import html
import json
import re
import sqlite3
from contextlib import closing

import pytest

from alertscore.core.times import DAY
from alertscore.service import clock
from alertscore.service.config import SignalSettings
from alertscore.service.sources import signals
from tests.support.data import DATA

CAPTURED = DATA / "payloads/uptime-kuma-2"
PAYLOADS = [json.loads(path.read_text()) for path in sorted(CAPTURED.glob("*.json"))]
NOW = 1_798_720_200_000  # a few minutes after the capture


@pytest.fixture
def app(make_app, monkeypatch):
    app = make_app()
    app.now = NOW
    monkeypatch.setattr(clock, "now", lambda: app.now)
    return app


@pytest.fixture
def kuma(tmp_path):
    """The tables that are read, in a database that is open, with all its rows still in the log."""
    with closing(sqlite3.connect(tmp_path / "kuma.db", isolation_level=None)) as db:
        db.executescript(
            """
            PRAGMA journal_mode = WAL;
            CREATE TABLE heartbeat (monitor_id INTEGER, status INTEGER, time DATETIME, msg TEXT);
            CREATE TABLE monitor (id INTEGER PRIMARY KEY, name TEXT, active BOOLEAN, type TEXT);
            CREATE TABLE tag (id INTEGER PRIMARY KEY, name TEXT);
            CREATE TABLE monitor_tag (id INTEGER PRIMARY KEY, monitor_id, tag_id, value);
            """
        )
        with (CAPTURED / "heartbeat.csv").open() as rows:
            insert = "INSERT INTO heartbeat VALUES (:monitor_id, :status, :time, :msg)"
            db.executemany(insert, csv.DictReader(rows))
        monitors = {each["monitor"]["name"]: each["monitor"] for each in PAYLOADS[1:]}
        del monitors["deleted"]
        for name, monitor in monitors.items():
            row = monitor["id"], name, name != "pausedForGood", monitor["type"]
            db.execute("INSERT INTO monitor VALUES (?, ?, ?, ?)", row)
            for tag in monitor["tags"]:
                db.execute("INSERT OR IGNORE INTO tag VALUES (:tag_id, :name)", tag)
                db.execute(
                    "INSERT INTO monitor_tag VALUES (NULL, :monitor_id, :tag_id, :value)", tag
                )
        yield db


def send_all(app, query=""):
    for payload in PAYLOADS:
        app.send(f"/webhooks/uptime-kuma{query}", payload)


def outages(app):
    return sorted(
        (each["title"].split()[0], each["start"][14:19], each["end"] and each["end"][14:19])
        for each in app.events()
    )


HISTORY = [
    ("child", "26:35", "26:59"),
    ("maintDown", "26:38", "26:53"),
    ("maintDown", "27:14", "27:26"),
    ("maintUp", "26:35", "26:53"),
    ("paused", "26:38", "27:13"),
    ("pausedForGood", "26:36", "26:36"),
    ("plain", "26:39", "27:01"),
]


@pytest.mark.usefixtures("kuma")
def test_the_database_is_read_while_in_use_with_names_and_tags(app, cli, tmp_path):
    before = (tmp_path / "kuma.db").read_bytes(), (tmp_path / "kuma.db-wal").read_bytes()
    cli("import", "kuma.db", db=app.config.db, timezone="Asia/Tokyo")
    assert outages(app) == HISTORY
    (plain,) = app.events(label="monitor_name=plain")
    assert (plain["labels"]["host"], plain["rules"]) == ("pi, vps", ["SiteDown", "Other"])
    assert cli("import", "kuma.db", db=app.config.db, format="json").json["new"] == 0
    assert before == ((tmp_path / "kuma.db").read_bytes(), (tmp_path / "kuma.db-wal").read_bytes())


@pytest.mark.usefixtures("kuma")
@pytest.mark.parametrize("source", ["kuma.db", CAPTURED / "heartbeat.csv"])
def test_what_the_webhook_reported_is_stored_once_and_gets_its_end(app, cli, source):
    send_all(app, "?label=site=home")
    count = len(app.events())
    assert not app.events(label="monitor_name=group")
    assert app.events(label="monitor_name=maintUp")[0]["end"] is None
    cli("import", source, db=app.config.db)
    assert len(app.events(label="site=home")) == len(app.events()) == count
    assert ("maintUp", "26:35", "26:53") in outages(app)


@pytest.mark.usefixtures("kuma")
def test_the_webhook_adds_nothing_that_was_imported(app, cli):
    cli("import", "kuma.db", db=app.config.db)
    send_all(app)
    assert [each[:2] for each in outages(app) if each[0] != "deleted"] == [e[:2] for e in HISTORY]


def test_the_upload_page_reads_it(app, kuma, tmp_path):
    kuma.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    file = {"file": ("kuma.db", (tmp_path / "kuma.db").read_bytes())}
    preview = html.unescape(app.client.post("/upload", files=file, data={"step": "preview"}).text)
    assert "plain is down" in preview
    content = re.findall(r'name="content" value="([^"]*)"', preview)
    app.client.post("/upload", data={"name": "kuma.db", "content": content, "step": "store"})
    assert outages(app) == HISTORY


def test_any_other_database_is_refused(app, cli, tmp_path):
    with closing(sqlite3.connect("grafana.db")) as db:
        db.execute("CREATE TABLE annotation (id)")
    assert "not Uptime Kuma's" in cli("import", "grafana.db", status=2).err
    file = {"file": ("grafana.db", (tmp_path / "grafana.db").read_bytes())}
    assert "not Uptime Kuma's" in html.unescape(app.client.post("/upload", files=file).text)
    (tmp_path / "cut.db").write_bytes((tmp_path / "grafana.db").read_bytes()[:200])
    assert "cannot be read" in cli("import", "cut.db", status=2).err


def test_a_group_counts_where_no_member_has_the_webhook(app):
    for payload in PAYLOADS[1:]:
        if payload["monitor"]["name"] == "group":
            app.send("/webhooks/uptime-kuma", payload)
    assert outages(app) == [("group", "26:38", "27:02")]


def test_the_overview_asks_for_the_end_of_an_outage_that_never_closed(app):
    send_all(app)
    app.post({"rule": "R", "start": "1h ago"})
    assert "never ended" not in app.client.get("/").text
    app.now += 2 * DAY
    assert "3 incidents never ended" in app.client.get("/").text


def test_a_signal_on_kumas_metric_is_about_the_monitor():
    labels = {
        "instance": "kuma:3001",
        "job": "kuma",
        "monitor_name": "Blog",
        "monitor_port": "null",
    }
    signal = SignalSettings(name="down", expr="monitor_status == 0")
    made = signals._incident(signal, labels, NOW, None)
    assert (made.title, made.labels) == ("down on Blog", {"signal": "down", "monitor_name": "Blog"})


def test_the_heartbeat_table_with_its_headers_as_words(cli, write):
    text = (CAPTURED / "heartbeat.csv").read_text()
    first = cli("import", CAPTURED / "heartbeat.csv", format="json").json["new"]
    words = write("words.csv", text.replace("monitor_id", "Monitor Id"))
    assert first > 0
    assert cli("import", words, format="json").json["new"] == 0


def with_slow_retries(payload):
    """The captured monitor `plain`, as if its one retry had taken half an hour."""
    return payload | {"monitor": payload["monitor"] | {"retryInterval": 1800}}


@pytest.mark.parametrize(
    "steps",
    [
        ["down", "up"],
        ["up"],
        ["kuma.db"],
        ["down", "kuma.db", "up"],
        ["kuma.db", "down", "up"],
        ["down", "up", CAPTURED / "heartbeat.csv"],
    ],
)
def test_an_outage_with_long_retries_starts_at_its_first_failed_check(app, cli, kuma, steps):
    kuma.executescript(
        """
        ALTER TABLE monitor ADD maxretries INTEGER DEFAULT 0;
        ALTER TABLE monitor ADD retry_interval INTEGER DEFAULT 0;
        UPDATE monitor SET maxretries = 1, retry_interval = 1800 WHERE name = 'plain';
        """
    )
    *downs, up = (with_slow_retries(p) for p in PAYLOADS[1:] if p["monitor"]["name"] == "plain")
    for step in steps:
        if step in ("down", "up"):
            for payload in downs if step == "down" else [up]:
                app.send("/webhooks/uptime-kuma", payload)
        else:
            cli("import", step, db=app.config.db)
    (plain,) = app.events(label="monitor_name=plain")
    assert (plain["start"][11:19], plain["end"][11:19]) == ("11:56:39", "12:27:01")


def test_the_heartbeat_table_may_bring_its_monitors_retries(cli, write):
    header = "monitor_id,status,time,important,name,maxretries,retry_interval\n"
    rows = "1,0,2026-03-01 12:30:00,1,blog,3,600\n1,1,2026-03-01 13:00:00,1,blog,3,600\n"
    cli("import", write("heartbeat.csv", header + rows))
    (outage,) = cli("incident", "list", format="json").json["events"]
    assert (outage["start"][11:16], outage["end"][11:16]) == ("12:00", "13:00")


def test_importing_again_after_the_retries_were_changed_adds_nothing(app, cli, kuma):
    cli("import", "kuma.db", db=app.config.db)
    kuma.executescript(
        """
        ALTER TABLE monitor ADD maxretries INTEGER DEFAULT 3;
        ALTER TABLE monitor ADD retry_interval INTEGER DEFAULT 600;
        """
    )
    assert cli("import", "kuma.db", db=app.config.db, format="json").json["new"] == 0
