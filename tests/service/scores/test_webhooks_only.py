"""A store that only receives alerts knows nothing of the time before it was connected."""

from urllib.parse import urlencode

import pytest

from alertscore.core.times import HOUR, MINUTE, format_time
from alertscore.service import clock
from alertscore.service.store import checkpoints, listening
from tests.support import servers
from tests.support.data import T0, alert, at, by_rule, cells
from tests.support.inferring import DAY_, WEEKS, outage
from tests.support.webhooks import send

CONNECTED = 14 * DAY_


@pytest.fixture
def app(make_app, monkeypatch):
    """A week of webhooks with 12 false alarms. Two alerts had begun long before the first."""
    app = make_app(scoring={"infer": "on"})
    monkeypatch.setattr(clock, "now", lambda: app.now)
    app.now = T0 + CONNECTED * MINUTE
    send(app, "Watchdog", 0)
    app.now = T0 + WEEKS * MINUTE
    send(app, "Long", CONNECTED - 3 * DAY_, CONNECTED + 60)
    for start in range(CONNECTED + DAY_, WEEKS, 770):
        send(app, "R", start, start + 5)
    app.post(outage(3000, 3060), outage(20_500, 20_560))
    return app


def test_an_older_outage_is_not_called_uncaught(app, cli):
    assert app.metric("incidents", outcome="uncaught", window="30d") == 1
    text = " ".join(cli("report", "--infer", db=app.config.db).out.split())
    assert "left out: it began before the scored history" in text
    assert "cannot tell which rule missed an incident" in text


def test_rates_are_over_the_time_that_was_heard(app, cli):
    entries = app.report()
    assert entries["R"]["false_alarms_per_week"] == pytest.approx(12)
    assert sum(entries["Long"]["time"].values()) == 10 * 86400  # it is known to have fired
    tried = cli("what-if", "--infer", rule="R", extra_for="1m", db=app.config.db, format="json")
    assert tried.json["rules"][0]["false_alarms_per_week"] == pytest.approx(12)


def test_no_miss_is_claimed_where_none_could_be_seen(app, cli):
    send(app, "Down", 28_000, 28_060, "nas")
    app.post(
        alert(CONNECTED - 3 * DAY_, rule="Long", labels={"instance": "pi:9100"}, verdict="noise")
    )
    app.post(outage(28_000, 28_060))
    assert app.metric("average_partial", window="7d") == 1
    assert "recall ~1.00" in app.client.get("/?window=7d").text
    for name in ("Down", "R"):
        assert "fn" in app.report()[name]["partial"]
    assert "~1.00" in app.client.get("/rule?name=Down&window=7d").text
    alone = cli("report", "--infer", rule="Down", db=app.config.db, format="json").json
    assert {"recall", "f1", "paged_f1"} <= set(alone["rules"][0]["partial"])
    assert app.metric("recall_partial", rule="Down", window="7d") == 1
    assert app.metric("partial", rule="Down", window="7d") == 0  # its precision is firm
    tried = cli("what-if", "--infer", rule="Down", extra_for="1m", db=app.config.db, format="json")
    assert "recall" in tried.json["rules"][0]["partial"]
    app.patch("i20500", rules=["Down"])
    assert app.metric("recall_partial", rule="Down", window="7d") == 0
    assert not app.report()["Down"]["partial"]
    assert app.metric("average_partial", window="7d") == 0
    assert "recall 0.50" in app.client.get("/?window=7d").text


def test_an_export_says_when_the_first_alert_was_heard(app, cli):
    cli("export", "export.jsonl", db=app.config.db)
    cli("import", "export.jsonl", db="restored.db")
    entries = by_rule(cli("report", "--infer", db="restored.db", format="json").json)
    assert entries["R"]["false_alarms_per_week"] == pytest.approx(12)


def graph(expr):
    return "http://prometheus:9090/graph?" + urlencode({"g0.expr": expr, "g0.tab": 1})


@pytest.mark.parametrize(
    ("link", "kind"),
    [
        (graph("probe_ssl_earliest_cert_expiry - time() < 86400 * 14"), "reminder"),
        (graph("vector(1)"), "reminder"),
        (graph("node_load1 > 4"), "stuck"),
        (graph("((time() <"), "stuck"),
        ("http://[prometheus/graph?g0.expr=%ff&&=", "stuck"),
        ("", "stuck"),
    ],
)
def test_the_link_of_an_alert_shows_that_it_is_meant_to_stand(app, cli, link, kind):
    send(app, "Standing", CONNECTED + DAY_, link=link)
    entry = app.report()["Standing"]
    assert (entry["finding"]["kind"], entry["events"]["fp"]) == (kind, kind == "stuck")
    cli("export", "export.jsonl", db=app.config.db)
    cli("import", "export.jsonl", db="restored.db")
    entries = by_rule(cli("report", "--infer", db="restored.db", format="json").json)
    assert entries["Standing"]["finding"]["kind"] == kind


@pytest.fixture
def few(make_app, monkeypatch):
    """Default settings, and three rules that were heard for a week. Down caught one outage."""
    app = make_app()
    monkeypatch.setattr(clock, "now", lambda: app.now)
    app.now = T0 + CONNECTED * MINUTE
    send(app, "Watchdog", 0)
    app.now = T0 + WEEKS * MINUTE
    send(app, "Down", 25_000, 25_060, "nas")
    send(app, "Load", 25_010, 25_020, "vps")
    send(app, "Disk", 27_000, 27_010, "pi")
    app.post(outage(25_000, 25_060))
    return app


def test_a_few_rules_are_not_blamed_for_outages_before_the_first_alert(few, cli):
    before = few.report()
    few.post(outage(3000, 3060), outage(5000, 5060, rules=["Down"]))
    entries = few.report()
    assert {name: cells(entry) for name, entry in entries.items()} == {
        "Down": (1, 0, 0),
        "Load": (0, 1, 1),
        "Disk": (0, 1, 1),
    }
    assert entries["Load"]["time"] == before["Load"]["time"]
    assert entries["Load"]["false_alarms_per_week"] == pytest.approx(1)
    assert few.metric("coverage_ratio", window="30d") == 1
    assert few.client.get("/incidents").text.count("alerts were not read") == 2
    notes = cli("report", db=few.config.db, format="json").json["notes"]
    assert any(f"begin at {at(CONNECTED)}, so no earlier incident" in note for note in notes)
    tried = cli("what-if", rule="Down", extra_for="1m", db=few.config.db, format="json")
    assert cells(tried.json["rules"][0]) == (1, 0, 0)


@pytest.mark.parametrize("flag", ["--infer", "--no-infer"])
def test_an_outage_under_way_at_the_first_alert_counts_and_those_inside_it_do_not(few, cli, flag):
    few.post(outage(1000, CONNECTED + 600, rules=["Down"]), outage(3000, 3060, rules=["Down"]))
    options = {"rule": "Down", "db": few.config.db, "format": "json"}
    (entry,) = cli("report", flag, **options).json["rules"]
    (tried,) = cli("what-if", flag, extra_for="1m", **options).json["rules"]
    assert cells(entry) == cells(tried) == (1, 0, 1)
    assert entry["incidents"][1]["reason"].startswith("ended before the alerts on record begin")


def test_one_rules_inference_leaves_the_others_imported_history_alone(few, make_app):
    few.post(outage(3000, 3060), alert(9000, 9005, "Load"))
    restarted = make_app(rules={"Disk": {"infer": "on"}})
    restarted.now = few.now
    assert cells(restarted.report()["Down"]) == (1, 0, 1)


def test_a_rule_hides_no_miss_from_before_its_own_record(app, make_app):
    restarted = make_app(scoring={"infer": "on"}, rules={"R": {"since": at(21_000)}})
    restarted.now = app.now
    entries = restarted.report()
    assert "fn" in entries["Long"]["partial"] and "fn" not in entries["R"]["partial"]


def test_imported_alerts_stay_the_whole_story_beside_a_webhook(few):
    few.post(outage(3000, 3060), alert(9000, 9005, "Load"))
    assert cells(few.report()["Down"]) == (1, 0, 1)


def test_a_store_that_never_noted_its_first_alert_begins_with_its_oldest(few):
    with few.service.db.write() as tx:
        checkpoints.remove(tx, [listening.FIRST_HEARD])
    few.post(outage(3000, 3060), outage(26_000, 26_060))
    send(few, "Disk", 29_000, 29_010)
    assert cells(few.report()["Down"]) == (1, 0, 1)


def test_a_rule_is_blind_only_to_incidents_known_to_be_its_job(few, cli):
    few.post(outage(26_000, 26_060))
    finding = few.report()["Disk"]["finding"]
    assert finding["kind"] == "too little evidence" and "2 incidents" in finding["summary"]
    tried = cli("what-if", rule="Disk", extra_for="1m", db=few.config.db, format="json").json
    assert tried["rules"][0]["finding"] == finding
    exact = by_rule(cli("report", "--no-infer", db=few.config.db, format="json").json)
    assert exact["Disk"]["finding"]["kind"] == "blind"
    few.post(outage(28_000, 28_060, rules=["Disk"]), outage(29_000, 29_060, rules=["Disk"]))
    finding = few.report()["Disk"]["finding"]
    assert finding["kind"] == "blind" and "may not" not in finding["next_step"]


@pytest.mark.parametrize(
    ("exprs", "infers"),
    [
        (["up == 0"], False),
        (["load > 4", 'avg_over_time(load{job="a"}[1h]) > 2'], False),
        (["up == 0", "vector(1)"], False),
        (["up == 0", "load > 4"], True),
        (["expiry - time() < 86400"], True),
        (["instance:cpu:rate5m > 0.9", "rate(cpu_seconds_total[5m]) > 0.8"], False),
        (['{__name__="up"} == 0', "up == 0"], False),
    ],
    ids=["one rule", "one job", "a heartbeat", "two jobs", "a countdown", "recorded", "unnamed"],
)
def test_rules_that_watch_different_things_are_a_rule_set(make_app, exprs, infers):
    app = make_app()
    for number, expr in enumerate(exprs):
        send(app, f"R{number}", 100, 110, link=graph(expr))
    app.post(outage(600, 660))
    assert app.report()["R0"]["events"]["fn"] == (0 if infers else 1)


def test_a_later_link_does_not_change_whether_rules_are_a_set(make_app):
    app = make_app()
    send(app, "Filling", 100, 110, link=graph("predict_linear(free_bytes[1h], 3600) < 0"))
    app.post(outage(600, 660))
    for start, expr in [(200, "free_bytes < 5"), (300, "free_files < 5"), (400, "free_bytes < 5")]:
        send(app, "Full", start, start + 5, link=graph(expr))
        assert app.report()["Filling"]["events"]["fn"] == 1


def test_a_link_does_not_turn_inference_on_for_posted_alerts(make_app):
    app = make_app()
    app.post(alert(0, 10), outage(600, 660))
    send(app, "Cert", 100, link=graph("expiry - time() < 86400"))
    assert cells(app.report()["R"]) == (0, 1, 1)


@pytest.mark.parametrize(("minutes_ago", "misses"), [(15, 0), (170, 1)])
def test_past_alerts_that_a_script_sends_are_the_whole_story(make_app, minutes_ago, misses):
    app = make_app()
    app.now = T0 + CONNECTED * MINUTE
    send(app, "Down", CONNECTED - 200, CONNECTED - minutes_ago)
    app.post(outage(3000, 3060))
    assert cells(app.report()["Down"]) == (0, 1, misses)


@pytest.mark.parametrize("infer", ["auto", "on"])
def test_a_past_alert_that_a_real_alertmanager_held_back_is_not_the_whole_story(
    make_app, tmp_path, infer
):
    """It delivers a resolved alert with the first notification of its group that gets through."""
    now = clock.now()
    start, end = format_time(now - 5 * HOUR), format_time(now - 4 * HOUR)
    alerts = [
        {"labels": {"alertname": "Watchdog"}, "startsAt": start},
        {"labels": {"alertname": "Down"}, "startsAt": start, "endsAt": end},
    ]
    with servers.mock_server(lambda *_: (200, {})) as (url, requests):
        config = {
            "route": {"receiver": "all", "group_wait": "1s", "group_interval": "1s"},
            "receivers": [{"name": "all", "webhook_configs": [{"url": url}]}],
        }
        with servers.alertmanager(tmp_path / "alertmanager", config=config) as alertmanager:
            alertmanager.post("/api/v2/alerts", alerts[:1])
            servers.until(lambda: requests)  # a group with only resolved alerts is dropped
            alertmanager.post("/api/v2/alerts", alerts[1:])
            servers.until(lambda: any('"resolved"' in sent["body"] for _, sent, _ in requests))
    app = make_app(scoring={"infer": infer})
    app.now = now
    for _, sent, headers in requests[1:]:  # the first was lost
        app.client.post(
            "/webhooks/alertmanager",
            content=sent["body"],
            headers={"User-Agent": headers["User-Agent"]},
        )
    minute = (now - T0) // MINUTE
    app.post(*(outage(minute - ago, minute - ago + 10, rules=["Down"]) for ago in (120, 600)))
    assert cells(app.report()["Down"])[::2] == (0, 0)
    assert sum(app.report()["Down"]["time"].values()) <= 3600


@pytest.mark.parametrize("infer", ["auto", "on"])
def test_a_long_alert_that_had_just_resolved_does_not_move_the_history_back(make_app, infer):
    app = make_app(scoring={"infer": infer})
    app.now = T0 + CONNECTED * MINUTE
    send(app, "Disk", 1000, CONNECTED - 10)
    app.post(outage(3000, 3060, rules=["Down"]))
    assert app.report()["Down"]["events"]["fn"] == 0


def test_the_first_webhook_reaches_the_findings_of_posted_rules(make_app):
    app = make_app()
    app.post(alert(0, 10), outage(600, 660), outage(900, 960))
    assert app.metric("finding", rule="R", window="7d", kind="blind") == 1
    send(app, "Watchdog", 1000)
    assert app.metric("finding", rule="R", window="7d", kind="too little evidence") == 1


def test_a_misspelt_rule_is_not_blind_to_the_other_incidents(few):
    few.post(outage(26_000, 26_060, rules=["Dwon"]))
    assert few.report()["Dwon"]["finding"]["kind"] == "too little evidence"


def test_no_incident_is_uncaught_before_any_alert_has_arrived(make_app, cli):
    app = make_app()
    app.post(outage(900, 930))
    assert app.metric("incidents", outcome="uncaught", window="7d") is None
    assert app.metric("coverage_ratio", window="7d") is None
    report = cli("report", "--at", at(1000), db=app.config.db, format="json").json
    assert report["overall"]["coverage"]["ratio"] is None
    send(app, "Watchdog", 0)
    assert app.metric("incidents", outcome="uncaught", window="7d") is not None
    assert "Alerts are arriving" in app.client.get("/").text
    assert "nothing can catch" not in cli("check", db=app.config.db).out


def test_a_new_incident_is_doubted_only_for_what_is_so(few, cli):
    def remarks(start, host):
        times = {"start": at(start), "end": at(start + 30)}
        added = cli("incident", "add", host, label=f"host={host}", db=few.config.db, **times)
        return " ".join((added.out + added.err).split())

    assert "no alert" not in remarks(26_000, "nas")
    assert "no alert so far is about host=nsa" in remarks(28_000, "nsa")
    assert "older than the alerts on record" in remarks(3000, "vps")
