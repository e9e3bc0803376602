"""A guarded door to the PromQL parser, and questions about what it returns."""

import json
import math
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import promql_parser as promql

from alertscore.core.errors import InputError
from alertscore.core.promql.tokens import tokenize
from alertscore.core.times import SECOND, parse_duration

MAX_EXPRESSION = 20_000
# The parser recurses in native code, where running out of stack kills the process.
MAX_OPERATORS = 400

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


@lru_cache(maxsize=1024)
def parse(expr: str) -> promql.Expr:
    if len(expr) > MAX_EXPRESSION:
        raise InputError(f"the expression is longer than {MAX_EXPRESSION:,} characters")
    if sum(token.text.lower() in _NESTING for token in tokenize(expr)) > MAX_OPERATORS:
        raise InputError(f"the expression has more than {MAX_OPERATORS} operators and brackets")
    try:
        return promql.parse(_respelled(expr))
    except ValueError as error:
        raise InputError(str(error)) from None


def _respelled(expr: str) -> str:
    """Raw strings and arithmetic in a range, which servers take, as the library takes them."""
    parts, done, opened = [], 0, None
    for token in tokenize(expr):
        if token.kind == "string" and token.text[0] == "`":
            parts += [expr[done : token.start], json.dumps(token.text[1:-1], ensure_ascii=False)]
            done = token.end
        elif token.text == "[":
            opened = token.end
        elif token.text == "]" and opened is not None and opened >= done:
            durations = map(_worked_out, expr[opened : token.start].split(":"))
            parts += [expr[done:opened], ":".join(durations)]
            done, opened = token.start, None
    return "".join(parts) + expr[done:]


def _worked_out(duration: str) -> str:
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
    """None does not mean invalid: servers know syntax that the library does not."""
    try:
        return parse(expr)
    except InputError:
        return None


def find(tree: promql.Expr, kind: type[Node]) -> list[Node]:
    found: list[Node] = []

    def visit(node: promql.Expr) -> None:
        if isinstance(node, kind):
            found.append(node)

    promql.walk(tree, pre_visit=visit)
    return found


def unwrap(node: promql.Expr) -> promql.Expr:
    while isinstance(node, promql.ParenExpr):
        node = node.expr
    return node


def constant(node: promql.Expr | None) -> float | None:
    """The value of arithmetic on numbers alone."""
    node = unwrap(node) if node is not None else None
    if isinstance(node, promql.NumberLiteral):
        return node.val
    if isinstance(node, promql.UnaryExpr) and (inner := constant(node.expr)) is not None:
        return -inner
    if isinstance(node, promql.BinaryExpr) and str(node.op) in _ARITHMETIC:
        left, right = constant(node.lhs), constant(node.rhs)
        try:
            return None if left is None or right is None else _ARITHMETIC[str(node.op)](left, right)
        except (ArithmeticError, ValueError):
            return None
    return None


def selectors(expr: str) -> list[str] | None:
    """The series that an expression reads, without ranges or offsets. None if unknown."""
    tree = try_parse(expr)
    if tree is None:
        return None
    nodes = find(tree, promql.VectorSelector)
    nodes += [node.vector_selector for node in find(tree, promql.MatrixSelector)]
    return list(dict.fromkeys(_without_modifiers(node.prettify()) for node in nodes))


def _without_modifiers(selector: str) -> str:
    tokens = tokenize(selector)
    return selector[: next((t.end for t in tokens if t.text == "}"), tokens[0].end)]


def same_expression(one: str, other: str) -> bool:
    """Equal but for spacing, comments and outer parentheses."""
    trees = [try_parse(one), try_parse(other)]
    if trees[0] is None or trees[1] is None:
        return one.split() == other.split()
    return unwrap(trees[0]).prettify() == unwrap(trees[1]).prettify()


def enclosed(expr: str) -> str:
    """In parentheses, unless it can stand as an operand without them."""
    node = try_parse(expr)
    if isinstance(node, promql.Call | promql.ParenExpr | promql.AggregateExpr):
        return expr
    if isinstance(node, promql.VectorSelector) and not (node.offset or node.at):
        return expr
    return f"({expr}\n)" if "#" in expr else f"({expr})"
