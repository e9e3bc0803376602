"""What drills do to samples."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alertscore.core.drills.breaches import SCALINGS, Level
from alertscore.core.drills.calm import Loop, if_still_there
from alertscore.core.drills.effects import (
    Becomes,
    CountsOn,
    Ends,
    FallsDue,
    Intermittent,
    Shifts,
    applied,
)
from alertscore.core.drills.past import departure
from alertscore.core.drills.rule_drafts import drafted_expression, drafted_for
from alertscore.core.promql.reach import is_partitioned_by
from alertscore.core.record.snapshots import STALE, Samples
from alertscore.core.times import DAY, HOUR, MINUTE

MARKER = np.int64(STALE).view(np.float64)


def series(values, name="x"):
    return Samples({"__name__": name}, np.arange(len(values)) * MINUTE, np.array(values, float))


def test_a_gauge_repeats_in_both_directions():
    again = Loop.of(series([1, 5, 2])).between(-3 * MINUTE, 4 * MINUTE)
    assert again.values.tolist() == [1, 5, 2, 1, 5, 2, 1, 5]
    assert again.times.tolist() == [n * MINUTE for n in range(-3, 5)]


@given(st.lists(st.integers(0, 99), min_size=2, max_size=40), st.integers(-9, 9))
def test_a_counter_keeps_rising_at_its_own_pace(steps, day):
    counter = series(np.cumsum(steps), "x_total")
    again = Loop.of(counter).between(day * DAY, day * DAY + 1000 * len(steps) * MINUTE)
    assert (np.diff(again.values) >= -1e-6).all()
    assert np.diff(again.values).mean() == pytest.approx(np.mean(steps[1:]))


def test_a_series_that_ended_is_not_brought_back():
    assert if_still_there(series([1, MARKER]), MINUTE, 5 * MINUTE) is None
    assert if_still_there(series([1, 2]), HOUR, 5 * MINUTE) is None
    assert if_still_there(series([1, MARKER, 3]), 2 * MINUTE, 5 * MINUTE).values.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        (Becomes(0), [8, 8, 0, 0, 0]),
        (Becomes(0, over=2 * MINUTE), [8, 8, 8, 4, 0]),
        (Shifts(-1), [8, 8, 7, 7, 7]),
        (CountsOn(1), [8, 8, 68, 128, 188]),
        (Shifts(-4, over=2 * MINUTE), [8, 8, 8, 6, 4]),
        (Shifts(1, every=2 * MINUTE), [8, 8, 9, 9, 10]),
        (Intermittent(Becomes(0), lasts=MINUTE), [8, 8, 0, 8, 0]),
        (Intermittent(CountsOn(1), lasts=MINUTE), [8, 8, 68, 68, 128]),
        (FallsDue(MINUTE), [180] * 5),
    ],
)
def test_an_effect_begins_at_the_onset_and_leaves_the_original(effect, expected):
    calm = series([8] * 5)
    assert applied(calm, effect, 2 * MINUTE).values.tolist() == expected
    assert calm.values.tolist() == [8] * 5


def test_a_series_ends_with_a_staleness_marker():
    assert applied(series([8] * 5), Ends(), MINUTE).values.view(np.int64)[1:].tolist() == [STALE]


def test_a_past_fall_is_a_share_and_a_past_rise_is_a_level():
    def moved(during):
        effect = departure(series([100] * 9 + [during] * 3), 5 * MINUTE, 9 * MINUTE, 11 * MINUTE)
        return effect and applied(series([10] * 5), effect, MINUTE).values.tolist()

    assert moved(50) == [10, 5, 5, 5, 10]
    assert moved(300) == [10, 300, 300, 300, 10]
    assert moved(101) is None


@pytest.mark.parametrize(
    ("expr", "apart", "mixed"),
    [
        ("a / b > 1", ["host", "cpu"], []),
        ("sum by (host) (rate(a[5m]))", ["host"], ["cpu"]),
        ("avg without (cpu) (a) > 1 and on () hour() > 6", ["host"], ["cpu"]),
        ("a unless on (host) b", ["host"], ["cpu"]),
        ("a - ignoring (cpu) b", ["host"], ["cpu"]),
        ('label_replace(a, "host", "$1", "cpu", "(.*)")', ["cpu"], ["host"]),
        ("a > scalar(b)", [], ["host"]),
        ("a or on () vector(0)", [], ["host"]),
        ("absent(a)", [], ["host"]),
        ("topk(1, a)", [], ["host"]),
        ("histogram_quantile(0.9, a)", ["host"], ["le"]),
    ],
)
def test_by_which_labels_an_expression_can_be_cut(expr, apart, mixed):
    assert [label for label in (*apart, *mixed) if is_partitioned_by(expr, label)] == apart


def test_a_draft_is_narrowed_to_its_subjects():
    jobs = [{"job": "a.b"}, {"job": 'c"'}]
    assert drafted_expression('up{job=~"$job"}', jobs) == r'up{job=~"a\\.b|c\""}'
    assert drafted_expression('up{job=~"$job"}', jobs[:1]) == 'up{job="a.b"}'
    assert drafted_expression('absent(up{job="$job"})', jobs).count("or absent") == 1
    assert drafted_expression('up{job=~"$job"} == 0', [{}]) == "up == 0"
    for template in ('up{job=~"$job"} == 0', 'absent(up{job="$job"})'):
        assert drafted_for(template, drafted_expression(template, jobs)) == jobs
    assert drafted_for('up{job=~"$job"} == 0', 'up{job="a"} < 1') is None


@pytest.mark.parametrize(
    ("metric", "kind"),
    [("elasticsearch_jvm_memory_used_bytes", "gauge"), ("backup_last_success", "timestamp")],
)
def test_a_large_number_is_a_timestamp_only_if_a_word_of_its_name_says_so(metric, kind):
    times = 1_700_000_000_000 + 60_000 * np.arange(5)
    series = Samples({"__name__": metric}, times, np.full(5, 1.5e9))
    assert Level.of(series, f"{metric} > 2e9", 0).kind == kind


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_an_infinite_gauge_can_be_scaled(value):
    level = Level.of(series([value] * 10, "x_seconds"), "x_seconds < 5", 0)
    for move in SCALINGS:
        assert np.isfinite(level.effect(move).value)
        assert level.describe(move, "x_seconds").startswith("x_seconds is ")
