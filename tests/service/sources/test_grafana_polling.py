"""Reading Grafana's rules and past alerts from its API, which is a mock after its documentation."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from tests.support import servers
from tests.support.data import T0, at, by_rule, incident, rule, rule_file, samples, spans
from tests.support.grafana import above, export, query

A = query("temp")


@pytest.fixture
def server(tmp_path):
    temp = [40] * 20 + [90] * 10 + [75] * 10 + [40] * 80
    series = {"up": samples([1] * 120), 'temp{host="nas"}': samples(temp)}
    flags = ["--query.lookback-delta=30s"]
    with servers.prometheus(tmp_path / "p", series, flags=flags) as process:
        yield process


def test_rules_and_past_firings_come_from_its_api(cli, server, monkeypatch):
    text = "Hot {alertname=Hot, grafana_folder=Home, host=nas, note=a, b} - A=90"
    states = [
        (19, "Pending"),
        (20, "Alerting"),
        (25, "Recovering"),
        (26, "Alerting"),
        (30, "Normal (Updated)"),
        (99, "Alerting"),
        (130, "Normal"),
    ]

    def grafana(path, params, _):
        if path.endswith("export"):
            return 200, export(A, above("A", 80))
        listed = (
            {"id": n, "time": T0 + n * MINUTE, "newState": state, "text": text}
            for n, state in states
        )
        return 200, [
            a
            for a in listed
            if params["type"] == "alert" and int(params["from"]) <= a["time"] <= clock.now()
        ]

    with servers.mock_server(grafana) as (url, _):
        for minute in (100, 105, 120, 140):
            monkeypatch.setattr(clock, "now", lambda minute=minute: T0 + minute * MINUTE)
            cli("poll", grafana=url, prometheus=server.url)
        replayed = by_rule(cli("replay", grafana=url, prometheus=server.url, format="json").json)
    report = cli("report", "--alerts", format="json").json
    (entry,) = report["rules"]
    assert report["inferred"] and spans(entry) == [(at(20), at(30)), (at(99), at(130))]
    assert entry["alerts"][0]["labels"]["note"] == "a, b" and entry["notes"] == []
    assert spans(replayed["Hot"]) == [(at(20), at(30))]


@pytest.mark.parametrize(("still_read", "lost"), [("grafana", "Busy"), ("prometheus", "Hot")])
def test_reading_one_program_says_nothing_of_the_others_rules(
    cli, write, make_app, tmp_path, monkeypatch, still_read, lost
):
    def grafana(path, *_):
        return 200, export(A, above("A", 80)) if path.endswith("export") else []

    def poll(minute, **sources):
        monkeypatch.setattr(clock, "now", lambda: T0 + minute * MINUTE)
        cli("poll", **sources)

    rules = rule_file(rule("load > 5", "Busy"))
    with (
        servers.mock_server(grafana) as (url, _),
        servers.prometheus(tmp_path / "p", {"up": samples([1] * 1000)}, rules=rules) as server,
    ):
        sources = {"grafana": url, "prometheus": server.url}
        poll(100, **sources)
        poll(1000, **{still_read: sources[still_read]})
        cli("import", write("e.json", [incident(500, 560)]))

        text = " ".join(cli("report").out.split())
        assert f"the alerts of {lost} were not read from" in text
        assert "caught at least 0 of 1 incident" in text and "no catch is known" in text
        entries = by_rule(cli("report", "--no-infer", format="json").json)
        misses = {name: entry["events"]["fn"] for name, entry in entries.items()}
        assert misses == {"Busy": 1, "Hot": 1} | {lost: 0}
        app = make_app(scoring={"infer": "off"})
        app.now = clock.now()
        assert app.metric("average_partial", window="7d") == 1

        poll(1000, **sources)
        text = cli("report").out
        assert "a gap" in text and "were not read" not in text


def test_history_from_loki_a_deleted_rule_and_a_route_that_is_gone(cli, monkeypatch):
    title = "CPU {env=prod} high"
    text = f"{title} {{alertname={title}, host=nas}} - A=90"
    states = {10: "Alerting", 20: "Normal", 30: "Alerting"}
    exports = {
        100: (200, export(A, above("A", 80), title=title)),
        110: (404, {"message": "Not found"}),
        120: (404, b""),
    }

    def grafana(path, params, _):
        if path.endswith("export"):
            return exports[(clock.now() - T0) // MINUTE]
        listed = [
            {"id": 0, "time": T0 + n * MINUTE, "newState": s, "text": text}
            for n, s in states.items()
        ]
        return 200, listed if params["type"] == "alert" else []

    with servers.mock_server(grafana) as (url, _):
        for minute in exports:
            monkeypatch.setattr(clock, "now", lambda minute=minute: T0 + minute * MINUTE)
            cli("poll", grafana=url)
    entry = by_rule(cli("report", "--alerts", format="json").json)[title]
    assert spans(entry) == [(at(10), at(20)), (at(30), at(120))]
