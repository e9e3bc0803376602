"""How edits are written."""

import pytest

from alertscore.core.promql.rewrite import averaged
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.promql.units import in_units
from alertscore.core.rules.rule import Rule
from alertscore.core.search.annotations import with_numbers_restated
from alertscore.core.search.branches import is_about_state
from alertscore.core.search.choice import matcher_for
from alertscore.core.search.edits import AsWritten, Edit, Limit, QuietHours
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK


@pytest.mark.parametrize(
    ("operand", "expected"),
    [
        ("load", "avg_over_time(load[30m])"),
        ("1 - avg by (a) (irate(idle_total[5m]))", "1 - avg by (a) (rate(idle_total[30m]))"),
        ("free_bytes / fs_size_bytes", "avg_over_time(free_bytes[30m]) / fs_size_bytes"),
        ("abs(offset_seconds)", "avg_over_time(abs(offset_seconds)[30m:1m])"),
        ("increase(errors_total[5m])", None),
        ("rate(errors_total[1h])", None),
    ],
)
def test_an_average_gains_a_subquery_only_where_nothing_else_will_do(operand, expected):
    assert averaged(operand, 30 * MINUTE, MINUTE) == expected


@pytest.mark.parametrize(
    ("expr", "value", "expected"),
    [
        ("rate(net_bytes_total[5m]) * 8", 80e6, "80 Mbit/s"),
        ("rate(net_bytes_total[5m])", 1500, "1.5 kB/s"),
        ("100 * (1 - avg(rate(cpu_seconds_total[5m])))", 85, "85%"),
        ("avail_bytes / size_bytes", 0.05, "5%"),
        ("time() - last_success", 93600, "26h"),
        ("(expiry - time()) / 86400", 14, "14d"),
        ("temp_celsius", 55, "55 °C"),
        ("rate(took_seconds_sum[5m]) / rate(took_seconds_count[5m])", 2, "2"),
        ("rate(retries_total[5m]) / rate(requests_total[5m])", 2, "2"),
        ("load / cores", 1.5, "1.5"),
    ],
)
def test_a_value_has_a_unit_only_where_the_names_tell_it(expr, value, expected):
    assert in_units(expr, value) == expected


@pytest.mark.parametrize(
    ("expr", "limit", "before", "after"),
    [
        ("cpu > 85", 90, "over 85% on {{ $labels.a85 }}", "over 90% on {{ $labels.a85 }}"),
        ("a / b > 0.05", 0.1, "over 5% are 5xx in 5 minutes", "over 10% are 5xx in 5 minutes"),
        ("mem_bytes > 6e9", 8e9, "uses over 6 GB", "uses over 8 GB"),
        ("age_seconds > 86400", 93600, "older than 24 hours", "older than 26 hours"),
        ("load > 5", 8, "over 5 for 5 minutes, see https://x/5", "over 8 for 15m, see https://x/5"),
        ("age_seconds > 300", 600, "over 5m in the last 5m", "over 10m in the last 5m"),
        ("age_seconds > 900", 1200, "over 15m for over 5m", "over 20m for over 15m"),
        ("age_seconds > 86400", 93600, "it runs every 24h", "it runs every 24h"),
        ("load > 5", 8, "over 5 for five minutes", "over 8 for 15m"),
        ("load > 5", 8, "Wait for 5 minutes", "Wait for 5 minutes"),
        ("load > 5", 8, "for 5 minutes 30 seconds", "for 5 minutes 30 seconds"),
        ("load > 5", 8, "in the last 5 minutes", "in the last 5 minutes"),
    ],
)
def test_a_number_that_an_annotation_repeats_is_restated(expr, limit, before, after):
    rule = Rule(name="R", expr=expr, hold=5 * MINUTE, annotations={"summary": before})
    (new,) = Edit((Limit(main_threshold(expr), limit),), 15 * MINUTE, 0).applied_to(rule)
    assert new.annotations == {"summary": after}


@pytest.mark.parametrize(
    ("period", "spans", "condition"),
    [
        (DAY, [(2, 3.5)], "(hour() >= 2 and hour() < 4)"),
        (DAY, [(23, 25)], "(hour() >= 23 or hour() < 1)"),
        (DAY, [(0, 1), (20, 24)], "(hour() >= 20 or hour() < 1)"),
        (DAY, [(3, 4), (21, 22)], "(hour() >= 3 and hour() < 4 or hour() >= 21 and hour() < 22)"),
        (WEEK, [(76, 79)], "(day_of_week() == 0 and hour() >= 4 and hour() < 7)"),
    ],
)
def test_quiet_hours_are_written_as_people_write_them(period, spans, condition):
    times = [(int(start * HOUR), int(end * HOUR)) for start, end in spans]
    assert QuietHours.covering(period, times).condition == condition


@pytest.mark.parametrize(
    ("old", "value", "new"), [("80e6", 1e8, "100e6"), ("24 * 3600", 93600, "26 * 3600")]
)
def test_a_new_limit_is_spelt_as_the_old_one_is(old, value, new):
    assert main_threshold(f"x > {old}").with_value(value) == f"x > {new}"


def test_a_matcher_for_a_pod_holds_for_its_successors_alone():
    matcher = matcher_for("pod", ["api-7d9f8b6c5d-x2x4z"])
    assert matcher.accepts("api-5c8d7b9f6d-b7k9q") and not matcher.accepts("api-db-0")


@pytest.mark.parametrize(
    ("old", "new", "before", "after"),
    [
        (1, 3, "Tier 1 service has over 1 error/s", "Tier 1 service has over 3 error/s"),
        (0.9, 0.95, "More than 90 percent is used", "More than 95 percent is used"),
        (85, 95, "85% of CPU on node 85", "95% of CPU on node 85"),
        (6, 9, "Load is 6 or more, see section 6", "Load is 9 or more, see section 6"),
        (1, 3, "Above 1 on {{ .x }}, so at 100%", "Above 3 on {{ .x }}, so at 100%"),
        (0.9, 0.95, "90% is used", "95% is used"),
        (1, 3, "100% CPU", "100% CPU"),
        (5, 8, "high over 5-minute window", "high over 5-minute window"),
        (5, 8, "Load > 5 for over 5 minutes", "Load > 8 for over 5 minutes"),
    ],
)
def test_an_annotation_changes_only_where_it_quotes_the_limit(old, new, before, after):
    rule = Rule(name="R", expr=f"x > {new}", annotations={"summary": before})
    restated = with_numbers_restated(rule, 0, [(main_threshold(f"x > {old}"), new)])
    assert restated.annotations == {"summary": after}


@pytest.mark.parametrize(
    ("metric", "is_state"),
    [("room_temperature_celsius", False), ("skill_level", False), ("node_vmstat_oom_kill", True)],
)
def test_only_whole_words_make_a_metric_one_of_failures(metric, is_state):
    expr = f"{metric} > 30"
    assert is_about_state(expr, main_threshold(expr)) == is_state


@pytest.mark.parametrize(
    ("old", "new", "after"),
    [
        ((80, 80), (90, 80), "CPU above 80% or memory above 80%"),
        ((80, 80), (90, 95), "CPU above 80% or memory above 80%"),
        ((80, 80), (90, 90), "CPU above 90% or memory above 90%"),
        ((80, 90), (90, 95), "CPU above 90% or memory above 95%"),
    ],
)
def test_one_branchs_number_is_not_written_for_anothers(old, new, after):
    summary = "CPU above {}% or memory above {}%".format(*old)
    before = Rule(name="R", expr="cpu > {} or mem > {}".format(*old), annotations={"s": summary})
    branches = [f"{name} > {value}" for name, value in zip(("cpu", "mem"), old, strict=True)]
    conditions = tuple(
        AsWritten(expr) if was == value else Limit(main_threshold(expr), value)
        for expr, was, value in zip(branches, old, new, strict=True)
    )
    (edited,) = Edit(conditions, 0, 0).applied_to(before)
    assert edited.annotations == {"s": after}
