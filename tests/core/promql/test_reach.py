"""How far back and ahead an expression reads."""

import pytest

from alertscore.core.promql.reach import readings
from alertscore.core.times import MINUTE


@pytest.mark.parametrize(
    ("expr", "minutes"),
    [
        ("a > 1", [(5, 0)]),
        ("rate(a[1h] offset 1d) / b", [(1500, 0), (5, 0)]),
        ("max_over_time(rate(a[10m])[2h:] offset 1h)", [(190, 0)]),
        ("topk(scalar(b), a offset -20m)", [(0, 20), (5, 0)]),
    ],
)
def test_how_far_an_expression_reads(expr, minutes):
    assert [(r.back // MINUTE, r.ahead // MINUTE) for r in readings(expr, 5 * MINUTE)] == minutes
