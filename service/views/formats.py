"""Single figures as text. Undefined is a dash."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from alertscore.core.times import SECOND, describe_duration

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


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def duration(seconds: float | None) -> str:
    return DASH if seconds is None else describe_duration(seconds * SECOND)


def moment(text: str | None) -> str:
    return DASH if text is None else text[:19].replace("T", " ")


def lasted(start: str, end: str) -> str:
    return duration((datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds())


def labels(values: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in sorted(values.items()))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def proportion(events: Mapping[str, Any], figure: str) -> str:
    """Precision or recall, with the counts behind it and its interval."""
    if events[figure] is None:
        return DASH
    whole = events["tp"] + events["fp" if figure == "precision" else "fn"]
    low, high = (number(bound) for bound in events[f"{figure}_interval"])
    return f"{number(events[figure])} {events['tp']}/{whole} ({low}–{high})"


def misses(events: Mapping[str, Any]) -> object:
    """Where no incident is on record, zero misses would be a guess."""
    return (
        DASH
        if events["fn"] is None or (events["f1"] is None and events["tp"] + events["fp"])
        else events["fn"]
    )
