"""How much of the past an expression reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import promql_parser as promql

from alertscore.core.promql.selector import Matcher, matchers_of
from alertscore.core.promql.syntax import find, try_parse
from alertscore.core.promql.tokens import tokenize
from alertscore.core.times import Millis

_ACROSS_SERIES = frozenset({"or", "unless", "on", "ignoring", "scalar", "histogram_quantile"})


@dataclass(frozen=True, slots=True)
class Reading:
    """One selector. Evaluated at t, it reads from t − back to t + ahead."""

    names: tuple[Matcher, ...]  # on `__name__`
    back: Millis
    ahead: Millis

    def reads(self, metric: str) -> bool:
        return all(matcher.accepts(metric) for matcher in self.names)

    @property
    def metric(self) -> str | None:
        return next((m.value for m in self.names if not (m.regex or m.negated)), None)


def readings(expr: str, lookback: Millis) -> list[Reading] | None:
    """None if that cannot be told, or if it reads at a fixed time."""
    tree = try_parse(expr)
    if tree is None or any(token.text == "@" for token in tokenize(expr)):
        return None
    return list(_walk(tree, 0, 0, lookback))


def _walk(node: Any, back: Millis, shift: Millis, lookback: Millis) -> Iterator[Reading]:
    if isinstance(node, promql.MatrixSelector):
        yield from _walk(node.vector_selector, back, shift, _millis(node.range))
    elif isinstance(node, promql.VectorSelector):
        names = [m for m in matchers_of(node) if m.name == "__name__"]
        names += [Matcher("__name__", node.name)] if node.name else []
        shift += _millis(node.offset)
        yield Reading(tuple(names), max(0, back + shift + lookback), max(0, -shift))
    elif isinstance(node, promql.SubqueryExpr):
        yield from _walk(
            node.expr, back + _millis(node.range), shift + _millis(node.offset), lookback
        )
    else:
        inner = [getattr(node, name, None) for name in ("expr", "param", "lhs", "rhs")]
        for each in (*inner, *getattr(node, "args", ())):
            yield from _walk(each, back, shift, lookback) if each is not None else ()


def _millis(length: timedelta | None) -> Millis:
    return length // timedelta(milliseconds=1) if length else 0


def is_per_series(expr: str) -> bool:
    """Whether what it says of one host does not depend on the series of others."""
    tree, words = try_parse(expr), {token.text.lower() for token in tokenize(expr)}
    if tree is None or find(tree, promql.AggregateExpr):
        return False
    return words.isdisjoint(_ACROSS_SERIES) and not any(w.startswith("absent") for w in words)
