"""Drills on a small generated server, from the commands and from the service."""

import re
from pathlib import Path

import pytest

from alertscore.core.drills import heuristics
from alertscore.core.times import MINUTE
from alertscore.service import clock
from alertscore.service.drills.drill_report import in_groups
from tests.support import servers
from tests.support.data import T0, at, incident, rule, rule_file, samples

LENGTH = 600
HOSTS = [f'{{job="node",instance="{host}:9100"}}' for host in ("nas", "pi")]
SITE = '{job="blackbox",instance="https://blog.example"}'
SERIES = {
    **{f"up{target}": samples([1] * LENGTH) for target in (*HOSTS, SITE)},
    **{f"node_memory_MemAvailable_bytes{host}": samples([800] * LENGTH) for host in HOSTS},
    **{f"node_memory_MemTotal_bytes{host}": samples([1000] * LENGTH) for host in HOSTS},
    f"temp{HOSTS[0]}": samples([95 if 200 <= n < 240 else 40 for n in range(LENGTH)]),
    f"temp{HOSTS[1]}": samples([40] * LENGTH),
    f"probe_success{SITE}": samples([1] * LENGTH),
}
DOWN = rule('up{job="node"} == 0', "HostDown", "2m")
SITE_DOWN = rule("probe_success == 0", "SiteDown", "3m")
LOW = "node_memory_MemAvailable_bytes < 100"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    loaded = rule_file(DOWN, SITE_DOWN, rule("temp > 200", "Melting"))
    with servers.prometheus(tmp_path_factory.mktemp("p"), SERIES, rules=loaded) as process:
        yield process


@pytest.fixture(autouse=True)
def _later(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: T0 + LENGTH * MINUTE)


@pytest.fixture
def drill(cli, write, server):
    def run(*rules, **flags):
        file = write("rules.yml", rule_file(*rules))
        return cli("drill", file, prometheus=server.url, format="json", **flags).json["drills"]

    return run


def routes(*children, intervals=()):
    return {
        "route": {"receiver": "phone", "routes": list(children)},
        "receivers": [{"name": "phone", "webhook_configs": [{"url": "http://x"}]}, {"name": "no"}],
        "time_intervals": [{"name": "night", "time_intervals": list(intervals) or [{}]}],
    }


def test_a_url_is_enough_and_a_hole_is_rejected_once(cli, server):
    text = cli("drill", prometheus=server.url).out
    assert "simulated failures" in text and not Path("alertscore.db").exists()
    assert (
        "1. If the blackbox exporter dies, nothing fires, and SiteDown can no longer fire." in text
    )
    # The second is an id as earlier releases stored them.
    for hole in (re.search(r"hole-target_down-\w+", text)[0], "hole-target_down-blackbox-selector"):
        cli("reject", hole)
        assert "blackbox exporter" not in cli("drill", prometheus=server.url).out
        cli("reject", hole, "--undo")
        assert "blackbox exporter" in cli("drill", prometheus=server.url).out


def test_one_failure_is_shown_with_each_subject_and_its_rule(cli, server):
    lines = cli("drill", prometheus=server.url, failure="probe_failing").out.splitlines()
    (row,) = (line for line in lines if "blog.example" in line)
    assert row.split()[-4:-1] == ["noticed", "SiteDown", "4m"]  # the next scrape, and its `for`


def test_a_mistyped_id_of_a_hole_is_refused(cli, server):
    hole = cli("drill", prometheus=server.url, format="json").json["holes"][0]["id"]
    other = "A" if hole[-3] != "A" else "B"
    for slip in (hole[:-3] + other + hole[-2:], hole.replace("_", ""), hole[:-2], hole[:-4]):
        assert "is not the id of a hole" in cli("reject", slip, status=2).err


def test_the_pages_group_holes_as_the_command_does(cli, write, server):
    words = "drill", write("rules.yml", rule_file(rule("temp > 200"))), f"--prometheus={server.url}"
    holes = cli(*words, format="json").json["holes"]
    numbered = re.findall(r"^\d+\. ", cli(*words).out, re.MULTILINE)
    assert len(in_groups(holes)) == len(numbered) < len(holes)


def test_a_meant_hole_is_its_failure_and_subjects_whatever_the_cause(cli, write, server):
    def holes(expr):
        file = write("rules.yml", rule_file(rule(expr)))
        flags = {"prometheus": server.url, "failure": "memory_exhausted", "format": "json"}
        return cli("drill", file, **flags).json["holes"]

    (of_pi,) = holes('node_memory_MemAvailable_bytes{instance="nas:9100"} < 100')
    cli("reject", of_pi["id"])
    (of_nas,) = holes("temp > 80")
    assert (of_pi["cause"], of_nas["cause"]) == ("selector", "unread")
    assert (of_pi["where"], of_nas["where"]) == ("pi:9100", "nas:9100")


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


@pytest.mark.parametrize("where", ["live", "folder"])
def test_the_gate_works_from_the_first_day(cli, write, server, where):
    flags = {"prometheus": server.url}
    if where == "folder":
        cli("snapshot", "take", **flags)
        cli("snapshot", "export", "kept", only=write("old.yml", rule_file(DOWN, SITE_DOWN)))
        flags = {"snapshots": "kept"}

    def gate(*rules, status=0, **more):
        files = write("new.yml", rule_file(*rules)), write("old.yml", rule_file(DOWN, SITE_DOWN))
        return cli(
            "replay",
            files[0],
            "--no-regressions",
            baseline=files[1],
            status=status,
            **flags,
            **more,
        ).out

    assert "10 of the 10 that were noticed before are no worse" in gate(
        DOWN | {"for": "4m"}, SITE_DOWN
    )
    assert "a probed service fails" in gate(DOWN, status=1)
    assert "noticed 2h58m later" in gate(DOWN | {"for": "3h"}, SITE_DOWN, status=1)
    assert "lower severity" in gate(DOWN | {"labels": {"severity": "none"}}, SITE_DOWN, status=1)
    assert "Accepted" in gate(DOWN, accept="SiteDown")
    by_day = SITE_DOWN | {"expr": "probe_success == 0 and on() hour() >= 6"}
    assert "between 00:00 and 06:00" in gate(DOWN, by_day, status=1)
    am = write("am.yml", routes({"receiver": "no", "match": {"to": "x"}}))
    assert "untold" in gate(DOWN, SITE_DOWN | {"labels": {"to": "x"}}, alertmanager=am, status=1)
    if where == "live":
        hourly = DOWN | {"expr": f"{DOWN['expr']} or up and on() minute() < 5"}
        assert "would fire more often" in gate(hourly, SITE_DOWN, status=1)


def test_advice_closes_the_hole_that_blinds_rules_and_offers_the_rest(cli, write, server):
    file = write("rules.yml", rule_file(DOWN, SITE_DOWN))
    advice = cli("advise", file, "--write", prometheus=server.url, format="json").json
    (added,) = advice["changes"]
    assert added["new"][0]["expr"] == 'up{job="blackbox"} == 0'
    assert "would have fired 0 times" in added["remarks"][0]
    offered = [each["rule"] for each in advice["not_applied"]]
    assert offered == ["MemoryAlmostGone", "TargetSilent", "JobMissing"]
    assert cli("advise", file, prometheus=server.url, format="json").json["changes"] == []

    cli("reject", "hole-target_down-blackbox-selector")
    write("rules.yml", rule_file(DOWN, SITE_DOWN))
    assert cli("advise", file, prometheus=server.url, format="json").json["changes"] == []


def test_without_the_program_the_rest_works_and_says_so(cli, write, server, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "no failure was simulated" in cli("advise", prometheus=server.url).out
    assert "needs the program `prometheus`" in cli("drill", prometheus=server.url, status=2).err


def test_the_service_shows_them_and_keeps_them_out_of_the_scores(make_app, server):
    app = make_app(prometheus={"url": server.url})
    app.now = T0 + LENGTH * MINUTE
    app.run("alerts-series", "scoring")
    before = app.report()
    app.run("drills", "notifications", "scoring")
    assert app.report() == before
    assert app.metric("holes", failure="target_down") == 1
    assert "If the blackbox exporter dies" in app.client.get("/drills").text
    assert "Drills noticed" in app.client.get("/").text
    assert "In a simulation, this rule fires" in app.client.get("/rule?name=SiteDown").text
    assert "this rule fires if temp is 20" in app.client.get("/rule?name=Melting").text
    assert "there is no heartbeat" in app.client.get("/").text
    (hole, *_) = app.client.get("/api/v1/drills").json()["drills"]["result"]["holes"]

    app.send("/api/v1/answers", {"answer": "reject", "id": hole["id"]})
    app.run("scoring", "notifications")
    assert app.metric("holes", failure="target_down") == 0
    assert len(app.client.get("/api/v1/drills").json()["drills"]["result"]["rejected"]) == 1


def test_a_muted_hole_counts_under_each_of_its_failures(make_app, write, server):
    night = [{"times": [{"start_time": "01:00", "end_time": "05:00"}]}]
    am = write("am.yml", routes({"mute_time_intervals": ["night"]}, intervals=night))
    app = make_app(prometheus={"url": server.url}, alertmanager={"file": am})
    app.now = T0 + LENGTH * MINUTE
    app.run("alerts-series", "routing", "scoring", "drills", "notifications")
    assert app.metric("holes", failure="probe_failing") == 1
    assert app.metric("holes", failure="host_down") == len(HOSTS)


def test_the_digest_has_the_services_holes_without_being_told_the_server(cli, make_app, server):
    app = make_app(prometheus={"url": server.url})
    app.now = T0 + LENGTH * MINUTE
    app.run("alerts-series", "scoring", "drills")
    shown = re.findall(r"^\d+\. ", cli("drill", prometheus=server.url).out, re.MULTILINE)
    digest = cli("digest", db=app.config.db).out
    assert f"show {len(shown)} new holes" in digest and "there is no heartbeat" in digest


def test_a_draft_takes_the_labels_that_are_told_at_all_hours(cli, write, server):
    night = [{"times": [{"start_time": "01:00", "end_time": "05:00"}]}]
    warnings = {"matchers": ["severity=warning"], "mute_time_intervals": ["night"]}
    am = write("am.yml", routes(warnings, intervals=night))
    file = write("rules.yml", rule_file(SITE_DOWN | {"labels": {"severity": "critical"}}))
    flags = {"prometheus": server.url, "alertmanager": am, "format": "json"}
    holes = cli("drill", file, failure="target_down", **flags).json["holes"]
    assert {hole["closed_by"]["labels"]["severity"] for hole in holes} == {"critical"}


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


def test_a_snapshot_that_ends_without_scrapes_is_still_drilled(cli, write, server, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: T0 + (LENGTH + 19) * MINUTE)
    cli("snapshot", "take", prometheus=server.url, start="8h ago")
    cli("snapshot", "export", "kept")
    old, new = write("old.yml", rule_file(DOWN, SITE_DOWN)), write("new.yml", rule_file(DOWN))
    said = cli("replay", new, "--no-regressions", baseline=old, snapshots="kept", status=1).out
    assert "a probed service fails" in said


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


def test_check_begins_with_the_alerting_itself(cli, write, server):
    am = write("am.yml", routes() | {"route": {"receiver": "no"}})
    checks = cli("check", prometheus=server.url, alertmanager=am, format="json").json["checks"]
    assert checks[0]["message"].startswith("Nobody receives anything")
