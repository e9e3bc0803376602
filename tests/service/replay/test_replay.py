"""Replay from files, which needs no server."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.data import (
    alert,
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


@pytest.fixture
def replay(cli, write):
    def run(rules, values, incidents=(), group=None, **flags):
        series = values if isinstance(values, dict) else {"nas": values}
        if incidents is not None:
            flags["incidents"] = write("incidents.json", list(incidents))
        file = write("rules.yml", rule_file(*rules, **group or {}))
        result = cli(
            "replay",
            file,
            metrics=write("m.csv", metrics_csv(series)),
            **{"format": "json"} | flags,
        )
        return result if "format" in flags else by_rule(result.json)

    return run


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


DAYS = 12
NOISY = ([10] * 600 + [85] * 5 + [10] * 400 + [99] * 30 + [10] * 405) * DAYS
OUTAGES = [
    incident(day * 1440 + 1005, day * 1440 + 1035, title=f"<b>|@day {day}") for day in range(DAYS)
]


def test_rules_that_only_the_baseline_has_take_a_row_each_and_show_what_they_caught(replay, write):
    kept = rule("x > 80", "Kept")
    old = write("old.yml", rule_file(kept, rule("x > 80", "Dropped"), rule("x > 100", "Silent")))
    outage = incident(60, 70, title="Meltdown")
    text = replay([kept], QUIET + [99] * 10 + QUIET, [outage], baseline=old, format="table").out
    lines = [line.split()[:5] for line in text.splitlines()]
    assert ["Dropped", "(old,", "removed)", "1", "1"] in lines
    assert ["Silent", "(old,", "removed)", "0", "0"] in lines
    assert [line[0] for line in lines if line[1:2] == ["Meltdown"]] == ["Dropped"]
    assert "Your files lack 2 rules" in text
    assert "No difference from the baseline: Kept." in text
    assert "Dropped missed" not in text


def test_with_no_incident_on_record_misses_are_unknown(replay, write):
    old, values = write("old.yml", rule_file(rule("x > 80"))), QUIET + [99] * 10 + QUIET
    found = replay([rule("x > 800")], values, baseline=old)["R"]
    assert found["unknown"]["events"] == ["tp", "fn"]
    text = replay([rule("x > 800")], values, baseline=old, format="table").out
    assert "Alerts go from 1 to 0" in text and "0 lost" not in text


def test_a_baseline_shows_what_was_gained_and_lost(replay, write):
    old = write(
        "old.yml",
        rule_file(rule("x > 80", "Old"), rule("x > 80", "Dropped"), rule("x > 80", "Same")),
    )
    rules = [rule("x > 90", "New"), rule("x > 80", "Same")]
    first, again = (
        replay(
            rules, NOISY, OUTAGES, baseline=old, replaces="New=Old", no_new_misses=True, status=1
        )
        for _ in range(2)
    )
    assert first == again
    change = first["New"]["comparison"]
    assert (cells(first["New"]["baseline"]), cells(first["New"])) == ((12, 12, 0), (12, 0, 0))
    assert (
        len(change["false_alarms_removed"]),
        change["false_alarms_added"],
        change["conclusion"],
    ) == (12, [], "better")
    assert (
        0
        < change["f1_change_interval"][0]
        <= change["f1_change"]
        <= change["f1_change_interval"][1]
    )
    assert first["Same"]["comparison"]["conclusion"] == "same"
    assert len(first["Dropped"]["comparison"]["incidents_lost"]) == 12
    assert [entry["gates"][0]["passed"] for entry in first.values()] == [True, True, False]


def test_the_table_leads_with_what_differs_and_lists_the_rest_once(replay, write):
    old = write("old.yml", rule_file(rule("x > 80", "Alike"), rule("x > 80", "Edited")))
    rules = [rule("x > 80", "Alike"), rule("x > 90", "Edited")]
    text = replay(rules, NOISY, OUTAGES, baseline=old, format="table").out
    names = [line.split("  ")[0] for line in text.splitlines()[3:6]]
    assert names == ["Edited (old)", "Edited (new)", ""]
    assert text.count("Alike") == 1 and "No difference from the baseline: Alike." in text


def test_three_incidents_are_too_little_evidence(replay, write):
    old = write("old.yml", rule_file(rule("x > 80")))
    text = replay(
        [rule("x > 90")], NOISY[: 3 * 1440], OUTAGES[:3], baseline=old, format="table"
    ).out
    assert "Too little evidence" in text and "only 3 incidents" in text


@pytest.mark.parametrize(
    ("expr", "incidents", "gate", "status"),
    [
        ("x > 80", OUTAGES, {"min_precision": 0.5}, 0),
        ("x > 80", OUTAGES, {"min_precision": 0.51}, 1),
        ("x > 80", OUTAGES, {"max_false_alarms_per_week": 7.1}, 0),
        ("x > 80", OUTAGES, {"max_false_alarms_per_week": 6.9}, 1),
        ("x > 100", OUTAGES, {"min_recall": 0.1}, 1),
        ("x > 100", OUTAGES, {"min_precision": 0}, 1),
        ("x > 80", [], {"min_recall": 0}, 1),
        ("x > 80", [], {"max_false_alarms_per_week": 99}, 1),
        ('x{instance="typo"} > 80', OUTAGES, {"max_false_alarms_per_week": 99}, 1),
    ],
)
def test_gates_and_that_undefined_passes_none(replay, expr, incidents, gate, status):
    assert replay([rule(expr)], NOISY, incidents, status=status, **gate)["R"]["gates"][0][
        "passed"
    ] == (not status)


def test_markdown_fits_a_comment_and_keeps_text_as_text(replay):
    text = replay([rule("x > 80")], [99, 1] * 9000, OUTAGES, rule="R", format="markdown").out
    assert len(text) < 65_536 and " more*" in text
    assert "\\<b\\>\\|@\u200bday" in text and "<b>" not in text


def test_labelled_alerts_are_the_history_that_a_candidate_is_judged_on(replay, cli, write):
    cli("import", write("live.json", [alert(n, n + 9, "Old", verdict="real") for n in (60, 100)]))
    candidate = rule("x > 80", annotations={"alertscore_replaces": "Old"})
    found = replay([candidate, rule("x > 80", "Other")], [*QUIET, 99, *QUIET], incidents=None)
    assert (cells(found["R"]), found["R"]["events"]["recall"], cells(found["Other"])) == (
        (1, 0, 1),
        0.5,
        (0, 0, 0),
    )
    assert len(cli("export").out.splitlines()) == 2


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"extra_for": "5m"}, [(105, 130), (505, 520)]),
        ({"exclude": 'instance=~"pi.*"'}, [(100, 130), (300, 302), (306, 308)]),
        ({"exclude": 'instance="pi"'}, [(100, 130), (300, 302), (306, 308)]),
        ({"exclude": 'instance!="nas"'}, [(100, 130), (300, 302), (306, 308)]),
        ({"extra_keep_firing_for": "4m"}, [(100, 134), (300, 312), (500, 524)]),
        (
            {"extra_keep_firing_for": "2m", "current_for": "2m"},
            [(100, 132), (300, 310), (500, 522)],
        ),
    ],
)
def test_what_if_needs_only_stored_alerts(cli, write, flags, expected):
    nas, pi = ({"instance": name} for name in ("nas", "pi:9100"))
    alerts = [
        *(alert(*span, labels=nas) for span in ((100, 130), (300, 302), (306, 308))),
        alert(500, 520, labels=pi),
    ]
    cli("import", write("e.json", [incident(100, 130), *alerts]))
    entry = cli("what-if", rule="R", at=at(1440), format="json", **flags).json["rules"][0]
    assert spans(entry) == [(at(start), at(end)) for start, end in expected]
    assert (cells(entry["baseline"]), cells(entry)) == ((1, 3, 0), (1, len(expected) - 1, 0))
    table = cli("what-if", rule="R", at=at(1440), **flags).out
    assert re.search(rf"R \(old\) +4 .*\nR \(new\) +{len(expected)} ", table)
    assert "removed)" not in table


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


def test_with_no_incident_a_new_rules_firings_count_against_the_change(replay, write):
    old = rule("x > 100", "Old")
    flags = {
        "baseline": write("old.yml", rule_file(old)),
        "no_regressions": True,
        "format": "table",
    }
    said = replay([old, rule("x > 80")], (QUIET * 2 + [99] * 2) * 5, status=1, **flags).out
    assert said.startswith("Failed: R would fire more often")


def test_a_short_end_counts_from_the_start(replay):
    for end in ("02:00", "+1h"):
        result = replay([rule("x > 80")], [1] * 3000, start=at(60), end=end, format="json").json
        assert (result["start"], result["end"]) == (at(60), at(120))


def test_what_if_says_that_it_drops_possible_outages_or_excludes_nothing(cli, write):
    cli("import", write("e.json", [incident(100, 130), alert(500, 520, labels={"instance": "pi"})]))
    flags = {"rule": "R", "at": at(1440), "infer": True}
    assert "no longer raises 1 alert that may" in cli("what-if", extra_for="1h", **flags).out
    said = cli("what-if", exclude='host="pi"', **flags).out
    assert '{host="pi"} matches none of' in said and "no longer raises" not in said


def test_a_candidate_is_not_blamed_for_firing_in_a_possible_outage(replay, write):
    chatter = ([99] * 3 + [1] * 400) * 8
    outage = ([99] * 3 + [88] * 40) * 5
    old = write("old.yml", rule_file(rule("x > 85")))
    result = replay(
        [rule("x > 95")], chatter + outage + QUIET, [incident(100, 130)], baseline=old, infer=True
    )["R"]
    assert result["events"]["fp"] == result["baseline"]["events"]["fp"] == 8


def test_a_new_rule_may_fire_on_several_hosts_in_one_unrecorded_outage(replay, write):
    old = rule("x > 100", "Old")
    hosts = dict.fromkeys(["nas", "pi", "pve", "vps"], QUIET + [99] * 20 + QUIET)
    flags = {"baseline": write("old.yml", rule_file(old)), "no_regressions": True}
    assert replay([old, rule("x > 80")], hosts, format="table", **flags).out.startswith("No regr")


def test_a_possible_outage_on_one_host_excuses_no_alert_on_another(replay, write):
    chatter = ([99] * 3 + [1] * 400) * 8
    values = {
        "nas": chatter + [99] * 600 + QUIET,
        "pi": [1] * len(chatter) + ([82] * 3 + [1] * 97) * 6 + QUIET,
    }
    flags = {"baseline": write("old.yml", rule_file(rule("x > 85"))), "infer": True}
    result = replay([rule("x > 80")], values, [incident(100, 130)], **flags)["R"]
    assert (result["baseline"]["events"]["fp"], result["events"]["fp"]) == (8, 14)


def test_an_unchanged_rule_that_could_not_be_replayed_is_not_called_the_same(cli, write):
    write("m.csv", "time,metric,value\n" + "".join(f"{at(n)},x,{n}\n" for n in range(100)))
    gone = rule("gone > 1", "Gone")
    old = write("old.yml", rule_file(gone, rule("x > 80")))
    text = cli(
        "replay", write("r.yml", rule_file(gone, rule("x > 90"))), baseline=old, metrics="m.csv"
    ).out
    assert "Gone: its metrics do not exist" in text and "No difference from" not in text
