"""Other forms of one comparison: smoothed, or against the series' own recent past."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import promql_parser as promql

from alertscore.core.promql.syntax import enclosed, try_parse
from alertscore.core.promql.threshold import Threshold
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK, Millis, format_duration
from alertscore.core.tuning import heuristics

SHAPES = ("smooth", "zscore", "ratio")
_MOST_POINTS = 400  # in a baseline, which the server reads again at every evaluation


@dataclass(frozen=True, slots=True)
class Shape:
    name: str  # empty for the comparison as it is written
    threshold: Threshold
    values: tuple[float, ...] = ()  # to try; none if they depend on the data


def over(function: str, operand: str, window: Millis, step: Millis) -> str:
    """Write a call such as avg_over_time(x[10m]), with a subquery for all but a selector."""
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
    windows = [n for n in heuristics.SMOOTHING_WINDOWS if n >= heuristics.FEWEST_SMOOTHED * step]
    for window in windows[:2]:
        operand = over("avg_over_time", threshold.operand, window, step)
        reshaped = threshold.reshaped(operand, threshold.op, threshold.value)
        yield Shape(f"smooth {format_duration(window)}", reshaped)


def shapes_of(
    threshold: Threshold, names: Collection[str], step: Millis, span: Millis
) -> list[Shape]:
    """The shapes of these kinds that suit a history of this step and span."""
    shapes = list(smoothed(threshold, step)) if "smooth" in names else []
    value = enclosed(threshold.operand)
    for window in (HOUR, DAY, WEEK):
        if (
            not heuristics.FEWEST_IN_BASELINE * step
            <= window
            <= span / heuristics.BASELINES_IN_HISTORY
        ):
            continue
        mean = over("avg_over_time", threshold.operand, window, step)
        spread = over("stddev_over_time", threshold.operand, window, step)
        zscore, length = f"({value} - {mean}) / {spread}", format_duration(window)
        for name, side, operand, op, values in (
            ("zscore", "above", zscore, ">", heuristics.DEVIATIONS),
            ("zscore", "below", zscore, "<", tuple(-n for n in heuristics.DEVIATIONS)),
            ("zscore", "either side of", f"abs({zscore})", ">", heuristics.DEVIATIONS),
            ("ratio", "above", f"{value} / {mean}", ">", heuristics.TIMES),
            ("ratio", "below", f"{value} / {mean}", "<", heuristics.FRACTIONS),
        ):
            if name in names:
                reshaped = threshold.reshaped(operand, op, values[0])
                shapes.append(Shape(f"{name} {side} {length}", reshaped, values))
    return shapes
