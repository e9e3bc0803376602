"""What a rule's expression gives away: that it is a reminder, or that it can never fire."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import promql_parser as promql

from alertscore.core.arrays import Floats
from alertscore.core.inference.heuristics import (
    CLOCK_RATE_ERROR,
    CLOCK_UNITS,
    FEWEST_COUNTDOWN_FALLS,
    FEWEST_COUNTDOWN_HOURS,
    MOST_RENEWALS,
)
from alertscore.core.promql.syntax import metric_name, selectors, tokenize, try_parse
from alertscore.core.promql.threshold import find_thresholds
from alertscore.core.rules.rule import Rule
from alertscore.core.times import Millis


@lru_cache(maxsize=8192)
def is_countdown(expr: str) -> bool:
    """Whether an expression fires when a timestamp is near, as for a certificate's expiry."""
    for threshold in find_thresholds(expr):
        words = "".join(token.text for token in tokenize(threshold.operand))
        if threshold.op in ("<", "<=") and threshold.value > 0 and "-time()" in words:
            return True
        if threshold.rises and threshold.value < 0 and "time()-" in words:
            return True
    words = "".join(token.text for token in tokenize(expr))
    return any(deadline in words for deadline in ("<time()+", "<(time()+", "<=time()+"))


def counts_down(values: Floats, step: Millis) -> bool:
    """Whether hourly values fall at the pace of the clock, as a time to expiry does.

    That is by one each second, minute, hour, day or week.
    """
    hours = np.flatnonzero(np.isfinite(values))
    renewals = np.flatnonzero(np.diff(values[hours]) > 0) + 1
    hours = max(np.split(hours, renewals), key=len)
    falls = -np.diff(values[hours])
    if (
        len(renewals) > MOST_RENEWALS
        or len(hours) < FEWEST_COUNTDOWN_HOURS
        or np.count_nonzero(falls) < FEWEST_COUNTDOWN_FALLS
    ):
        return False
    # A value in whole days falls in steps, so it may be off a straight line by one such step.
    slope, level = np.polyfit(hours, values[hours], 1)
    steady = np.abs(values[hours] - level - slope * hours).max() <= np.median(falls[falls > 0])
    rate = -slope / step
    keeps_time = any(1 / CLOCK_RATE_ERROR < rate * unit < CLOCK_RATE_ERROR for unit in CLOCK_UNITS)
    return bool(steady and keeps_time)


def dead_selectors_of_all(
    rules: Sequence[Rule], is_empty: Callable[[str], bool], recordings: Mapping[str, Sequence[Rule]]
) -> list[str]:
    """The empty selectors that keep the first rule from firing, if none of the rules can fire."""
    causes = [dead_selectors(rule.expr, is_empty, recordings) for rule in rules]
    return causes[0] if causes and all(causes) else []


def dead_selectors(
    expr: str, is_empty: Callable[[str], bool], recordings: Mapping[str, Sequence[Rule]]
) -> list[str]:
    """The selectors whose emptiness keeps the whole expression from ever returning anything."""

    def walk(node: object) -> list[str]:
        if isinstance(node, promql.VectorSelector | promql.MatrixSelector):
            (text,) = selectors(node.prettify()) or [""]
            name = metric_name(text)
            if not text or name.startswith("ALERTS") or not is_empty(text):
                return []
            # A recording rule that works may have had nothing to record.
            others = {other: rules for other, rules in recordings.items() if other != name}
            definitions = recordings.get(name)
            return dead_selectors_of_all(definitions, is_empty, others) if definitions else [text]
        if isinstance(node, promql.BinaryExpr):
            left = walk(node.lhs)
            if str(node.op) == "or":
                right = walk(node.rhs) if left else []
                return left + right if right else []
            return left if str(node.op) == "unless" else left + walk(node.rhs)
        if isinstance(node, promql.Call):
            is_about_absence = node.func.name.startswith("absent")
            return [] if is_about_absence else [text for arg in node.args for text in walk(arg)]
        return walk(node.expr) if hasattr(node, "expr") else []

    return list(dict.fromkeys(walk(try_parse(expr))))
