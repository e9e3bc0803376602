"""The pages without a browser, which is also how they work without scripts."""

import html
import re
from unittest import mock

import pytest

from alertscore.core.times import MINUTE
from alertscore.service.errors import StoreError
from tests.support.data import T0, alert, at, incident


def actions(page, prefix):
    return [
        html.unescape(value)
        for value in re.findall(rf'name="action" value="({prefix}[^"]*)"', page.text)
    ]


def test_every_page_opens_on_an_empty_store(make_app):
    app = make_app()
    assert "Connect your first source" in app.client.get("/").text
    for path in (
        "/review",
        "/incidents",
        "/incidents?view=uncaught",
        "/incidents?view=maintenance",
        "/replay",
        "/docs",
    ):
        assert app.client.get(path).status_code == 200
    for path in (
        "/rule?name=x",
        "/alert?id=x",
        "/alert?rule=x",
        "/incident?id=x",
        "/run?id=x",
        "/nothing",
    ):
        reply = app.client.get(path, headers={"accept": "text/html"})
        assert reply.status_code == 404 and "That did not work" in reply.text


def test_flaps_fold_and_bulk_labels_can_be_undone(app):
    app.post(
        *(alert(n, n + 1) for n in (10, 15, 20)), *(alert(n, n + 1) for n in range(100, 1300, 40))
    )
    pages = [app.client.get("/review", params={"skip": n}) for n in (0, 25)]
    assert [len(actions(page, "noise [0-9a-f]{16}")) for page in pages] == [25, 6]
    assert "3 flaps" in pages[1].text
    app.client.post("/review", data={"action": actions(pages[1], "real")[-1]})
    done = app.client.post("/review?rule=R", data={"action": "noise rule"})
    assert [e["verdict"] for e in app.events()] == ["real"] * 3 + ["noise"] * 30
    app.client.post("/review", data={"action": actions(done, "undo")[0]})
    assert [e["verdict"] for e in app.events()] == ["real"] * 3 + [None] * 30


def test_a_link_opens_one_alert_and_changes_nothing(make_app):
    app = make_app()
    ids = app.post(
        *(
            alert(start + 0.01, start + 5, labels={"host": host})
            for start in (10, 50)
            for host in "ab"
        )
    )
    before = app.events()
    query = {
        "rule": "R",
        "start": T0 // 1000 + 600,
        "label": ["host=b", "cluster=home", "alertname=R"],
        "action": f"noise {ids[1]}",
    }
    assert actions(app.client.get("/alert", params=query), "real") == [f"real {ids[1]}"]
    app.client.get("/review", params=query)
    assert app.events() == before


def test_incidents_are_uploaded_merged_dismissed_and_closed(make_app):
    app = make_app()
    text = f"start;end;title\n{at(10)};{at(20)};first\n{at(15)};;second\n"
    assert "2 new" in app.client.post("/upload", files={"file": ("a.csv", text)}).text
    assert (
        "b.csv, line 2" in app.client.post("/upload", files={"file": ("b.csv", "start\nsoon")}).text
    )
    first, second = (e["id"] for e in app.events())
    for data in (
        {"action": f"close {second}"},
        {"action": "merge", "selected": [second, first]},
        {"action": f"dismiss {first}"},
    ):
        assert app.client.post("/incident-action", data=data).status_code == 200
    assert [(e["end"], e.get("merged_into"), e.get("dismissed")) for e in app.events()] == [
        (at(20), None, True),
        (at(1440), first, None),
    ]
    refused = app.client.post("/incidents", data={"title": "keep my typing", "start": "soon"})
    assert refused.status_code == 422 and 'value="keep my typing"' in refused.text


def test_typed_labels_part_at_commas_unless_quoted_and_survive_an_edit(make_app):
    app = make_app()
    app.client.post("/incidents", data={"labels": "instance=nas,kind=disk, note='a,b'"})
    (added,) = app.events()
    assert added["labels"] == {"instance": "nas", "kind": "disk", "note": "a,b"}
    assert "note='a,b'" in html.unescape(
        app.client.get("/incident", params={"id": added["id"]}).text
    )


def form_of(app, event_id):
    page = app.client.get("/incident", params={"id": event_id}).text.partition("<h2>Edit")[2]
    return {
        n: html.unescape(v)
        for n, v in re.findall(r'<input[^>]* name="(\w+)" value="([^"]*)"', page)
    }


def test_an_edit_saves_only_what_was_changed_and_a_stale_close_changes_nothing(make_app):
    app = make_app()
    app.send("/webhooks/monitor", {"name": "blog", "status": "down", "time": at(10)})
    event_id = app.events()[0]["id"]
    form = form_of(app, event_id)
    app.send("/webhooks/monitor", {"name": "blog", "status": "up", "time": at(20)})
    app.client.post("/incident", params={"id": event_id}, data=form | {"rules": "R"})
    assert (
        "already ended"
        in app.client.post("/incident-action", data={"action": f"close {event_id}"}).text
    )
    assert [(e["end"], e["corrected"]) for e in app.events()] == [(at(20), ["rules"])]


def test_a_merged_incident_is_one_thing(app):
    def scored():
        return [(i.start, i.end) for i in app.service.scoreboard.inputs().record.incidents.events]

    def act(action, **more):
        return app.client.post("/incident-action", data={"action": action, **more}).text

    first, second, third = app.post(*(incident(n, title=f"t{n}") for n in (10, 20, 30)))
    app.patch(first, dismissed=True)
    page = act("merge", selected=[third, first, second])
    assert "merged from 3" in page and "t20" not in page
    act(f"close {first}")
    assert scored() == [(T0 + 10 * MINUTE, app.now)]
    app.client.post("/incident", params={"id": third}, data=form_of(app, third) | {"end": at(25)})
    assert scored() == [(T0 + 10 * MINUTE, T0 + 25 * MINUTE)]
    app.client.delete(f"/api/v1/events/{first}")
    assert len(scored()) == 1 and "merged from 2" in app.client.get("/incidents").text
    act(f"split {third}")
    assert len(scored()) == 2
    act("merge", selected=[second, third])
    act(f"delete {second}")
    assert app.events() == []


@pytest.mark.parametrize(
    ("typed", "status", "message"),
    [
        ({}, 422, "the form is empty"),
        ({"type": "maintenance"}, 422, "say when it ends"),
        ({"title": "t", "rules": "HostDwon"}, 422, "did you mean 'HostDown'"),
        ({"title": "t", "rules": "New", "anyway": "true"}, 200, "Added"),
        ({"labels": "instance=a instance=b"}, 422, "given twice"),
        (
            {"labels": "instance=naz"},
            200,
            "no alert so far is about instance=naz; did you mean 'nas'",
        ),
        ({"labels": "room=attic"}, 200, "no alert so far has the label room, so any alert can"),
        ({"type": "maintenance", "start": at(0), "end": "now"}, 200, "leaves out 1 alert so far"),
        ({"start": at(9), "end": at(5)}, 422, f'<time datetime="{at(5)}"'),
    ],
)
def test_a_slip_is_pointed_out(make_app, typed, status, message):
    app = make_app()
    app.post(alert(5, 6, "HostDown", labels={"instance": "nas:9100"}))
    reply = app.client.post("/incidents", data=typed)
    assert reply.status_code == status and message in html.unescape(reply.text)
    assert len(app.events()) == 1 + (status == 200)


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("18:30", "18:45", (1410, 1425)),
        ("yesterday 23:30", "00:15", (270, 315)),
        ("Feb 28, 11:30 PM", "Mar 1, 12:15\u202fAM", (270, 315)),
        ("sat 11:30pm", "2h ago", (270, 1320)),
    ],
)
def test_times_are_typed_as_people_say_them(make_app, start, end, expected):
    """It is seven in the evening on Sunday in New York."""
    app = make_app()
    for _ in range(2):  # a double tap
        app.client.post("/incidents", data={"start": start, "end": end, "zone": "America/New_York"})
    assert [(e["start"], e["end"]) for e in app.events()] == [tuple(map(at, expected))]


def test_a_link_finds_exactly_its_alert(make_app):
    app = make_app()
    first, second = app.post(
        *(alert(10, labels={"instance": f"h:{port}"}) for port in (9100, 9200))
    )

    def follow(*labels):
        return app.client.get("/alert", params={"rule": "R", "start": at(10), "label": labels})

    assert actions(follow("alertname=R", "instance=h:9200"), "real") == [f"real {second}"]
    assert actions(follow("instance=h:9100"), "real") == [f"real {first}"]
    assert "not arrived" in follow("alertname=R", "instance=h:9300").text
    assert "several alerts" in follow().text


def test_review_lists_what_was_labelled_and_never_hides_what_waits(make_app):
    app = make_app()
    app.post(*(alert(n, n + 1) for n in range(0, 1200, 40)))
    last = actions(app.client.get("/review?skip=25"), "noise [0-9a-f]{16}")
    ids = " ".join(action.split()[1] for action in last)
    for _ in range(2):  # a double tap
        done = app.client.post("/review?skip=25", data={"action": f"noise {ids}"})
    assert len(actions(done, "noise [0-9a-f]{16}")) == 25
    assert actions(app.client.get("/review?show=labelled"), "noise [0-9a-f]{16}") == last
    app.client.post("/review", data={"action": actions(done, "undo")[0]})
    assert app.events(verdict="noise") == []


def test_pages_say_what_is_true(make_app):
    app, signed_in = (
        make_app(token="secret"),
        {"authorization": "Bearer secret", "accept": "text/html"},
    )
    refused = app.client.get("/", auth=("me", "wrong"), headers={"accept": "text/html"})
    assert refused.status_code == 401 and "token as the password" in refused.text
    page = app.client.get("/", headers=signed_in).text
    assert "YOUR_TOKEN" in page and "secret" not in page
    app.client.post(
        "/api/v1/events", json=[incident(1420, 1430), alert(1421, 1430)], headers=signed_in
    )
    assert "1 of 1" in app.client.get("/", headers=signed_in).text
    with mock.patch.object(app.db, "write", side_effect=StoreError("database /srv/a.db: locked")):
        locked = app.client.post("/incidents", data={"title": "t"}, headers=signed_in)
    assert (
        locked.status_code == 503
        and "nothing was saved" in locked.text
        and "/srv" not in locked.text
    )
