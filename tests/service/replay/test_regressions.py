"""The gate on a rule set as a whole."""

import json
import subprocess

import pytest

from alertscore.core.times import MINUTE
from alertscore.service.formats.rules.rule_files import read_rule_paths
from tests.support import servers
from tests.support.data import DATA, T0, alert, at, incident, metrics_csv, rule, rule_file

BUMPS = {n + m for n in range(3000, 9000, 500) for m in range(10)}
VALUES = [
    min(99, 80 + (n - 1000) / 2) if 1000 <= n < 1120 else 70 if n in BUMPS else 40
    for n in range(10_000)
]
HOT, TWIN = rule("temp > 80", "Hot"), rule("temp > 81", "Twin")
NOISY, LOGS = rule("temp == 70", "Noisy"), rule('count_over_time({a="b"} |= "x" [5m])', "Logs")


@pytest.fixture
def gate(cli, write):
    def run(old, new, *flags, status=0):
        files = {
            "metrics": write(
                "m.csv",
                metrics_csv({"nas": VALUES})
                .replace("instance", "instance,metric", 1)
                .replace("nas", "nas,temp"),
            ),
            "incidents": write("i.json", [incident(1000, 1120, title="Fire")]),
            "baseline": write("old.yml", rule_file(*old)),
        }
        new = write("new.yml", rule_file(*new))
        return cli("replay", new, "--no-regressions", *flags, status=status, **files).out

    return run


def test_it_judges_only_the_change(gate):
    everything = [HOT, TWIN, NOISY, LOGS, rule("volts > 1", "Dead")]
    assert "No scored rule differs" in gate(everything, everything)
    fewer = gate(everything, [HOT, NOISY, LOGS, everything[-1]])
    assert fewer.startswith("No regressions") and "Noisy" not in fewer


def test_what_nothing_exercised_may_only_be_kept_or_widened(gate):
    unseen = rule("volts < 200", "Brownout", "5m")
    for edited in ([], [unseen | {"expr": "volts < 20"}], [unseen | {"for": "5h"}]):
        assert "no incident or simulated failure makes Brownout fire" in gate(
            [HOT, unseen], [HOT, *edited], status=1
        )
    assert "Accepted for Brownout" in gate([HOT, unseen], [HOT], "--accept=Brownout")
    gate([HOT, unseen], [HOT, unseen | {"expr": "temp < 20"}])  # mended


def test_a_critical_is_not_judged_by_the_noise_of_its_namesake(cli):
    case = DATA / "faults/same-name-pair"
    flags = {"metrics": case / "metrics.csv", "incidents": case / "outages.csv"}
    for baseline in ("rules.yml", "renamed.yml"):
        flags["baseline"] = case / baseline
        said = cli("replay", case / "new.yml", "--no-regressions", status=1, **flags).out
        assert said.startswith("Failed: 1 incident now caught only by a weaker alert")


def test_noise_that_nobody_has_judged_is_neither_zero_nor_safe(gate, write):
    write("alertscore.yml", "scoring: {unmatched: unreviewed}")
    said = gate([HOT], [rule("temp > 60", "Hot")], status=1)
    assert said.startswith("Failed: Hot would fire more often")
    assert "False pages: 0 before and unknown now." in said


def test_deleting_what_cannot_be_replayed_needs_accepting(gate):
    assert "LogQL" in gate([HOT, LOGS], [HOT], status=1)
    assert "Accepted for Logs" in gate([HOT, LOGS], [HOT], "--accept=Logs")


def test_accepting_one_rule_lets_no_other_through(gate):
    assert "pass `--accept Hot`" in gate([HOT, NOISY], [NOISY], status=1)
    assert "lost: Hot caught it" in gate([HOT, NOISY], [NOISY], "--accept=Hot")
    gate([HOT, NOISY], [NOISY], "--accept=Noisy", status=1)
    gate([HOT, TWIN, NOISY], [NOISY], "--accept=Hot", status=1)
    gate([HOT, NOISY], [NOISY], "--accept=Hto", status=2)


def test_a_new_rule_for_a_series_to_come_gets_a_note(gate):
    for expr in ("tmep > 1", 'temp > 1 and temp{instnace="nas"}'):
        assert "cannot fire yet" in gate([HOT], [HOT, rule(expr, "New")])


def with_severity(item, severity):
    return item | {"labels": {"severity": severity}}


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        (["warning", "critical"], ["warning"], 1),
        (["warning", "critical"], ["critical"], 0),
        (["critical"], ["none"], 1),
        (["wake-me"], ["later"], 1),
        (["warning"], ["critical"], 0),
    ],
)
def test_an_incident_is_not_left_to_a_lower_severity(gate, old, new, status):
    sides = [[with_severity(HOT, severity) for severity in side] for side in (old, new)]
    assert ("has a lower severity" in gate(*sides, status=status)) == bool(status)


def test_an_incident_is_not_left_to_an_alert_that_chance_explains(gate):
    chatty = rule("temp == 70 or temp == 92", "Chatty")
    assert "chance explains it" in gate([HOT, chatty], [chatty], "--no-infer", status=1)
    assert "lost: Hot caught it" in gate([HOT, chatty], [chatty], status=1)


def test_a_heartbeat_is_known_by_what_it_does(gate):
    beat = rule("vector(1) > 0", "StillAlive") | {"labels": {"to": "healthchecks"}}
    for changed in ([], [beat | {"expr": "vector(1) > 1"}], [beat | {"labels": {}}]):
        assert "heartbeat StillAlive would stop" in gate([HOT, beat], [HOT, *changed], status=1)
    gate([HOT], [HOT, beat])


def test_an_incident_that_no_history_holds_is_not_passed_over(gate, cli, write):
    gate([HOT], [TWIN | {"alert": "Hot"}])
    write("i.json", [incident(1000, 1120), incident(-9000, -8900, title="Old fire")])
    flags = {"metrics": "m.csv", "incidents": "i.json", "baseline": "old.yml"}
    failed = cli("replay", "new.yml", "--no-regressions", status=1, **flags).out
    assert "may have caught" in failed and "Old fire" in failed and "--start" in failed
    cli("replay", "new.yml", "--no-regressions", start=at(0), **flags)


def test_a_verdict_with_no_recorded_incident_does_not_excuse_noise(gate, cli, write):
    gate([HOT], [rule("temp > 60", "Hot")], status=1)
    cli("import", write("a.json", [alert(1001, 1120, "Hot", verdict="real")]))
    flags = {"metrics": "m.csv", "baseline": "old.yml", "status": 1}
    assert "would fire more often" in cli("replay", "new.yml", "--no-regressions", **flags).out


def test_an_expired_incident_is_held_against_a_rule_that_covers_it(gate, cli, write):
    gate([HOT], [TWIN | {"alert": "Hot"}])
    old = incident(-9000, -8900, rules=["Other"], labels={"kind": "heat"})
    flags = {"metrics": "m.csv", "baseline": "old.yml"}
    flags["incidents"] = write("i.json", [incident(1000, 1120, labels={"kind": "heat"}), old])
    cli("replay", "new.yml", "--no-regressions", **flags)
    write("alertscore.yml", """rules: {Hot: {covers: '{kind="heat"}'}}""")
    assert "may have caught" in cli("replay", "new.yml", "--no-regressions", status=1, **flags).out


@pytest.mark.parametrize(("fired", "status"), [(-8990, 1), (-5000, 0)])
def test_stored_alerts_tell_who_caught_an_expired_incident(gate, cli, write, fired, status):
    gate([HOT], [TWIN | {"alert": "Hot"}])
    known = {"type": "rule", "rule": "Hot", "loaded": True, "since": at(-20_000)}
    events = [known, incident(1000, 1120), incident(-9000, -8900), alert(fired, fired + 9, "Hot")]
    cli("import", write("e.json", events))
    flags = {"metrics": "m.csv", "baseline": "old.yml", "status": status}
    said = cli("replay", "new.yml", "--no-regressions", "--no-infer", **flags).out
    assert ("may have caught" in said) == bool(status)


@pytest.mark.parametrize(
    ("read_until", "unread", "status"),
    [(-15_000, [], 1), (-5000, [], 0), (-5000, [(-15_000, -6000)], 1), (0, [(-8000, -6000)], 0)],
)
def test_unread_alerts_do_not_show_that_a_rule_stayed_silent(
    gate, cli, write, read_until, unread, status
):
    gate([HOT], [TWIN | {"alert": "Hot"}])
    known = {"type": "rule", "rule": "Hot", "loaded": True, "since": at(-20_000)}
    spans = [[T0 + minute * MINUTE for minute in span] for span in unread]
    state = json.dumps({"until": T0 + read_until * MINUTE, "expired": spans})
    reading = {"type": "checkpoint", "name": "alerts-series server", "value": state}
    cli("import", write("e.json", [known, reading, incident(1000, 1120), incident(-9000, -8900)]))
    flags = {"metrics": "m.csv", "baseline": "old.yml", "status": status}
    said = cli("replay", "new.yml", "--no-regressions", "--no-infer", **flags).out
    assert ("may have caught" in said) == bool(status)


@pytest.mark.parametrize("can_drill", [True, False])
@pytest.mark.parametrize("others", [{}, {"errors@b": [0] * 50 + [1] * 5}])
def test_one_stuck_series_does_not_excuse_deleting_its_rule(
    cli, write, monkeypatch, others, can_drill
):
    servers.program("prometheus")
    if not can_drill:
        monkeypatch.setenv("PATH", "")
    status = 0 if can_drill and not others else 1
    series = {"temp@nas": VALUES, "errors@retired": [1] * len(VALUES), **others}
    table = metrics_csv(series).replace("instance", "metric,instance", 1).replace("@", ",")
    files = {
        "metrics": write("m.csv", table),
        "incidents": write("i.json", [incident(1000, 1120, labels={"instance": "nas"})]),
        "baseline": write("old.yml", rule_file(HOT, rule("errors > 0", "Errors"))),
    }
    said = cli(
        "replay", write("new.yml", rule_file(HOT)), "--no-regressions", status=status, **files
    )
    assert ("untested" in said.out) == bool(status)


def test_a_change_to_an_excluded_rule_is_named(gate):
    quiet = rule("temp > 200", "InfoInhibitor")
    assert "InfoInhibitor changed" in gate([HOT, quiet], [HOT, quiet | {"expr": "temp > 0"}])
    assert "InfoInhibitor" not in gate([HOT, quiet], [HOT, quiet])


REFUSED = [
    HOT | {"for": "120"},
    HOT | {"for": "1.5m"},
    HOT | {"debug": True},
    {"record": "a:b", "expr": "temp", "for": "1m"},
    {"record": "a:b", "expr": "sum(temp"},
    *(
        HOT | {"annotations": {"summary": text}}
        for text in (
            "{{ $labels.instance } is hot",
            "{{ $label.instance }}",
            "{{ $value | humanise }}",
            "{{ if $value }}hot",
            "hot{{ end }}",
            '{{ printf "%.1f $value }}',
        )
    ),
]
LOADED = [
    HOT | {"for": "1h30m"},
    *(
        HOT | {"annotations": {"summary": text}}
        for text in (
            '{{ "{{" }} }} {{/* a } note */}} {{- printf "%.1f}" $value | toUpper -}}',
            '{{ range $n, $s := query "up" }}{{ $s.Value }}{{ else }}none{{ end }}',
            "{{ with $x := .Labels.job }}{{ if gt $value 1e3 }}{{ $x }}{{ end }}{{ end }}",
        )
    ),
]


@pytest.mark.parametrize("item", REFUSED + LOADED)
def test_it_refuses_the_files_that_promtool_does(write, item):
    file = write("r.yml", rule_file(item))
    status = subprocess.run([servers.program("promtool"), "check", "rules", file]).returncode
    (entry,) = read_rule_paths([file])
    assert bool(entry.refusal) == bool(status) == (item in REFUSED)


def test_a_file_that_would_not_load_fails_it_unless_it_never_did(gate, cli, write):
    assert "would refuse the file with Hot" in gate([HOT], [REFUSED[5]], status=1)
    gate([REFUSED[5]], [REFUSED[5], TWIN])
    gate([HOT], [HOT])
    write("new.yml", {"groups": [{"name": "g", "rules": [item]} for item in (HOT, TWIN)]})
    flags = {"metrics": "m.csv", "incidents": "i.json", "baseline": "old.yml"}
    assert (
        "two groups are called g"
        in cli("replay", "new.yml", "--no-regressions", status=1, **flags).out
    )


def test_a_new_interval_is_shown_as_an_edit(gate, cli, write):
    gate([HOT], [HOT])
    write("new.yml", {"groups": [{"name": "g", "interval": "2m", "rules": [HOT]}]})
    flags = {"metrics": "m.csv", "incidents": "i.json", "baseline": "old.yml"}
    assert "edited" in cli("replay", "new.yml", "--no-regressions", **flags).out


@pytest.mark.parametrize(
    ("new", "reason", "margin"),
    [
        ([NOISY], "1 incident no longer caught", None),
        ([rule("temp > 80", "Hot", "30m")], "caught over 10m later", "--max-delay=45m"),
        ([rule("temp > 60", "Hot")], "more false pages", "--max-extra-pages=20"),
        ([rule("tmep > 80", "Hot"), TWIN], "1 changed rule unable to fire", None),
        ([HOT, rule("temp > bool 80", "New")], "New would never stop firing", "--accept=New"),
    ],
)
def test_what_fails_it(gate, new, reason, margin):
    assert reason in gate([HOT], new, status=1).splitlines()[0]
    if margin:
        gate([HOT], new, margin)


def test_a_rule_that_loses_its_recording_rule_is_dead(gate):
    recorded = [{"record": "host:temp", "expr": "temp"}, rule("host:temp > 80", "Hot"), TWIN]
    assert "nothing would record host:temp" in gate(recorded, recorded[1:], status=1)


def test_what_cannot_be_judged_does_not_pass_and_mending_it_does(gate):
    broken = rule("rate(temp) > 80", "Hot")
    assert gate([HOT], [broken], status=2).startswith("Failed: the change to Hot could not be")
    assert gate([broken], [HOT]).startswith("No regressions")


def test_a_file_that_can_no_longer_be_read_fails_it(cli, write, gate):
    gate([HOT], [HOT])
    for folder in ("before", "after"):
        write(f"{folder}/r.yml", rule_file(HOT))
        write(f"{folder}/old.jsonnet", "{alert: 'A', expr: 'up'}")
    flags = {"metrics": "m.csv", "incidents": "i.json", "baseline": "before"}
    cli("replay", "after", "--no-regressions", **flags)
    write("after/values.yml", "app: {rules: [{alert: A, expr: up == 0, fro: 5m}]}")
    assert (
        "values.yml could not be judged"
        in cli("replay", "after", "--no-regressions", status=1, **flags).out
    )
