"""One odd event harms no other, and the order of arrival changes nothing."""

from itertools import permutations

import pytest

from alertscore.core.record import sightings as merging
from alertscore.core.record.sightings import ALERTS_SERIES
from alertscore.core.rules.rule import Rule
from alertscore.core.times import DAY, HOUR, MINUTE
from alertscore.service.record.intake import Intake, sighting, store
from alertscore.service.sources import loaded_rules
from alertscore.service.store import sightings
from tests.support import servers
from tests.support.data import T0, alert, at, incident, samples

HOOK, MONITOR = "/webhooks/alertmanager", "/webhooks/monitor"
YEAR_AHEAD = 1440 * 365


def sent(start, end=None, **labels):
    times = {"startsAt": at(start), "endsAt": at(end) or "0001-01-01T00:00:00Z"}
    status = "firing" if end is None else "resolved"
    return {"status": status, "labels": {"alertname": "R", **labels}, **times}


def stored(app):
    return [(e["start"], e["end"]) for e in app.events()]


@pytest.mark.parametrize(
    ("odd", "kind"),
    [
        (sent(1, 2, note="x" * 5000), "cut"),
        (sent(1, 2, note="a\0b"), "cut"),
        (sent(1, 2, alertname="A" * 300), "cut"),
        (sent(1, 2, **{f"l{n}": "v" for n in range(200)}), "cut"),
        (sent(1, 2, alertname=""), "set_aside"),
        (sent(2, 1), "set_aside"),
        (sent(1, 2) | {"startsAt": "soon"}, "set_aside"),
        (sent(1, YEAR_AHEAD), "set_aside"),
        ("nonsense", "set_aside"),
    ],
    ids=range(9),
)
def test_the_good_alert_beside_an_odd_one_is_kept_and_the_user_is_told(make_app, cli, odd, kind):
    app = make_app()
    reply = app.send(HOOK, {"alerts": [odd, sent(5, 6)]})
    assert (reply["taken"], reply["mishaps"][0]["kind"]) == (1 + (kind == "cut"), kind)
    assert stored(app)[-1] == (at(5), at(6)) and len(stored(app)) == reply["taken"]
    assert app.metric("mishaps", source="alertmanager", kind=kind) == 1
    assert "set aside" in app.client.get("/").text
    cli("export", "all.jsonl")
    assert cli("import", "all.jsonl", db="new.db", format="json").json["new"] == reply["taken"]


def test_a_rule_past_the_limit_is_set_aside_and_names_are_freed(db_url, make_app):
    app = make_app(db_url, limits={"rules": 2})
    first, _ = app.post(alert(1, 2, "R"), alert(1, 2, "B"))
    assert app.send(HOOK, {"alerts": [sent(5, 6, alertname="C"), sent(5, 6)]})["taken"] == 1
    assert app.client.post("/api/v1/events", json=alert(1, 2, "C")).status_code == 422
    for event in app.events(rule="R"):
        app.client.delete(f"/api/v1/events/{event['id']}")
    app.post(alert(1, 2, "C"))
    assert sorted(app.report()) == ["B", "C"] and first not in [e["id"] for e in app.events()]


@pytest.mark.parametrize("start", ["1970-01-01T00:00:00Z", at(-YEAR_AHEAD), at(0)])
def test_an_early_start_swallows_nothing(app, start):
    app.send(HOOK, {"alerts": [sent(n, n + 5) for n in range(10, 410, 20)]})
    before = [
        app.patch(e["id"], verdict=("real", "noise")[n % 2]) for n, e in enumerate(app.events())
    ]
    app.send(HOOK, {"alerts": [sent(0, 1440) | {"startsAt": start}]})
    assert app.events()[-20:] == before


def test_a_start_next_year_ends_nothing(make_app):
    app = make_app()
    for body in (sent(1430), sent(YEAR_AHEAD)):
        app.send(HOOK, {"alerts": [body]})
    assert stored(app)[0] == (at(1430), None)


def test_two_verdicts_outlast_a_merge_that_is_undone(make_app):
    app = make_app()
    app.now = T0 + 12 * MINUTE
    app.send("/api/v2/alerts", [sent(10, 14, replica="a"), sent(15, 30, replica="a")])
    for event, verdict in zip(app.events(), ("real", "noise"), strict=True):
        app.patch(event["id"], verdict=verdict)
    app.send("/api/v2/alerts", [sent(11, 16, replica="b")])
    assert [e["verdict"] for e in app.events()] == ["noise"]
    app.send("/api/v2/alerts", [sent(11, 12.5, replica="b")])
    assert [e["verdict"] for e in app.events()] == ["real", "noise"]


@pytest.mark.parametrize("ahead", [YEAR_AHEAD, 2000])
def test_an_up_from_the_future_ends_nothing(app, ahead):
    app.send(MONITOR, {"name": "m", "status": "up", "time": at(ahead)})
    for start in (10, 30, 50):
        for status, minute in (("down", start), ("up", start + 5)):
            app.send(MONITOR, {"name": "m", "status": status, "time": at(minute)})
    assert stored(app) == [(at(n), at(n + 5)) for n in (10, 30, 50)]


def test_a_monitors_outages_do_not_depend_on_the_order(make_app):
    app, changes = make_app(), [("down", 10), ("down", 15), ("up", 20), ("down", 30), ("up", 40)]
    for number, order in enumerate(permutations(changes)):
        for status, minute in order:
            app.send(MONITOR, {"name": f"m{number}", "status": status, "time": at(minute)})
        found = app.events(label=f"monitor_name=m{number}")
        assert [(e["start"], e["end"]) for e in found] == [(at(10), at(20)), (at(30), at(40))], (
            order
        )


def test_a_test_from_healthchecks_is_not_stored_and_kumas_bare_tags_are_read(make_app):
    app = make_app()
    app.send(MONITOR, {"name": "TEST", "status": "down", "time": at(5), "tags": ""})
    tags = [{"name": "kind:disk", "value": ""}, {"name": "rule:DiskFull", "value": None}]
    monitor = {"id": 1, "name": "nas", "tags": tags}
    app.send(
        "/webhooks/uptime-kuma", {"heartbeat": {"status": 0, "time": at(5)}, "monitor": monitor}
    )
    assert [(e["labels"], e["rules"]) for e in app.events()] == [
        ({"kind": "disk", "monitor_name": "nas"}, ["DiskFull"])
    ]


def test_an_assumed_end_is_shown_as_such(make_app, cli):
    app = make_app()
    for minute in (10, 700):
        beat = {"status": 0, "time": at(minute)}
        app.send("/webhooks/uptime-kuma", {"heartbeat": beat, "monitor": {"id": 1, "name": "blog"}})
    assert "end is assumed" in cli("check").out
    app.post(alert(1, 2))
    assert "end is assumed" in cli("report", at=at(1440), rule="R").out
    assert "end assumed" in cli("incident", "list").out
    assert "end assumed" in app.client.get("/incidents").text


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("step", [1, -1])
def test_an_incident_with_and_without_its_id_is_one(app, together, step):
    reports = [incident(5, 9, title="t", id="mine"), incident(5, 9, title="t")][::step]
    for batch in [reports] if together else [[report] for report in reports]:
        app.post(*batch)
    assert [e["id"] for e in app.events()] == ["mine"]


@pytest.mark.parametrize("step", [1, -1])
def test_a_firing_that_begins_before_prometheus_writes_it_is_one_alert(make_app, step):
    app = make_app()
    app.now = T0 + 10 * MINUTE + 32

    def poll():
        state = {"seen": app.now + 9000, "expires": app.now + HOUR}
        seen = sighting(
            app.config.replica_labels,
            ALERTS_SERIES,
            {"alertname": "R"},
            app.now + 5000,
            None,
            **state,
        )
        store(app.db, app.config, [(ALERTS_SERIES, Intake([seen]))], app.now)

    for report in (lambda: app.send(HOOK, {"alerts": [sent(10)]}), poll)[::step]:
        report()
    assert stored(app) == [(at(10), None)]


def test_years_of_lost_resolves_do_not_slow_the_next_alert(make_app, monkeypatch):
    app, merged = make_app(), []
    monkeypatch.setattr(sightings, "merge", lambda s: merged.append(len(s)) or merging.merge(s))
    for day in range(40):
        app.now = T0 + day * DAY
        app.run("upkeep")
        app.send(HOOK, {"alerts": [sent(day * 1440)]})
    assert len(stored(app)) == 40 and max(merged) <= 3


def test_polled_labels_are_those_that_were_sent(tmp_path, make_app):
    labels = f'team="{{{{ $labels.team }}}}",note="{"x" * 5000}"'
    series = {f'ALERTS{{alertname="R",alertstate="firing",{labels}}}': samples([1] * 5, 10)}
    with servers.prometheus(tmp_path / "p", series) as server:
        app = make_app(prometheus=server.url)
        app.send(HOOK, {"alerts": [sent(10, 15, note="x" * 5000)]})
        app.run("alerts-series")
    assert [list(e["labels"]) for e in app.events()] == [["note"]]


def test_the_poll_finds_a_groups_query_offset(tmp_path, make_app):
    active_at = T0 // 1000 + 60 * (100 + 3)
    series = {
        "up": samples([1] * 200),
        'ALERTS{alertname="R",alertstate="firing"}': samples([1] * 8, 102),
        'ALERTS_FOR_STATE{alertname="R"}': samples([active_at] * 10, 100),
    }
    with servers.prometheus(tmp_path / "p", series) as server:
        app = make_app(prometheus=server.url)
        app.run("alerts-series")
    assert stored(app) == [(at(105), at(113))]


def test_a_removed_rule_is_not_charged_while_it_is_gone(make_app):
    app, loaded = make_app(), [Rule(name="R", expr="x"), Rule(name="Other", expr="y")]
    for minute, rules in ((0, loaded), (200, loaded[1:]), (300, loaded[1:]), (600, loaded)):
        loaded_rules.save(app.db, rules, T0 + minute * MINUTE, T0)
    app.post(*(incident(n, n + 5, rules=["R"]) for n in (100, 250, 400, 700)))
    entry = app.report(rule="R")["R"]
    assert [i["outcome"] for i in entry["incidents"]] == [
        "missed",
        "left_out",
        "left_out",
        "missed",
    ]
    assert "was removed" in entry["incidents"][1]["reason"]
