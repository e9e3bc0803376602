"""Only a series' habits are removed, and whatever goes beyond them still fires."""

from pathlib import Path

import pytest

from tests.support.data import alert, at, incident, rule
from tests.support.worlds import DAYS, FIRE, bursts, nightly, series

CPU = [rule("cpu > 80")]
CALM = {"cpu@pi": series(), "cpu@pve": series()}


def new_expr(result):
    (change,) = result.json["changes"]
    return " ".join(change["new"][0]["expr"].split())


def test_with_no_log_a_habit_goes_and_what_passes_it_in_level_or_length_still_fires(advise, fired):
    result = advise(CPU, {"cpu@nas": series(*bursts(88, (15, 20)))}, [], "--write")
    assert new_expr(result) == "cpu > 90 or min_over_time(cpu[25m]) > 80"
    assert result.json["headline"].startswith("Removes 100% of all firings.")
    assert result.json["false_alarms"] == {"before": None, "after": None}
    next_week = series((1000, 20, 88), (2000, 10, 99), (3000, 180, 88), (4000, 20, 89))
    assert [start[:13] for _, start, _ in fired({"cpu@nas": next_week})] == [
        at(2000)[:13],
        at(3020)[:13],
    ]


def test_only_the_series_with_the_habit_is_touched(advise, fired):
    result = advise(CPU, {"cpu@nas": series(*bursts(88, (15, 20))), **CALM}, [], "--write")
    assert (
        'values up to 90 on `instance="nas"` for under 25m'
        in result.json["changes"][0]["remarks"][0]
    )
    burst = series((1000, 20, 88))
    hosts = {"cpu@nas": burst, "cpu@pi": burst, "cpu@new": burst}
    assert sorted(host for host, _, _ in fired(hosts)) == ["new", "pi"]


def test_a_routine_is_left_out_for_its_series_and_hours_and_cuts_no_outage_short(advise, fired):
    result = advise(CPU, {"cpu@nas": series(*nightly(88)), **CALM}, [], "--write")
    assert "hour() >= 0 and hour() < 4" in new_expr(result)
    backup_after_the_clocks_change, running = (1440 + 180, 70, 88), (3 * 1440 - 60, 400, 88)
    at_noon = (5 * 1440 + 720, 70, 88)
    nas = series(backup_after_the_clocks_change, running, at_noon)
    assert fired({"cpu@nas": nas, "cpu@pi": series((120, 70, 88))}) == [
        ("pi", at(120), at(190)),
        ("nas", at(running[0]), at(running[0] + 400)),
        ("nas", at(at_noon[0]), at(at_noon[0] + 70)),
    ]


def test_a_routine_that_has_moved_gets_its_exclusion_replaced(advise):
    advise(CPU, {"cpu@nas": series(*nightly(88)), **CALM}, [], "--write")
    moved = advise(None, {"cpu@nas": series(*nightly(88, minute=600)), **CALM}, [])
    assert new_expr(moved).count("unless") == 1 and "hour() >= 8" in new_expr(moved)


def test_each_side_of_an_or_has_its_own_habit(advise):
    metrics = {"cpu@nas": series(), "io@nas": series(*nightly(88)), "io@pi": series()}
    expr = new_expr(advise([rule("cpu > 90 or io > 80")], metrics, []))
    assert expr.startswith('cpu > 90 or io > 80 unless ( io{instance="nas"} <= 90 and')


@pytest.mark.parametrize("expr", ["cpu > limit", "cpu == 88"])
def test_a_rule_with_no_level_has_habits_too(advise, expr):
    limits = {f"limit@{host}": series(level=80) for host in ("nas", "pi", "pve")}
    metrics = {"cpu@nas": series(*bursts(88, (15, 20))), **CALM, **limits}
    (change,) = advise([rule(expr)], metrics, []).json["changes"]
    assert change["firings"]["after"] == 0 and 'instance="nas"' in change["new"][0]["expr"]


def test_a_long_firing_is_kept_offered_as_an_outage_and_never_delayed_twice(advise, fired):
    metrics = {"cpu@nas": series(*bursts(88, (5, 10, 30)), (9000, 240, 88))}
    result = advise(CPU, metrics, [], "--write").json
    assert [outage["start"] for outage in result["possible_outages"]] == [at(9000)]
    assert any(at(9000) <= start <= at(9010) for _, start, _ in fired(metrics))
    assert result["changes"] and not advise(None, metrics, []).json["changes"]


def test_two_outages_do_not_vouch_for_each_other(advise):
    outages = (3100, 60, 99), (9000, 60, 99)
    result = advise(CPU, {"cpu@nas": series(*bursts(85), *outages)}, []).json
    assert result["firings"]["after"] == len(result["possible_outages"]) == 2


def test_a_few_scattered_firings_are_no_habit(advise):
    few = [(day * 1440 + minute, 10, 90) for day, minute in enumerate((100, 1300, 500, 900, 300))]
    assert not advise(CPU, {"cpu@nas": series(*few)}, []).json["changes"]


def test_a_firing_near_an_uncaught_incident_is_kept_since_logs_are_late(advise, fired):
    metrics = {"cpu@nas": series(*bursts(90), (9000, 15, 90))}
    advise(CPU, metrics, [incident(9045, 9060, labels={"host": "nas"})], "--write")
    assert any(at(9000) <= start <= at(9010) for _, start, _ in fired(metrics))


def test_a_critical_keeps_the_spike_that_opened_an_incident(advise, fired):
    pair = [
        rule("cpu > 80", hold="15m", labels={"severity": "warning"}),
        rule("cpu > 95", labels={"severity": "critical"}),
    ]
    metrics = {"cpu@nas": series(*bursts(97), (9000, 120, 85), (9000, 10, 97))}
    advise(pair, metrics, [FIRE], "--write")
    assert len([start for _, start, _ in fired(metrics) if at(9000) <= start <= at(9020)]) == 2


def test_an_alert_that_the_user_called_real_is_kept(advise, cli, write, fired):
    minute, length, _ = min(bursts(90))
    real = alert(minute // 5 * 5, minute + length, labels={"instance": "nas"}, verdict="real")
    cli("import", write("verdicts.json", [real]))
    metrics = {"cpu@nas": series(*bursts(90))}
    advise(CPU, metrics, [], "--write")
    assert fired(metrics)[0][1] == real["start"]


def test_an_incident_older_than_the_history_holds_its_hosts_rules_back(advise):
    def old(host):
        return incident(-3000, -2900, title="Last month", labels={"host": host})

    metrics = {"cpu@nas": series(*bursts(90)), **CALM}
    held = advise(CPU, metrics, [old("nas")]).json
    assert not held["changes"] and "Last month" in held["not_applied"][0]["caveat"]
    elsewhere = advise(CPU, metrics, [old("pi")]).json
    assert elsewhere["changes"] and "Not checked on 1 logged incident" in elsewhere["headline"]


def test_the_last_check_takes_out_a_change_that_loses_a_firing(advise, monkeypatch):
    # The planner is made blind to what must be kept, so that only the check of the patch is left.
    monkeypatch.setattr("alertscore.core.advice.planning.MAX_DELAY", DAYS * 86_400_000)
    monkeypatch.setattr("alertscore.service.advice.remedies.noise.MAX_DELAY", DAYS * 86_400_000)
    metrics = {"cpu@nas": series(*bursts(88, (30, 40)), (9000, 240, 88))}
    result = advise(CPU, metrics, [], "--write").json
    assert not result["changes"] and "lost or delayed" in result["not_applied"][0]["caveat"]
    assert "min_over_time" not in Path("r.yml").read_text()


def test_a_rule_that_reads_its_own_alerts_is_neither_changed_nor_passed(advise, cli, write):
    expr = 'cpu > 80 or (cpu > 70 and on (instance) ALERTS{alertname="R"})'
    result = advise([rule(expr)], {"cpu@nas": series(*bursts(90), (9000, 120, 99))}).json
    assert not result["changes"] and "own ALERTS" in result["not_applied"][0]["caveat"]
    stricter = write("new.yml", Path("r.yml").read_text().replace("> 80", "> 95"))
    files = {"baseline": "r.yml", "metrics": "m.csv", "incidents": "i.json"}
    assert "own ALERTS" in cli("replay", stricter, "--no-regressions", status=1, **files).out
