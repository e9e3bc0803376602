import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from alertscore.core.firing.grid import Grid, Series
from alertscore.core.firing.states import Numbering, Stretches
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.search.values import Values

GRID = Grid(0, 10_000, 60_000)
STEPS = st.sampled_from([1, 1, 1, 2, 64, 65, 300])


@given(st.lists(st.tuples(STEPS, st.sampled_from([1.0, 9.0])), min_size=1, max_size=30))
def test_gaps_of_any_length_keep_each_value_at_its_tick(samples):
    steps, numbers = map(np.array, zip(*samples, strict=True))
    ticks, numbering = steps.cumsum(), Numbering()
    values = Values.collect(Rule(name="R", expr="x > 5"), [[Series({}, ticks, numbers)]], numbering)

    found = values.stretches(main_threshold("x > 5"), 5, numbering.labels, GRID)
    passing = [t for ends in zip(found.first, found.after, strict=True) for t in range(*ends)]
    assert passing == ticks[numbers > 5].tolist()

    middle = ticks[len(ticks) // 2]
    later = values.flat[values.where(Stretches.throughout(np.array([0]), GRID.cut(middle, 10_000)))]
    assert later[~np.isnan(later)].tolist() == numbers[ticks >= middle].tolist()
    assert len(values.flat) <= steps[steps <= 64].sum() + 2 * len(steps)
