"""The replay against Prometheus's own evaluator."""

import json
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alertscore.core.firing.grid import Grid, Series
from alertscore.core.firing.states import Presence, fire, fire_stepwise
from alertscore.core.rules.rule import Rule
from alertscore.core.times import SECOND
from tests.support.data import rule, rule_file
from tests.support.servers import program, prometheus_generation

STEP, TICKS = 60, 40


def stretches_of(present, grid, chunk=1000):
    presence = Presence(Rule(name="R", expr=""), grid)
    for first in range(0, grid.last + 1, chunk):
        parts = [
            np.array([t for t in ticks if first <= t < first + chunk], dtype=int)
            for ticks in present
        ]
        presence.add(Series({"n": str(n)}, ticks, ticks * 0.0) for n, ticks in enumerate(parts))
    return presence.stretches(), presence.labels


def listed(firing, labels):
    rows = zip(firing.series, firing.first.tolist(), firing.after.tolist(), strict=True)
    return sorted((int(labels[series]["n"]), first, after) for series, first, after in rows)


@settings(max_examples=400)
@given(
    st.lists(st.sets(st.integers(0, TICKS - 1), max_size=35).map(sorted), max_size=3),
    *(st.integers(0, n) for n in (300, 300, 3)),
    st.integers(1, 9),
)
def test_the_fast_path_equals_the_plain_one_whatever_the_chunk(present, hold, keep, limit, chunk):
    grid = Grid(0, TICKS - 1, STEP)
    (whole, labels), (chunked, other) = (
        stretches_of(present, grid),
        stretches_of(present, grid, chunk),
    )
    plain = listed(fire_stepwise(whole, grid, hold, keep, limit), labels)
    assert listed(fire(chunked, grid, hold, keep, limit), other) == plain


def timeline(seed):
    """Values as promtool writes them, and the ticks at which `x > 5` returns something."""
    chance, values = random.Random(seed), []
    while len(values) < TICKS:
        value = chance.choice(["9", "9", "9", "1", "1", "NaN", "_", "stale"])
        values += [value] * (1 if value == "stale" else chance.randint(1, 8))
    present, latest = [], ("1", -99)
    oldest = 5 if prometheus_generation() == 2 else 4  # only 2 looks back to the very edge
    for tick, value in enumerate(values := values[:TICKS]):
        latest = latest if value == "_" else (value, tick)
        if latest[0] == "9" and tick - latest[1] <= oldest:
            present.append(tick)
    return " ".join(values), present


@pytest.mark.parametrize("batch", range(4))
def test_every_firing_equals_promtool(batch):
    """Sixty rules a batch, on two generated timelines each."""
    chance, grid = random.Random(batch), Grid(0, TICKS - 1, STEP * SECOND)
    rules, series, expected = [], [], set()
    for number in range(60):
        hold, keep = (chance.choice([0, 0, 30, 60, 90, 120, 150, 300, 421]) for _ in range(2))
        rules.append(rule(f"x{number} > 5", f"R{number}", f"{hold}s", keep_firing_for=f"{keep}s"))
        lines = [timeline(f"{batch} {number} {n}") for n in range(2)]
        series += [
            {"series": f'x{number}{{n="{n}"}}', "values": text} for n, (text, _) in enumerate(lines)
        ]
        stretches, labels = stretches_of(
            [present for _, present in lines], grid, chunk=chance.randint(1, TICKS)
        )
        for n, first, after in listed(fire(stretches, grid, hold * SECOND, keep * SECOND), labels):
            expected |= {(number, n, tick) for tick in range(first, after)}
    checks = [{"expr": 'ALERTS{alertstate="firing"}', "eval_time": f"{t}m"} for t in range(TICKS)]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    Path("rules.yml").write_text(rule_file(*rules))
    Path("test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    ran = subprocess.run(
        [program("promtool"), "test", "rules", "test.yml"], capture_output=True, text=True
    )
    fired = {
        (int(number), int(n), int(tick or 0))
        for tick, got in re.findall(
            r"time: (?:(\d+)m|0s),.*?got: ([^\n]*)", ran.stderr + ran.stdout, re.DOTALL
        )
        for number, n in re.findall(r'alertname="R(\d+)", alertstate="firing", n="(\d)"', got)
    }
    assert len(fired) > 500
    assert fired == expected


def test_passing_the_limit_erases_the_state():
    grid = Grid(0, 9, STEP)
    stretches, labels = stretches_of([range(10), [4]], grid)
    assert listed(fire(stretches, grid, 2 * STEP, 0, limit=1), labels) == [(0, 2, 4), (0, 7, 10)]
