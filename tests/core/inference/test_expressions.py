import numpy as np
import pytest

from alertscore.core.inference.countdowns import counts_down, is_countdown
from alertscore.core.rules.dead_selectors import dead_selectors
from alertscore.core.rules.rule import Rule
from alertscore.core.times import HOUR


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("(expiry - time()) / 86400 < 14", True),
        ("min by (name) (expiry - time()) < 21 * 24 * 3600", True),
        ("time() - expiry > -86400", True),
        ("expiry < time() + 86400", True),
        ("time() - booted < 600", False),
        ("time() - last_backup > 86400", False),
        ("next_run - time() < -3600", False),
    ],
)
def test_a_countdown_by_its_expression(expr, expected):
    assert is_countdown(expr) == expected


def test_a_countdown_by_its_values():
    days = 20 - np.arange(168) / 24
    renewed = np.append(days[:120], days[120:] + 90)
    assert all(counts_down(values, HOUR) for values in (days, np.floor(days), renewed * 86400))
    filling = days + np.random.default_rng(0).normal(0, 0.2, 168)
    assert not any(counts_down(values, HOUR) for values in (filling, 3.3 * days, days * 0))


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("rate(gone[5m]) / here > 1", ["gone"]),
        ("sum(gone) or vector(0)", []),
        ("gone or here", []),
        ("gone or gone2", ["gone", "gone2"]),
        ("here unless gone", []),
        ("absent(gone)", []),
        ("gone:errors > 0", []),
        ("gone:broken > 0", ["gone"]),
    ],
)
def test_only_an_empty_selector_that_the_rule_needs_makes_it_dead(expr, expected):
    recordings = {
        "gone:errors": [Rule(name="gone:errors", expr="here > 5")],
        "gone:broken": [Rule(name="gone:broken", expr="gone")],
    }
    assert dead_selectors(expr, lambda text: text.startswith("gone"), recordings) == expected
