import hashlib
import hmac
import json
import random
from collections import Counter

import pytest

from alertscore.core.record.sightings import ALERTS_SERIES
from alertscore.core.times import DAY, HOUR, MINUTE
from alertscore.service.record.intake import Intake, sighting, store
from alertscore.service.sources import grafana_annotations
from tests.support.data import DATA, T0, alert, at, cells, payload
from tests.support.servers import mock_server


def notify(app, start, end=None, now=None, path="/webhooks/alertmanager", **labels):
    app.now = T0 + round((now or end or start) * MINUTE)
    body = {
        "status": "firing" if end is None else "resolved",
        "labels": {"alertname": "R", **labels},
    }
    app.send(
        path,
        {"alerts": [body | {"startsAt": at(start), "endsAt": at(end) or "0001-01-01T00:00:00Z"}]},
    )


def push(app, start, ends, now, **labels):
    app.now = T0 + round(now * MINUTE)
    app.send(
        "/api/v2/alerts",
        [{"labels": {"alertname": "R", **labels}, "startsAt": at(start), "endsAt": at(ends)}],
    )


def read_back(app, start, end, **labels):
    start, end = T0 + start * MINUTE, T0 + end * MINUTE
    seen = sighting(
        app.config.replica_labels,
        ALERTS_SERIES,
        {"alertname": "R", **labels},
        start,
        end,
        seen=end - MINUTE,
        expires=end,
    )
    store(app.db, app.config, [(ALERTS_SERIES, Intake(sightings=[seen]))], app.now)


def stored(app):
    return [(e["start"], e["end"]) for e in app.events()]


@pytest.mark.parametrize(("seed", "live"), [(None, True), (1, True), (2, False), (3, False)])
def test_the_recorded_traffic_is_twenty_firings_in_any_order(app, seed, live):
    lines = (DATA / "payloads/recorded-traffic.jsonl").read_text().splitlines()
    requests = [json.loads(line) for line in lines]
    resolved = {
        (a["labels"]["alertname"], a["startsAt"], a["endsAt"])
        for r in requests
        if "hook" in r["path"]
        for a in r["body"]["alerts"]
        if a["status"] == "resolved"
    }
    if seed:
        random.Random(seed).shuffle(requests)
    for request in requests:
        app.now = round(request["t"] * 1000) + (0 if live else DAY)
        app.send(
            "/webhooks/alertmanager" if "hook" in request["path"] else request["path"],
            request["body"],
        )
    assert Counter(e["rule"] for e in app.events()) == {"Flap": 12, "Keep": 8}
    assert {(e["rule"], e["start"], e["end"]) for e in app.events()} == resolved


def test_a_late_firing_does_not_undo_the_end(app):
    notify(app, 10, 20)
    notify(app, 10, now=21)
    push(app, 10, 25, now=21)
    assert stored(app) == [(at(10), at(20))]


@pytest.mark.parametrize("history_first", [True, False])
def test_history_lacks_external_labels_and_the_verdict_survives(app, history_first):
    steps = [
        lambda: read_back(app, 10, 21, host="a"),
        lambda: notify(app, 10, 20, host="a", cluster="home"),
    ]
    steps[not history_first]()
    first_id = app.patch(app.events()[0]["id"], verdict="noise")["id"]
    steps[history_first]()
    (merged,) = app.events()
    assert (merged["id"], merged["verdict"], merged["end"], merged["labels"]) == (
        first_id,
        "noise",
        at(20),
        {"host": "a", "cluster": "home"},
    )
    assert app.post(alert(10, labels=merged["labels"], verdict="real")) == [first_id]


def test_history_does_not_join_two_clusters(app):
    for cluster in "ab":
        notify(app, 10, 20, cluster=cluster)
    read_back(app, 10, 20)
    assert len(app.events()) == 2


def test_two_replicas_are_one_alert_and_the_later_verdict_stands(app):
    push(app, 10.5, 14.5, now=10.5, replica="b")
    app.patch(app.events()[0]["id"], verdict="real")
    push(app, 10, 14, now=10.6, replica="a")
    push(app, 10, 12, now=12, replica="a")
    push(app, 10.5, 12.5, now=12.5, replica="b")
    assert (stored(app), app.events()[0]["verdict"]) == ([(at(10), at(12.5))], "real")


def test_alerts_that_merge_later_keep_the_verdict_and_both_ids(app):
    notify(app, 10, 20)
    notify(app, 22, 30)
    first, second = (e["id"] for e in app.events())
    app.patch(second, verdict="noise")
    read_back(app, 10, 30)
    assert [(e["id"], e["end"], e["verdict"]) for e in app.events()] == [(first, at(30), "noise")]
    assert app.client.get(f"/api/v1/events/{second}").json()["id"] == first


def test_a_restart_within_the_lease_continues_the_firing(app):
    push(app, 10, 14, now=10)
    push(app, 12, 16, now=12)
    assert stored(app) == [(at(10), None)]
    push(app, 12, 13, now=13)
    assert stored(app) == [(at(10), at(13))]


def test_a_lease_runs_out_and_a_renewal_reopens_it(app):
    push(app, 10, 14, now=10)
    app.now += HOUR
    app.run("upkeep")
    assert (stored(app), app.events()[0]["end_assumed"]) == ([(at(10), at(14))], True)
    push(app, 10, 75, now=71)
    assert stored(app) == [(at(10), None)]


def test_a_lost_resolve_neither_stays_open_nor_swallows_the_next_firing(app):
    notify(app, 10, now=11)
    notify(app, 100, now=101)
    assert stored(app) == [(at(10), at(11)), (at(100), None)]
    app.now += 26 * HOUR
    app.run("upkeep")
    assert stored(app)[1] == (at(100), at(101))


def test_a_source_brings_back_neither_a_deleted_alert_nor_a_corrected_end(app):
    notify(app, 10, host="a")
    notify(app, 11, host="b")
    deleted, corrected = (e["id"] for e in app.events())
    app.client.delete(f"/api/v1/events/{deleted}")
    app.patch(corrected, end=at(12))
    notify(app, 10, 20, host="a")
    notify(app, 11, 20, host="b")
    assert stored(app) == [(at(11), at(12))]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("sender", "names", "span"),
    [
        (
            "uptime-kuma",
            ["down", "down", "up"],
            ("2026-03-10T09:12:41.207Z", "2026-03-10T09:29:44.918Z"),
        ),
        (
            "pagerduty",
            ["triggered", "resolved", "resolved"],
            ("2026-03-10T09:15:02Z", "2026-03-10T09:33:47.650Z"),
        ),
    ],
)
def test_a_monitor_makes_one_incident_that_the_grafana_alert_catches(
    app, sender, names, span, order
):
    app.now = T0 + 10 * DAY
    for name in names[::order]:
        app.send(f"/webhooks/{sender}", payload(f"{sender}-{name}"))
    assert stored(app) == [span]
    assert app.events()[0]["labels"]["service"] == "checkout"
    for name in ["firing", "resolved"][::order]:
        app.send("/webhooks/grafana", payload(f"grafana-{name}"))
    assert cells(app.report()["Checkout latency high"]) == (1, 0, 0)


def kuma(status, minute, important=True):
    beat = {"status": status, "time": at(minute).replace("T", " ")[:-1], "important": important}
    return {"heartbeat": beat, "monitor": {"id": 1, "name": "Blog"}}


def test_kuma_reminders_are_one_outage_and_a_missing_recovery_swallows_nothing(app):
    for body in (kuma(0, 10), kuma(0, 20, important=False), kuma(0, 300), kuma(1, 310)):
        app.send("/webhooks/uptime-kuma", body)
    assert stored(app) == [(at(10), at(300)), (at(300), at(310))]
    assert app.events()[0]["end_assumed"]


def test_tests_and_irrelevant_events_store_nothing(make_app):
    app = make_app()
    for labels in (
        {"alertname": "TestAlert", "instance": "Grafana"},
        {"alertname": "DatasourceNoData"},
        {"alertname": "DatasourceError"},
    ):
        notify(app, 1, path="/webhooks/grafana", **labels)
    for body in (
        {"heartbeat": None, "monitor": None, "msg": "Testing"},
        kuma(1, 5),
        kuma(2, 5),
        kuma(3, 5),
    ):
        app.send("/webhooks/uptime-kuma", body)
    for kind in ("pagey.ping", "incident.annotated", "service.updated"):
        app.send("/webhooks/pagerduty", {"event": {"event_type": kind, "data": {"type": "other"}}})
    app.send("/webhooks/monitor", {"name": "x", "status": "test"})
    assert app.events() == []


def test_the_url_and_the_config_add_labels_and_rules(make_app):
    app = make_app(webhooks={"monitor": {"labels": {"site": "home"}, "rules": ["A"]}})
    for status, wait in (("DOWN", 0), ("down", MINUTE), ("up", MINUTE), ("up", MINUTE)):
        app.now += wait
        app.send(
            "/webhooks/monitor?label=kind=web&rule=B",
            {"name": "blog", "status": status, "tags": "prod instance=pi"},
        )
    (found,) = app.events()
    assert found["labels"] == {
        "monitor_name": "blog",
        "prod": "true",
        "instance": "pi",
        "site": "home",
        "kind": "web",
    }
    assert (found["rules"], found["start"], found["end"]) == (["A", "B"], at(1440), at(1442))


@pytest.mark.parametrize(
    ("sender", "body", "header", "form", "prefix"),
    [
        ("pagerduty", "pagerduty-triggered", "X-PagerDuty-Signature", "v1=00, v1={}", b""),
        ("grafana", "grafana-firing", "X-Grafana-Alerting-Signature", "{}", b""),
        ("grafana", "grafana-firing", "X-Grafana-Alerting-Signature", "{}", b"17:"),
    ],
)
def test_signatures_are_checked_where_a_secret_is_set(make_app, sender, body, header, form, prefix):
    app = make_app(
        webhooks={sender: {"secret": "key", "timestamp_header": "X-Time" if prefix else None}}
    )
    raw = json.dumps(payload(body)).encode()

    def send(key):
        signature = form.format(hmac.new(key, prefix + raw, hashlib.sha256).hexdigest())
        return app.client.post(
            f"/webhooks/{sender}", content=raw, headers={header: signature, "X-Time": "17"}
        ).status_code

    assert (
        app.client.post(f"/webhooks/{sender}", content=raw).status_code,
        send(b"wrong"),
        app.events(),
    ) == (401, 401, [])
    assert (send(b"key"), len(app.events())) == (200, 1)


def test_annotations_follow_edits_but_not_over_the_users_own(db_url, make_app, monkeypatch):
    monkeypatch.setattr(grafana_annotations, "PAGE", 3)
    notes = [
        {
            "id": n,
            "time": T0 + n * HOUR,
            "timeEnd": T0 + n * HOUR + MINUTE,
            "text": f"n{n}",
            "tags": ["incident", "kind:web"],
        }
        for n in range(5)
    ]

    def grafana(path, params, headers):
        assert (path, params["type"], headers["Authorization"]) == (
            "/api/annotations",
            "annotation",
            "Bearer t",
        )
        fitting = [
            n
            for n in notes
            if params["tags"] in n["tags"]
            and n["timeEnd"] >= int(params["from"])
            and n["time"] <= int(params["to"])
        ]
        return 200, fitting[::-1][: int(params["limit"])]

    with mock_server(grafana) as (url, _):
        app = make_app(db_url, grafana={"url": url, "token": "t"})
        app.run("grafana-annotations")
        app.patch("grafana-0", dismissed=True)
        app.patch("grafana-1", title="mine")
        app.client.delete("/api/v1/events/grafana-2")
        for note in notes:
            note |= {"text": "edited", "timeEnd": note["time"] + 9 * MINUTE}
        notes[3]["tags"] = []
        app.run("grafana-annotations")
        seen = [(e["title"], e["end"], e.get("dismissed", False)) for e in app.events()]
        assert seen == [
            ("edited", at(9), True),
            ("mine", at(69), False),
            ("n3", at(181), True),
            ("edited", at(249), False),
        ]
        notes[3]["tags"] = ["incident"]
        app.run("grafana-annotations")
    assert [e.get("dismissed", False) for e in app.events()] == [True, False, False, False]
    assert app.events()[-1]["labels"] == {"kind": "web"}


def test_resolves_from_a_fast_clock_keep_flaps_apart(app):
    for start in range(0, 20, 2):
        push(app, start, start + 4, now=start - 0.01)
        push(app, start, start + 1, now=start + 0.99)
    assert stored(app) == [(at(start), at(start + 1)) for start in range(0, 20, 2)]


def test_a_posted_end_outlasts_a_late_firing(app):
    notify(app, 10)
    app.post(alert(10, 20))
    notify(app, 10, now=30)
    assert stored(app) == [(at(10), at(20))]


def test_a_monitors_lost_or_overtaken_recovery(app):
    for status, minute in (
        ("down", 0),
        ("down", 9000),
        ("up", 9060),
        ("up", 9200),
        ("down", 9100),
        ("down", 9000),
    ):
        app.send("/webhooks/monitor", {"name": "blog", "status": status, "time": at(minute)})
    assert stored(app) == [(at(0), at(1440)), (at(9000), at(9060)), (at(9100), at(9200))]


def test_a_monitors_incident_agrees_with_the_stock_external_label(app):
    notify(app, 10, 20, monitor="example")
    app.send("/webhooks/uptime-kuma", kuma(0, 10))
    assert cells(app.report()["R"]) == (1, 0, 0)


def test_imported_alerts_are_not_doubled_by_a_later_reading(app, make_app, cli):
    notify(app, 10, 20, host="a", cluster="home")
    cli("export", "all.jsonl", db=app.config.db)
    cli("import", "all.jsonl", db="moved.db")
    read_back(moved := make_app("moved.db"), 10, 20, host="a")
    assert stored(moved) == [(at(10), at(20))]


def test_retention_turns_no_catch_into_a_miss(make_app):
    note = {"id": 1, "time": T0, "timeEnd": T0 + HOUR, "tags": ["incident"]}
    with mock_server(lambda *_: (200, [note])) as (url, _):
        app = make_app(grafana={"url": url}, retention="2d", rules={"R": {}})
        app.post(alert(1, 9))
        app.run("grafana-annotations")
        assert cells(app.report()["R"]) == (1, 0, 0)
        app.now += 5 * DAY
        app.run("retention", "grafana-annotations")
    assert (app.events(), app.report()["R"]["time"]["tn"]) == ([], 2 * 86_400)
