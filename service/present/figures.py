"""Single figures as text. Undefined is a dash."""

from collections.abc import Mapping, Sequence

from alertscore.core.evaluate.forecast_errors import ForecastErrors
from alertscore.core.scoring.figures import EventMatrix
from alertscore.core.scoring.windows import Score
from alertscore.core.times import Millis, describe_duration, format_time

DASH = "–"


def number(value: float | None, digits: int = 2) -> str:
    if value is None:
        return DASH
    text = f"{value:,.{digits}f}"
    # 0.00 and 1.00 are claims, so they are not made by rounding.
    if digits and value not in (0, 1) and float(text.replace(",", "")) in (0, 1) and 0 < value < 1:
        return f"<{10**-digits:.{digits}f}" if value < 0.5 else f">{1 - 10**-digits:.{digits}f}"
    return text


def significant(value: float | None) -> str:
    return DASH if value is None else f"{value:.4g}"


def percent(value: float | None) -> str:
    if value is None:
        return DASH
    return "<0.1%" if 0 < value < 0.0005 else ">99.9%" if 0.9995 <= value < 1 else f"{value:.1%}"


def estimate(value: float | None, interval: Sequence[float] | None, digits: int = 2) -> str:
    bounds = " to ".join(number(bound, digits) for bound in interval or ())
    return number(value, digits) + (f" ({bounds})" if bounds and value is not None else "")


def length(millis: float | None) -> str:
    return DASH if millis is None else describe_duration(millis)


def moment(time: Millis | None) -> str:
    """In UTC."""
    return DASH if time is None else format_time(time)[:19].replace("T", " ")


def labels(values: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in sorted(values.items()))


def proportions(events: EventMatrix) -> list[str]:
    """Precision and recall, each with the counts behind it and its interval."""
    return [
        f"{number(value)} {events.tp}/{events.tp + wrong} ({number(bounds[0])}–{number(bounds[1])})"
        if bounds
        else DASH
        for value, wrong, bounds in (
            (events.precision, events.fp, events.precision_interval),
            (events.recall, events.fn, events.recall_interval),
        )
    ]


def misses(events: EventMatrix) -> object:
    """Where no incident is on record, zero misses would be a guess."""
    return events.fn if events.sees_misses else DASH


ERROR_HEADER = ("MAE", "RMSE", "R²", "MAPE")


def error_cells(errors: ForecastErrors) -> list[str]:
    return [*map(significant, (errors.mae, errors.rmse, errors.r2)), percent(errors.mape)]


def time_cells(score: Score) -> dict[str, str]:
    """Without a record, silence is not known to be right, nor unjudged firing to be."""
    known = dict.fromkeys(("fn", "tn"), score.events.sees_misses) | {"fp": not score.is_unjudged}
    known["tp"] = score.events.sees_misses or bool(score.events.tp)
    return {
        cell: length(getattr(score.time, cell)) if sure else DASH for cell, sure in known.items()
    }
