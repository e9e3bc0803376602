"""Advice on small generated histories, and on the pages."""

from pathlib import Path

import numpy as np
import pytest

from alertscore.core.advice.anomalies import is_counter
from alertscore.core.advice.exclusions import Hours
from alertscore.core.arrays import ints
from alertscore.core.times import DAY, HOUR, WEEK
from alertscore.service.config import Config
from alertscore.service.demo import tour
from tests.support import servers
from tests.support.data import (
    T0,
    cells,
    incident,
    public_data,
    rule,
    rule_file,
    samples,
)

STEP, DAYS = 5, 15
LENGTH = DAYS * 1440 // STEP
FIRE = incident(9000, 9120, title="Fire", labels={"host": "nas"})


def series(*bumps, level=40.0, seed=0):
    """Bumps are (minute, length, value)."""
    values = level + np.random.default_rng(seed).normal(0, 1, LENGTH).round(1)
    for minute, length, value in bumps:
        values[minute // STEP : (minute + length) // STEP] = value
    return values


def bursts(value, lengths=(5, 10), seed=1):
    chance = np.random.default_rng(seed)
    minutes = [
        m for m in chance.choice(np.arange(0, DAYS * 1440, 120), 45, False) if abs(m - 9000) > 300
    ]
    return [(int(m + chance.integers(60)), int(chance.choice(lengths)), value) for m in minutes]


@pytest.fixture
def advise(cli, write):
    def run(rules, metrics, incidents=(FIRE,), *flags, **more):
        rows = (
            f"{T0 // 1000 + n * STEP * 60},{name.replace('@', ',')},{value}\n"
            for name, values in metrics.items()
            for n, value in enumerate(values.tolist())
        )
        files = {
            "metrics": write("m.csv", "time,metric,instance,value\n" + "".join(rows)),
            "incidents": write("i.json", list(incidents)),
        }
        file = write("r.yml", rules if isinstance(rules, str) else rule_file(*rules, interval="5m"))
        return cli("advise", file, *flags, **{"format": "json", **files, **more})

    return run


def changes(result):
    return {
        each["rule"]: each["new"][0] if each["new"] else None for each in result.json["changes"]
    }


def test_the_smallest_change_that_keeps_the_incident_in_time(advise):
    found = advise([rule("cpu > 80")], {"cpu@nas": series((9000, 120, 90), *bursts(90))})
    assert changes(found) == {"R": {"alert": "R", "expr": "cpu > 80", "for": "10m"}}
    assert (
        found.json["held_out_false_alarms"]["after"]
        == 0
        < found.json["held_out_false_alarms"]["before"]
    )


def test_a_threshold_is_moved_where_waiting_would_be_too_slow(advise):
    noise = [(m, n, 81 + m % 5) for m, n, _ in bursts(0, (30, 40))]
    (new,) = changes(
        advise([rule("cpu > 80")], {"cpu@nas": series((9000, 120, 99), *noise)})
    ).values()
    assert 84 <= float(new["expr"].split()[-1]) <= 92 and "for" not in new


def test_what_is_chosen_never_looked_at_the_later_noise(advise):
    noise = [(m, 25 if m > 14_500 else n, v) for m, n, v in bursts(90)]
    found = advise([rule("cpu > 80")], {"cpu@nas": series(*noise), "up@nas": series()}).json
    assert (
        len(found["changes"]) == 1
        and found["false_alarms"]["after"] < found["false_alarms"]["before"]
    )
    if servers.prometheus_generation() < 3:  # on 3 another change is chosen
        assert found["changes"][0]["new"][0]["for"] == "10m"
    assert found["held_out_false_alarms"]["after"] == found["held_out_false_alarms"]["before"] > 0


def test_a_rule_is_never_silenced(advise):
    found = advise([rule("age < 10")], {"age@nas": series(*bursts(0, (10,)))}).json
    assert found["changes"] == [] and "can still fire" in found["not_applied"][0]["caveat"]


def test_the_one_noisy_series_is_left_out_and_named(advise):
    metrics = {"cpu@nas": series((9000, 120, 90)), "cpu@pi": series(*bursts(90, (40, 50)))}
    (change,) = advise([rule("cpu > 80")], metrics).json["changes"]
    assert change["new"][0]["expr"] == 'cpu{instance!="pi"} > 80'
    assert 'Unwatched: {instance="pi"}, at all times.' in change["remarks"]


def test_routine_hours_are_left_out_for_those_series_alone(advise):
    servers.program("prometheus")
    backup = [(day * 1440 + 23 * 60 + 30, 70, 90) for day in range(DAYS - 1)]
    metrics = {"io@nas": series((9000, 120, 90), *backup), "io@pi": series()}
    (change,) = advise([rule("io > 80")], metrics).json["changes"]
    hours = "(hour() >= 23 or hour() < 1)"
    assert (
        change["new"][0]["expr"]
        == f'io > 80 unless on (instance) (io{{instance="nas"}} and on () {hours})'
    )
    assert change["caught"] == {"before": 1, "after": 1} and change["false_alarms"]["after"] == 0


def test_rules_that_share_a_backup_are_each_routine_and_no_duplicates(advise):
    servers.program("prometheus")
    backup = [(day * 1440 + 120, 70, 90) for day in range(DAYS)]
    rules = [rule("io > 80", "Io"), rule("lag > 80", "Lag", "10m")]
    assert changes(
        advise(rules, {"io@nas": series(*backup), "lag@nas": series(*backup)})
    ).keys() == {"Io", "Lag"}


def test_a_gauge_called_count_is_no_counter():
    assert not is_counter("sessions_count", series()) and is_counter("a_count", series().cumsum())


def test_weekly_hours_may_pass_midnight():
    saturday = T0 + 6 * DAY + 22 * HOUR
    hours = Hours.around(start := ints([saturday, saturday + WEEK]), start + 4 * HOUR, WEEK)
    assert str(hours) == "on Saturdays from 21:00 to 03:00 UTC"
    assert (
        hours.condition == "(day_of_week() * 24 + hour() >= 165 or day_of_week() * 24 + hour() < 3)"
    )
    assert Hours.around(ints([T0]), ints([T0 + 12 * HOUR]), DAY) is None


RULES = """\
groups:
  - name: g
    interval: 5m
    rules:
      # The old one.
      - alert: Stuck
        expr: |
          flag == 1
        labels: {severity: info}

      # Keep this comment.
      - alert: Cpu
        expr: "cpu > 80"  # and this
# The end.
"""


def test_writing_keeps_comments_and_deletes_only_on_request(advise):
    metrics = {
        "cpu@nas": series(*bursts(90)),
        "flag@pi": np.ones(LENGTH),
        "link@nas": series((9000, 120, 4)),
    }
    advise(RULES, metrics, [FIRE], "--write")
    added = "      - alert: LinkLow\n        expr: link < 20\n"
    assert "Stuck" in (text := Path("r.yml").read_text()) and added in text
    markdown = advise(
        RULES, metrics, [FIRE], "--write", also="Stuck", skip="LinkLow", format="markdown"
    ).out
    kept = RULES.replace("# and this\n", "# and this\n        for: 5m\n").split("\n")
    assert Path("r.yml").read_text().split("\n") == kept[:5] + kept[9:]
    assert markdown.startswith("### 2 changes: ") and "```diff" in markdown


def test_everything_can_be_skipped(advise):
    assert not changes(advise([rule("cpu > 80")], {"cpu@nas": series(*bursts(90))}, skip="all"))


def test_with_no_incident_nothing_is_recommended(advise):
    found = advise([rule("cpu > 80")], {"cpu@nas": series(*bursts(90))}, []).json
    assert found["changes"] == [] and "no incident" in found["not_applied"][0]["caveat"]


def test_the_overview_shows_advice_and_an_incident_its_telltales(make_app, tmp_path):

    service = tour.build(Config(), tmp_path, T0 + DAY)
    service.db.close()
    app = make_app(service.config.db, samples=service.samples)
    assert "being worked out" in app.client.get("/").text
    app.run("advice")
    advice = app.client.get("/api/v1/advice").json()["advice"]
    assert advice["current"] and "no incident lost" in advice["result"]["headline"]
    for page in ("/", "/advice"):
        assert advice["result"]["headline"] in app.client.get(page).text

    missed = app.client.get("/api/v1/report").json()["overall"]["coverage"]["uncaught"][-1]
    for _ in range(2):  # a double tap
        assert (
            "Searching"
            in app.client.post(f"/explain?id={missed}", headers={"Origin": "http://localhost"}).text
        )
    app.run("runs")
    assert len(app.client.get("/api/v1/runs").json()["runs"]) == 1
    assert "of it; otherwise" in app.client.get(f"/incident?id={missed}").text
    app.post(incident(1, 2))
    app.run("scoring")
    assert not app.client.get("/api/v1/advice").json()["advice"]["current"]


def test_shapes_beat_one_threshold_on_real_metrics_and_replay_to_their_counts(cli, write):
    servers.program("prometheus")
    scores = []
    for name, step in (("latency", "1h"), ("crashes", "1h"), ("queries", "1m")):
        flags = {
            "metrics": public_data(f"cloud/{name}.csv"),
            "incidents": public_data(f"cloud/{name}-incidents.csv"),
            "format": "json",
        }
        rules = write("r.yml", rule_file(rule("x > 1000"), interval=step))
        tuned = cli("tune", rules, "--write", "--force", shapes="all", **flags).json
        (replayed,) = cli("replay", rules, **flags).json["rules"]
        assert "over_time" in rules.read_text() and cells(replayed) == cells(tuned["best"])
        scores.append(tuned["held_out"]["score"])
    assert np.mean(scores) >= 0.35


def test_a_young_metric_is_not_credited_with_the_whole_history(cli, write):
    def explain(first, **more):
        speed = [1000] * (9000 - first) + [100] * 120 + [1000] * 60
        rows = [f"{t},speed,nas,{v}\n" for t, v in samples(speed, first)]
        write("m.csv", "time,metric,instance,value\n" + "".join(rows) + f"{T0 // 1000},up,nas,1\n")
        return cli("explain", "Fire", metrics="m.csv", incidents=write("i.json", [FIRE]), **more)

    told = " ".join(explain(9000 - 1260).out.split())
    assert "0 false alarms in 1d" in told
    assert "against 20h" in told
    assert "too little time outside incidents" in explain(9000 - 120, status=2).err


def test_a_catch_that_no_change_was_made_for_is_not_claimed(advise):
    found = advise([rule('cpu{instanse="nas"} > 80')], {"cpu@nas": series((9060, 30, 90))}).json
    assert found["caught"] == {"before": 0, "after": 1}
    assert "more caught" not in found["headline"] and "1 may be chance" in found["evidence"][-1]


@pytest.mark.parametrize(
    ("host", "level", "is_claimed"), [("nas", 47, True), ("pi", 47, False), ("pi", 90, True)]
)
def test_a_new_rule_for_another_host_needs_a_large_change(advise, host, level, is_claimed):
    metrics = {"cpu@nas": series(), "cpu@pi": series(), f"lag@{host}": series((9000, 120, level))}
    found = advise([rule("cpu > 80")], metrics).json
    assert ("1 more caught" in found["headline"]) == is_claimed
    assert [each["rule"] for each in found["changes"] + found["not_applied"]] == ["LagHigh"]
