"""Other forms of one comparison: smoothed, or against the series' own recent past."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import promql_parser as promql

from alertscore.core.promql.syntax import enclosed, try_parse
from alertscore.core.promql.threshold import Threshold
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK, Millis, format_duration

SHAPES = ("smooth", "zscore", "ratio")
_DEVIATIONS = (2, 2.5, 3, 3.5, 4, 5, 6, 8, 10, 15)
_TIMES, _FRACTIONS = (1.25, 1.5, 2, 3, 5, 10), (0.8, 0.6, 0.4, 0.2, 0.1)
_MOST_POINTS = 400  # in a baseline, which the server reads again at every evaluation


@dataclass(frozen=True, slots=True)
class Shape:
    name: str  # empty for the comparison as it is written
    threshold: Threshold
    values: tuple[float, ...] = ()  # to try; none if they depend on the data


def over(function: str, operand: str, window: Millis, step: Millis) -> str:
    """Such as avg_over_time(x[10m]). Anything but a plain selector needs a subquery."""
    node, length = try_parse(operand), format_duration(window)
    is_selector = isinstance(node, promql.VectorSelector) and not (node.offset or node.at)
    if is_selector and window <= 4 * _MOST_POINTS * step:
        return f"{function}({operand}[{length}])"
    every = next(
        n
        for n in (step, 5 * MINUTE, 30 * MINUTE, window)
        if n >= step and window <= _MOST_POINTS * n
    )
    return f"{function}({enclosed(operand)}[{length}:{format_duration(every)}])"


def smoothed(threshold: Threshold, step: Millis) -> Iterator[Shape]:
    windows = [n * MINUTE for n in (10, 30, 180, 720) if n * MINUTE >= 3 * step]
    for window in windows[:2]:
        operand = over("avg_over_time", threshold.operand, window, step)
        reshaped = threshold.reshaped(operand, threshold.op, threshold.value)
        yield Shape(f"smooth {format_duration(window)}", reshaped)


def shapes_of(
    threshold: Threshold, names: Collection[str], step: Millis, span: Millis
) -> list[Shape]:
    """A baseline needs enough samples, and a history that is several times as long."""
    found = list(smoothed(threshold, step)) if "smooth" in names else []
    value = enclosed(threshold.operand)
    for window in (w for w in (HOUR, DAY, WEEK) if 20 * step <= w <= span / 3):
        mean, spread = (
            over(f"{n}_over_time", threshold.operand, window, step) for n in ("avg", "stddev")
        )
        zscore, length = f"({value} - {mean}) / {spread}", format_duration(window)
        for name, side, operand, op, values in (
            ("zscore", "above", zscore, ">", _DEVIATIONS),
            ("zscore", "below", zscore, "<", tuple(-n for n in _DEVIATIONS)),
            ("zscore", "either side of", f"abs({zscore})", ">", _DEVIATIONS),
            ("ratio", "above", f"{value} / {mean}", ">", _TIMES),
            ("ratio", "below", f"{value} / {mean}", "<", _FRACTIONS),
        ):
            if name in names:
                reshaped = threshold.reshaped(operand, op, values[0])
                found.append(Shape(f"{name} {side} {length}", reshaped, values))
    return found
