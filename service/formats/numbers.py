"""Figures as text, where undefined is a dash, and as JSON."""

from collections.abc import Mapping, Sequence

from alertscore.core.evaluate.forecast_errors import ForecastErrors
from alertscore.core.scoring.counts import Score
from alertscore.core.scoring.figures import EventMatrix, Figure, Figures
from alertscore.core.times import Millis, describe_duration, format_time, to_datetime
from alertscore.service.formats.text import Json

DASH = "–"

_ROUNDS_TO_NONE = 0.0005
_ROUNDS_TO_ALL = 0.9995


def number(value: float | None, digits: int = 2) -> str:
    """A number with so many decimals."""
    if value is None:
        return DASH
    text = f"{value:,.{digits}f}"
    # 0.00 and 1.00 would be read as "never" and "always", so rounding must not give them.
    if digits and 0 < value < 1:
        smallest = 10**-digits
        if float(text) == 0:
            return f"<{smallest:.{digits}f}"
        if float(text) == 1:
            return f">{1 - smallest:.{digits}f}"
    return text


def significant(value: float | None) -> str:
    """A number to four significant digits."""
    return DASH if value is None else f"{value:.4g}"


def percent(value: float | None) -> str:
    """A share as a percentage. As in `number`, rounding never makes it none or all."""
    if value is None:
        return DASH
    if 0 < value < _ROUNDS_TO_NONE:
        return "<0.1%"
    if _ROUNDS_TO_ALL <= value < 1:
        return ">99.9%"
    return f"{value:.1%}"


def estimate(value: float | None, interval: Sequence[float] | None, digits: int = 2) -> str:
    """A number, with its interval in brackets if it has one."""
    bounds = " to ".join(number(bound, digits) for bound in interval or ())
    return number(value, digits) + (f" ({bounds})" if bounds and value is not None else "")


def length(millis: float | None) -> str:
    """A duration for people."""
    return DASH if millis is None else describe_duration(millis)


def moment(time: Millis | None) -> str:
    """A time in UTC, to the second."""
    return DASH if time is None else f"{to_datetime(time):%Y-%m-%d %H:%M:%S}"


def minute(time: Millis) -> str:
    """A time in UTC, to the minute."""
    return f"{to_datetime(time):%Y-%m-%d %H:%M}"


def labels(values: Mapping[str, str]) -> str:
    """Labels as `name=value`, sorted and parted by spaces."""
    return " ".join(f"{name}={value}" for name, value in sorted(values.items()))


def amount(figure: Figure, digits: int = 0) -> str:
    """A count or a rate. While some alerts are not judged, it is only a lower limit."""
    return ("≥" if figure.is_partial else "") + number(figure.value, digits)


def share(figure: Figure) -> str:
    """A ratio. While some alerts are not judged, it may still move either way."""
    return ("~" if figure.is_partial else "") + number(figure.value)


def proportions(figures: Figures, events: EventMatrix) -> list[str]:
    """Precision and recall, each with the counts behind it and its interval."""
    return [
        _proportion(figures.precision, events.tp, events.fp),
        _proportion(figures.recall, events.tp, events.fn),
    ]


def _proportion(figure: Figure, right: int, wrong: int) -> str:
    if figure.interval is None:
        return DASH
    low, high = figure.interval
    return f"{share(figure)} {right}/{right + wrong} ({number(low)}–{number(high)})"


ERROR_HEADER = ("MAE", "RMSE", "R²", "MAPE")


def error_cells(errors: ForecastErrors) -> list[str]:
    """The cells under `ERROR_HEADER`."""
    return [*map(significant, (errors.mae, errors.rmse, errors.r2)), percent(errors.mape)]


def time_cells(score: Score) -> dict[str, str]:
    """The time matrix by cell, with a dash for what is not known."""
    return {cell: length(millis) for cell, millis in score.known_time.items()}


def matrix_json(matrix: EventMatrix) -> Json:
    """An event matrix's counts, ratios and intervals."""
    names = ("tp", "fp", "fn", "precision", "recall", "f1", "precision_interval", "recall_interval")
    return {name: getattr(matrix, name) for name in names}


def span_json(start: Millis, end: Millis | None) -> Json:
    """The keys `start` and `end`."""
    return {"start": format_time(start), "end": format_time(end)}
