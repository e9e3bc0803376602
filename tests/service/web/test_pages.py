"""The pages without a browser, which is also how they work without scripts."""

import html
import re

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
    pages = [app.client.get("/review", params={"page": n}) for n in (1, 2)]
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
        "Nothing was stored. b.csv, line 2"
        in app.client.post("/upload", files={"file": ("b.csv", "start\nsoon")}).text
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


def test_a_rule_without_covers_is_offered_one(make_app):
    app = make_app()
    app.post(
        alert(100, 110),
        *(incident(n, n + 9, labels={"kind": kind}) for n, kind in ((100, "disk"), (300, "dns"))),
    )
    assert "Narrow it" in app.client.get("/").text
    assert """covers: '{kind="disk"}'""" in html.unescape(app.client.get("/rule?name=R").text)


def test_typed_labels_part_at_commas_unless_quoted_and_survive_an_edit(make_app):
    app = make_app()
    app.client.post("/incidents", data={"labels": "instance=nas,kind=disk, note='a,b'"})
    (added,) = app.events()
    assert added["labels"] == {"instance": "nas", "kind": "disk", "note": "a,b"}
    assert "note='a,b'" in html.unescape(
        app.client.get("/incident", params={"id": added["id"]}).text
    )
