"""Drills on a small generated server: which rule notices a failure, and who is told."""

import re

import pytest

from alertscore.core.drills import heuristics
from tests.support import servers
from tests.support.data import T0, at, incident, rule, rule_file, samples
from tests.support.two_hosts import DOWN, HOSTS, LENGTH, LOW, SITE, SITE_DOWN, routes


def test_one_failure_is_shown_with_each_subject_and_its_rule(cli, server):
    lines = cli("drill", prometheus=server.url, failure="probe_failing").out.splitlines()
    (row,) = (line for line in lines if "blog.example" in line)
    assert row.split()[-4:-1] == ["noticed", "SiteDown", "4m"]  # the next scrape, and its `for`


@pytest.mark.parametrize(
    ("expr", "cause"),
    [
        ("temp > 80", "unread"),
        ('node_memory_MemAvailable_bytes{instance="pi:9100"} < 100', "selector"),
        ("node_memory_MemAvailable_bytes < 0", "threshold"),
        ("node_memory_MemAvailable_bytes < 900", "already_firing"),
        (LOW, None),
    ],
)
def test_each_hole_has_its_cause(drill, expr, cause):
    nas, _ = drill(rule(expr), failure="memory_exhausted")
    assert (nas["cause"], nas["rules"], nas["receivers"]) == (cause, [] if cause else ["R"], None)


def test_a_rule_that_needs_the_series_misses_its_going_and_absent_does_not(drill):
    _, node = drill(DOWN, failure="job_gone")
    assert (node["cause"], node["blind"]) == ("vanished", ["HostDown"])
    _, node = drill(rule('absent(up{job="node"})'), failure="job_gone")
    assert node["rules"] == ["R"]


@pytest.mark.parametrize(
    "expr", ["predict_linear(free[1h], 2 * 3600) < 0", "max_over_time(free[30m]) < 950"]
)
def test_the_last_trend_of_a_series_that_ends_notices_nothing(cli, write, tmp_path, expr):
    falling = [1000] * (LENGTH - 22) + list(range(940, 500, -20))
    series = {f"up{HOSTS[0]}": samples([1] * LENGTH), f"free{HOSTS[0]}": samples(falling)}
    file = write("rules.yml", rule_file(rule(expr, hold="5m")))
    with servers.prometheus(tmp_path / "p", series) as own:
        flags = {"prometheus": own.url, "failure": "job_gone", "format": "json"}
        (node,) = cli("drill", file, start=at(LENGTH - 61), **flags).json["drills"]
    assert (node["outcome"], node["rules"]) == ("unnoticed", [])


def test_a_typo_is_told_in_the_servers_words_and_advice_leads_with_it(cli, write, server):
    file = write("rules.yml", rule_file(DOWN, rule("temp >> 80", "Typo")))
    _, typo = cli("drill", file, prometheus=server.url, format="json").json["rules"]
    assert typo["outcome"] == "unknown" and "parse error" in typo["detail"]
    opening = cli("advise", file, prometheus=server.url).out.split("\n\n")[0]
    assert re.search("not valid PromQL\nTypo: .*parse error", opening)


def test_a_long_for_is_slow_and_not_blind(drill):
    (site,) = drill(SITE_DOWN | {"for": "12h"}, failure="probe_failing")
    assert (site["outcome"], site["after_seconds"]) == ("slow", 12 * 3600 + 60)


def test_a_rule_on_a_whole_job_sees_the_other_targets(drill):
    half = 'avg by (job) (up{job="node"}) {}'
    for comparison, expected in (("== 0.5", ["R"]), ("== 0", [])):
        results = drill(rule(half.replace("{}", comparison)), failure="target_down")
        assert results[-1]["rules"] == expected


def test_recorded_series_come_from_the_changed_samples(drill):
    recordings = [
        {"record": "host:free", "expr": "sum by (instance) (node_memory_MemAvailable_bytes)"},
        {"record": "all:free", "expr": "sum(host:free)"},
    ]
    nas, _ = drill(
        *recordings, rule("max_over_time(all:free[10m]) == 800"), failure="memory_exhausted"
    )
    assert nas["rules"] == ["R"]


def test_alerts_are_those_of_the_drill(drill):
    after_down = rule('ALERTS{alertname="HostDown"}', "Escalate", "30m")
    assert drill(after_down, DOWN, failure="target_down")[-1]["rules"] == ["HostDown", "Escalate"]


@pytest.mark.parametrize("hours", ["hour() >= 6", "hour() < 6"])
def test_hours_that_a_rule_leaves_out_are_drilled(drill, hours):
    usual, worst = drill(rule(f"probe_success == 0 and on() {hours}"), failure="probe_failing")
    expected = "00:00 and 06:00" if ">" in hours else "06:00 and 00:00"
    assert usual["rules"] == ["R"] and usual["after_seconds"] <= 60
    assert (worst["rules"], worst["cause"], worst["hours"]) == (
        [],
        "hours",
        f"between {expected} UTC",
    )


def test_who_is_told_and_why_nobody_is(drill, write):
    def told(config):
        results = drill(SITE_DOWN, failure="probe_failing", alertmanager=write("am.yml", config))
        return [(each["receivers"], each["cause"], each["hours"]) for each in results]

    muted = {"mute_time_intervals": ["night"]}
    assert told(routes()) == [(["phone"], None, None)]
    assert told(routes({"receiver": "no"})) == [([], "unrouted", None)]
    assert told(routes({"group_wait": "6h"})) == [([], "too_late", None)]
    assert told(routes(muted)) == [([], "muted", None)]
    for start, end in (("01:00", "05:00"), ("09:00", "13:00")):  # the second holds the onset
        night = [{"times": [{"start_time": start, "end_time": end}]}]
        assert told(routes(muted, intervals=night)) == [
            (["phone"], None, None),
            ([], "muted", f"between {start} and {end} UTC"),
        ]


def test_an_alert_that_already_fires_inhibits_that_of_a_drill(drill, write):
    inhibition = {"source_matchers": ["alertname=R"], "target_matchers": ["alertname=SiteDown"]}
    am = write("am.yml", routes() | {"inhibit_rules": [inhibition]})
    for source, cause in (
        ("vector(1)", "inhibited"),
        ("temp > 0", "inhibited"),
        ("temp < 0", None),
    ):
        (site,) = drill(SITE_DOWN, rule(source), failure="probe_failing", alertmanager=am)
        assert site["cause"] == cause


def test_an_alert_that_fires_on_one_host_still_inhibits_while_another_fails(drill, write):
    inhibition = {"source_matchers": ["alertname=R"], "target_matchers": ["alertname=HostDown"]}
    am = write("am.yml", routes() | {"inhibit_rules": [inhibition]})
    results = drill(DOWN, rule("temp > 0"), failure="target_down", alertmanager=am)
    assert [each["cause"] for each in results if each["rules"]] == ["inhibited", "inhibited"]


@pytest.mark.parametrize(
    ("name", "expr", "is_heartbeat"),
    [
        ("Watchdog", "count(up) > 0", True),
        ("Watchdog", "up > 5", False),
        ("Heartbeat", "up > 5", False),
    ],
)
def test_only_a_heartbeat_that_fires_tells_of_the_death_of_prometheus(
    cli, write, tmp_path, name, expr, is_heartbeat
):
    file = write("rules.yml", rule_file(rule(expr, name)))
    series = {'up{job="prometheus",instance="p"}': samples([1] * LENGTH)}
    with servers.prometheus(tmp_path / "p", series) as alone:
        flags = {"prometheus": alone.url, "failure": "target_down", "format": "json"}
        (result,) = cli("drill", file, **flags).json["drills"]
    assert result["cause"] == (None if is_heartbeat else "no_heartbeat")


@pytest.mark.parametrize("command", ["drill", "advise"])
def test_a_server_that_is_not_a_minute_old_can_have_inhibitions(cli, write, tmp_path, command):
    inhibition = {"source_matchers": ["alertname=R"], "target_matchers": ["alertname=HostDown"]}
    am = write("am.yml", routes() | {"inhibit_rules": [inhibition]})
    file = write("rules.yml", rule_file(DOWN, rule("temp > 0")))
    scrapes = [(T0 // 1000 + LENGTH * 60 - ago, 1) for ago in range(50, 0, -5)]
    series = {f"{name}{HOSTS[0]}": scrapes for name in ("up", "temp")}
    with servers.prometheus(tmp_path / "p", series) as young:
        found = cli(command, file, prometheus=young.url, alertmanager=am, format="json").json
    assert [each["outcome"] for each in found["rules"]] == ["fired", "fired"]
    assert not [each for each in found["alerting"] if "inhibited" in each["summary"]]


def test_a_rule_that_cannot_be_replayed_leaves_its_drills_unknown(drill):
    (site,) = drill(SITE_DOWN | {"labels": {"v": "{{ $value }}"}}, failure="probe_failing")
    assert (site["outcome"], site["hole"]) == ("unknown", None)


def test_what_cannot_be_run_is_not_called_a_hole(drill, monkeypatch):
    monkeypatch.setattr(heuristics, "MOST_SAMPLES", 10)
    (site,) = drill(SITE_DOWN, failure="probe_failing")
    assert (site["outcome"], site["hole"], site["unjudged"]) == ("unknown", None, ["SiteDown"])


def test_among_many_one_stands_for_those_that_the_rules_cannot_tell_apart(drill, monkeypatch):
    monkeypatch.setattr(heuristics, "MOST_DRILLS", 3)
    assert [each["stands_for"] for each in drill(rule(LOW), failure="memory_exhausted")] == [2]
    one_host = rule('node_memory_MemAvailable_bytes{instance="pi:9100"} < 100')
    assert [each["rules"] for each in drill(one_host, failure="memory_exhausted")] == [[], ["R"]]


def test_a_past_incident_is_moved_and_shortened(drill, write):
    log = write("log.json", [incident(200, 240, title="Fire", labels={"host": "nas"})])
    hot = rule('temp{instance="nas:9100"} > 80', "Hot", "30m")
    results = drill(hot, rule("temp > 200"), failure="past_incident", incidents=log)
    assert [(each["subject"]["variant"], each["rules"]) for each in results] == [
        ("again", ["Hot"]),
        ("for half as long", []),
        ("elsewhere", []),
    ]


def test_users_add_failures_and_are_told_of_their_slips(drill, cli, write, server):
    own = "- failure: fire\n  subjects: temp\n  changes:\n    - {series: temp, to: 99, over: 5m}\n"
    results = drill(rule("temp > 80"), failure="fire", failures=write("own.yml", own))
    assert [each["rules"] for each in results] == [["R"], ["R"]]
    slips = {
        own.replace("to:", "too:"): "too",
        own.replace("to: 99", "to: 9, add: 1"): "exactly one",
        own.replace("series: temp", "series: temp > 1"): "not a selector",
        own.replace("subjects: temp", "subjects: sum("): "line 1",
        own.replace("series: temp", "series: tmep"): "nothing matches",
        own + "  by: [instnace]\n": "instance",
        own + "  title: $host burns\n": "host",
        own + "  rule: {alert: Warm, expr: 'temp >'}\n": "line 1",
        own.replace("to: 99, over: 5m", "age_multiple: 1e308"): "age_multiple",
        "just words": "expected a list of failures",
    }
    for text, named in slips.items():
        assert (
            named
            in cli("drill", prometheus=server.url, failures=write("own.yml", text), status=2).err
        )
    nowhere = write("own.yml", own.replace("subjects: temp", "subjects: tmep"))
    assert "fire was not simulated" in cli("drill", prometheus=server.url, failures=nowhere).out
    assert "is not the id of a hole" in cli("reject", "hole-job_gone-vanishd", status=2).err
    assert "disk_full" in cli("drill", prometheus=server.url, failure="disk_ful", status=2).err


def test_without_the_program_the_rest_works_and_says_so(cli, write, server, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "no failure was simulated" in cli("advise", prometheus=server.url).out
    assert "needs the program `prometheus`" in cli("drill", prometheus=server.url, status=2).err


def test_a_rule_that_fails_on_duplicate_series_is_an_error(cli, write, server):
    file = write("rules.yml", rule_file(rule("temp * on () group_left () up > 80", "Joined")))
    result = cli("drill", file, prometheus=server.url, status=2)
    assert "Joined: it fails to evaluate" in result.out and "No hole is open" not in result.out


def test_what_the_calm_stretch_raises_too_is_unknown_and_no_hole(cli, write, tmp_path):
    probes = samples([1] * 6 + [0] * 6 + [1] * 6)
    series = {f"up{SITE}": samples([1] * 18), f"probe_success{SITE}": probes}
    file = write("rules.yml", rule_file(SITE_DOWN))
    with servers.prometheus(tmp_path / "p", series) as short:
        flags = {"prometheus": short.url, "format": "json"}
        (site,) = cli("drill", file, failure="probe_failing", **flags).json["drills"]
        advice = cli("advise", file, **flags).json
    assert site["outcome"] in ("unknown", "noticed") and site["hole"] is None
    assert "ProbeFailing" not in [each["rule"] for each in advice["not_applied"]]


def test_the_death_of_alerting_is_told_only_by_a_routed_heartbeat(cli, write, tmp_path):
    jobs = {"prometheus": 9090, "alertmanager": 9093}
    series = {f'up{{job="{j}",instance="nas:{p}"}}': samples([1] * LENGTH) for j, p in jobs.items()}
    beat, down = rule("vector(1)", "Watchdog"), rule("up == 0", "Down")
    to_nobody = {"matchers": ["alertname=Watchdog"], "receiver": "no"}
    with servers.prometheus(tmp_path / "p", series) as own:

        def run(command, rules, config, **flags):
            files = write("rules.yml", rule_file(*rules)), write("am.yml", config)
            flags |= {"prometheus": own.url, "alertmanager": files[1], "format": "json"}
            return cli(command, files[0], **flags).json

        told = run("drill", [beat, down], routes(), failure="target_down")
        untold = run("drill", [beat, down], routes(to_nobody), failure="target_down")
        advice = run("advise", [rule("up > 5")], routes())
    assert [(each["rules"], each["receivers"]) for each in told["drills"]] == [
        (["Watchdog"], ["phone"])
    ] * 2
    assert [each["cause"] for each in untold["drills"]] == ["no_heartbeat"] * 2
    assert "ExporterDown" not in [
        each["rule"] for each in advice["changes"] + advice["not_applied"]
    ]
    assert "vector(1)" in advice["alerting"][0]["yaml"]
