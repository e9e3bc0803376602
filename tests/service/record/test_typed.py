"""Every way in reads times alike and makes the same checks, and no edit loses what was said."""

import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alertscore.core.errors import InputError
from alertscore.core.times import DAY, MINUTE
from alertscore.service import clock
from alertscore.service.formats.events.reports import Correction, parse_report
from alertscore.service.record import event_edits, incident_merges
from alertscore.service.store.database import Database
from tests.service.record.test_edits import press, undo
from tests.support.data import T0, alert, at, cells, event, incident


@pytest.fixture
def app(make_app, monkeypatch):
    app = make_app(scoring={"infer": True})
    app.now = T0 + 20 * DAY
    monkeypatch.setattr(clock, "now", lambda: app.now)
    return app


def span(app):
    (stored,) = app.events(type="incident") or app.events(type="maintenance")
    return stored["start"], stored["end"]


def upload(app, text, name="log.csv", **form):
    reply = app.client.post("/upload", files={"file": (name, text)}, data=form)
    return html.unescape(reply.text)


@pytest.mark.parametrize("kind", ["incident", "maintenance"])
def test_an_edited_time_of_day_stays_on_its_day_and_can_be_undone(app, kind):
    app.post(event(kind, 5, 50, id="a"))
    typed = {"type": kind, "start": "12:10", "end": "15.00"}
    page = app.client.post("/incident?id=a", data=typed)
    assert span(app) == (at(730), at(900))
    undo(app, page)
    assert span(app) == (at(5), at(50))
    app.patch("a", start="12:10", end="+2h")
    assert span(app) == (at(730), at(850))


def test_an_end_counts_from_the_start_in_every_command(app, cli):
    cli("incident", "add", "A", start="Mar 2 1am", db=app.config.db)
    cli("incident", "close", end="+90m", db=app.config.db)
    assert span(app) == ("2026-03-02T01:00:00Z", "2026-03-02T02:30:00Z")


@pytest.mark.parametrize(
    "text",
    [
        "title,Start (UTC),End (UTC)\nA,2026-03-02 23:30,2026-03-02 23:50",
        "title,start_utc,end_utc\nA,2026-03-02 23:30,2026-03-02 23:50",
        "title,Start (UTC+2),End\nA,2026-03-03 01:30,2026-03-03 01:50",
        "title,Start [Europe/Vienna],End\nA,2026-03-03 00:30,2026-03-03 00:50",
        "title,start,end,Time zone\nA,2026-03-03 00:30,2026-03-03 00:50,Europe/Vienna",
        "title,date,start,end,tz\nA,2026-03-02,23.30,23.50,UTC",
    ],
)
def test_a_zone_in_the_file_beats_the_browsers(app, text):
    upload(app, text, zone="America/New_York")
    assert span(app) == ("2026-03-02T23:30:00Z", "2026-03-02T23:50:00Z")
    assert app.events()[0]["labels"] == {}


@pytest.mark.parametrize("start", ["23.30", "23.3", "1264", "123456.5"])
def test_no_small_number_becomes_1970(cli, write, start):
    assert "line 2" in cli("import", write("a.csv", f"title,start\nA,{start}\n"), status=2).err


def test_upptimes_summary_is_refused_by_name(cli, write):
    summary = [{"name": "Site", "status": "up", "time": 1264, "dailyMinutesDown": {}}]
    assert "Upptime" in cli("import", write("summary.json", summary), status=2).err


def test_a_file_gets_the_checks_of_the_form_with_doubtful_rows_first(app, cli, write):
    app.post(alert(1, 2, "DiskFull", labels={"instance": "nas:9100"}))
    rows = [f"Fine {n},2026-03-02 {n:02}:00,2026-03-02 {n:02}:30,," for n in range(20)]
    rows += ["Late,2062-03-02 01:00,2062-03-02 02:00,,", "Slip,2026-03-03 01:00,,DiskFul,nsa"]
    text = "\n".join(["title,start,end,rules,host", *rows])
    page = upload(app, text, step="preview")
    assert page.index("<td>Late") < page.index("<td>Slip") < page.index("<td>Fine 0")
    printed = cli("import", write("log.csv", text), db=app.config.db).out
    for remark in ("begins in the future", "no rule 'DiskFul'", "host=nsa", "has no end"):
        assert remark in page
        assert remark in " ".join(printed.split())


def test_times_that_look_swapped_are_remarked_on(cli):
    added = cli("incident", "add", start="2026-03-01 14:00", end="13:00")
    assert "it lasts 23h; check that its times are not swapped" in added.err


def test_a_future_end_and_a_far_merge_are_remarked_on(app, cli):
    page = app.client.post("/incidents", data={"title": "A", "start": "23:00", "end": "22:30"})
    assert "lasts 23h30m and ends in the future" in page.text
    ids = app.post(incident(0, 10), incident(16 * 1440, 16 * 1440 + 10))
    assert "15d23h apart" in press(app, "merge", selected=ids).text
    assert "15d23h apart" in cli("incident", "merge", *ids, db=app.config.db).err


@pytest.mark.parametrize(("ended", "open_from", "fired"), [(96, 1, 48), (1, 21, 27)])
def test_a_merge_with_a_report_that_has_no_end_shortens_neither(app, ended, open_from, fired):
    reports = incident(0, 60 * ended), incident(60 * open_from)
    *ids, _ = app.post(*reports, alert(60 * fired, 60 * fired + 30))
    app.patch(ids[0] if fired < ended else ids[1], rules=["R"])
    assert cells(app.report()["R"]) == (1, 0, 0)
    press(app, "merge", selected=ids)
    assert cells(app.report()["R"]) == (1, 0, 0)


def test_an_import_points_out_an_outage_that_is_on_record_under_another_name(app, cli, write):
    app.post(incident(100, 140, title="Cloud stalled", labels={"host": "nas"}))
    others = [incident(103, 143, labels={"host": "pi"}), incident(900, 940)]
    assert "merge" not in cli("import", write("a.json", others), db=app.config.db).out
    log = write("b.json", [incident(103, 143, labels={"host": "nas", "monitor": "cloud"})])
    assert "'Cloud stalled'" in cli("import", log, db=app.config.db).out
    assert "merge" not in cli("import", log, db=app.config.db).out


def test_a_report_with_no_host_is_not_narrowed_by_a_merge(app):
    ids = app.post(incident(100, 130), incident(105, 135, labels={"host": "nas", "kind": "disk"}))
    press(app, "merge", selected=ids)
    assert incident_merges.as_one(incident_merges.parts(app.db, ids[0])).labels == {"kind": "disk"}


def test_maintenance_on_an_instance_covers_an_incident_on_that_host(app):
    app.post(
        event("maintenance", 90, 200, labels={"instance": "nas:9100"}),
        incident(100, 130, id="a", labels={"host": "nas"}),
        alert(101, 130, labels={"instance": "nas:9100"}),
    )
    assert "Left out" in app.client.get("/incident?id=a").text


def test_an_assignment_replaces_not_its_job_until_it_is_undone(app):
    app.post(incident(100, 130, id="a"), alert(101, 130))
    app.send("/api/v1/answers", {"answer": "reject", "rule": "R", "incident": "a"})
    page = app.client.post("/incident?id=a", data={"start": at(100), "end": at(130), "rules": "R"})
    assert cells(app.report()["R"])[0] == 1
    undo(app, page)
    assert cells(app.report()["R"])[0] == 0


def test_an_unknown_address_gives_a_page_whose_links_work(app):
    reply = app.client.get("/rule/Disk/", headers={"accept": "text/html"})
    assert (reply.status_code, 'href="./../../static/style.css"' in reply.text) == (404, True)
    assert "error" in app.client.get("/api/v1/nothing", headers={"accept": "text/html"}).json()


IDS = ("a", "b", "c", "d")
WHICH = st.sampled_from(IDS)
MINUTES = st.integers(0, 300)
STEPS = st.one_of(
    st.tuples(st.just("merge"), WHICH, WHICH),
    st.tuples(st.sampled_from(["split", "close"]), WHICH, st.none()),
    st.tuples(st.just("dismissed"), WHICH, st.booleans()),
    st.tuples(st.sampled_from(["start", "end"]), WHICH, MINUTES),
    st.tuples(st.just("rules"), WHICH, st.lists(st.sampled_from("RST"), unique=True)),
    st.tuples(
        st.just("labels"),
        WHICH,
        st.dictionaries(st.sampled_from(["host", "instance", "kind"]), st.sampled_from(["x", "y"])),
    ),
)


def whole(reports):
    one = incident_merges.as_one(reports)
    return {"start": one.start, "end": one.end, "labels": one.labels, "rules": set(one.rules)}


@given(steps=st.lists(STEPS, max_size=10))
def test_no_edit_merge_split_or_dismissal_loses_what_was_said(tmp_path_factory, steps):
    with Database.open(str(tmp_path_factory.mktemp("said") / "a.db")) as db:
        reported = [
            incident(60 * n, 60 * n + 30 if n else None, id=name, title=name, notes=f"on {name}")
            | {"labels": {"host": name} if n < 3 else {}, "rules": ["R"] if n % 2 else []}
            for n, name in enumerate(IDS)
        ]
        with db.write() as tx:
            event_edits.add(tx, [parse_report(each, "") for each in reported], "test")
        for word, name, value in steps:
            before = {each: event_edits.find(db, each) for each in IDS}
            parts = incident_merges.parts(db, name)
            try:
                touched = take_step(db, word, parts, value)
            except InputError:
                touched = []
            for each in set(IDS) - {report.id for report in touched}:
                assert event_edits.find(db, each) == before[each]
        for name in IDS:
            assert (event_edits.find(db, name).title, event_edits.find(db, name).notes) == (
                name,
                f"on {name}",
            )


def take_step(db, word, parts, value):
    """Take one step, check that it did just what it says, and return the reports it may change."""
    root, expected = parts[0].id, whole(parts)

    def again():
        return [event_edits.find(db, report.id) for report in parts]

    def edit(function, *arguments):
        with db.write() as tx:
            function(tx, *arguments)

    if word == "merge":
        parts = [*parts, *incident_merges.parts(db, value)]
        edit(incident_merges.merge, [root, value])
        assert [whole([each]) for each in again()] == [whole([each]) for each in parts]
    elif word == "split":
        edit(incident_merges.split, root)
        assert [whole([each]) for each in again()] == [whole([each]) for each in parts]
        assert {each.dismissed for each in again()} == {parts[0].dismissed}
    elif word == "close":
        edit(incident_merges.close, root, T0 + 400 * MINUTE)
        assert None not in [each.end for each in again()]
    else:
        is_time = word in ("start", "end")
        edit(event_edits.correct, root, Correction(**{word: at(value) if is_time else value}))
        if word != "dismissed":
            said = T0 + value * MINUTE if is_time else set(value) if word == "rules" else value
            expected[word] = said
        assert whole(again()) == expected
    return parts


@pytest.mark.parametrize(
    ("before", "typed", "after"),
    [
        ((600, 4920), {"end": "11:00"}, (600, 4980)),
        ((1430, 1560), {"start": "00:10"}, (1450, 1560)),
        ((1470, 1560), {"start": "23:50"}, (1430, 1560)),
        ((1380, 1430), {"end": "08:00"}, (1380, 1920)),
    ],
)
def test_an_edited_time_stays_near_the_one_that_it_replaces(app, before, typed, after):
    app.post(incident(*before, id="a"))
    app.patch("a", **typed)
    assert span(app) == tuple(map(at, after))


def test_an_end_shares_the_offset_of_its_start(app):
    app.post({"start": "2026-03-02T10:00+05:00", "end": "11:00"})
    assert span(app) == ("2026-03-02T05:00:00Z", "2026-03-02T06:00:00Z")


def test_an_abbreviated_zone_is_used_or_refused_by_name(app):
    assert "'EST'" in upload(app, "title,start,End (EST)\nA,2026-03-03 00:30,2026-03-03 00:50")
    upload(app, "title,Start (CET),End (CET)\nA,2026-03-03 00:30,2026-03-03 00:50")
    assert span(app) == ("2026-03-02T23:30:00Z", "2026-03-02T23:50:00Z")
