"""The numbers that an expression compares with: finding them, and changing only them."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct

from alertscore.core.promql.syntax import MAX_EXPRESSION, constant, tokenize, try_parse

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
_OPEN = frozenset("([{")
_CLOSE = frozenset(")]}")
_LARGEST_WHOLE = 1e15  # beyond it a float's last digits mean nothing


class Threshold(Struct, frozen=True):
    """One comparison with a number, and where it stands in its expression."""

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

    @property
    def sign(self) -> int:
        """1 or -1: what to multiply values by, so that higher is worse."""
        return -1 if self.op in ("<", "<=") else 1

    def passes(self, values: Any, threshold: float | None = None) -> Any:
        """Which values pass the comparison, with its own number or with `threshold`."""
        return COMPARISONS[self.op](values, self.value if threshold is None else threshold)

    def with_value(self, value: float) -> str:
        """The expression with another number, and nothing else changed."""
        if value == self.value:
            return self.expr
        return self.expr[: self.span[0]] + self.spelt(value) + self.expr[self.span[1] :]

    def spelt(self, value: float) -> str:
        """Write a number in the style of this threshold's own: `90e6` beside `80e6`."""
        written = self.expr[slice(*self.span)]
        if value == self.value:
            return written
        if power := re.fullmatch(r"[\d.]+[eE](\d+)", written):
            return f"{value / 10 ** int(power[1]):.12g}e{power[1]}"
        if product := re.fullmatch(r"([\d.]+)(\s*\*[\d\s*^]+)", written):
            multiple = float(product[1]) * value / self.value if self.value else 0.5
            if multiple % 1 == 0:
                return format_number(multiple) + product[2]
        return format_number(value)

    def reshaped(self, operand: str, op: str, value: float) -> "Threshold":
        """Replace this comparison in its expression, and return the new one's threshold."""
        head = f"{self.expr[: self.extent[0]]}{operand} {op} "
        expr = head + self.spelt(value) + self.expr[self.extent[1] :]
        return next(
            threshold for threshold in find_thresholds(expr) if threshold.span[0] >= len(head)
        )

    def __str__(self) -> str:
        return f"{' '.join(self.operand.split())} {self.op} {format_number(self.value)}"


def format_number(value: float) -> str:
    """Write a number for PromQL, without a fraction where there is none."""
    if value % 1 == 0 and abs(value) < _LARGEST_WHOLE:
        return str(int(value))
    return repr(float(value))


def find_thresholds(expr: str) -> list[Threshold]:
    """Every comparison with a number, in the order written.

    This works on tokens, so it also works where the parser rejects other parts.
    """
    if len(expr) > MAX_EXPRESSION:
        return []
    scan = _Scan(expr)
    thresholds = (scan.threshold(at) for at, word in enumerate(scan.words) if word in COMPARISONS)
    return [threshold for threshold in thresholds if threshold is not None]


@lru_cache(maxsize=1024)
def main_threshold(expr: str) -> Threshold | None:
    """The comparison that decides the rule, where one stands out."""
    thresholds = find_thresholds(expr)
    for threshold in thresholds:
        if threshold.value_expr:
            return threshold
    return thresholds[0] if len(thresholds) == 1 else None


class _Scan:
    """An expression as tokens. Positions are token numbers, and ranges exclude their end."""

    def __init__(self, expr: str) -> None:
        self._expr = expr
        self._tokens = tokenize(expr)
        self.words = [token.text.lower() for token in self._tokens]

    def threshold(self, at: int) -> Threshold | None:
        """The threshold of the comparison operator at `at`, if exactly one side is a number."""
        is_bool = self._word(at + 1) == "bool"
        # Comparisons bind to the left: an earlier one is part of this one's left side.
        first = self._reach(at, -1, _SETS | {","}) + 1
        after = self._reach(at, 1, {*_SETS, *COMPARISONS, ","})
        if self._word(first) in ("on", "ignoring") and self._word(first - 1) in _SETS:
            # The `on (...)` belongs to the `and`, `or` or `unless` before it.
            first = self._reach(first + 1, 1, frozenset()) + 1
        right_start = at + 2 if is_bool else at + 1
        if first >= at or right_start >= after:
            return None

        left = self._text(first, at)
        right = self._text(right_start, after)
        left_number = constant(try_parse(left))
        right_number = constant(try_parse(right))
        if left_number is None and right_number is not None:
            op = self.words[at]
            value = right_number
            span = self._span_inside_parentheses(right_start, after)
            operand = left
        elif left_number is not None and right_number is None:
            op = MIRRORED[self.words[at]]
            value = left_number
            span = self._span_inside_parentheses(first, at)
            operand = right
        else:
            return None
        if not math.isfinite(value):
            return None

        start = self._tokens[first].start
        end = self._tokens[after - 1].end
        value_expr = None
        if not is_bool and self._only_filtered(first, after):
            value_expr = self._expr[:start] + operand + self._expr[end:]
        return Threshold(self._expr, op, value, span, operand, value_expr, (start, end))

    def _span_inside_parentheses(self, first: int, after: int) -> tuple[int, int]:
        """The characters that some tokens cover, without any parentheses around them all."""
        while self._word(first) == "(" and self._reach(first, 1, frozenset()) == after - 1:
            first += 1
            after -= 1
        return self._tokens[first].start, self._tokens[after - 1].end

    def _only_filtered(self, first: int, after: int) -> bool:
        """Whether nothing but parentheses, `and` and `unless` act on a comparison's result."""
        return all(
            self._word(opening) in ("", "(") and self._word(closing) in {"", ")", *_FILTERS}
            for opening, closing in self._enclosures(first, after)
        )

    def _enclosures(self, first: int, after: int) -> Iterator[tuple[int, int]]:
        """The positions on either side of a comparison, and of each wider part that holds it."""
        while True:
            yield first - 1, after
            end = self._reach(after - 1, 1, {"or", ","})
            yield first - 1, end
            if first <= 0:
                return
            first -= 1
            after = end + 1

    def _reach(self, at: int, step: int, stops: set[str] | frozenset[str]) -> int:
        """The nearest stop or unmatched bracket on one side, skipping what is in brackets."""
        deeper, shallower = (_OPEN, _CLOSE) if step > 0 else (_CLOSE, _OPEN)
        depth = 0
        at += step
        while 0 <= at < len(self.words):
            word = self.words[at]
            if word in deeper:
                depth += 1
            elif word in shallower:
                depth -= 1
            if depth < 0 or (depth == 0 and word in stops):
                break
            at += step
        return at

    def _word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def _text(self, first: int, after: int) -> str:
        return self._expr[self._tokens[first].start : self._tokens[after - 1].end]
