import json
import random

import pytest

from alertscore.core.times import DAY, HOUR
from tests.support.data import alert, at, cells, event, incident


def test_one_event_an_array_and_json_lines_are_alike(app):
    events = [alert(1, 2), incident(5, 9, id="a/b"), event("maintenance", 20, 30)]
    ids = app.post(*events)
    lines = "\n".join(map(json.dumps, events))
    assert app.client.post("/api/v1/events", content=lines).json() == {
        "ids": ids,
        "new": 0,
        "changed": 0,
    }
    assert app.send("/api/v1/events", events[0])["ids"] == ids[:1]
    assert [e["id"] for e in app.events()] == ids
    assert app.client.get("/api/v1/events/a/b").json()["start"] == at(5)


def test_order_and_duplicates_change_nothing(app):
    results = []
    for seed in range(4):
        rule, chance = f"R{seed}", random.Random(seed)
        reports = [
            alert(n, end, rule, labels={"h": h})
            for n in (100, 300, 700)
            for h in "ab"
            for end in (None, n + 9)
        ]
        reports += [alert(300, None, rule, labels={"h": "b"}, verdict="noise")]
        reports += [
            incident(n, end, rules=[rule], id=f"{rule}{n}")
            for n in (95, 500)
            for end in (None, n + 30)
        ]
        for report in chance.sample(reports * 2, len(reports) * 2):
            app.post(report)
        entry = app.report(rule=rule)[rule]
        results.append(
            (
                cells(entry),
                entry["time"],
                [(a["labels"], a["end"], a["outcome"]) for a in entry["alerts"]],
            )
        )
    assert results[0][0] == (1, 4, 1)
    assert results[1:] == results[:1] * 3


def test_the_latest_verdict_wins_and_only_null_clears_it(app):
    verdicts = []
    for fields in ({"verdict": "real"}, {"verdict": "Noise"}, {}, {"verdict": None}):
        app.post(alert(1, labels={"alertname": "R"} if fields else {}, **fields))
        verdicts += [e["verdict"] for e in app.events()]
    assert verdicts == ["real", "noise", "noise", None]


@pytest.mark.parametrize(
    ("bad", "field", "words"),
    [
        (alert(1) | {"start": "soon"}, "start", "not a time"),
        ({"type": "alert", "start": at(1)}, "rule", "required"),
        (alert(9, 1), None, "before start"),
        (alert(1, verdict="maybe"), "verdict", "'real', 'noise' or 'ignore'"),
        (alert(1, lables={}), "lables", "did you mean 'labels'"),
        (event("incdent", 1), "type", "did you mean 'incident'"),
        (alert(1, labels={f"l{n}": "v" for n in range(129)}), "labels", "128"),
        (alert(1, labels={"a": ["b"]}), "labels.a", "string"),
        (incident(1, title="a\0b"), "title", "NUL"),
        (incident(1, title="\ud800"), "title", "valid"),
        (7, None, "must be an object"),
    ],
)
def test_a_batch_with_a_bad_event_stores_nothing_and_names_it(make_app, bad, field, words):
    app = make_app()
    reply = app.client.post("/api/v1/events", content=json.dumps([alert(5), bad]))
    assert (reply.status_code, reply.json()["index"], reply.json()["field"]) == (422, 1, field)
    assert reply.json()["error"].startswith("event 2") and words in reply.json()["error"]
    assert app.events() == []
    assert app.metric("events_refused_total", source="api") == 1


def test_a_batch_that_the_store_refuses_half_way_leaves_nothing(app):
    (taken,) = app.post(alert(1))
    reply = app.client.post("/api/v1/events", json=[alert(5, rule="New"), incident(5, id=taken)])
    assert (reply.status_code, len(app.events()), list(app.report())) == (422, 1, ["R"])


def test_filters_and_pages(app):
    app.post(
        *(alert(n, n + 1, "AB"[n % 2], labels={"instance": f"h{n % 3}:91"}) for n in range(12))
    )
    app.post(incident(50, rules=["A"]), incident(60, 61, rules=["a"]), alert(70, verdict="noise"))
    filters = [
        {"rule": "A"},
        {"label": "instance=h1"},
        {"verdict": "none"},
        {"open": True},
        {"start": at(3), "end": at(5)},
    ]
    assert [len(app.events(**params)) for params in filters] == [7, 4, 12, 2, 3]
    for params, total in (({}, 15), ({"rule": "B"}, 6)):
        seen, offset = [], 0
        while offset is not None:
            page = app.client.get(
                "/api/v1/events", params={"limit": 4, "offset": offset, **params}
            ).json()
            seen, offset = seen + [e["id"] for e in page["events"]], page["next_offset"]
        assert len(seen) == len(set(seen)) == total


def test_a_correction_shows_at_once_and_survives_a_repeat(app):
    original = alert(500, 510)
    _, alert_id = app.post(incident(100, 130), original)
    assert cells(app.report()["R"]) == (0, 1, 1)
    app.patch(alert_id, start=at(105), end=at(110), rule="S")
    assert app.post(original) == app.post(alert(105, rule="S")) == [alert_id]
    assert {name: cells(entry) for name, entry in app.report().items()} == {"S": (1, 0, 0)}
    assert app.events(type="alert")[0]["end"] == at(110)


@pytest.mark.parametrize(
    "change", [{"end": at(0)}, {"title": "alerts have none"}, {"start": None}, {"start": at(1)}]
)
def test_a_bad_correction_changes_nothing(app, change):
    alert_id, _ = app.post(alert(5, 9), alert(1, 2))
    before = app.events()
    assert app.client.patch(f"/api/v1/events/{alert_id}", json=change).status_code == 422
    assert app.events() == before


def test_delete_and_post_again(app):
    (alert_id,) = app.post(alert(5, 9, verdict="noise"))
    statuses = [
        app.client.request(m, f"/api/v1/events/{alert_id}").status_code
        for m in ("DELETE", "GET", "DELETE")
    ]
    assert (statuses, app.report()) == ([204, 404, 404], {})
    assert app.post(alert(5, 9)) == [alert_id]
    assert app.events()[0]["verdict"] is None


def test_two_reports_of_one_outage_merge_and_part_again(app):
    first, second, _ = app.post(
        incident(100, 120, labels={"monitor": "a"}),
        incident(110, labels={"monitor": "b"}),
        alert(150, 155),
    )
    assert cells(app.report()["R"]) == (1, 0, 1)
    app.patch(second, merged_into=first)
    app.patch(second, end=at(160))
    merged = app.report(rule="R")["R"]
    assert (cells(merged), merged["incidents"][0]["end"]) == ((1, 0, 0), at(160))
    assert (
        app.client.patch(f"/api/v1/events/{first}", json={"merged_into": second}).status_code == 422
    )
    app.patch(second, merged_into=None)
    assert cells(app.report()["R"]) == (1, 0, 1)


def test_nothing_is_deleted_without_a_retention(db_url, make_app):
    app = make_app(db_url)
    app.post(alert(1, 2), alert(5), alert(1430, 1435))
    assert "retention" not in app.jobs.schedule
    app.close()
    app = make_app(db_url, retention="1h")
    app.run("retention")
    assert [e["start"] for e in app.events()] == [at(5), at(1430)]
    assert app.metric("alerts", window="7d", outcome="pending") == 1


def test_distinct_rules_are_limited(db_url, make_app):
    app = make_app(db_url, limits={"rules": 3})
    app.post(*(alert(1, rule=name) for name in "ABC"))
    for extra in (alert(1, rule="D"), incident(1, rules=["D"])):
        assert "limits.rules" in app.client.post("/api/v1/events", json=extra).json()["error"]
    app.post(alert(2, rule="A"))


def test_windows_move_and_events_settle_with_nothing_arriving(app):
    app.post(incident(100, 110), alert(1439, 1440))
    false_alarms = []
    for wait in (0, HOUR, DAY):
        app.now += wait
        false_alarms.append(app.metric("confusion_events", window="1d", cell="fp"))
    assert false_alarms == [None, 1, 0]
    assert app.metric("precision_ratio", window="1d") is None
    assert app.metric("precision_ratio", window="7d") == 0
