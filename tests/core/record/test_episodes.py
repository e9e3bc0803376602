import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alertscore.core.arrays import ints
from alertscore.core.record.episodes import evaluation_interval, extend
from alertscore.core.times import MINUTE, SECOND


def column(seconds, active_at=None):
    states = np.full(len(seconds), np.nan) if active_at is None else np.array(active_at, float)
    return ints(seconds) * SECOND, states


def read(seconds, active_at=None, previous=None):
    return extend(previous, "R", {}, *column(seconds, active_at), 10 * SECOND)


def times(episodes):
    return [(e.start // SECOND, e.end // SECOND) for e in episodes]


def test_a_missing_evaluation_parts_two_firings():
    assert times(read([0, 10, 30, 40])) == [(0, 20), (30, 50)]


def test_the_state_series_decides_where_it_is_known():
    assert times(read([0, 10, 30, 40], [1, 1, 1, 2])) == [(0, 40), (40, 50)]


@given(st.sets(st.integers(0, 30), min_size=1), st.integers(0, 30), st.integers(0, 5))
def test_reading_in_two_overlapping_parts_changes_nothing(ticks, cut, overlap):
    seconds = [10 * tick for tick in sorted(ticks)]
    early = read(seconds[:cut])
    late = read(seconds[max(0, cut - overlap) :], previous=early[-1] if early else None)
    assert list({e.start: e for e in early + late}.values()) == read(seconds)


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        ([0, 15, 30], 15),
        ([0], 60),
        ([0, 120], 60),
        ([0, 120, 240, 360], 60),
        (list(range(0, 1500, 120)), 120),
        ([0, 61], 60),
    ],
)
def test_the_interval_is_the_one_that_the_samples_show(seconds, expected):
    assert evaluation_interval([column(seconds)], MINUTE) == expected * SECOND
