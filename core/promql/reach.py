"""What an expression reads: how much of the past, and which series for each of its results."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property, lru_cache
from typing import Any

import promql_parser as promql
from msgspec import Struct

from alertscore.core.promql.selector import Matcher, format_selector, matchers_of
from alertscore.core.promql.syntax import find, tokenize, try_parse, unwrap
from alertscore.core.times import Millis

_ACROSS_SERIES = frozenset({"or", "unless", "on", "ignoring", "scalar", "histogram_quantile"})
_ACROSS_ALL_SERIES = frozenset({"absent", "absent_over_time", "scalar", "info"})


class Reading(Struct, frozen=True, dict=True):
    """One selector, and the time that it reads: from t − back to t + ahead, evaluated at t."""

    names: tuple[Matcher, ...]  # on `__name__`
    back: Millis
    ahead: Millis
    others: tuple[Matcher, ...] = ()  # on the other labels

    @cached_property
    def selector(self) -> str:
        if self.metric:
            return format_selector(self.others, self.metric)
        return format_selector([*self.names, *self.others])

    def is_within(self, other: "Reading") -> bool:
        """Whether every series that this selects is sure to be selected by the other too."""
        return {*other.names, *other.others} <= {*self.names, *self.others}

    def reads(self, metric: str) -> bool:
        """Whether the selector can match series of this metric."""
        return all(matcher.accepts(metric) for matcher in self.names)

    @cached_property
    def metric(self) -> str | None:
        """The metric's name, if the selector gives it exactly."""
        return next((m.value for m in self.names if not (m.regex or m.negated)), None)


@lru_cache(maxsize=4096)
def readings(expr: str, lookback: Millis) -> Sequence[Reading] | None:
    """What each selector of an expression reads.

    None if the expression does not parse, or reads at a fixed time with `@`.
    """
    tree = try_parse(expr)
    if tree is None or any(token.text == "@" for token in tokenize(expr)):
        return None
    return list(_walk(tree, 0, 0, lookback))


def _walk(node: Any, back: Millis, shift: Millis, lookback: Millis) -> Iterator[Reading]:
    """The readings under a node. `back` and `shift` sum the ranges and offsets around it."""
    if isinstance(node, promql.MatrixSelector):
        yield from _walk(node.vector_selector, back, shift, _millis(node.range))
    elif isinstance(node, promql.VectorSelector):
        matchers = matchers_of(node)
        names = [m for m in matchers if m.name == "__name__"]
        if node.name:
            names.append(Matcher("__name__", node.name))
        shift += _millis(node.offset)
        others = tuple(m for m in matchers if m.name != "__name__")
        yield Reading(tuple(names), max(0, back + shift + lookback), max(0, -shift), others)
    elif isinstance(node, promql.SubqueryExpr):
        yield from _walk(
            node.expr, back + _millis(node.range), shift + _millis(node.offset), lookback
        )
    else:
        children = [getattr(node, name, None) for name in ("expr", "param", "lhs", "rhs")]
        children.extend(getattr(node, "args", ()))
        for child in children:
            if child is not None:
                yield from _walk(child, back, shift, lookback)


def _millis(length: timedelta | None) -> Millis:
    return length // timedelta(milliseconds=1) if length else 0


def is_per_series(expr: str) -> bool:
    """Whether an expression's result for one host is independent of other hosts' series."""
    tree = try_parse(expr)
    if tree is None or find(tree, promql.AggregateExpr):
        return False
    words = {token.text.lower() for token in tokenize(expr)}
    return words.isdisjoint(_ACROSS_SERIES) and not any(word.startswith("absent") for word in words)


@lru_cache(maxsize=2**14)
def is_partitioned_by(expr: str, label: str) -> bool:
    """Whether the results with some value of the label depend only on series with that value."""
    tree = try_parse(expr)
    return tree is not None and label != "__name__" and _is_partitioned(tree, label)


def _is_partitioned(node: Any, label: str) -> bool:
    if not _reads_series(node) or isinstance(node, promql.VectorSelector | promql.MatrixSelector):
        return True
    if isinstance(node, promql.AggregateExpr):
        grouping = node.modifier
        if grouping is None or _reads_series(node.param) or str(node.op) == "count_values":
            return False
        is_by = grouping.type == promql.AggModifierType.By
        return (label in grouping.labels) == is_by and _is_partitioned(node.expr, label)
    if isinstance(node, promql.BinaryExpr):
        return _matches_within(node, label) and all(
            _is_partitioned(side, label) for side in (node.lhs, node.rhs)
        )
    if isinstance(node, promql.Call):
        return _call_is_partitioned(node, label)
    return _is_partitioned(node.expr, label)


def _matches_within(node: Any, label: str) -> bool:
    """Whether a binary operator pairs only series that have the same value of the label."""
    matching = node.modifier.matching if node.modifier else None
    if matching is None or not _reads_series(node.rhs):  # as in `and on() hour() > 6`
        return matching is None or str(node.op) != "or"
    is_on = matching.type == promql.LabelModifierType.Include
    return bool((label in matching.labels) == is_on)


def _call_is_partitioned(node: Any, label: str) -> bool:
    name = node.func.name
    if name in _ACROSS_ALL_SERIES or (name.startswith("histogram_") and label == "le"):
        return False
    if name in ("label_replace", "label_join"):
        written = unwrap(node.args[1])
        if not isinstance(written, promql.StringLiteral) or written.val == label:
            return False
    return all(_is_partitioned(argument, label) for argument in node.args)


def _reads_series(node: Any) -> bool:
    if node is None:
        return False
    return bool(find(node, promql.VectorSelector) or find(node, promql.MatrixSelector))
