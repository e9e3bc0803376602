"""An expression's values, a row for each series."""

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.firing.grid import Grid
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.service.history import History
from alertscore.service.history.remote import TooLargeError

MAX_VALUES = 3_000_000


def read_values(
    history: History, expr: str, grid: Grid, most: int = MAX_VALUES
) -> list[tuple[Labels, Floats]]:
    """Each series' value at every tick, NaN where there was none.

    It stops with TooLargeError as soon as there would be more than `most` values.
    """
    rows: dict[LabelKey, Floats] = {}
    for _, chunk in history.evaluate(expr, grid):
        for series in chunk:
            if not len(series.ticks):
                continue
            key = label_key(series.labels)
            if key not in rows:
                if (len(rows) + 1) * len(grid) > most:
                    raise TooLargeError("the expression has too many series")
                rows[key] = np.full(len(grid), np.nan)
            rows[key][series.ticks - grid.first] = series.values
    return [(dict(key), values) for key, values in rows.items()]
