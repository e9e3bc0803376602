"""Edits for a rule that misses incidents."""

from collections.abc import Iterator, Sequence
from math import log2

import numpy as np
import promql_parser as promql
from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.promql.rewrite import over
from alertscore.core.promql.syntax import metric_name, spliced, tokenize, try_parse
from alertscore.core.promql.threshold import Threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.search import heuristics
from alertscore.core.search.edits import AsWritten, Edit, Limit
from alertscore.core.search.values import Points
from alertscore.core.times import DAY, HOUR, MINUTE, Millis, format_duration, parse_duration

_NEEDING_TWO_SAMPLES = frozenset(
    {"rate", "irate", "increase", "delta", "idelta", "deriv", "predict_linear"}
)
_SHORT_HOLD = 2 * MINUTE  # added to two values of `for` before dividing them, since one may be 0


class Option(Struct, frozen=True):
    edit: Edit
    with_margin: Edit  # a somewhat less sensitive version, which must catch the incidents too
    size: float  # how much of a change it is, in halvings of `for`


def more_sensitive(
    rule: Rule, threshold: Threshold | None, numbers: Sequence[float], step: Millis
) -> Iterator[Option]:
    """Yield more sensitive edits: each of these thresholds with the same or a shorter `for`."""
    # A `for` between two evaluations acts as the later one, and would only mislead.
    shorter = [
        hold for hold in heuristics.usual_lengths(0, HOUR) if hold < rule.hold and not hold % step
    ]
    for hold in (rule.hold, *reversed(shorter)):
        size = log2((rule.hold + _SHORT_HOLD) / (hold + _SHORT_HOLD))
        longer = hold if hold == rule.hold else int(hold * heuristics.HOLD_MARGIN)
        keep = rule.keep_firing_for
        if threshold is None:
            unchanged = (AsWritten(rule.expr),)
            yield Option(Edit(unchanged, hold, keep), Edit(unchanged, longer, keep), size)
            continue
        for number in numbers:
            moved = threshold.value - number
            harder = number + heuristics.THRESHOLD_MARGIN * moved
            share = abs(moved) / (max(numbers) - min(numbers) or 1)
            yield Option(
                Edit((Limit(threshold, number),), hold, keep),
                Edit((Limit(threshold, harder),), longer, keep),
                size + (1 + heuristics.THRESHOLD_WEIGHT * share if moved else 0),
            )


def bridged(rule: Rule, threshold: Threshold, step: Millis) -> Iterator[Option]:
    """Yield edits that bridge brief gaps in the condition, so that they do not reset `for`."""
    is_low = threshold.op in ("<", "<=") or (threshold.op == "==" and threshold.value == 0)
    function = "min_over_time" if is_low else "max_over_time"
    for bridge in heuristics.BRIDGES:
        if 2 * step <= bridge < rule.hold:
            operand = over(function, threshold.operand, bridge, step)
            expr = threshold.reshaped(operand, threshold.op, threshold.value).expr
            edit = Edit((AsWritten(expr),), rule.hold, rule.keep_firing_for)
            yield Option(edit, edit, size=0)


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
