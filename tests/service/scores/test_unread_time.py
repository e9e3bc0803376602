"""The time since a server's alerts were last read is unknown, and not quiet."""

import json

import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from alertscore.service.store import checkpoints, listening
from tests.support import servers
from tests.support.data import T0, at, by_rule, cells, rule, rule_file, samples
from tests.support.inferring import DAY_, on, outage

LAST_READ, NOW = 7 * DAY_, 14 * DAY_
OUTAGES = [outage(2000, 2060), outage(15_000, 15_060)]
HOT_MINUTES = {*range(2000, 2060), *range(15_000, 15_060), *range(17_000, 17_060)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    firing = [1 if minute in HOT_MINUTES else None for minute in range(NOW)]
    series = {
        'temp{instance="nas:9100"}': samples([90 if fires else 40 for fires in firing]),
        'ALERTS{alertname="Hot",alertstate="firing",instance="nas:9100"}': samples(firing),
    }
    rules = rule_file(rule("temp > 80", "Hot"))
    with servers.prometheus(tmp_path_factory.mktemp("prometheus"), series, rules=rules) as server:
        yield server


@pytest.fixture
def app(server, make_app, monkeypatch):
    """A store that was last read a week ago, and has an outage from before and one from since."""
    app = make_app(prometheus=server.url)
    monkeypatch.setattr(clock, "now", lambda: app.now)
    app.now = T0 + LAST_READ * MINUTE
    app.run("alerts-series")
    app.now = T0 + NOW * MINUTE
    app.post(*OUTAGES)
    return app


def test_an_unread_outage_is_not_called_uncaught(app, cli):
    text = cli("report", db=app.config.db).out
    assert "Your rules caught 1 of 1 incident." in text
    assert "its alerts have not been read" in text and "nothing caught it" not in text
    assert f"alerts were last read at {at(LAST_READ)}" in text
    assert "nothing caught it" not in app.client.get("/incidents").text

    app.run("alerts-series")
    text = cli("report", db=app.config.db).out
    assert "Your rules caught 2 of 2 incidents." in text and "last read" not in text


def test_an_unread_outage_is_no_miss_without_inference(app):
    assert cells(app.report(infer=False)["Hot"]) == (1, 0, 0)


def test_windows_end_where_the_alerts_do(app, cli):
    assert app.metric("confusion_events", rule="Hot", window="7d", cell="tp") == 1
    assert cells(app.report(window="7d")["Hot"]) == (1, 0, 0)
    for page in ("/", "/rule?name=Hot"):
        assert "were last read at" in app.client.get(page).text
    tried = cli("what-if", rule="Hot", extra_for="5m", window="7d", db=app.config.db, format="json")
    assert cells(by_rule(json.loads(tried.out))["Hot"]) == (1, 0, 0)
    assert app.metric("last_scoring_timestamp_seconds") == (T0 + LAST_READ * MINUTE) / 1000
    assert "No alerts have been read since" in cli("digest", db=app.config.db).out


def test_a_replay_does_not_take_unread_time_for_silence(app, cli, server):
    def replayed():
        flags = {"prometheus": server.url, "db": app.config.db, "start": at(0), "end": at(NOW)}
        entry = by_rule(json.loads(cli("replay", format="json", **flags).out))["Hot"]
        return entry["events"]["tp"], entry["outcomes"]["false"], entry["outcomes"]["unreviewed"]

    assert replayed() == (2, 0, 1)
    app.run("alerts-series")
    assert replayed() == (2, 0, 1)


def test_a_quiet_server_that_is_being_read_stays_up_to_date(app):
    for minute in range(NOW, NOW + 180, 10):
        app.now = T0 + minute * MINUTE
        app.run("alerts-series")
        assert app.service.scoreboard.scorer().unread_since is None


def test_later_alerts_from_another_source_show_that_it_took_over(app):
    app.post(on("nas", 15_000, 15_060, "Hot"))
    app.post(outage(12_000, 12_060), outage(19_000, 19_060))
    assert cells(app.report(infer=False)["Hot"]) == (2, 0, 1)  # not the outage before that alert


@pytest.mark.parametrize(
    "value", ["[1]", '{"until": "noon"}', f'{{"until": {10**24}, "at": {10**24}, "stretches": []}}']
)
@pytest.mark.parametrize(
    "name",
    ["alerts-series server", listening.FIRST_HEARD, listening.LISTENING, *listening.CONTACTS],
)
def test_an_import_refuses_a_reading_with_no_time(cli, write, name, value):
    entry = {"type": "checkpoint", "name": name, "value": value}
    assert "is damaged" in cli("import", write("e.json", [entry]), status=2).err


@pytest.mark.parametrize("steady", ["up", "other"])  # pushed samples come with no `up`
@pytest.mark.parametrize("has_expired", [True, False])
def test_a_hole_in_the_samples_is_unknown_only_if_they_expired(
    tmp_path, make_app, cli, monkeypatch, has_expired, steady
):
    def history(*spans):
        minutes = [1 if any(minute in span for span in spans) else None for minute in range(NOW)]
        firing = [up if minute in HOT_MINUTES else None for minute, up in enumerate(minutes)]
        name = 'ALERTS{alertname="Hot",alertstate="firing",instance="nas:9100"}'
        return {steady: samples(minutes), name: samples(firing)}

    early, late = range(LAST_READ), range(12 * DAY_, NOW)
    rules = rule_file(rule("temp > 80", "Hot"))
    app = make_app()
    monkeypatch.setattr(clock, "now", lambda: app.now)
    with servers.prometheus(tmp_path / "then", history(early), rules=rules) as server:
        app.now = T0 + LAST_READ * MINUTE
        cli("poll", prometheus=server.url, db=app.config.db)
        state = checkpoints.get(app.db, checkpoints.PROMETHEUS_READING + server.url)

    kept = history(late) if has_expired else history(early, late)
    with servers.prometheus(tmp_path / "now", kept, rules=rules) as server:
        with app.db.write() as tx:  # it is the same server, on another port
            checkpoints.put(tx, checkpoints.PROMETHEUS_READING + server.url, state)
        app.now = T0 + NOW * MINUTE
        app.post(*OUTAGES)
        for _ in range(2):
            cli("poll", prometheus=server.url, db=app.config.db)

    text = cli("report", db=app.config.db).out
    assert f"Your rules caught 1 of {1 if has_expired else 2} incident" in text
    assert ("left out: its alerts were not read" in text) == has_expired
    assert ("alerts were not read from" in text) == has_expired
    entry = app.report(infer=False)["Hot"]
    assert cells(entry) == (1, 0, 0 if has_expired else 1)
    unknown_days = 0 if steady == "up" else 1  # without `up`, the record begins at the first alert
    assert round(sum(entry["time"].values()) / 86400) == (9 if has_expired else 14) - unknown_days
    assert app.client.get("/incidents").text.count("badge fn") == (not has_expired)


def reading(name, first, last, *expired):
    def millis(minute):
        return T0 + minute * MINUTE

    state = {"from": millis(first), "until": millis(last)}
    state["expired"] = [[millis(start), millis(end)] for start, end in expired]
    return {"type": "checkpoint", "name": f"alerts-series {name}", "value": json.dumps(state)}


WITH_HOLE = reading("a", 0, NOW, (5000, 12_200))


@pytest.fixture
def stored(cli, write, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: T0 + NOW * MINUTE)
    known = {"type": "rule", "rule": "R", "loaded": True, "since": at(0)}
    return lambda *events: cli("import", write("e.json", [known, *events]))


@pytest.mark.parametrize(
    ("events", "began", "missed", "days"),
    [
        ([WITH_HOLE], 8000, 0, 9),
        ([WITH_HOLE], 4990, 0, 9),  # its first minutes were read, and its alert may have come later
        ([WITH_HOLE], 4000, 1, 9),
        ([WITH_HOLE, reading("replica", 0, NOW)], 8000, 1, 14),
        ([reading("old address", 0, 5000), reading("new address", 12_200, NOW)], 8000, 0, 9),
        ([WITH_HOLE, on("pi", 12_100, 12_102)], 8000, 0, 9),
    ],
)
def test_only_the_time_that_no_reading_covers_is_left_out(stored, cli, events, began, missed, days):
    stored(*events, outage(began, began + 60))
    (entry,) = cli("report", "--no-infer", format="json").json["rules"]
    assert entry["events"]["fn"] == missed
    assert round(sum(entry["time"].values()) / 86400) == days


def test_rates_and_counts_leave_out_unread_time(stored, cli):
    alerts = [on("pi", start, start + 5) for start in range(12_300, NOW, 1100)]
    stored(WITH_HOLE, outage(100, 160), *alerts)
    assert "outside incidents in 9 days" in " ".join(cli("report", rule="R").out.split())
    assert "8 alerts this week." in cli("digest").out  # and nothing of last week
    assert "alerts were not read from" in cli("check").out
    tried = cli("what-if", rule="R", extra_for="1m", format="json").json["rules"][0]
    assert round(sum(tried["time"].values()) / 86400) == 9


def test_a_replay_decides_for_itself_in_a_hole(stored, cli, server):
    known = {"type": "rule", "rule": "Hot", "loaded": True, "since": at(0)}
    stored(known, reading("a", 0, NOW, (14_000, 18_000)), *OUTAGES, on("nas", 2000, 2060, "Hot"))
    flags = {"prometheus": server.url, "start": at(0), "end": at(NOW), "format": "json"}
    assert by_rule(cli("replay", **flags).json)["Hot"]["events"]["tp"] == 2


def test_a_quiet_week_of_a_server_without_up_is_not_taken_for_expired(app):
    for minute in (14_000, NOW):
        app.now = T0 + minute * MINUTE
        app.run("alerts-series")
    assert app.service.scoreboard.scorer().unread.of_any == ()


def test_a_server_that_refuses_the_search_for_its_samples_is_still_read(
    tmp_path, cli, monkeypatch, caplog
):
    series = {f'temp{{n="{n}"}}': samples([40] * DAY_, start=2 * DAY_) for n in range(3)}
    flags = ["--query.max-samples=500"]
    with servers.prometheus(tmp_path / "p", series, flags=flags) as server:
        for minute in (DAY_, 3 * DAY_):
            monkeypatch.setattr(clock, "now", lambda minute=minute: T0 + minute * MINUTE)
            cli("poll", prometheus=server.url)
    assert "cannot tell whether samples expired" in caplog.text
    assert "last read" not in cli("report").out


def test_grafanas_alerts_show_its_rules_where_they_cannot_be_read(stored, cli):
    of_grafana = reading("", 0, 5000) | {"name": checkpoints.GRAFANA_READING}
    fired = on("nas", 100, 160, "G", source="grafana")
    stored(reading("a", 0, NOW), of_grafana, fired, outage(8000, 8060))
    entries = by_rule(cli("report", "--no-infer", format="json").json)
    assert (entries["R"]["events"]["fn"], entries["G"]["events"]["fn"]) == (1, 0)
