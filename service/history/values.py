"""An expression's values, a row for each series."""

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.replay.grid import Grid
from alertscore.service.history import History
from alertscore.service.history.http import TooLargeError

MAX_VALUES = 3_000_000


def read_values(
    history: History, expr: str, grid: Grid, most: int = MAX_VALUES
) -> list[tuple[Labels, Floats]]:
    """NaN where there was none. It stops as soon as the result proves too large."""
    found: dict[LabelKey, Floats] = {}
    for _, chunk in history.evaluate(expr, grid):
        for series in (series for series in chunk if len(series.ticks)):
            if (key := label_key(series.labels)) not in found:
                if (len(found) + 1) * len(grid) > most:
                    raise TooLargeError("the expression has too many series")
                found[key] = np.full(len(grid), np.nan)
            found[key][series.ticks - grid.first] = series.values
    return [(dict(key), values) for key, values in found.items()]
