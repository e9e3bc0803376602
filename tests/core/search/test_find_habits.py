"""Seeded properties of what may be silenced."""

from datetime import UTC

import numpy as np
import pytest

from alertscore.core.scoring.counts import Window
from alertscore.core.search.habits import Firings, find_habits, is_noise
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK

DAYS = 21
SEEDS = range(40)


def habits_of(rows, real=(), near=(), days=DAYS):
    """Rows are (series, onset, minutes, peak). Gives the habits, and which rows are noise."""
    series, onset, minutes, peak = (np.array(column) for column in zip(*rows, strict=True))
    none = np.zeros(len(rows), dtype=np.int64)
    firings = Firings(
        series=series,
        onset=onset.astype(np.int64),
        length=minutes.astype(np.int64) * MINUTE,
        peak=peak.astype(float),
        usual=none + 40.0,
        seen_since=none,
        is_real=np.isin(np.arange(len(rows)), real),
        is_said_noise=none > 0,
        nearness=np.array([dict(near).get(row, 0) for row in range(len(rows))]),
    )
    habits = find_habits(firings, Window(0, days * DAY), UTC)
    return habits, is_noise(firings, habits)


def scattered(chance, count, series=0):
    times = chance.integers(0, DAYS * DAY, count)
    return [(series, time, chance.integers(5, 20), chance.uniform(85, 90)) for time in times]


def nightly(chance, days, series=0):
    hour = chance.integers(24) * HOUR
    return [(series, day * DAY + hour + chance.integers(10 * MINUTE), 40, 88) for day in days]


def any_world(chance):
    rows = scattered(chance, chance.integers(10, 60)) + nightly(chance, range(DAYS - 1), 1)
    return rows + [row for n in range(2, 8) for row in scattered(chance, chance.integers(5), n)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_breach_that_outlasts_or_tops_every_habit_is_never_noise(seed):
    chance = np.random.default_rng(seed)
    rows = any_world(chance)
    series, onset, _, _ = rows[chance.integers(len(rows))]
    assert not habits_of([*rows, (series, onset + MINUTE, 65, 85)])[1][-1]
    assert not habits_of([*rows, (series, onset + MINUTE, 5, 99)])[1][-1]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_real_firing_is_never_noise_and_the_order_of_firings_is_of_no_account(seed):
    chance = np.random.default_rng(seed)
    rows = any_world(chance)
    real = chance.choice(len(rows), 5)
    assert not habits_of(rows, real)[1][real].any()
    order = chance.permutation(len(rows))
    assert (habits_of([rows[n] for n in order])[1] == habits_of(rows)[1][order]).all()


def test_steady_habits_are_nearly_always_found_and_seldom_doubted():
    found = [habits_of(scattered(np.random.default_rng(seed), 30))[1].mean() for seed in range(200)]
    assert np.mean(np.array(found) > 0.8) >= 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_what_began_after_a_long_clean_stretch_is_new(seed):
    chance = np.random.default_rng(seed)
    habits, noise = habits_of(nightly(chance, range(DAYS - chance.integers(5, 10), DAYS - 1)))
    assert [habit.doubt for habit in habits] == ["new"] and not noise.any()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("what", ["height", "length", "number"])
def test_what_grows_is_not_noise(seed, what):
    chance = np.random.default_rng(seed)
    rows = [
        (0, day * DAY + chance.integers(DAY) * (what == "number"), minutes, peak)
        for day in range(DAYS)
        for minutes in [10 + (what == "length") * 2 * day + chance.integers(3)]
        for peak in [82 + (what == "height") * 0.7 * day + chance.uniform(0, 1)]
        for _ in range(1 + (what == "number") * day // 3)
    ]
    assert not habits_of(rows)[1].any()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_day_of_endless_blips_is_an_outage(seed):
    chance = np.random.default_rng(seed)
    start = chance.integers(DAY, (DAYS - 1) * DAY) // DAY * DAY + 9 * HOUR
    loop = [(0, start + n * 10 * MINUTE, 6, 86) for n in range(70)]
    assert not habits_of([*loop, *scattered(chance, 30)])[1][:70].any()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_few_outages_are_no_habit_even_if_a_whole_fleet_shares_them(seed):
    outages = scattered(np.random.default_rng(seed), 3)
    assert not habits_of([(n, *row[1:]) for n in range(20) for row in outages])[1].any()


def test_three_weeks_running_are_a_habit():
    habits, noise = habits_of([(0, week * WEEK + 4 * DAY, 180, 99) for week in range(3)])
    assert [habit.period for habit in habits] == [WEEK] and noise.all()


def test_what_lasts_most_of_each_day_is_a_state_and_no_habit():
    def noise(minutes):
        return habits_of([(0, day * DAY + HOUR, minutes, 88) for day in range(DAYS)])[1]

    assert noise(11 * 60).all() and not noise(13 * 60).any()


def test_five_days_are_enough_to_show_growth():
    rows = [(0, day * DAY + HOUR, 40, 70 + 5 * day) for day in range(5)]
    habits, noise = habits_of(rows, days=5)
    assert [habit.doubt for habit in habits] == ["growing"] and not noise.any()


@pytest.mark.parametrize(("nearness", "is_kept"), [(20 * MINUTE, True), (4 * HOUR, False)])
def test_a_habits_firing_is_kept_if_chance_would_seldom_put_it_so_near_an_incident(
    nearness, is_kept
):
    onsets = np.random.default_rng(0).integers(0, DAYS * DAY, 30)
    _, noise = habits_of([(0, onset, 10, 88) for onset in onsets], near={7: nearness})
    assert np.flatnonzero(~noise).tolist() == ([7] if is_kept else [])
