"""Only a series' habits are removed, and whatever goes beyond them still fires."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from alertscore.service import clock
from alertscore.service.config import Config
from alertscore.service.web.advice import _command
from tests.support import servers
from tests.support.data import alert, at, incident, rule
from tests.support.worlds import DAYS, FIRE, bursts, nightly, series

CPU = [rule("cpu > 80")]
ONE_RULE = """\
groups:
  - name: g
    interval: 5m
    rules:
      # Mine.
      - alert: R
        expr: cpu > 80
        annotations:
          summary: "{{ $labels.instance }} is over 80%"
"""
CALM = {"cpu@pi": series(), "cpu@pve": series()}


def new_exprs(result):
    (change,) = result.json["changes"]
    return [" ".join(each["expr"].split()) for each in change["new"]]


def test_with_no_log_a_habit_goes_and_what_passes_it_in_level_or_length_still_fires(advise, fired):
    result = advise(CPU, {"cpu@nas": series(*bursts(88, (15, 20)))}, [], "--write")
    # Prometheus 3 leaves out the sample at a range's very start, so there a burst fills 20m.
    window = "30m" if servers.prometheus_generation() >= 3 else "20m"
    assert new_exprs(result) == [f"avg_over_time(cpu[{window}]) > 80 or cpu > 90"]
    assert result.json["headline"].startswith("The patch removes 100% of all firings.")
    assert result.json["false_alarms"] == {"before": None, "after": None}
    next_week = series((1000, 20, 88), (2000, 10, 99), (3000, 180, 88), (4000, 20, 89))
    assert [start for _, start, _ in fired({"cpu@nas": next_week})] == [at(2000), at(3020)]


def test_hours_of_the_habits_level_with_a_dip_now_and_then_still_fire(advise, fired):
    advise(CPU, {"cpu@nas": series(*bursts(97, (15, 20)))}, [], "--write")
    dipping = [(3000 + n * 25, 20, 97) for n in range(15)]
    assert fired({"cpu@nas": series(*dipping)})


def test_only_the_series_with_the_habit_gets_a_copy_where_another_needs_the_rule(advise, fired):
    brief = series((5000, 10, 88))
    metrics = {"cpu@nas": series(*bursts(88, (15, 20))), "cpu@pi": brief, "cpu@pve": series()}
    main, copy = new_exprs(advise(CPU, metrics, [], "--write"))
    assert main == 'cpu{instance!="nas"} > 80' and copy.count('cpu{instance="nas"}') == 2
    burst = series((1000, 20, 88))
    hosts = {"cpu@nas": burst, "cpu@pi": burst, "cpu@new": burst}
    assert sorted(host for host, _, _ in fired(hosts)) == ["new", "pi"]


def test_a_routine_is_left_out_for_its_series_and_hours_but_not_at_full_force(advise, fired):
    result = advise(CPU, {"cpu@nas": series(*nightly(88)), **CALM}, [], "--write")
    assert new_exprs(result)[1] == (
        'cpu{instance="nas"} > 80 unless on () (hour() >= 2 and hour() < 4) '
        'or cpu{instance="nas"} > 90'
    )
    usual, at_full_force, at_noon = (120, 70, 88), (1440 + 130, 30, 99), (5 * 1440 + 720, 70, 88)
    nas = series(usual, at_full_force, at_noon)
    assert [
        (host, start) for host, start, _ in fired({"cpu@nas": nas, "cpu@pi": series(usual)})
    ] == [
        ("pi", at(120)),
        ("nas", at(at_full_force[0])),
        ("nas", at(at_noon[0])),
    ]


def test_the_hours_leave_room_for_the_machines_change_of_clocks(advise, monkeypatch):
    monkeypatch.setattr(clock, "zone_name", lambda: "Europe/Vienna")
    metrics = {"cpu@nas": series(*nightly(88)), **CALM}
    assert "hour() >= 1 and hour() < 4" in new_exprs(advise(CPU, metrics, []))[1]


def test_the_hours_leave_room_for_the_change_of_clocks(advise):
    metrics = {"cpu@nas": series(*nightly(88)), **CALM}
    assert (
        "hour() >= 1 and hour() < 4"
        in new_exprs(advise(CPU, metrics, [], timezone="Europe/Vienna"))[1]
    )


def test_a_rule_that_was_loosened_is_asked_about_and_then_starts_from_its_original(advise):
    advise(ONE_RULE, {"cpu@nas": series(*nightly(88)), **CALM}, [], "--write")
    moved = {"cpu@nas": series(*nightly(88), *nightly(88, minute=600)), **CALM}
    asked = advise(None, moved, []).json
    assert not asked["changes"] and "loosened before" in asked["not_applied"][0]["caveat"]
    today = len(nightly(88, minute=600))  # the original rule has twice as many
    assert f"removes {today} of {today} firings" in asked["not_applied"][0]["offer"]
    main, copy = new_exprs(advise(None, moved, [], "--write", also="R"))
    assert main == 'cpu{instance!="nas"} > 80' and "hour() >= 10" in copy
    text = Path("r.yml").read_text()
    assert (text.count("alert: R"), text.count("Loosened on"), text.count("The copy")) == (2, 1, 1)


@pytest.mark.parametrize("habit", [nightly(88), bursts(88, (5,)), bursts(88, (120, 150), count=30)])
def test_an_edit_whose_habit_has_gone_is_taken_back_to_the_letter(advise, habit):
    advise(ONE_RULE, {"cpu@nas": series(*habit), **CALM}, [], "--write")
    assert "Loosened on" in Path("r.yml").read_text()
    (change,) = advise(None, {"cpu@nas": series(), **CALM}, [], "--write").json["changes"]
    assert change["finding"] == "outdated" and Path("r.yml").read_text() == ONE_RULE


def test_a_series_that_has_gone_is_no_longer_named(advise):
    nas = series(*nightly(88))
    advise(ONE_RULE, {"cpu@nas": nas, "cpu@old": nas, **CALM}, [], "--write")
    assert 'instance!~"nas|old"' in Path("r.yml").read_text()
    advise(None, {"cpu@nas": nas, **CALM}, [], "--write")
    assert "old" not in Path("r.yml").read_text() and "Loosened on" in Path("r.yml").read_text()


def test_a_number_that_the_summary_repeats_is_updated(advise):
    advise(ONE_RULE, {"cpu@nas": series(*bursts(88, (120, 150), count=30))}, [], "--write")
    assert "expr: cpu > 90" in (text := Path("r.yml").read_text()) and "is over 90%" in text


def test_one_noisy_target_of_a_rule_with_or_gets_the_copy(advise):
    metrics = {"cpu@nas": series(), "io@nas": series(*nightly(88)), "io@pi": series()}
    main, copy = new_exprs(advise([rule("cpu > 90 or io > 80")], metrics, []))
    assert main == 'cpu{instance!="nas"} > 90 or io{instance!="nas"} > 80'
    assert copy.startswith('cpu{instance="nas"} > 90 or io{instance="nas"} > 80 unless on ()')


def test_like_bursts_spread_thinly_over_a_fleet_are_one_habit(advise):
    spread = bursts(88, (5, 10), count=40)
    fleet = {f"cpu@h{n}": series(*spread[n::20], seed=n) for n in range(20)}
    fleet["cpu@h0"] = series((9000, 120, 99))
    result = advise(CPU, fleet, [])
    assert len(new_exprs(result)) == 1 and result.json["firings"]["after"] == 1


def test_a_rule_with_no_level_can_only_wait_longer(advise):
    limits = {f"limit@{host}": series(level=80) for host in ("nas", "pi", "pve")}
    metrics = {"cpu@nas": series(*bursts(88, (5, 10))), **CALM, **limits}
    (change,) = advise([rule("cpu > limit")], metrics, []).json["changes"]
    assert change["firings"]["after"] == 0 and change["new"][0]["for"] == "10m"


def test_the_blips_of_a_failure_go_but_its_lasting_breach_is_told_in_ten_minutes(advise, fired):
    down = np.where(series(*bursts(0, (5,))) == 0, 0, 1)
    assert new_exprs(advise([rule("ok == 0")], {"ok@nas": down}, [], "--write")) == [
        "avg_over_time(ok[15m]) < 0.5"
    ]
    ((_, start, _),) = fired({"ok@nas": np.where(series((3000, 60, 0)) == 0, 0, 1)})
    assert start <= at(3010)


@pytest.mark.parametrize(
    ("expr", "severity"),
    [("cpu > 80", "critical"), ("oom_kills > 80", "warning"), ("cpu == 88", "info")],
)
def test_a_failure_that_recurs_is_a_question_and_goes_only_on_request(advise, expr, severity):
    rules = [rule(expr, labels={"severity": severity})]
    metrics = {f"{expr.split()[0]}@nas": series(*nightly(88))}
    asked = advise(rules, metrics, []).json
    assert (
        not asked["changes"]
        and "even if it recurs. Is it expected?" in asked["not_applied"][0]["caveat"]
    )
    assert advise(rules, metrics, [], also="R").json["firings"]["after"] == 0


def test_the_bolder_edit_stands_beside_the_safe_one_with_its_price(advise):
    metrics = {"cpu@nas": series(*bursts(88, (5, 10, 25)), (9000, 240, 88))}
    (change,) = advise(CPU, metrics).json["changes"]
    assert change["firings"]["after"] > 1
    assert re.fullmatch(
        r"set `for: 30m` \(removes \d+ of \d+ firings, and delays 1 firing of an incident by 30m\)",
        change["bolder"]["offer"],
    )
    bolder = advise(CPU, metrics, also="R").json
    assert (
        bolder["firings"]["after"] == 1
        and "With the changes that you asked for, it is not safe" in bolder["headline"]
    )


@pytest.mark.parametrize(("finding", "habit"), [("noisy", bursts(88)), ("routine", nightly(88))])
def test_a_rule_is_not_changed_for_a_finding_that_the_user_rejected(
    advise, cli, write, finding, habit
):
    metrics = {"cpu@nas": series(*habit)}
    cli("import", write("log.json", [FIRE, alert(10, 20)]))
    assert advise(CPU, metrics, []).json["changes"]
    cli("confirm", "inference")
    cli("reject", rule="R", finding=finding)
    assert not advise(CPU, metrics, []).json["changes"]


@pytest.mark.parametrize(("unseen", "left"), [([], 0), ([(9000, 40, 99)], 1)])
def test_only_the_firings_that_the_user_confirmed_as_noise_may_go(advise, cli, write, unseen, left):
    scattered = [(day * 1440 + 300 + day * 170, 10, 88) for day in (1, 2, 3, 4, 5)]
    metrics = {"cpu@nas": series(*scattered), "cpu@pi": series(*unseen)}
    live = [alert(start, start + 10, labels={"instance": "nas"}) for start, _, _ in scattered]
    cli("import", write("log.json", live))
    assert not advise(CPU, metrics, []).json["changes"]
    cli("confirm", "inference")
    cli("confirm", rule="R", finding="noisy")
    assert advise(CPU, metrics, []).json["firings"] == {"before": 5 + left, "after": left}


def test_a_confirmed_finding_does_not_silence_what_a_late_log_may_mean(advise, cli, write, fired):
    firings = [(day * 1440 + 300 + day * 170, 10, 88) for day in (1, 2, 3, 4)] + [(9000, 25, 99)]
    metrics = {"cpu@nas": series(*firings)}
    live = [
        alert(start, start + length, labels={"instance": "nas"}) for start, length, _ in firings
    ]
    cli("import", write("log.json", [*live, incident(9100, 9160, labels={"host": "nas"})]))
    cli("confirm", "inference")
    cli("confirm", rule="R", finding="noisy")
    advise(CPU, metrics, [], "--write")
    assert len(fired(metrics)) == 1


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


@pytest.mark.parametrize(("start", "is_kept"), [(9005, True), (9045, False)])
def test_a_habits_firing_near_an_uncaught_incident_is_kept_unless_by_chance(
    advise, fired, start, is_kept
):
    metrics = {"cpu@nas": series(*bursts(90, (5, 10, 15)), (9000, 15, 90))}
    advise(CPU, metrics, [incident(start, start + 15, labels={"host": "nas"})], "--write")
    assert any(at(9000) <= began <= at(9010) for _, began, _ in fired(metrics)) == is_kept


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
    assert real["start"] <= fired(metrics)[0][1] < real["end"]


def test_an_incident_older_than_the_history_holds_its_hosts_rules_back(advise):
    def old(host):
        return incident(-3000, -2900, title="Last month", labels={"host": host})

    metrics = {"cpu@nas": series(*bursts(90)), **CALM}
    held = advise(CPU, metrics, [old("nas")]).json
    assert not held["changes"] and "Last month" in held["not_applied"][0]["caveat"]
    assert "holds back 1 change; pass --start" in held["headline"]
    released = advise(CPU, metrics, [old("nas")], start=at(0)).json
    assert released["changes"] and "could not be checked against 1" in released["headline"]
    elsewhere = advise(CPU, metrics, [old("pi")]).json
    assert (
        elsewhere["changes"]
        and "It could not be checked against 1 recorded incident" in elsewhere["headline"]
    )


def test_the_last_check_takes_out_a_change_that_loses_a_firing(advise, monkeypatch):
    # The search is made blind to what must be kept, so that only the check of the patch is left.
    monkeypatch.setattr("alertscore.core.search.sweep.MAX_DELAY", DAYS * 86_400_000)
    metrics = {"cpu@nas": series(*bursts(88, (30, 40)), (9000, 240, 88))}
    result = advise(CPU, metrics, [], "--write").json
    assert not result["changes"] and "lost or delayed" in result["not_applied"][0]["caveat"]
    assert "avg_over_time" not in Path("r.yml").read_text()


def test_a_rule_that_reads_its_own_alerts_is_neither_changed_nor_passed(advise, cli, write):
    expr = 'cpu > 80 or (cpu > 70 and on (instance) ALERTS{alertname="R"})'
    result = advise([rule(expr)], {"cpu@nas": series(*bursts(90), (9000, 120, 99))}).json
    assert not result["changes"] and "own ALERTS" in result["not_applied"][0]["caveat"]
    stricter = write("new.yml", Path("r.yml").read_text().replace("> 80", "> 95"))
    files = {"baseline": "r.yml", "metrics": "m.csv", "incidents": "i.json"}
    assert "own ALERTS" in cli("replay", stricter, "--no-regressions", status=1, **files).out


def test_the_pages_command_keeps_an_older_incidents_host_out_of_the_patch(advise):
    metrics = {"cpu@nas": series(), "cpu@pi": series(*bursts(90))}
    older = [incident(-3000, -2900, labels={"host": "nas"})]
    advice = advise(CPU, metrics, older).json
    words = shlex.split(_command(Config(), advice))
    times = [
        f"{flag}={words[words.index(flag) + 1]}" for flag in ("--start", "--end") if flag in words
    ]
    assert 'instance="pi"' in advice["diff"].replace("\\", "")
    assert advise(CPU, metrics, older, *times).json["diff"] == advice["diff"]


def test_an_old_incident_that_limits_an_edit_to_other_hosts_is_named(advise):
    metrics = {
        "cpu@nas": series(*nightly(88)),
        "cpu@pi": series(*bursts(88, seed=3)),
        "cpu@pve": series((5000, 10, 88)),
    }
    found = advise(CPU, metrics, [incident(-3000, -2900, labels={"host": "nas"})]).json
    assert found["changes"] and f"limits 1 change; pass --start {at(0)}" in found["headline"]
