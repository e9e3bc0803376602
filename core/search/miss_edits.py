"""Edits for a rule that misses incidents."""

from collections.abc import Iterator, Sequence
from math import log2

from msgspec import Struct

from alertscore.core.promql.rewrite import over
from alertscore.core.promql.threshold import Threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.search import heuristics
from alertscore.core.search.edits import AsWritten, Edit, Limit
from alertscore.core.times import HOUR, MINUTE, Millis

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
