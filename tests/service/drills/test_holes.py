"""Holes as users meet them: listed, rejected, served and closed by advice."""

import re
from pathlib import Path

from alertscore.core.times import MINUTE
from alertscore.service.drills.drill_report import in_groups
from tests.support.data import T0, rule, rule_file
from tests.support.two_hosts import DOWN, HOSTS, LENGTH, SITE_DOWN, routes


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


def test_check_begins_with_the_alerting_itself(cli, write, server):
    am = write("am.yml", routes() | {"route": {"receiver": "no"}})
    checks = cli("check", prometheus=server.url, alertmanager=am, format="json").json["checks"]
    assert checks[0]["message"].startswith("Nobody receives anything")
