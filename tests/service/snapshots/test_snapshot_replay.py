"""Replaying rules on snapshots, and the gate's verdict on them."""

from pathlib import Path

import pytest

from tests.support import servers
from tests.support.data import rule, rule_file
from tests.support.hot_nas import RULES, SERIES


def test_what_a_snapshot_cannot_show_is_never_a_miss(taken, outcome):
    assert outcome("temp > 80") == outcome('max_over_time(fan{site=""}[30m]) > 80') == "caught"
    assert outcome("temp > 95") == outcome("avg_over_time(temp[6h]) > 95") == "missed"
    for expr in ("avg_over_time(fan[6h]) > 95", "volts > 1", "temp > 1"):
        assert outcome(expr) == "not_enough_data", expr


def test_a_gate_does_not_pass_on_a_snapshot_that_is_too_short(taken, cli, write):
    old, new = (
        write(f"{n}.yml", rule_file(rule(f"avg_over_time(fan[1d]) > {n}"))) for n in (40, 99)
    )
    assert "more history" in cli("replay", new, "--no-regressions", baseline=old, status=1).out
    assert "no incident to" in cli("replay", new, "--no-new-misses", baseline=old, status=1).out


def test_a_server_is_asked_for_what_it_has_and_snapshots_for_the_rest(taken, cli, write, tmp_path):
    recent = {name: own[3000:] for name, own in SERIES.items()}
    old, new = write("old.yml", RULES), write("new.yml", RULES.replace("> 80", "> 95"))
    with servers.prometheus(tmp_path / "later", recent) as later:
        flags = {"prometheus": later.url, "baseline": old, "format": "json"}
        hot = cli("replay", old, "--no-new-misses", **flags).json["rules"][0]
        assert (hot["snapshots"]["caught"], hot["events"]["tp"]) == (1, 0)
        cli("replay", new, "--no-new-misses", status=1, **flags)
        routes = write(
            "am.yml",
            (
                "{route: {receiver: r, routes: [{match: {to: x}, receiver: n}]}, receivers: "
                "[{name: n}, {name: r, email_configs: [{}]}]}"
            ),
        )
        unheard = write("unheard.yml", RULES.replace('"for"', '"labels": {"to": "x"}, "for"'))
        gate = cli("replay", unheard, "--no-regressions", alertmanager=routes, status=1, **flags)
        assert gate.json["regressions"]["untold"]
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", "")
            for gate in ("--no-regressions", "--no-new-misses"):
                cli("replay", new, gate, status=1, **flags)
        tuned = cli("tune", old, rule="Hot", prometheus=later.url, format="json").json
        assert tuned["baseline_snapshots"]["caught"] == 1

        cli("snapshot", "delete", cli("snapshot", "list", format="json").json["snapshots"][0]["id"])
        for gate in ("--no-new-misses", "--max-false-alarms-per-week=9"):
            assert "no incident to judge by" in cli("replay", old, gate, status=1, **flags).out
        drilled = cli("replay", new, "--no-regressions", status=1, **flags).json
        assert drilled["regressions"]["drills"]["lost"]


def test_an_export_keeps_what_the_baseline_needs_and_names_nothing_else(taken, cli, write):
    old, new = write("old.yml", RULES), write("new.yml", rule_file(rule("up == 0", "Down")))
    cli("snapshot", "export", "fresh", only=new)
    index = Path("fresh/snapshots.json").read_text()
    assert '"fan"' not in index and "Warm" not in index
    gate = {"no_regressions": True, "baseline": old, "status": 1}
    assert "Fire" in cli("replay", new, snapshots="fresh", **gate).out

    for rules in (old, new):
        cli("snapshot", "export", "updated", only=rules)
    assert "lost: Hot caught it" in cli("replay", new, snapshots="updated", **gate).out


def test_a_deleted_rule_whose_data_was_not_exported_fails_the_gate(taken, cli, write):
    fan = rule("fan > 80", "Fan")
    old, new = write("old.yml", rule_file(fan, rule("temp > 80", "Hot"))), write("new.yml", RULES)
    cli("snapshot", "export", "kept", only=new)
    failed = cli("replay", new, "--no-regressions", snapshots="kept", baseline=old, status=1).out
    assert "the export left out fan; export again" in failed


def test_an_edit_to_a_metric_that_was_not_exported_has_no_figures(taken, cli, write):
    old = write("old.yml", rule_file(rule("temp > 80", "Hot")))
    new = write("new.yml", rule_file(rule("fan > 0", "Hot")))
    cli("snapshot", "export", "kept", only=old)
    said = cli("replay", new, "--no-regressions", snapshots="kept", baseline=old, status=1).out
    assert "edited, and could not be judged 1 → – 0 → –" in " ".join(said.split())


def test_a_new_rule_whose_data_was_not_exported_is_named_in_the_verdict(taken, cli, write):
    old = write("old.yml", rule_file(rule("temp > 80", "Hot")))
    new = write("new.yml", rule_file(rule("temp > 80", "Hot"), rule("fan > 0", "Always")))
    cli("snapshot", "export", "kept", only=old)
    said = cli("replay", new, "--no-regressions", snapshots="kept", baseline=old).out
    assert said.startswith("No regressions. New and not tested: Always.")
    assert "the export left out fan; export again" in said


def test_a_miss_in_a_snapshot_has_its_reason_and_a_bad_expression_is_named(taken, cli, write):
    missed = cli("replay", write("a.yml", rule_file(rule("temp > 95", "Hot")))).out
    assert "peaked at 90 against a threshold of 95" in missed and "0 caught, and 1 missed" in missed
    broken = cli("replay", write("b.yml", rule_file(rule("temp > > 95", "Hot"))), status=2)
    assert "parse error" in broken.err


def test_a_rule_that_fires_all_through_a_snapshot_fails_the_gate(taken, cli, write):
    old = write("old.yml", rule_file(rule("temp > 80", "Hot"), rule("up == 0", "Down")))
    new = write("new.yml", old.read_text().replace("== 0", "== bool 0"))
    assert (
        "Down would never stop"
        in cli("replay", new, "--no-regressions", baseline=old, status=1).out
    )


def test_another_version_of_the_server_is_pointed_out(taken, cli, write):
    cli("snapshot", "export", "kept")
    index, rules = Path("kept/snapshots.json"), write("r.yml", RULES)
    (snapshot,) = cli("snapshot", "list", format="json").json["snapshots"]
    assert "evaluated by" not in cli("replay", rules, snapshots="kept").out
    index.write_text(index.read_text().replace(snapshot["server_version"], "9.0.0"))
    assert "from Prometheus 9.0.0 were evaluated by" in cli("replay", rules, snapshots="kept").out


def test_a_replay_says_when_its_snapshots_hold_no_incident(cli, write, server):
    cli("snapshot", "take", prometheus=server.url)
    assert "The snapshots hold no incident." in cli("replay", write("rules.yml", RULES)).out


@pytest.mark.parametrize(
    ("new", "said"),
    [
        ([rule("temp > 40.5", "Hot")], "Failed: Hot would fire more often"),
        (
            [rule("temp > 80", "Hot"), rule("fan > 40.5", "Fan")],
            "Failed: Fan would fire more often",
        ),
        ([rule("temp > 80", "Hot", keep_firing_for="30d")], "Failed: the change to Hot could not"),
        ([rule("temp > 80", "Hot"), rule("avg_over_time(fan[14d]) > 1", "Fan")], "not tested: Fan"),
    ],
)
def test_with_no_incident_the_gate_counts_the_firings_in_snapshots(cli, write, server, new, said):
    cli("snapshot", "take", prometheus=server.url, start="1d ago")
    cli("snapshot", "export", "kept")
    files = {"snapshots": "kept", "baseline": write("old.yml", rule_file(rule("temp > 80", "Hot")))}
    status = int(said.startswith("Failed"))
    result = cli(
        "replay", write("new.yml", rule_file(*new)), "--no-regressions", status=status, **files
    )
    assert said in result.out.splitlines()[0]
