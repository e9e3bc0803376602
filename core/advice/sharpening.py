"""Candidates for a rule that sleeps through incidents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log2

import numpy as np
import promql_parser as promql

from alertscore.core.advice import heuristics
from alertscore.core.arrays import Floats
from alertscore.core.errors import InputError
from alertscore.core.promql.syntax import try_parse
from alertscore.core.promql.threshold import Threshold
from alertscore.core.promql.tokens import tokenize
from alertscore.core.rules.rule import Rule
from alertscore.core.times import MINUTE, Millis, format_duration, parse_duration
from alertscore.core.tuning.shapes import over
from alertscore.core.tuning.sweep import Candidate

_NEEDING_TWO_SAMPLES = frozenset(
    {"rate", "irate", "increase", "delta", "idelta", "deriv", "predict_linear"}
)
_SHORT_HOLD = 2 * MINUTE  # added before two values of `for` are compared, so that 0s can be


@dataclass(frozen=True, slots=True)
class Option:
    candidate: Candidate
    hardened: Candidate  # somewhat harder to set off
    size: float  # how much of a change it is, in halvings of `for`


def keener(
    rule: Rule, threshold: Threshold | None, numbers: Sequence[float], step: Millis
) -> Iterator[Option]:
    """Every shorter `for` with every one of these thresholds."""
    # A `for` between two evaluations acts as the later one, and would only mislead.
    shorter = [hold for hold in heuristics.SHORTER_HOLDS if hold < rule.hold and not hold % step]
    for hold in (rule.hold, *reversed(shorter)):
        size = log2((rule.hold + _SHORT_HOLD) / (hold + _SHORT_HOLD))
        longer = hold if hold == rule.hold else int(hold * heuristics.HOLD_MARGIN)
        keep = rule.keep_firing_for
        if threshold is None:
            unchanged = rule.expr, None
            yield Option(
                Candidate(*unchanged, hold, keep), Candidate(*unchanged, longer, keep), size
            )
            continue
        for number in numbers:
            moved = threshold.value - number
            harder = number + heuristics.THRESHOLD_MARGIN * moved
            share = abs(moved) / (max(numbers) - min(numbers) or 1)
            yield Option(
                Candidate(threshold.with_value(number), number, hold, keep),
                Candidate(threshold.with_value(harder), harder, longer, keep),
                size + (1 + heuristics.THRESHOLD_WEIGHT * share if moved else 0),
            )


def bridged(rule: Rule, threshold: Threshold, step: Millis) -> Iterator[Option]:
    """The condition held over its gaps, for one that keeps breaking off before `for` is up."""
    is_low = threshold.op in ("<", "<=") or (threshold.op == "==" and threshold.value == 0)
    function = "min_over_time" if is_low else "max_over_time"
    for bridge in heuristics.BRIDGES:
        if 2 * step <= bridge < rule.hold:
            operand = over(function, threshold.operand, bridge, step)
            expr = threshold.reshaped(operand, threshold.op, threshold.value).expr
            candidate = Candidate(expr, None, rule.hold, rule.keep_firing_for)
            yield Option(candidate, candidate, size=0)


def on_increase(rule: Rule, threshold: Threshold, values: Sequence[Floats]) -> str | None:
    """The rule with `increase` around a counter that it compares as it is, if it does."""
    is_any = (threshold.op, threshold.value) in ((">", 0), ("!=", 0), (">=", 1))
    if not (is_any and isinstance(try_parse(threshold.operand), promql.VectorSelector)):
        return None
    rises = 0
    for series in values:
        samples = series[np.isfinite(series)]
        steps = np.diff(samples)
        if (samples[1:][steps < 0] != 0).any():  # a counter only falls by starting again
            return None
        rises = max(rises, int(np.count_nonzero(steps > 0)))
    # A flag that was raised once looks the same as a counter that counted once.
    if rises < 2 and not threshold.operand.partition("{")[0].endswith("_total"):
        return None
    length = format_duration(rule.hold + heuristics.INCREASE_RANGE)
    return threshold.reshaped(f"increase({threshold.operand}[{length}])", ">", 0).expr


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
        widened = expr
        for start, end, length in reversed(short):
            widened = widened[:start] + format_duration(times * length) + widened[end:]
        yield widened
