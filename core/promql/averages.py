"""Writing the average of a value over time, in the plainest form that PromQL has for it."""

import re

import promql_parser as promql

from alertscore.core.promql.rewrite import with_each_selector
from alertscore.core.promql.syntax import enclosed, find, selectors, tokenize, try_parse
from alertscore.core.times import MINUTE, SECOND, Millis, format_duration

_MOST_POINTS = 400  # in a subquery, which the server works out again at every evaluation
# Each of these is an average over its range already.
_AVERAGES = frozenset({"rate", "irate", "avg_over_time"})
# A size or a limit hardly changes, so nobody would average it.
_CAPACITY = re.compile(r"Total|_size_|_limit|_capacity|_max\b|_max_")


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


def averaged(operand: str, window: Millis, step: Millis) -> str | None:
    """The operand's average over a window: by a wider range, by its selectors, or by a subquery.

    None if it has no such average: it reads a range that long already, or it is a count or a trend
    over a range of its own.
    """
    tree = try_parse(operand)
    if tree is None or find(tree, promql.SubqueryExpr):
        return None
    if ranges := find(tree, promql.MatrixSelector):
        calls = [c for c in find(tree, promql.Call) if _takes_range(c)]
        is_shorter = all(each.range.total_seconds() * SECOND < window for each in ranges)
        if is_shorter and all(call.func.name in _AVERAGES for call in calls):
            return _with_ranges(operand, window)
        return None
    if find(tree, promql.Call) or any(n.offset or n.at for n in find(tree, promql.VectorSelector)):
        return over("avg_over_time", operand, window, step)
    read = selectors(operand) or []
    varying = [each for each in read if not _CAPACITY.search(each.partition("{")[0])] or read
    return with_each_selector(
        operand, varying, lambda text: f"avg_over_time({text}[{format_duration(window)}])"
    )


def is_of_rates(operand: str) -> bool:
    """Whether the operand is made from rates, which fade as soon as their series end."""
    return not {"rate", "irate"}.isdisjoint(token.text for token in tokenize(operand))


def _takes_range(call: promql.Call) -> bool:
    return any(isinstance(argument, promql.MatrixSelector) for argument in call.args)


def _with_ranges(operand: str, window: Millis) -> str:
    for token in reversed(tokenize(operand)):
        if token.text == "[":
            closing = operand.index("]", token.end)
            operand = operand[: token.end] + format_duration(window) + operand[closing:]
        elif token.text == "irate":  # it reads only the last two samples, however wide its range
            operand = operand[: token.start] + "rate" + operand[token.end :]
    return operand
