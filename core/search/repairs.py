"""Rewriting an expression that never resolves, or whose range is too short to give a value."""

from collections.abc import Iterator

import numpy as np
import promql_parser as promql

from alertscore.core.errors import InputError
from alertscore.core.promql.syntax import metric_name, spliced, tokenize, try_parse
from alertscore.core.promql.threshold import Threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.search import heuristics
from alertscore.core.search.values import Points
from alertscore.core.times import DAY, Millis, format_duration, parse_duration

_NEEDING_TWO_SAMPLES = frozenset(
    {"rate", "irate", "increase", "delta", "idelta", "deriv", "predict_linear"}
)


def counter_as_increase(rule: Rule, threshold: Threshold, breaches: Points) -> str | None:
    """Rewrite `count > 0` to fire when the count rises. None if the rule is not of that form."""
    is_any = (threshold.op, threshold.value) in ((">", 0), ("!=", 0), (">=", 1))
    if not (is_any and isinstance(try_parse(threshold.operand), promql.VectorSelector)):
        return None
    count = threshold.operand
    is_consecutive = (np.diff(breaches.ticks) == 1) & (np.diff(breaches.series) == 0)
    steps = np.diff(breaches.values)[is_consecutive]
    is_counter = metric_name(count).endswith("_total")
    # A counter falls only by starting again, and a flag that was raised never passes 1.
    if (
        (steps < 0).any()
        or (breaches.values % 1).any()
        or not (is_counter or (breaches.values > 1).any())
    ):
        return None
    if is_counter or (steps > 0).any():
        length = format_duration(rule.hold + heuristics.INCREASE_RANGE)
        return threshold.reshaped(f"increase({count}[{length}])", ">", 0).expr
    earlier = f"{count} offset {format_duration(max(DAY, 2 * rule.hold))}"
    return spliced(rule.expr, [(*threshold.extent, f"{count} > {earlier}")])


def with_wider_ranges(expr: str, step: Millis) -> Iterator[str]:
    """The expression with longer ranges, where one may hold too few samples for a rate."""
    tokens = tokenize(expr)
    if _NEEDING_TWO_SAMPLES.isdisjoint(token.text for token in tokens):
        return
    short = []
    for opening in (token for token in tokens if token.text == "["):
        length_text, colon, every = expr[opening.end : expr.find("]", opening.end)].partition(":")
        try:
            length = parse_duration(length_text.strip())
            spacing = parse_duration(every.strip()) if every.strip() else step
        except InputError:
            continue
        if length < (2 * spacing if colon else heuristics.SHORT_RANGE):
            short.append((opening.end, opening.end + len(length_text), length))
    for times in heuristics.WIDER_RANGES if short else ():
        edits = [(start, end, format_duration(times * length)) for start, end, length in short]
        yield spliced(expr, edits)
