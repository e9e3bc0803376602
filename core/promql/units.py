"""The unit of a compared value, as far as its metrics' names tell, and numbers in that unit."""

import re
from functools import lru_cache
from itertools import product
from math import inf
from typing import Any, Literal

import promql_parser as promql
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.promql.syntax import constant, metric_names, try_parse, unwrap
from alertscore.core.promql.threshold import Threshold
from alertscore.core.times import HOUR, SECOND, describe_duration

Base = Literal["bytes", "bytes/s", "seconds", "ratio", "celsius", "/s"]

_KEEPING_THE_UNIT = re.compile(
    r"abs|increase|delta|predict_linear|clamp(_min|_max)?|(avg|min|max|last)_over_time"
)
_PREFIXES = ("", "k", "M", "G", "T", "P")
_BITS = 1 / 8
_CAPACITIES = ("_limit", "_max", "_maximum", "_max_fds", "_capacity")
# Ratios and percentages end here, and an outage often pins them there.
_CEILINGS = (1.0, 100.0)


class Unit(Struct, frozen=True):
    base: Base
    factor: float = 1  # what to multiply a value by, to have it in the base unit


_BY_ENDING = {
    "bytes": Unit("bytes"),
    "seconds": Unit("seconds"),
    "celsius": Unit("celsius"),
    "ratio": Unit("ratio"),
    "percent": Unit("ratio", 0.01),
}


def is_counter_name(metric: str) -> bool:
    """Whether a metric is named as counters are, those of histograms and summaries included."""
    return metric.endswith(("_total", "_count", "_sum", "_bucket"))


@lru_cache(maxsize=1024)
def unit_of(expr: str) -> Unit | None:
    """The unit of an expression's values, where its names and arithmetic leave no doubt."""
    tree = try_parse(expr)
    return None if tree is None else _unit(tree)


def whole_of(expr: str) -> float | None:
    """The value that stands for 100%, if the expression is a share of something."""
    tree, unit = try_parse(expr), unit_of(expr)
    if tree is None:
        return None
    node = unwrap(tree)
    if unit and unit.base == "ratio":
        is_busy_cores = isinstance(node, promql.AggregateExpr) and str(node.op) == "sum"
        return None if is_busy_cores else round(1 / unit.factor, 9)
    if isinstance(node, promql.BinaryExpr) and str(node.op) == "/":
        for part, whole in product(_metrics(node.lhs), _metrics(node.rhs)):
            if part.startswith(f"{whole}_") or whole.endswith(_CAPACITIES):
                return 1.0
    return None


def ceiling_of(threshold: Threshold, top: float) -> float:
    """The worst that a compared value can get, such as 100%, or infinity if none is known.

    `top` is the highest signed value that it was seen to reach.
    """
    if threshold.sign < 0:
        return 0.0 if top <= 0 else inf
    unit = unit_of(threshold.operand)
    if unit is None:
        return next((ceiling for ceiling in _CEILINGS if top <= ceiling), inf)
    whole = round(1 / unit.factor, 9)
    return whole if unit.base == "ratio" and top <= whole else inf


def in_units(expr: str, value: float) -> str:
    """One value of an expression as a person would say it, such as "80 Mbit/s" or "26h"."""
    unit = unit_of(expr)
    if unit is None:
        return _short(value)
    amount = value * unit.factor
    match unit.base:
        case "ratio":
            return f"{_short(100 * amount)}%"
        case "celsius":
            return f"{_short(amount)} °C"
        case "seconds":
            return _duration(amount)
        case "/s":
            return f"{_short(amount)}/s"
    if unit.factor == _BITS:
        return _prefixed(value, unit.base.replace("bytes", "bit"))
    return _prefixed(amount, unit.base.replace("bytes", "B"))


def _short(value: float) -> str:
    """Write a number to six digits, which hides floating-point error."""
    return f"{float(f'{value:.6g}'):,.15g}"


def _duration(seconds: float) -> str:
    if abs(seconds) < 60:
        return f"{_short(seconds)}s"
    hours = seconds * SECOND / HOUR
    return (
        f"{hours:g}h" if hours % 1 == 0 and abs(hours) < 72 else describe_duration(seconds * SECOND)
    )


def _prefixed(amount: float, symbol: str) -> str:
    power = max(n for n in range(len(_PREFIXES)) if n == 0 or abs(amount) >= 1000**n)
    return f"{float(f'{amount / 1000**power:.3g}'):g} {_PREFIXES[power]}{symbol}"


def _unit(node: Any) -> Unit | None:
    node = unwrap(node)
    if isinstance(node, promql.MatrixSelector):
        return _unit(node.vector_selector)
    if isinstance(node, promql.VectorSelector):
        return _BY_ENDING.get((node.name or "").removesuffix("_total").rpartition("_")[2])
    if isinstance(node, promql.SubqueryExpr):
        return _unit(node.expr)
    if isinstance(node, promql.AggregateExpr):
        return _unit(node.expr) if str(node.op) in ("sum", "avg", "min", "max") else None
    if isinstance(node, promql.Call):
        return _unit_of_call(node)
    return _unit_of_arithmetic(node) if isinstance(node, promql.BinaryExpr) else None


def _unit_of_call(call: Any) -> Unit | None:
    name = call.func.name
    if name == "time":
        return Unit("seconds")
    if _KEEPING_THE_UNIT.fullmatch(name):
        return _unit(call.args[0])
    if name in ("rate", "irate") and all(metric.endswith("_total") for metric in _metrics(call)):
        counted = _unit(call.args[0])
        per_second: dict[Unit | None, Base] = {
            Unit("bytes"): "bytes/s",
            Unit("seconds"): "ratio",
            None: "/s",
        }
        return Unit(per_second[counted]) if counted in per_second else None
    return None


def _unit_of_arithmetic(node: Any) -> Unit | None:
    op, left, right = str(node.op), _unit(node.lhs), _unit(node.rhs)
    left_number, right_number = constant(node.lhs), constant(node.rhs)
    unit, number = left or right, left_number or right_number
    if unit and number:
        if op == "*":
            return replace(unit, factor=unit.factor / number)
        if op == "/" and right_number:
            return replace(unit, factor=unit.factor * number)
        return unit if op in ("+", "-") else None
    if left is None or left != right:
        is_age = op == "-" and "time()" in (node.lhs.prettify(), node.rhs.prettify())
        return Unit("seconds") if is_age else None
    if op == "/":
        # Two rates of different things, such as retries for each request, are no share of a whole.
        is_share = left.base != "/s" or _metrics(node.lhs) == _metrics(node.rhs)
        return Unit("ratio") if is_share else None
    return left if op in ("+", "-") else None


def _metrics(node: Any) -> set[str]:
    return metric_names(node.prettify())
