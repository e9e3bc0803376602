"""What an expression reads: how much of the past, which series, and whether the clock."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property, lru_cache
from typing import Any

import promql_parser as promql
from msgspec import Struct

from alertscore.core.promql.selector import Matcher, format_selector, matchers_of
from alertscore.core.promql.syntax import (
    called_functions,
    find,
    spliced,
    tokenize,
    try_parse,
    unwrap,
)
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK, Millis

_ACROSS_SERIES = frozenset({"or", "unless", "on", "ignoring", "scalar", "histogram_quantile"})
_ACROSS_ALL_SERIES = frozenset({"absent", "absent_over_time", "scalar", "info"})

MONTH = 31 * DAY
_YEAR = 12 * MONTH
# For each function of the calendar: how often its value changes, and after what time it repeats.
_CALENDAR = {
    "minute": (15 * MINUTE, DAY),  # a quarter of an hour is fine enough to find a window
    "hour": (HOUR, DAY),
    "day_of_week": (DAY, WEEK),
    "day_of_month": (DAY, MONTH),
    "days_in_month": (DAY, MONTH),
    "day_of_year": (WEEK, _YEAR),
    "month": (WEEK, _YEAR),
    "year": (MONTH, _YEAR),
}
_REMAINDER_OF_TIME = re.compile(r"\btime\s*\(\s*\)[^%]{0,20}%\s*(604800)?")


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


@lru_cache(maxsize=1024)
def calendar_cycles(expr: str) -> dict[Millis, Millis]:
    """The periods after which an expression's calendar repeats, each with its finest step."""
    called = set(called_functions(expr))
    for remainder in _REMAINDER_OF_TIME.finditer(expr):
        called |= {"day_of_week", "hour"} if remainder[1] else {"minute"}
    cycles: dict[Millis, Millis] = {}
    for step, period in (_CALENDAR[name] for name in called & _CALENDAR.keys()):
        cycles[period] = min(step, cycles.get(period, step))
    if DAY in cycles and WEEK in cycles:  # some hours of some days
        cycles[WEEK] = max(cycles.pop(DAY), HOUR)
    return cycles


def with_clock_set_back(expr: str, seconds: str) -> str:
    """The expression as it would be evaluated earlier, by the value of a scalar expression."""
    tokens = tokenize(expr)
    words = [token.text for token in tokens]
    now = f"time() - {seconds}"
    insertions: list[tuple[int, str]] = []
    for at, token in enumerate(tokens):
        if words[at + 1 : at + 2] != ["("]:
            continue
        if token.text in ("time", "timestamp"):
            closing = tokens[_closing(words, at + 1)]
            insertions += [(token.start, "("), (closing.end, f" - {seconds})")]
        elif token.text in _CALENDAR and words[at + 2 : at + 3] == [")"]:
            insertions.append((tokens[at + 1].end, f"vector({now})"))
    return spliced(expr, [(position, position, text) for position, text in insertions])


def _closing(words: list[str], opening: int) -> int:
    """The position of the bracket that closes the one at `opening`."""
    depth = 0
    for at in range(opening, len(words)):
        depth += {"(": 1, ")": -1}.get(words[at], 0)
        if depth == 0:
            return at
    return len(words) - 1
