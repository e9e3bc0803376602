"""Other forms of one comparison: smoothed, or against the series' own recent past."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from alertscore.core.promql.rewrite import averaged, over
from alertscore.core.promql.syntax import enclosed
from alertscore.core.promql.threshold import Threshold
from alertscore.core.search import heuristics
from alertscore.core.times import DAY, HOUR, WEEK, Millis, format_duration

SHAPES = ("smooth", "zscore", "ratio")


class Shape(Struct, frozen=True):
    name: str  # empty for the comparison as it is written
    threshold: Threshold
    values: tuple[float, ...] = ()  # to try; none if they depend on the data


def smoothed(threshold: Threshold, step: Millis) -> Iterator[Shape]:
    """The comparison on the value's average, over the two shortest windows that suit the step."""
    windows = [n for n in heuristics.SMOOTHING_WINDOWS if n >= heuristics.FEWEST_SMOOTHED * step]
    for window in windows[:2]:
        operand = averaged(threshold.operand, window, step)
        operand = operand or over("avg_over_time", threshold.operand, window, step)
        reshaped = threshold.reshaped(operand, threshold.op, threshold.value)
        yield Shape(f"smooth {format_duration(window)}", reshaped)


def shapes_of(
    threshold: Threshold, names: Collection[str], step: Millis, span: Millis
) -> list[Shape]:
    """The shapes of these kinds that suit a history of this step and span."""
    shapes = list(smoothed(threshold, step)) if "smooth" in names else []
    value = enclosed(threshold.operand)
    shortest, longest = heuristics.FEWEST_IN_BASELINE * step, span / heuristics.BASELINES_IN_HISTORY
    for window in (HOUR, DAY, WEEK):
        if not shortest <= window <= longest:
            continue
        mean = over("avg_over_time", threshold.operand, window, step)
        spread = over("stddev_over_time", threshold.operand, window, step)
        zscore, length = f"({value} - {mean}) / {spread}", format_duration(window)
        for name, side, operand, op, values in (
            ("zscore", "above", zscore, ">", heuristics.Z_SCORES),
            ("zscore", "below", zscore, "<", tuple(-n for n in heuristics.Z_SCORES)),
            ("zscore", "either side of", f"abs({zscore})", ">", heuristics.Z_SCORES),
            ("ratio", "above", f"{value} / {mean}", ">", heuristics.RATIOS_ABOVE),
            ("ratio", "below", f"{value} / {mean}", "<", heuristics.RATIOS_BELOW),
        ):
            if name in names:
                reshaped = threshold.reshaped(operand, op, values[0])
                shapes.append(Shape(f"{name} {side} {length}", reshaped, values))
    return shapes
