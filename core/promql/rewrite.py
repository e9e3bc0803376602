"""Changing parts of an expression's text, and leaving the rest as it was written."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import promql_parser as promql

from alertscore.core.promql.selector import Matcher, format_matchers
from alertscore.core.promql.syntax import (
    LABEL_LISTS,
    MAX_EXPRESSION,
    enclosed,
    find,
    metric_name,
    selectors,
    spliced,
    tokenize,
    try_parse,
    unwrap,
)
from alertscore.core.times import MINUTE, SECOND, Millis, format_duration

_MOST_POINTS = 400  # in a subquery, which the server works out again at every evaluation
# Each of these is an average over its range already.
_AVERAGES = frozenset({"rate", "irate", "avg_over_time"})
# A size or a limit hardly changes, so nobody would average it.
_CAPACITY = re.compile(r"Total|_size_|_limit|_capacity|_max\b|_max_")


def with_selector(expr: str, old: str, new: str) -> str | None:
    """Replace a selector throughout an expression. None if it does not occur."""
    edits = [(start, end, new) for start, end in _selector_spans(expr, old)]
    return spliced(expr, edits) if edits else None


def with_each_selector(expr: str, wanted: Iterable[str], rewrite: Callable[[str], str]) -> str:
    """Rewrite the text of these selectors, wherever they stand."""
    spans = {span for selector in wanted for span in _selector_spans(expr, selector)}
    return spliced(expr, [(start, end, rewrite(expr[start:end])) for start, end in spans])


def narrowed(expr: str, matchers: Sequence[Matcher], wanted: Iterable[str] | None = None) -> str:
    """Add matchers to the `wanted` selectors of an expression, or to all of them."""

    def with_matchers(text: str) -> str:
        if not text.endswith("}"):
            return f"{text}{{{format_matchers(matchers)}}}"
        head = text.removesuffix("}").rstrip().removesuffix(",")
        separator = "" if head.endswith("{") else ", " if "," not in head or ", " in head else ","
        return f"{head}{separator}{format_matchers(matchers)}}}"

    return with_each_selector(expr, wanted or selectors(expr) or (), with_matchers)


def narrowed_if_valid(expr: str, matchers: Sequence[Matcher]) -> str:
    """Add matchers to every selector, unless the result would be too long or would not parse."""
    narrower = narrowed(expr, matchers) if matchers else expr
    return narrower if len(narrower) <= MAX_EXPRESSION and try_parse(narrower) else expr


def branches_of(expr: str) -> list[str]:
    """The branches of an expression's `or`, or else the expression by itself."""
    parts = []
    depth = start = 0
    for token in tokenize(expr):
        if token.text in ("(", "[", "{"):
            depth += 1
        elif token.text in (")", "]", "}"):
            depth -= 1
        elif depth == 0 and token.text.lower() == "or":
            parts.append(expr[start : token.start].strip())
            start = token.end
    parts.append(expr[start:].strip())
    return parts if all(try_parse(part) for part in parts) else [expr.strip()]


def conditions_of(expr: str) -> list[str]:
    """The conditions on series that must all hold for an expression to return something.

    Those that read only the clock are left out, and so is whatever follows an `unless`.
    """
    tree = try_parse(expr)
    if tree is None:
        return [expr]
    node = unwrap(tree)
    if isinstance(node, promql.BinaryExpr) and str(node.op) in ("and", "unless"):
        sides = [node.lhs, node.rhs] if str(node.op) == "and" else [node.lhs]
        return [part for side in sides for part in conditions_of(side.prettify())]
    return [expr] if selectors(expr) else []


def on_one_line(expr: str) -> str:
    """The expression without its comments and line breaks."""
    text, done = "", None
    for token in tokenize(expr):
        gap = "" if done is None else expr[done : token.start]
        is_inside_bracket = text.endswith("(") or token.text == ")"
        if gap and not ("\n" in gap and is_inside_bracket):
            text += " "
        text += token.text
        done = token.end
    return text


def _selector_spans(expr: str, selector: str) -> Iterator[tuple[int, int]]:
    """Where a selector, in the form that `selectors` gives, stands in an expression's text."""
    tokens = tokenize(expr)
    words = [token.text for token in tokens] + [""]
    at = 0
    while at < len(tokens):
        first = last = at
        is_name = tokens[at].kind == "word" and words[at + 1] != "("
        if words[at].lower() in LABEL_LISTS and words[at + 1] == "(" and ")" in words[at:]:
            last = words.index(")", at)
        elif is_name or words[at] == "{":
            if "{" in (words[at], words[at + 1]) and "}" in words[at:]:
                last = words.index("}", at)
            start, end = tokens[first].start, tokens[last].end
            if selectors(expr[start:end]) == [selector]:
                yield start, end
            elif is_name:  # it was an operator, and any braces after it stand alone
                last = at
        at = last + 1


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
        is_shorter = all(node.range.total_seconds() * SECOND < window for node in ranges)
        if is_shorter and all(call.func.name in _AVERAGES for call in calls):
            return _with_ranges(operand, window)
        return None
    if find(tree, promql.Call) or any(n.offset or n.at for n in find(tree, promql.VectorSelector)):
        return over("avg_over_time", operand, window, step)
    read = selectors(operand) or []
    varying = [text for text in read if not _CAPACITY.search(metric_name(text))] or read
    return with_each_selector(
        operand, varying, lambda text: f"avg_over_time({text}[{format_duration(window)}])"
    )


def is_of_rates(operand: str) -> bool:
    """Whether the operand is made from rates, which fade as soon as their series end."""
    return not {"rate", "irate"}.isdisjoint(token.text for token in tokenize(operand))


def _takes_range(call: promql.Call) -> bool:
    return any(isinstance(argument, promql.MatrixSelector) for argument in call.args)


def _with_ranges(operand: str, window: Millis) -> str:
    """The operand with every range set to the window."""
    for token in reversed(tokenize(operand)):
        if token.text == "[":
            closing = operand.index("]", token.end)
            operand = operand[: token.end] + format_duration(window) + operand[closing:]
        elif token.text == "irate":  # it reads only the last two samples, however wide its range
            operand = operand[: token.start] + "rate" + operand[token.end :]
    return operand
