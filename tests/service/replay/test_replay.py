"""How rules fire in a replay from files, which needs no server."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.data import (
    at,
    by_rule,
    cells,
    incident,
    metrics_csv,
    public_data,
    rule,
    rule_file,
    spans,
)

QUIET = [10] * 60


def test_for_decides_which_breaches_fire(replay):
    values = QUIET + [99] * 2 + QUIET + [99] * 6 + QUIET + [99] * 20 + QUIET
    found = replay([rule("x > 80", hold, hold) for hold in ("1m", "5m", "10m")], values)
    assert {name: len(entry["alerts"]) for name, entry in found.items()} == {
        "1m": 3,
        "5m": 2,
        "10m": 1,
    }
    assert not Path("alertscore.db").exists()


def test_a_long_for_and_keep_firing_for(replay):
    assert spans(replay([rule("x > 80", hold="1d")], QUIET + [99] * 2880 + QUIET)["R"]) == [
        (at(1500), at(2940))
    ]
    kept = replay([rule("x > 80", hold="5m", keep_firing_for="10m")], QUIET + [99] * 8 + QUIET)
    assert spans(kept["R"]) == [(at(65), at(78))]


def test_the_group_sets_step_and_offset(replay):
    found = replay(
        [rule("x > 80")],
        [*QUIET, 10, 99, 99, 99, 99, 99, 99, *QUIET],
        group={"interval": "5m", "query_offset": "4m"},
    )
    assert spans(found["R"]) == [(at(65), at(75))]


def test_a_sample_is_current_for_just_under_the_lookback(replay):
    assert spans(replay([rule("80 < x")], [99, *[None] * 20, 1])["R"]) == [(at(0), at(5))]
    assert spans(replay([rule("80 < x")], [99, *[None] * 20, 1], lookback="10m")["R"]) == [
        (at(0), at(10))
    ]


@pytest.mark.parametrize(
    ("during", "reason"),
    [
        ([78] * 30, "the value peaked at 78 against a threshold of 80"),
        ([79.99999] * 30, "peaked at 79.99999 against"),
        ([99] * 4 + [10] * 26, "the condition held for 3m of the 5m needed"),
        (
            [99, 99, 10] * 10,
            "came 10 times, and each gap reset `for`: at best it held for 1m of the 5m needed",
        ),
    ],
)
@pytest.mark.parametrize("hosts", ["nas", "gone, nas"])
def test_a_miss_is_explained(replay, during, reason, hosts):
    series = {"nas": QUIET + during + QUIET, "pi": [99] * 150}
    entry = replay(
        [rule("x > 80", hold="5m")], series, [incident(60, 90, labels={"instance": hosts})]
    )["R"]
    assert (
        entry["incidents"][0]["outcome"] == "missed" and reason in entry["incidents"][0]["reason"]
    )


def test_no_data_already_firing_and_the_edges_of_the_range(replay):
    incidents = [
        incident(n, n + 10, labels={"instance": h})
        for n, h in ((-50, "a"), (60, "gone"), (70, "a"), (115, "b"), (500, "a"))
    ]
    entry = replay([rule("x > 80")], {"a": [99] * 120, "b": [1] * 120}, incidents, start=at(-9999))[
        "R"
    ]
    assert [i["outcome"] for i in entry["incidents"]] == [
        "outside_range",
        "missed",
        "missed",
        "pending",
        "outside_range",
    ]
    assert entry["incidents"][1]["reason"].startswith("no data")
    assert entry["incidents"][2]["reason"].startswith("was already firing 1h10m")
    assert (cells(entry), sum(entry["time"].values())) == ((0, 1, 2), 119 * 60)
    assert "history starts later than you asked" in entry["notes"][0]


def test_rules_that_share_a_name_are_one(replay):
    rules = [
        rule("x > 80", labels={"severity": "warn"}),
        rule("x > 90", labels={"severity": "page"}),
        rule("x > 85", labels={"severity": "warn"}),
    ]
    entry = replay(rules, [*QUIET, 99, 99, 82, *QUIET], [incident(60, 70)])["R"]
    assert (cells(entry), spans(entry)) == ((1, 0, 0), [(at(60), at(62)), (at(60), at(63))])


def test_what_cannot_be_replayed_is_reported_and_the_rest_still_runs(replay):
    rules = {
        "start()": rule("x @ start() > 1"),
        "$value": rule("x > 1", labels={"v": "{{ $value }}"}),
        "template": rule("x > 1", labels={"v": "{{ range $labels }}b{{ end }}"}),
        "Loki": rule('count_over_time({app="a"} |= "error" [5m]) > 1'),
        "parse error": rule("rate(x) > 1"),
        "two series give": rule("x > 1", labels={"instance": "same"}),
    }
    found = replay(
        [*(r | {"alert": n} for n, r in rules.items()), rule("x > 1")],
        {"a": QUIET, "b": QUIET},
        status=2,
    )
    assert len(found.pop("R")["alerts"]) == 2
    assert all(
        name in entry["message"] and cells(entry) == (None,) * 3 for name, entry in found.items()
    )


@pytest.mark.parametrize("limit", ["replay_series", "replay_steps", "replay_points"])
def test_a_replay_past_a_limit_is_refused(replay, write, limit):
    found = replay(
        [rule("x > 1")],
        {"a": QUIET, "b": QUIET},
        config=write("c.yml", {"limits": {limit: 1}}),
        status=2,
    )
    assert f"limits.{limit}" in found["R"]["message"]


def test_a_file_with_a_repeated_timestamp_warns_once(cli, write):
    nab = public_data("nab")
    result = cli(
        "replay",
        write("r.yml", rule_file(rule("latency > 60"), rule("latency > 70", "S"))),
        metrics=nab / "ec2_request_latency_system_failure.csv",
        incidents=nab / "latency-incidents.csv",
        format="json",
    )
    assert len(result.err.splitlines()) == 1 and "a timestamp is repeated 11 times" in result.err
    assert cells(by_rule(result.json)["R"]) == (2, 0, 1)


def test_a_page_does_not_replace_another_kind_of_file(replay):
    assert (
        "is not an HTML file"
        in replay([rule("x > 1")], QUIET, html="rules.yml", status=2, format="table").err
    )
    assert Path("rules.yml").read_text() == rule_file(rule("x > 1"))


def test_a_plain_replay_loads_no_code_to_run_drills_snapshots_or_routes(write):
    write("r.yml", rule_file(rule("x > 5")))
    write("m.csv", metrics_csv({"a": [0] * 60 + [9] * 20 + [0] * 60}))
    write("i.json", [incident(60, 80)])
    words = "-X importtime -m alertscore.service replay r.yml --metrics m.csv --incidents i.json"
    for output in ("--format=table", "--format=json"):
        command = [sys.executable, *words.split(), output]
        loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "replay.range_segment" in loaded
        for module in ("drill_segment", "simulation", "snapshot", "replay_messages"):
            assert f"alertscore.service.replay.{module}" not in loaded
        for module in ("roles", "links", "pairs", "behaviour", "duplicates", "questions"):
            assert f"alertscore.core.inference.{module}" not in loaded
        assert "alertscore.core.alertmanager.simulation" not in loaded
        assert "alertscore.core.drills" not in loaded


def test_a_short_end_counts_from_the_start(replay):
    for end in ("02:00", "+1h"):
        result = replay([rule("x > 80")], [1] * 3000, start=at(60), end=end, format="json").json
        assert (result["start"], result["end"]) == (at(60), at(120))


def test_the_table_gives_the_values_behind_the_misses_that_it_shows(replay):
    values = [value for peak in range(20, 28) for value in (*QUIET, *[peak] * 10, *QUIET)]
    outages = [incident(130 * n + 60, 130 * n + 70, title=f"outage {n}") for n in range(8)]
    table = replay([rule("x > 50")], values, outages, format="table").out
    assert "The last 5 of 8 misses" in table
    assert re.findall(r"peaked at (\d+)", table) == ["23", "24", "25", "26", "27"]
    listed = replay([rule("x > 50")], values, outages)["R"]["incidents"]
    assert ["peaked at" in missed["reason"] for missed in listed] == [True] * 8


def test_incidents_with_no_end_or_no_samples_are_named(replay):
    incidents = [incident(-5000, -4900, title="Ancient"), incident(100, title="Endless")]
    text = replay([rule("x > 80")], [10] * 3000, incidents, infer=True, format="table").out
    assert "the samples begin after 1 incident (Ancient)" in text
    assert "no end is given for 1 incident (Endless)" in text
