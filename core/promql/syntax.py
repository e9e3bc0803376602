"""Parsing PromQL: its tokens with their places, its tree, and questions about that tree."""

import json
import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar
from urllib.parse import parse_qs

import promql_parser as promql
from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.times import SECOND, parse_duration

_TOKEN = re.compile(
    r"""(?P<skip>\s+|\#[^\n]*)
    |(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`)
    |(?P<number>(?:\d|\.\d)(?:[eE][+-]\d|[\w.])*+)
    |(?P<word>[a-zA-Z_:][\w:]*+)
    |(?P<symbol>[<>=!]=|[=!]~|.)""",
    re.VERBOSE | re.DOTALL,
)

MAX_EXPRESSION = 20_000
# The parser recurses in native code, where running out of stack kills the process.
MAX_OPERATORS = 400
# The keywords that are followed by a list of label names in parentheses.
LABEL_LISTS = frozenset({"by", "without", "on", "ignoring", "group_left", "group_right"})

Node = TypeVar("Node", bound=promql.Expr)

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
    "^": math.pow,
}
_NESTING = frozenset(
    {"(", "[", "+", "-", "*", "/", "%", "^", "<", ">", "<=", ">=", "==", "!="}
    | {"and", "or", "unless", "atan2"}
)


class Token(Struct, frozen=True):
    kind: str
    text: str
    start: int
    end: int


@lru_cache(maxsize=256)
def tokenize(expr: str) -> Sequence[Token]:
    """Split an expression into tokens, leaving out spaces and comments."""
    return [
        Token(str(match.lastgroup), match.group(), match.start(), match.end())
        for match in _TOKEN.finditer(expr)
        if match.lastgroup != "skip"
    ]


def called_functions(expr: str) -> list[str]:
    """Each token that is followed by an opening parenthesis, in the order written."""
    return [token.text for token, following in pairwise(tokenize(expr)) if following.text == "("]


def spliced(expr: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace parts of an expression's text. Each edit is a start, an end and the new text."""
    # From the end, so that the places of the others stay as they are.
    for start, end, text in sorted(edits, key=lambda edit: edit[0], reverse=True):
        expr = expr[:start] + text + expr[end:]
    return expr


def without_comments(expr: str) -> str:
    return _TOKEN.sub(lambda match: "" if match[0].startswith("#") else match[0], expr)


def is_logql(expr: str) -> bool:
    """Whether an expression is Loki's LogQL: a selector is followed by one of its filters."""
    code = " ".join('""' if token.kind == "string" else token.text for token in tokenize(expr))
    return bool(re.search(r'\}\s*(\||!=\s*"|!~)', code))


@lru_cache(maxsize=1024)
def parse(expr: str) -> promql.Expr:
    """Parse an expression, or raise an InputError that says why it cannot be."""
    if len(expr) > MAX_EXPRESSION:
        raise InputError(f"the expression is longer than {MAX_EXPRESSION:,} characters")
    if sum(token.text.lower() in _NESTING for token in tokenize(expr)) > MAX_OPERATORS:
        raise InputError(f"the expression has more than {MAX_OPERATORS} operators and brackets")
    try:
        return promql.parse(_respelled(expr))
    except ValueError as error:
        raise InputError(str(error)) from None


def _respelled(expr: str) -> str:
    """Rewrite what only servers can read: raw strings, and arithmetic inside a range."""
    parts = []
    copied_to = 0
    range_start = None
    for token in tokenize(expr):
        if token.kind == "string" and token.text[0] == "`":
            parts.append(expr[copied_to : token.start])
            parts.append(json.dumps(token.text[1:-1], ensure_ascii=False))
            copied_to = token.end
        elif token.text == "[":
            range_start = token.end
        elif token.text == "]" and range_start is not None and range_start >= copied_to:
            durations = expr[range_start : token.start].split(":")
            parts.append(expr[copied_to:range_start])
            parts.append(":".join(_worked_out(duration) for duration in durations))
            copied_to = token.start
            range_start = None
    return "".join(parts) + expr[copied_to:]


def _worked_out(duration: str) -> str:
    """Replace arithmetic on durations, such as `2 * 5m`, by its result."""
    if _ARITHMETIC.keys().isdisjoint(duration):
        return duration
    in_seconds = (
        str(parse_duration(token.text) / SECOND)
        if token.kind == "number" and token.text[-1].isalpha()
        else token.text
        for token in tokenize(duration)
    )
    value = constant(promql.parse(" ".join(in_seconds)))
    return f"{round(value * SECOND)}ms" if value and math.isfinite(value) else duration


def try_parse(expr: str) -> promql.Expr | None:
    """Parse an expression, or return None.

    None does not mean invalid: servers know syntax that the library does not.
    """
    try:
        return parse(expr)
    except InputError:
        return None


def find(tree: promql.Expr, kind: type[Node]) -> list[Node]:
    """Every node of one kind in a tree."""
    nodes: list[Node] = []

    def visit(node: promql.Expr) -> None:
        if isinstance(node, kind):
            nodes.append(node)

    promql.walk(tree, pre_visit=visit)
    return nodes


def unwrap(node: promql.Expr) -> promql.Expr:
    """The node inside any parentheses."""
    while isinstance(node, promql.ParenExpr):
        node = node.expr
    return node


def constant(node: promql.Expr | None) -> float | None:
    """The value of arithmetic on numbers alone. None for anything else."""
    if node is None:
        return None
    node = unwrap(node)
    if isinstance(node, promql.NumberLiteral):
        return node.val
    if isinstance(node, promql.UnaryExpr):
        operand = constant(node.expr)
        return None if operand is None else -operand
    if isinstance(node, promql.BinaryExpr) and str(node.op) in _ARITHMETIC:
        left = constant(node.lhs)
        right = constant(node.rhs)
        if left is None or right is None:
            return None
        try:
            return _ARITHMETIC[str(node.op)](left, right)
        except (ArithmeticError, ValueError):
            return None
    return None


def selectors(expr: str) -> list[str] | None:
    """The series that an expression reads, without ranges or offsets. None if unknown."""
    read = _selectors(expr)
    return None if read is None else list(read)


def metric_name(selector: str) -> str:
    """The name in front of a selector's braces. It is empty if there is none."""
    return selector.partition("{")[0]


def metric_names(expr: str) -> set[str]:
    """The `metric_name` of each selector in an expression. Empty if it does not parse."""
    return set(map(metric_name, selectors(expr) or ()))


@lru_cache(maxsize=4096)
def _selectors(expr: str) -> tuple[str, ...] | None:
    tree = try_parse(expr)
    if tree is None:
        return None
    nodes = find(tree, promql.VectorSelector)
    nodes += [node.vector_selector for node in find(tree, promql.MatrixSelector)]
    return tuple(dict.fromkeys(_without_modifiers(node.prettify()) for node in nodes))


def _without_modifiers(selector: str) -> str:
    """Cut a selector off after its braces, or after its name if it has none."""
    tokens = tokenize(selector)
    last = next((token for token in tokens if token.text == "}"), tokens[0])
    return selector[: last.end]


def same_expression(one: str, other: str) -> bool:
    """Whether two expressions are equal but for spacing, comments and outer parentheses."""
    one_tree = try_parse(one)
    other_tree = try_parse(other)
    if one_tree is None or other_tree is None:
        return one.split() == other.split()
    return unwrap(one_tree).prettify() == unwrap(other_tree).prettify()


def enclosed(expr: str) -> str:
    """Put an expression in parentheses, unless it can stand as an operand without them."""
    node = try_parse(expr)
    if isinstance(node, promql.Call | promql.ParenExpr | promql.AggregateExpr):
        return expr
    if isinstance(node, promql.VectorSelector) and not (node.offset or node.at):
        return expr
    # A comment at the end would swallow the closing parenthesis.
    return f"({expr}\n)" if "#" in expr else f"({expr})"


def graphed_exprs(link: str | None) -> tuple[str, ...]:
    """The expression in a link to Prometheus's graph page, which it gives every alert."""
    return tuple(parse_qs((link or "").partition("?")[2]).get("g0.expr", ()))
