"""Confirming and rejecting, by command, API and page."""

import re

import pytest

from alertscore.core.times import DAY, MINUTE
from alertscore.service import clock
from tests.support.data import T0, alert, at, by_rule, cells, metrics_csv, rule, rule_file
from tests.support.inferring import WEEKS, chatter, on, outage


@pytest.fixture
def inferring(app, monkeypatch):
    app.now = T0 + WEEKS * MINUTE
    monkeypatch.setattr(clock, "now", lambda: app.now)
    app.post(
        outage(1000, 1060), on("nas", 1001, 1060, "Down"), on("pi", 5000, 5030, "Down"), *chatter()
    )
    assert (
        "Turn inference on" in app.client.get("/").text
        and not app.report()["R"]["finding"]["inferred"]
    )
    app.client.post("/answer", data={"answer": "confirm", "id": "inference"})
    return app


def suggestions(app):
    return app.send("/api/v1/suggestions", None, "GET")["suggestions"]


def test_a_suggestion_is_answered_once_and_can_be_taken_back(inferring, cli):
    app, db = inferring, inferring.config.db
    (asked,) = suggestions(app)
    assert "Down fired. Was this real?" in app.client.get("/review").text
    assert app.metric("suggested_incidents") == 1
    for _ in range(2):
        app.send("/api/v1/answers", {"answer": "confirm", "id": asked["id"]})
    assert [e["labels"] for e in app.events(type="incident")] == [{"host": "nas"}, {"host": "pi"}]
    assert (cells(app.report()["Down"]), suggestions(app)) == ((2, 0, 0), [])
    assert "other way" in cli("reject", asked["id"], db=db, status=2).err
    cli("confirm", asked["id"], undo=True, db=db)
    cli("reject", asked["id"], db=db)
    assert (cells(app.report()["Down"]), len(app.events(type="incident"))) == ((1, 1, 0), 1)


def test_the_answers_before_a_mistyped_id_are_shown(inferring, cli):
    ran = cli("reject", "inference", "nosuchid", db=inferring.config.db, status=2)
    assert "Inference is off" in ran.out and "nosuchid" in ran.err


def test_the_command_lists_each_question_with_its_id(inferring, cli):
    (asked,) = suggestions(inferring)
    listed = " ".join(cli("incident", "suggest", db=inferring.config.db).out.split())
    assert asked["id"] in listed and "Down fired" in listed and "R noisy" in listed


def test_answers_show_at_once_and_survive_an_export(inferring, cli):
    app, db = inferring, inferring.config.db
    assert app.metric("finding", rule="R", window="30d", kind="noisy") == 1
    cli("reject", rule="R", db=db)
    app.client.post("/answer", data={"answer": "confirm", "rule": "R", "incident": "i1000"})
    assert app.metric("finding", rule="R", window="30d", kind="too little evidence") == 1
    assert app.metric("confusion_events", rule="R", window="30d", cell="fn") == 1
    assert "You rejected this" in app.client.get("/rule?name=R").text
    for form in ("csv", "yaml"):
        cli("export", f"all.{form}", db=db)
        cli("import", f"all.{form}", db=f"{form}.db")
        assert by_rule(cli("report", db=f"{form}.db", format="json").json) == app.report()


def test_an_alerts_role_is_confirmed_or_rejected_as_its_verdict(inferring, cli):
    first, second = inferring.events(rule="R")[:2]
    cli("confirm", first["id"], db=inferring.config.db)
    cli("reject", second["id"], db=inferring.config.db)
    found = inferring.report(rule="R")["R"]["alerts"][:2]
    assert [(a["verdict"], a["inferred"]) for a in found] == [("noise", False), ("real", False)]


def test_an_incidents_timeline_is_the_same_everywhere(inferring, cli):
    summary = inferring.send("/api/v1/timelines/i1000", None, "GET")["summary"]
    assert summary == "caught by Down (1m after)"
    for words in (("report",), ("incident", "list")):
        assert summary in cli(*words, db=inferring.config.db).out
    assert summary.capitalize()[:9] + " Down" in inferring.client.get("/incident?id=i1000").text


def test_unknown_is_not_zero(make_app, cli):
    app = make_app()
    app.post(*(alert(n, n + 1) for n in range(10, 1200, 100)))
    page = re.sub(r"<[^>]+>", " ", app.client.get("/rule?name=R").text)
    assert "its alerts are not judged yet" in page and "rightly silent" not in page
    assert re.search(r"R +12 +– +– +– ", cli("report", at=at(1440)).out)


def test_maintenance_recurs_by_the_users_clock(make_app, cli, monkeypatch):
    """The first of March is a Sunday, and Vienna's clocks go forward on the 29th."""
    app, week = make_app(), 7 * 1440
    app.now = T0 + 40 * DAY
    monkeypatch.setattr(clock, "now", lambda: app.now)
    app.post(
        *(
            alert(n, n + 1)
            for n in (170, 190, week + 410, week + 430, 5 * week + 130, 5 * week + 410)
        )
    )
    flags = {"start": "Sunday 04:00", "end": "08:00", "every": "1w", "timezone": "Europe/Vienna"}
    assert "leaves out 3 alerts" in cli("maintenance", "add", **flags).err
    found = app.report(rule="R", window="90d")["R"]["alerts"]
    assert [a["outcome"] == "left_out" for a in found] == [False, True, True, False, True, False]
    assert "never stop" in cli("maintenance", "add", every="1w", status=2).err


def test_a_new_incident_recounts_only_the_rules_near_it(inferring):
    board = inferring.service.scoreboard
    before = board.refresh().rules
    inferring.post(outage(5000, 5030, "pi"))
    after = board.refresh().rules
    assert after["R"].findings is before["R"].findings
    assert after["Down"].scores["30d"].events.tp == 2


def test_a_candidate_is_held_to_the_live_rules_incidents(make_app, cli, write):
    app = make_app(scoring={"infer": "on"})
    app.post(outage(100, 130, "a"), outage(400, 430, "a"), on("a", 100, 130))
    values = [0] * 100 + [9] * 30 + [0] * 270 + [6] * 30 + [0] * 200 + [6] * 5 + [0] * 65

    def replay(expr):
        files = (
            write("r.yml", rule_file(rule(expr))),
            "--metrics",
            write("m.csv", metrics_csv({"a": values})),
        )
        return cli("replay", *files, infer=True, format="json").json["rules"][0]

    assert cells(replay("x > 99")) == (0, 0, 1)
    wider = replay("x > 5")
    assert (cells(wider), [i["id"] for i in wider["gained"]]) == ((1, 1, 0), ["i400"])


def test_yes_to_an_outage_under_way_ends_with_its_alerts(inferring):
    app = inferring
    firing = {"labels": {"alertname": "Gone", "instance": "vps"}, "startsAt": at(WEEKS - 90)}
    app.send("/api/v2/alerts", [firing | {"endsAt": at(WEEKS + 4)}])
    asked = suggestions(app)[0]
    app.send("/api/v1/answers", {"answer": "confirm", "id": asked["id"]})
    assert app.events(type="incident")[-1]["end"] is None
    app.now += 3 * MINUTE
    app.send("/api/v2/alerts", [firing | {"endsAt": at(WEEKS + 2)}])
    assert app.events(type="incident")[-1]["end"] == at(WEEKS + 2)


def test_a_mistaken_no_can_be_taken_back_later_on_the_page(inferring):
    (asked,) = suggestions(inferring)
    inferring.send("/api/v1/answers", {"answer": "reject", "id": asked["id"]})
    page = inferring.client.get("/review").text.partition("Your answers")[2]
    (name,) = re.findall(r'name="id" value="([^"]+)"', page)
    inferring.client.post("/answer", data={"answer": "undo", "id": name})
    assert suggestions(inferring) == [asked]


def test_inference_that_is_on_for_one_rule_asks_its_questions(make_app):
    app = make_app(rules={"Down": {"infer": "on"}})
    app.now = T0 + WEEKS * MINUTE
    app.post(
        outage(1000, 1060), on("nas", 1001, 1060, "Down"), on("pi", 5000, 5030, "Down"), *chatter()
    )
    assert [asked["rules"] for asked in suggestions(app)] == [["Down"]]
    assert not app.report()["R"]["finding"]["inferred"]


def test_incidents_that_alerts_suggested_are_no_proof_of_coverage(app, cli, monkeypatch):
    app.now = T0 + WEEKS * MINUTE
    monkeypatch.setattr(clock, "now", lambda: app.now)
    app.post(on("pi", 5000, 5030, "Down"))
    cli("confirm", "inference", db=app.config.db)
    cli("confirm", suggestions(app)[0]["id"], db=app.config.db)
    assert app.metric("coverage_ratio", window="30d") is None
    assert "caught 1 of 1" not in cli("report", db=app.config.db).out
    assert "cannot show a miss" in app.client.get("/").text
    app.post(outage(1000, 1060))
    assert app.metric("coverage_ratio", window="30d") == 0.5
    assert "caught 1 of 2" in cli("report", db=app.config.db).out


def test_no_rule_is_blamed_for_the_noise_while_most_alerts_are_unjudged(app, cli, monkeypatch):
    app.now = T0 + WEEKS * MINUTE
    monkeypatch.setattr(clock, "now", lambda: app.now)
    app.post(on("pi", 5000, 5030, "Down", verdict="noise"), *chatter())
    text = cli("report", "--infer", db=app.config.db).out
    assert "Nobody has judged 40 alerts yet, from R." in text and "% of the false" not in text
    assert "Noise from" not in app.client.get("/").text


@pytest.mark.parametrize("count", [10, 5])  # five are many for two weeks, and few for six
def test_a_replay_of_the_past_is_not_swayed_by_the_quiet_months_since(
    cli, write, monkeypatch, count
):
    bursts = [1000 + 1900 * n for n in range(count)]
    values = [0] * (14 * 1440)
    for first in bursts:
        values[first : first + 5] = [9] * 5
    events = [
        outage(100, 130, "other"),
        *(alert(first, first + 5, labels={"instance": "a"}) for first in bursts),
    ]
    cli("import", write("events.json", events))
    files = write("r.yml", rule_file(rule("x > 5"))), "--metrics"
    files += (write("m.csv", metrics_csv({"a": values})),)
    for days in (14, 300):
        monkeypatch.setattr(clock, "now", lambda days=days: T0 + days * DAY)
        (replayed,) = cli("replay", *files, infer=True, format="json").json["rules"]
        assert cells(replayed) == (0, count, 0)
        flags = {"rule": "R", "extra_for": "1m", "at": at(14 * 1440), "window": "14d"}
        (tried,) = cli("what-if", infer=True, format="json", **flags).json["rules"]
        assert cells(tried) == (0, count, 0)
