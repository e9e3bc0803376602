"""The numbers that an expression compares with: finding them, and changing only them."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from alertscore.core.promql.syntax import MAX_EXPRESSION, constant, try_parse
from alertscore.core.promql.tokens import Token, tokenize

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}
MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">=", "==": "==", "!=": "!="}

_FILTERS = frozenset({"and", "unless"})
_SETS = _FILTERS | {"or"}
_OPEN, _CLOSE = frozenset("([{"), frozenset(")]}")


@dataclass(frozen=True, slots=True)
class Threshold:
    expr: str
    op: str  # as if the number stood on the right
    value: float
    span: tuple[int, int]  # of the number, or of the arithmetic that gives it
    operand: str  # what is compared with it
    # If set, the rule is exactly this expression's series that pass the comparison, so one
    # fetch of it serves every threshold.
    value_expr: str | None
    extent: tuple[int, int]  # of the whole comparison

    @property
    def is_inequality(self) -> bool:
        return self.op not in ("==", "!=")

    @property
    def rises(self) -> bool:
        """Whether high values are the bad ones."""
        return self.op in (">", ">=")

    def passes(self, values: Any, threshold: float | None = None) -> Any:
        return COMPARISONS[self.op](values, self.value if threshold is None else threshold)

    def with_value(self, value: float) -> str:
        if value == self.value:
            return self.expr
        return self.expr[: self.span[0]] + format_number(value) + self.expr[self.span[1] :]

    def reshaped(self, operand: str, op: str, value: float) -> "Threshold":
        """The same rule with another comparison in this one's place."""
        head = f"{self.expr[: self.extent[0]]}{operand} {op} "
        expr = head + format_number(value) + self.expr[self.extent[1] :]
        return next(found for found in find_thresholds(expr) if found.span[0] == len(head))

    def __str__(self) -> str:
        return f"{' '.join(self.operand.split())} {self.op} {format_number(self.value)}"


def format_number(value: float) -> str:
    return str(int(value)) if value % 1 == 0 and abs(value) < 1e15 else repr(float(value))


def find_thresholds(expr: str) -> list[Threshold]:
    """In the order written. Works on tokens, so also where the parser rejects other parts."""
    if len(expr) > MAX_EXPRESSION:
        return []
    scan = _Scan(expr)
    found = (scan.threshold(at) for at, word in enumerate(scan.words) if word in COMPARISONS)
    return [threshold for threshold in found if threshold is not None]


def main_threshold(expr: str) -> Threshold | None:
    """The comparison that decides the rule, where one stands out."""
    found = find_thresholds(expr)
    outermost = [threshold for threshold in found if threshold.value_expr]
    return outermost[0] if outermost else found[0] if len(found) == 1 else None


class _Scan:
    def __init__(self, expr: str) -> None:
        self._expr = expr
        self._tokens: list[Token] = tokenize(expr)
        self.words = [token.text.lower() for token in self._tokens]

    def threshold(self, at: int) -> Threshold | None:
        is_bool = self._word(at + 1) == "bool"
        # Comparisons bind to the left: an earlier one is part of this one's left side.
        first = self._reach(at, -1, _SETS | {","}) + 1
        after = self._reach(at, 1, {*_SETS, *COMPARISONS, ","})
        if self._word(first) in ("on", "ignoring") and self._word(first - 1) in _SETS:
            first = self._reach(first + 1, 1, frozenset()) + 1
        left, right = (first, at), (at + 1 + is_bool, after)
        if left[0] >= left[1] or right[0] >= right[1]:
            return None
        numbers = [constant(try_parse(self._text(*side))) for side in (left, right)]
        if (numbers[0] is None) == (numbers[1] is None):
            return None
        on_left = numbers[0] is not None
        value = numbers[0] if on_left else numbers[1]
        if value is None or not math.isfinite(value):
            return None
        low, high = left if on_left else right
        while self._word(low) == "(" and self._reach(low, 1, frozenset()) == high - 1:
            low, high = low + 1, high - 1
        operand = self._text(*(right if on_left else left))
        value_expr, before, rest = None, self._tokens[first].start, self._tokens[after - 1].end
        if not is_bool and self._only_filtered(first, after):
            value_expr = self._expr[:before] + operand + self._expr[rest:]
        return Threshold(
            self._expr,
            MIRRORED[self.words[at]] if on_left else self.words[at],
            value,
            (self._tokens[low].start, self._tokens[high - 1].end),
            operand,
            value_expr,
            (before, rest),
        )

    def _only_filtered(self, first: int, after: int) -> bool:
        """Whether nothing but parentheses, `and` and `unless` act on a comparison's result."""
        for opening, closing in self._enclosures(first, after):
            if self._word(opening) not in ("", "(") or self._word(closing) not in {
                "",
                ")",
                *_FILTERS,
            }:
                return False
        return True

    def _enclosures(self, first: int, after: int) -> Iterator[tuple[int, int]]:
        while True:
            yield first - 1, after
            end = self._reach(after - 1, 1, {"or", ","})
            yield first - 1, end
            if first <= 0:
                return
            first, after = first - 1, end + 1

    def _reach(self, at: int, step: int, stops: set[str] | frozenset[str]) -> int:
        """The nearest stop or unmatched bracket on one side, skipping what is in brackets."""
        deeper, shallower = (_OPEN, _CLOSE) if step > 0 else (_CLOSE, _OPEN)
        depth, at = 0, at + step
        while 0 <= at < len(self.words):
            word = self.words[at]
            depth += (word in deeper) - (word in shallower)
            if depth < 0 or (depth == 0 and word in stops):
                break
            at += step
        return at

    def _word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def _text(self, first: int, after: int) -> str:
        return self._expr[self._tokens[first].start : self._tokens[after - 1].end]
