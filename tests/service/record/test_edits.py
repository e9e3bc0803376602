"""Nothing that was typed is lost, or changed in meaning."""

import html
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from alertscore.core.errors import InputError
from alertscore.core.times import DAY, HOUR, format_time
from alertscore.service.errors import StoreError
from alertscore.service.formats.events.event_files import read_events
from alertscore.service.formats.events.reports import Correction, parse_report
from alertscore.service.formats.text import Document
from alertscore.service.formats.timestamps import TimeReader
from alertscore.service.formats.workbook import workbook_as_csv
from alertscore.service.record import event_edits, incident_merges
from alertscore.service.record.file_export import export_items
from alertscore.service.record.file_import import ImportRequest, import_files
from alertscore.service.record.undo import take_back, undoably
from alertscore.service.store import checkpoints, schema
from alertscore.service.store.database import Database, parse_url
from tests.support.data import T0, alert, at, cells, event, incident

HOSTS = ("pi", "vps", "nas", "media")


def press(app, action, **form):
    return app.client.post("/incident-action", data={"action": action, **form})


def undo(app, page):
    (action,) = re.findall(r'name="action" value="(undo \w+)"', html.unescape(page.text))
    return press(app, action)


def test_a_merge_is_about_every_host_and_no_other(app):
    ids = app.post(
        incident(100, 130, labels={"instance": "pi:9100"}),
        incident(105, 135, labels={"instance": "vps"}, notes="Ask the provider"),
    )
    app.post(*(alert(110, 120, host, labels={"instance": f"{host}:9100"}) for host in HOSTS[:3]))
    press(app, "merge", selected=ids)
    assert [cells(app.report()[host])[0] for host in HOSTS[:3]] == [1, 1, 0]
    assert "Ask the provider" in app.client.get("/incident", params={"id": ids[0]}).text


def test_an_answer_about_a_report_holds_for_the_merged_incident(make_app):
    app = make_app(scoring={"infer": True})
    ids = app.post(incident(100, 130, title="A"), incident(105, 135, title="B"))
    app.post(alert(105, 130))
    app.send("/api/v1/answers", {"answer": "reject", "rule": "R", "incident": ids[1]})
    press(app, "merge", selected=ids)
    assert cells(app.report()["R"])[0] == 0
    app.send("/api/v1/answers", {"answer": "confirm", "rule": "R", "incident": ids[0]})
    assert cells(app.report()["R"])[0] == 1


EDITS = st.tuples(
    st.sampled_from(["merge", "split", "dismiss", "delete", "move", "close"]),
    st.integers(0, 3),
    st.integers(0, 3),
)


@given(edits=st.lists(EDITS, max_size=7))
def test_undo_restores_exactly_what_was_there(tmp_path_factory, edits):
    db = Database.open(str(tmp_path_factory.mktemp("undo") / "a.db"))
    reports = [
        parse_report(
            incident(60 * n, 60 * n + 30 if n else None, id=host, labels={"host": host}), ""
        )
        for n, host in enumerate(HOSTS)
    ]
    undoably(db, lambda tx: event_edits.add(tx, reports, "test"))

    def stored():
        return event_edits.search(db, event_edits.Filter())

    history = []
    for word, first, second in edits:
        one, other = HOSTS[first], HOSTS[second]
        if not {one, other} <= {each.id for each in stored()}:
            continue
        edit = {
            "merge": lambda tx, one=one, other=other: incident_merges.merge(tx, [one, other]),
            "split": lambda tx, one=one: incident_merges.split(tx, one),
            "dismiss": lambda tx, one=one: event_edits.correct(tx, one, Correction(dismissed=True)),
            "delete": lambda tx, one=one: incident_merges.delete(tx, one),
            "move": lambda tx, one=one: event_edits.correct(
                tx, one, Correction(start=at(5), end=at(9))
            ),
            "close": lambda tx, one=one: incident_merges.close(tx, one, T0 + DAY),
        }[word]
        before = stored()
        try:
            history.append((before, undoably(db, edit)[1]))
        except InputError:
            assert stored() == before
    for before, number in reversed(history):
        if number is not None:
            take_back(db, number)
        assert stored() == before
    db.close()


def test_undo_does_not_take_a_later_edit_along(app):
    (first,) = app.post(incident(100, 130))
    page = press(app, f"dismiss {first}")
    app.patch(first, notes="Typed since")
    assert "changed again since" in undo(app, page).text
    assert app.events()[0]["notes"] == "Typed since"


def test_a_correction_and_a_removal_by_the_api_name_their_undo(app):
    ids = app.post(incident(100, 130, title="Fire"), alert(100, 110))
    before = app.events()
    for method, body in (("PATCH", {"end": at(140)}), ("DELETE", None)):
        for event_id in ids:
            link = app.client.request(method, f"/api/v1/events/{event_id}", json=body).links["undo"]
            assert app.events() != before
            assert app.client.post(link["url"]).status_code == 204
            assert app.events() == before
            assert "can no longer be undone" in app.client.post(link["url"]).json()["error"]


@pytest.mark.parametrize(
    "posted",
    [
        [incident(500, 510), {"type": "maintenance", "start": at(0), "end": at(9)}],
        [incident(100, 190, title="typed over")],
        [incident(150, 160, id="b"), incident(600, 610, id="c")],
        [incident(100, 130, id="takes-along-what-was-merged")],
        [alert(100, 110, verdict="noise")],
        [alert(500, 510), incident(500, 510)],
    ],
)
def test_a_post_can_be_undone(app, posted):
    ids = app.post(incident(100, 130), incident(120, 140), incident(200, 230, id="b"))
    press(app, "merge", selected=ids[:2])
    before = app.events()
    link = app.client.post("/api/v1/events", json=posted).links["undo"]
    assert app.events() != before
    app.post(incident(900, 910, id="later"))
    assert app.client.post(link["url"]).status_code == 204
    assert [event for event in app.events() if event["id"] != "later"] == before


def test_what_a_script_posts_does_not_crowd_out_the_edits_that_can_be_undone(app):
    (only,) = app.post(incident(100, 130))
    link = app.client.delete(f"/api/v1/events/{only}").links["undo"]
    posts = []
    for minute in range(51):
        assert not app.client.post("/api/v1/events", json=alert(minute, minute + 1)).links
        posts.append(app.client.post("/api/v1/events", json=incident(minute, minute + 1)))
    links = link, posts[0].links["undo"], posts[1].links["undo"]
    assert [app.client.post(each["url"]).status_code for each in links] == [204, 422, 204]


@pytest.mark.parametrize("is_sent_again", [False, True])
def test_imported_alerts_can_be_undone_until_a_source_reports_one(app, is_sent_again):
    before = app.report()
    log = json.dumps([alert(100, source="alertmanager"), alert(50, 60, rule="Other")])
    files = [read_events(Document("log.json", log), TimeReader())]
    service = app.service
    number = import_files(ImportRequest.of(files), service.db, service.config, app.now).undo
    if is_sent_again:
        app.send("/api/v2/alerts", [{"labels": {"alertname": "R"}, "startsAt": at(100)}])
    reply = app.client.post(f"/api/v1/undo/{number}")
    with service.db.read() as connection:
        sighted = len(connection.execute(schema.sightings.select()).all())
    assert (reply.status_code, len(app.events()), sighted) == (
        (422, 2, 2) if is_sent_again else (204, 0, 0)
    )
    assert is_sent_again or app.report() == before


@pytest.mark.parametrize("is_sent_again", [False, True])
def test_an_undone_export_leaves_no_checkpoint_and_takes_no_live_alert(
    app, make_app, is_sent_again
):
    def send(to):
        firing = {"labels": {"alertname": "R"}, "startsAt": at(100), "status": "firing"}
        to.send("/webhooks/alertmanager", {"alerts": [firing]})

    first = make_app("first.db")
    send(first)
    with first.service.db.write() as tx:
        checkpoints.put(tx, "ALERTS a", {"until": T0})
    export = "\n".join(map(json.dumps, export_items(first.service.db)))
    files, service = [read_events(Document("all.jsonl", export), TimeReader())], app.service
    number = import_files(ImportRequest.of(files), service.db, service.config, app.now).undo
    if is_sent_again:
        app.now += HOUR
        send(app)
    status = app.client.post(f"/api/v1/undo/{number}").status_code
    assert (status, len(app.events()), checkpoints.get(service.db, "ALERTS a")) == (
        (422, 1, {"until": T0}) if is_sent_again else (204, 0, None)
    )


def test_an_undo_leaves_no_report_merged_into_nothing(app):
    link = app.client.post("/api/v1/events", json=incident(100, 130, id="a")).links["undo"]
    app.post(incident(110, 140, id="b"))
    app.patch("b", merged_into="a")
    before = app.events()
    assert "changed again since" in app.client.post(link["url"]).json()["error"]
    assert app.events() == before


def test_of_two_simultaneous_posts_each_undoes_only_its_own(app):
    def post(body):
        return app.client.post("/api/v1/events", json=body)

    with ThreadPoolExecutor(2) as pool:
        for name in map(str, range(10)):
            bodies = [incident(100, 130, id=name, title=name + end) for end in "ab"]
            update, creation = sorted(pool.map(post, bodies), key=lambda r: r.json()["new"])
            assert app.client.post(update.links["undo"]["url"]).status_code == 204
            stored = app.client.get(f"/api/v1/events/{name}").json()
            assert stored["title"] == json.loads(creation.request.content)["title"]


def test_an_edit_whose_undo_cannot_be_stored_is_not_stored_either(app, monkeypatch):
    def full(*_):
        raise StoreError("database or disk is full")

    monkeypatch.setattr(checkpoints, "put", full)
    assert app.client.post("/api/v1/events", json=incident(100, 130)).status_code == 503
    assert not app.events()


def test_every_command_that_edits_says_how_to_undo_it(cli, write):
    def exported():
        return cli("export").out

    log = [incident(100, None, id="a"), incident(200, 230, id="b"), alert(100, 110, verdict="real")]
    cli("import", write("log.json", log))
    cli("incident", "add", "Flood", start=at(300), end=at(310))
    for words in (
        ["maintenance", "add", f"--start={at(0)}", f"--end={at(500)}"],
        ["incident", "add", "Flood", f"--start={at(300)}", f"--end={at(390)}"],
        ["incident", "close", "a"],
        ["incident", "merge", "a", "b"],
        ["incident", "dismiss", "b"],
        ["label", "noise", "--rule=R", "--overwrite"],
        ["import", write("more.json", [incident(400, 410)])],
        ["import", write("sent.json", [alert(400, source="alertmanager"), alert(100, 120)])],
    ):
        before = exported()
        (number,) = re.findall(r"incident --undo (\d+)", cli(*words).err)
        assert exported() != before
        cli("incident", undo=number)
        assert exported() == before, words


def test_a_split_keeps_the_edits_and_the_times_that_they_did_not_touch(app):
    ids = app.post(incident(100, 130), incident(200, 230))
    press(app, "merge", selected=ids)
    app.patch(ids[0], start=at(110), end=at(250))
    press(app, f"split {ids[0]}")
    assert [(e["start"], e["end"]) for e in app.events()] == [
        (at(110), at(130)),
        (at(200), at(250)),
    ]


def test_adding_again_with_another_end_says_so_and_can_be_undone(app):
    form = {"title": "Fire", "start": at(100)}
    app.client.post("/incidents", data=form | {"end": at(130)})
    page = app.client.post("/incidents", data=form | {"end": at(190)})
    assert "now has the end" in page.text
    undo(app, page)
    assert [each["end"] for each in app.events()] == [at(130)]


@pytest.mark.parametrize("word", ["dismiss", "delete"])
def test_the_question_returns_when_its_incident_goes(make_app, word):
    app = make_app(scoring={"infer": True})
    app.post(alert(100, 190))

    def asked():
        return app.client.get("/api/v1/suggestions").json()["suggestions"]

    (suggestion,) = asked()
    app.send("/api/v1/answers", {"answer": "confirm", "id": suggestion["id"]})
    page = press(app, f"{word} {suggestion['id']}")
    assert cells(app.report()["R"])[0] == 0 and len(asked()) == 1
    undo(app, page)
    assert app.events(type="alert")[0]["verdict"] == "real" and not asked()


def test_planned_work_is_in_the_future_and_may_name_a_host(app):
    noon = TimeReader(now=T0 + DAY + 12 * HOUR)  # on a Monday
    for typed, days, hours in (("23:00", 1, 23), ("Sunday 04:00", 7, 4), ("11:30", 1, 11.5)):
        planned = parse_report({"type": "maintenance", "start": typed}, "", noon)
        assert planned.start == T0 + days * DAY + hours * HOUR
    assert parse_report({"start": "23:00"}, "", noon).start == T0 + 23 * HOUR
    app.post(event("maintenance", 90, 150, labels={"host": "nas"}))
    app.post(*(alert(100, 110, labels={"instance": f"{host}:9100"}) for host in ("nas", "pi")))
    assert app.report()["R"]["outcomes"]["left_out"] == 1
    page = app.client.post("/incidents", data={"start": format_time(app.now + DAY)})
    assert "begins in the future" in page.text


@pytest.mark.parametrize("text", ["25:30pm", "0:30pm", "1430", "2026", "143000"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(InputError, match="is not a time"):
        TimeReader(now=T0).read(text)


def test_retention_does_not_believe_a_leap_of_the_clock(make_app):
    app = make_app(retention="180d")
    app.post(incident(100, 130))
    app.now += 365 * DAY
    for _ in range(7):
        app.run("retention")
        app.now += DAY
    assert len(app.events()) == 1
    app.run("retention")
    assert not app.events()


def test_a_sheet_that_comes_again_in_another_zone_is_noticed_and_can_be_undone(app):
    def upload(zone, step, text="title,start,Back up\nFire,2026-03-01 10:00,2026-03-01 11:00\n"):
        return app.client.post(
            "/upload", data={"zone": zone, "step": step}, files={"file": ("log.csv", text)}
        )

    upload("UTC", "store")
    assert [each["end"] for each in app.events()] == [at(660)]
    assert "may be on record already" in upload("Europe/Vienna", "preview").text
    for _ in range(2):
        page = upload("Europe/Vienna", "store")
        assert len(app.events()) == 2
        undo(app, page)
        assert len(app.events()) == 1
    assert "has no end" in upload("UTC", "preview", "title,date\nFlood,2026-02-01\n").text
    assert "--" not in upload("UTC", "preview", "start\n03/04/2026 10:00\n").text.split("alert")[-1]


def test_a_cover_sheet_is_passed_over():
    book, data = Workbook(), io.BytesIO()
    book.active.append(["Date", "2026-03-05"])
    log = book.create_sheet("Log")
    log.append(["Start", "Title"])
    log.append([datetime.fromisoformat("2026-03-01 10:00"), "Fire"])
    book.save(data)
    assert "Fire" in workbook_as_csv("log.xlsx", data.getvalue())


def test_a_second_server_is_not_taken_in_silence(cli, app):
    twice = cli("poll", "--prometheus", "http://127.0.0.1:1", "--prometheus=x", status=2)
    assert "takes one server" in twice.err
    with app.db.write() as tx:
        for name in ("one", "other"):
            checkpoints.put(tx, f"alerts-series {name}", {"until": app.now})
    assert "holds the alerts of one and other" in app.client.get("/").text


def test_a_mistyped_database_url_keeps_its_password():
    with pytest.raises(InputError, match="db must be like") as refusal:
        parse_url("postgres:/u:PASSWORD@host/x")
    assert "PASSWORD" not in str(refusal.value)


def test_what_nobody_has_judged_is_absent_from_the_metrics(app):
    app.post(alert(100, 190))
    for cell in ("tp", "fp", "fn"):
        assert app.metric("confusion_events", rule="R", window="30d", cell=cell) is None
        assert app.metric("confusion_seconds", rule="R", window="30d", cell=cell) is None
    assert app.metric("false_pages", rule="R", window="30d") is None
    entry = app.report()["R"]
    assert entry["unknown"]["events"] == ["tp", "fp", "fn"]
    assert entry["false_alarms_per_week"] is None
