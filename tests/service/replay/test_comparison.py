"""Judging a candidate against a baseline, stored alerts and limits."""

import pytest

from tests.support.data import (
    alert,
    at,
    cells,
    incident,
    metrics_csv,
    rule,
    rule_file,
)

QUIET = [10] * 60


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


def test_with_no_incident_a_new_rules_firings_count_against_the_change(replay, write):
    old = rule("x > 100", "Old")
    flags = {
        "baseline": write("old.yml", rule_file(old)),
        "no_regressions": True,
        "format": "table",
    }
    said = replay([old, rule("x > 80")], (QUIET * 2 + [99] * 2) * 5, status=1, **flags).out
    assert said.startswith("Failed: R would fire more often")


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


def test_an_inferring_replay_says_how_many_incidents_any_rule_catches(replay):
    rules = [rule("x > 90", "High"), rule("x > 500", "Never")]
    unseen = incident(100, 130, title="unseen")
    table = replay(rules, NOISY[:2880], [*OUTAGES[:2], unseen], infer=True, format="table").out
    assert "Together, these rules catch 2 of 3 incidents." in table
    broken = [*rules, rule("x >> 5", "Broken")]
    table = replay(broken, NOISY[:2880], OUTAGES[:2], infer=True, format="table", status=2).out
    assert "Together" not in table


def test_incidents_that_alerts_suggested_give_no_total_of_catches(replay):
    rules = [rule("x > 90", "High"), rule("x > 500", "Never")]
    suggested = [each | {"id": f"suggested-{n}"} for n, each in enumerate(OUTAGES[:2])]
    table = replay(rules, NOISY[:2880], suggested, infer=True, format="table").out
    assert "Together" not in table and "cannot show a miss" in table


def test_a_backup_among_the_rule_files_is_pointed_out(cli, write):
    files = [write(name, rule_file(rule("x > 5"))) for name in ("r.yml", "backup.yml")]
    ran = cli("replay", *files, metrics=write("m.csv", metrics_csv({"a": [1, 9, 1]})))
    assert "both hold R; name only" in ran.err


def test_a_new_rule_has_the_same_recall_with_a_baseline_as_without(replay, write):
    calm = [10] * 3000
    values = calm + [99] * 60 + calm + [70] * 60 + calm
    outages = [incident(3000, 3060), incident(6060, 6120)]
    kept, new = rule("x > 1000", "Kept"), rule("x > 80", "New")
    old = write("old.yml", rule_file(kept))
    alone = replay([kept, new], values, outages, infer=True)["New"]
    added = replay([kept, new], values, outages, infer=True, baseline=old)["New"]
    assert cells(alone) == cells(added) == (1, 0, 1)
