"""A group's query offset makes its alerts later, and no server's API tells of it."""

import json
import time

import pytest

from alertscore.core.rules.rule import Ruler
from alertscore.core.times import MINUTE
from alertscore.service import clock
from alertscore.service.config_sources import parse_config
from alertscore.service.formats.rules.loaded_rules import decode_rules
from alertscore.service.formats.rules.rule_files import rules_in
from alertscore.service.history.prometheus import PrometheusHistory
from tests.support import servers
from tests.support.data import T0, at, by_rule, incident, rule, rule_file, samples, spans

RULES = [rule("load > 5", "Busy"), rule("load > 50", "Never")]
RANGE = {"start": at(0), "end": at(300)}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It ran the group with an offset of 20m, which versions before 2.53 cannot load."""
    series = {
        "up": samples([1] * 300),
        "load": samples([1] * 150 + [9] * 30 + [1] * 120),
        'ALERTS{alertname="Busy",alertstate="firing"}': samples([1] * 30, 150),
        'ALERTS_FOR_STATE{alertname="Busy"}': samples([T0 // 1000 + 60 * 170] * 30, 150),
    }
    monkeypatch.setattr(clock, "now", lambda: T0 + 300 * MINUTE)
    with servers.prometheus(tmp_path / "p", series, rules=rule_file(*RULES)) as server:
        yield server


def test_the_loaded_rules_are_replayed_with_the_offset_that_their_alerts_show(
    server, cli, write, monkeypatch
):
    cli("incident", "add", "load", start=at(150), end=at(200), rule="Busy")
    flags = {"prometheus": server.url, "baseline": "loaded", **RANGE}

    def gate(offset, status):
        rules = write("rules.yml", rule_file(*RULES, query_offset=offset))
        return cli("replay", rules, no_regressions=True, status=status, **flags).out

    # The server has loaded its rules since that alert, so the offset may have gone.
    assert "later" in gate("20m", status=1)
    monkeypatch.setattr(PrometheusHistory, "last_reload", lambda _: T0)
    gate("20m", status=0)
    assert "later" in gate("35m", status=1)
    replayed = cli("replay", prometheus=server.url, format="json", **RANGE).json
    assert spans(by_rule(replayed)["Busy"]) == [(at(170), at(200))]


def test_learning_an_offset_is_no_edit_of_the_rule(server, make_app):
    app = make_app(prometheus=server.url)
    app.now = T0 + 300 * MINUTE
    app.run("alerts-series", "scoring")
    known = app.service.scoreboard.card.inputs.rules
    for name in ("Busy", "Never"):
        assert [v.rules[0].query_offset for v in known[name].versions] == [20 * MINUTE]


def test_a_name_in_two_groups_gives_neither_its_offset():
    listed = '{"rules": [{"name": "R", "query": "x"}]}'
    body = f'{{"status": "success", "data": {{"groups": [{listed}, {listed}]}}}}'
    assert [each.query_offset for each in decode_rules(body.encode(), {"R": MINUTE})] == [0, 0]


def test_prometheus_says_when_it_loaded_its_rules(server):
    with PrometheusHistory(parse_config({"prometheus": server.url}).prometheus) as history:
        assert history.last_reload() == pytest.approx(time.time() * 1000, abs=10 * MINUTE)


def test_a_more_sensitive_rule_passes_untested_against_the_loaded_rules(
    server, cli, write, monkeypatch
):
    monkeypatch.setattr(PrometheusHistory, "last_reload", lambda _: T0)
    cli("incident", "add", "load", start=at(150), end=at(200), rule="Busy")
    rules = rule_file(RULES[0], rule("load > 40", "Never"), query_offset="20m")
    cli("replay", write("rules.yml", rules), prometheus=server.url, no_regressions=True, **RANGE)


@pytest.mark.parametrize(("delay", "status"), [("30s", 0), ("20m", 1)])
def test_the_gate_sees_vmalerts_delay(cli, write, delay, status):
    load = "timestamp,load\n" + "".join(
        f"{t},{v}\n" for t, v in samples([1] * 50 + [9] * 30 + [1] * 50)
    )
    result = cli(
        "replay",
        write("new.yml", rule_file(RULES[0], eval_delay=delay)),
        baseline=write("old.yml", rule_file(RULES[0], eval_delay="10s")),
        metrics=write("load.csv", load),
        incidents=write("incidents.json", json.dumps([incident(50, 80)])),
        no_regressions=True,
        status=status,
    )
    assert ("later" in result.out) == bool(status)


def test_vmalerts_delay_is_read_from_its_api_as_from_its_file(tmp_path, write):
    if servers.prometheus_generation() < 3:
        pytest.skip("needs the newer programs; Debian 12's vmalert has no eval_delay")
    text = rule_file(RULES[0], interval="2m", eval_delay="5m30s")
    port = servers.free_port()
    flags = (
        f"-rule={write('rules.yml', text)} -datasource.url=http://127.0.0.1:{port} "
        f"-notifier.blackhole -httpListenAddr=127.0.0.1:{port}"
    )
    command = [servers.program("vmalert"), *flags.split()]
    with servers.Process(tmp_path, command, port, "/health") as vmalert:
        (loaded,) = decode_rules(vmalert.get("/api/v1/rules").content, {"Busy": 0})
    (written,) = rules_in("rules.yml", text)
    assert loaded.query_offset == written.query_offset == 5 * MINUTE


@pytest.mark.parametrize(
    ("limit", "group", "status"),
    [
        (50, {"interval": "1m", "query_offset": "2m"}, 0),
        (49, {"interval": "1m"}, 0),
        (50, {"interval": "1m", "query_offset": "1h"}, 1),
        (49, {"interval": "1m", "query_offset": "1h"}, 1),
        (50, {}, 1),
        (49, {}, 1),
    ],
)
def test_a_setting_that_one_side_leaves_open_hides_no_delay(
    tmp_path, monkeypatch, cli, write, limit, group, status
):
    """The rule has never fired, and without an interval it runs every half hour."""

    def rules(second, **settings):
        groups = [{"name": "a", "interval": "1m", "rules": [RULES[0]]}]
        return json.dumps({"groups": [*groups, {"name": "b", **settings, "rules": [second]}]})

    load = samples([1] * 150 + [9] * 30 + [1] * 1320)
    series = {"up": samples([1] * 1500), "load": load, "temp": samples([30] * 1500)}
    config = {"global": {"evaluation_interval": "30m"}}
    monkeypatch.setattr(clock, "now", lambda: T0 + 1500 * MINUTE)
    cli("incident", "add", "load", start=at(150), end=at(180), rule="Busy")
    loaded = rules(rule("temp > 50", "Hot", "5m"), interval="1m")
    with servers.prometheus(tmp_path / "p", series, config, loaded) as server:
        file = write("rules.yml", rules(rule(f"temp > {limit}", "Hot", "5m"), **group))
        result = cli("replay", file, prometheus=server.url, no_regressions=True, status=status)
    assert ("--baseline FILE" in result.err) == (group.get("query_offset") == "1h")


@pytest.mark.parametrize(("is_reloaded", "is_same"), [(True, True), (False, False)])
def test_an_offset_that_was_shown_before_a_reload_makes_no_edit(
    server, cli, write, monkeypatch, is_reloaded, is_same
):
    monkeypatch.setattr(PrometheusHistory, "last_reload", lambda _: T0 + is_reloaded * 250 * MINUTE)
    rules = write("rules.yml", rule_file(*RULES, query_offset="2m"))
    result = cli("replay", rules, prometheus=server.url, baseline="loaded", **RANGE)
    assert ("No difference from the baseline: Busy" in result.out) == is_same


def test_an_interval_that_cannot_be_compared_is_named(tmp_path, cli, write, monkeypatch):
    series = {"up": samples([1] * 300), "load": samples([1] * 300)}
    rules = write("rules.yml", rule_file(*RULES))
    with servers.prometheus(
        tmp_path / "p", series, rules=rule_file(*RULES, interval="30s")
    ) as server:
        flags = {"prometheus": server.url, "baseline": "loaded", **RANGE}
        assert "sets no interval" not in cli("replay", rules, **flags).err
        monkeypatch.setattr(PrometheusHistory, "ruler", lambda _: Ruler())  # as behind a proxy
        assert "sets no interval for Busy" in cli("replay", rules, **flags).err
