"""How far numeric forecasts were from what then happened."""

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Floats


class ForecastErrors(Struct, frozen=True):
    mae: float | None = None
    rmse: float | None = None
    r2: float | None = None  # needs values that vary
    mape: float | None = None  # needs values that are never zero


def forecast_errors(actual: Floats, predicted: Floats) -> ForecastErrors:
    """Measure the forecasts' errors. One that these values leave undefined is None."""
    from sklearn import metrics

    if not len(actual):
        return ForecastErrors()
    mape = metrics.mean_absolute_percentage_error
    return ForecastErrors(
        float(metrics.mean_absolute_error(actual, predicted)),
        float(metrics.root_mean_squared_error(actual, predicted)),
        float(metrics.r2_score(actual, predicted)) if np.ptp(actual) else None,
        float(mape(actual, predicted)) if actual.all() else None,
    )
