"""For generated histories and any part of their log, a patch removes nothing but habits."""

import numpy as np
import pytest

from tests.support.data import at, incident, rule
from tests.support.worlds import DAYS, bursts, nightly, series

HOSTS = ("nas", "pi", "pve")


def world(seed):
    """Each host may have a habit, and has outages that pass it in level, in length or in both."""
    chance = np.random.default_rng(seed)
    metrics, outages = {}, []
    for number, host in enumerate(HOSTS):
        level, length = int(chance.integers(90, 130)), int(chance.choice([10, 20, 40]))
        habits = [
            [],
            bursts(level, (length // 2, length), seed * 3 + number, int(chance.integers(15, 60))),
            nightly(level, length, int(chance.integers(1440))),
        ][chance.integers(3)]
        beyond = [(length, 2 * level), (5 * length, level), (10 * length, 3 * level)]
        days = chance.choice(DAYS - 2, 3, replace=False)
        bumps = [
            (int(day * 1440 + chance.integers(1440)) // 5 * 5, *shape)
            for day, shape in zip(days, beyond, strict=True)
            if chance.random() < 0.6
        ]
        # The highest and longest would vouch for a lesser one on the same schedule.
        bumps = bumps[:2] or bumps
        metrics[f"cpu@{host}"] = series(*habits, *bumps, seed=number)
        outages += [(host, minute, minute + lasting) for minute, lasting, _ in bumps]
    logged = [
        incident(start, end, labels={"host": host})
        for host, start, end in outages
        if chance.random() < 0.5
    ]
    return metrics, outages, logged


@pytest.mark.parametrize("seed", range(12))
def test_every_outage_survives_and_a_second_run_changes_nothing(advise, fired, seed):
    metrics, outages, logged = world(seed)
    advise([rule("cpu > 80")], metrics, logged, "--write")
    alerts = fired(metrics)
    for host, start, _ in outages:
        assert any(
            name == host and began <= at(start + 10) and ended > at(start)
            for name, began, ended in alerts
        ), (host, at(start))
    assert advise(None, metrics, logged).json["changes"] == []
