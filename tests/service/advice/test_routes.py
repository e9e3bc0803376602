"""Advice that changes who hears of a rule, and when."""

import random
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import servers
from tests.support.data import incident, metrics_csv, rule, rule_file
from tests.support.worlds import FIRE, bursts, metrics_file, series

ROUTES = """\
# Mine
route:
  receiver: chat
  routes:
    - matchers: [severity="error"]  # wakes me
      receiver: phone
receivers:
  - {name: chat, webhook_configs: [{url: "http://127.0.0.1:1"}]}
  - {name: phone, webhook_configs: [{url: "http://127.0.0.1:1"}]}
"""
MINUTES = 8 * 1440
RULES = [
    rule("cpu > 80", "Busy", labels={"severity": "error"}),
    rule("cpu > 999", "Other", labels={"severity": "warning"}),
]


@pytest.fixture
def advise(cli, write):
    write("rules.yml", rule_file(*RULES))
    write("am.yml", ROUTES)

    def run(values, *flags, **more):
        write("m.csv", metrics_csv({"cpu@nas": values}))
        given = {"metrics": "m.csv", "alertmanager": "am.yml", "timezone": "Europe/Vienna"}
        return cli("advise", "rules.yml", *flags, format="json", **given, **more).json

    return run


def nightly(length):
    return [90 if 120 <= n % 1440 < 120 + length else 10 for n in range(MINUTES)]


def test_a_routine_is_muted_once_and_its_rule_is_left_alone(advise):
    before = Path("rules.yml").read_text()
    advice = advise(nightly(20), "--write")
    assert advice["changes"][0]["summary"] == "mute it daily from 02:55 to 03:25, Europe/Vienna"
    assert any("Messages go from 16 to 0" in line for line in advice["evidence"])
    assert Path("rules.yml").read_text() == before
    assert "# wakes me" in Path("am.yml").read_text()
    subprocess.run([servers.program("amtool"), "check-config", "am.yml"], check=True)
    assert advise(nightly(20))["changes"] == []


@pytest.mark.parametrize(
    "intervals",
    [
        "time_intervals:\n  - name: weekend  # mine\n    time_intervals: [{weekdays: [sunday]}]\n",
        "time_intervals: [{name: weekend, time_intervals: [{weekdays: [sunday]}]}]  # mine\n",
    ],
)
def test_a_mute_interval_joins_those_that_the_file_has(advise, write, intervals):
    write("am.yml", intervals + ROUTES)
    advise(nightly(20), "--write")
    text = Path("am.yml").read_text()
    first, added = yaml.safe_load(text)["time_intervals"]
    assert first["name"] == "weekend" and "# mine" in text
    assert added["time_intervals"][0]["times"] == [{"start_time": "02:55", "end_time": "03:25"}]
    subprocess.run([servers.program("amtool"), "check-config", "am.yml"], check=True)


def test_a_long_routine_or_an_outage_in_its_time_is_not_muted(advise):
    outage = nightly(20)
    outage[5 * 1440 + 120 : 5 * 1440 + 400] = [99] * 280
    for values in (nightly(90), outage):
        advice = advise(values)
        assert advice["changes"][0]["new"] and "am.yml" not in advice["diff"]


def test_noise_that_no_rule_can_part_from_outages_is_offered_a_lower_severity(advise, write):
    values = [10] * MINUTES
    starts = sorted(random.Random(1).sample(range(200, MINUTES - 200, 200), 20))
    for start in starts:
        values[start : start + 40] = [90] * 40
    log = write("i.json", [incident(starts[3], starts[3] + 40, rules=["Busy"])])
    (offer,) = advise(values, incidents=log)["not_applied"]
    assert offer["summary"] == "lower its severity to warning"
    assert "chat +40, phone -40" in offer["remarks"][0]


def test_a_critical_routine_is_never_muted_unasked(advise, write):
    write("rules.yml", rule_file(rule("cpu > 80", "Busy", labels={"severity": "critical"})))
    advice = advise(nightly(20))
    assert not advice["changes"] and "a failure" in advice["not_applied"][0]["caveat"]


def test_a_patch_that_fails_only_as_a_whole_is_not_written(cli, write):
    """Quieting a rule that inhibits others lets those through."""
    inhibition = """inhibit_rules:
  - {source_matchers: [alertname=Cpu], target_matchers: [alertname=Io], equal: [instance]}
"""
    write(
        "am.yml",
        ROUTES.replace("  receiver: chat", "  receiver: chat\n  group_by: ['...']", 1) + inhibition,
    )
    busy = series(*bursts(90, (10,)))
    rows = metrics_file({"cpu@nas": busy}) + "".join(
        metrics_file({f"io{n}@nas": busy}).split("\n", 1)[1] for n in range(3)
    )
    rules = [
        rule("cpu > 80", "Cpu"),
        *(rule(f"io{n} > 80", "Io", labels={"n": str(n)}) for n in range(3)),
    ]
    before = write("rules.yml", rule_file(*rules, interval="5m")).read_text()
    files = {
        "metrics": write("m.csv", rows),
        "incidents": write("i.json", [FIRE]),
        "alertmanager": "am.yml",
    }
    advice = cli("advise", "rules.yml", "--write", skip="Io", format="json", **files).json
    assert Path("rules.yml").read_text() == before and not advice["changes"]
    assert any("more false messages" in (each["caveat"] or "") for each in advice["not_applied"])
