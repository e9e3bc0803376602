"""Whether an expression can be worked out for one value of a label at a time."""

from functools import lru_cache
from typing import Any

import promql_parser as promql

from alertscore.core.promql.syntax import find, try_parse, unwrap

_ACROSS_ALL_SERIES = frozenset({"absent", "absent_over_time", "scalar", "info"})


@lru_cache(maxsize=2**14)
def is_partitioned_by(expr: str, label: str) -> bool:
    """Whether the results with some value of the label depend only on series with that value."""
    tree = try_parse(expr)
    return tree is not None and label != "__name__" and _keeps_apart(tree, label)


def _keeps_apart(node: Any, label: str) -> bool:
    if not _reads_series(node) or isinstance(node, promql.VectorSelector | promql.MatrixSelector):
        return True
    if isinstance(node, promql.AggregateExpr):
        grouping = node.modifier
        if grouping is None or _reads_series(node.param) or str(node.op) == "count_values":
            return False
        is_by = grouping.type == promql.AggModifierType.By
        return (label in grouping.labels) == is_by and _keeps_apart(node.expr, label)
    if isinstance(node, promql.BinaryExpr):
        return _matches_within(node, label) and all(
            _keeps_apart(side, label) for side in (node.lhs, node.rhs)
        )
    if isinstance(node, promql.Call):
        return _call_keeps_apart(node, label)
    return _keeps_apart(node.expr, label)


def _matches_within(node: Any, label: str) -> bool:
    """Whether the two sides' series are paired only where they agree in the label."""
    matching = node.modifier.matching if node.modifier else None
    if matching is None or not _reads_series(node.rhs):  # as in `and on() hour() > 6`
        return matching is None or str(node.op) != "or"
    is_on = matching.type == promql.LabelModifierType.Include
    return bool((label in matching.labels) == is_on)


def _call_keeps_apart(node: Any, label: str) -> bool:
    name = node.func.name
    if name in _ACROSS_ALL_SERIES or (name.startswith("histogram_") and label == "le"):
        return False
    if name in ("label_replace", "label_join"):
        written = unwrap(node.args[1])
        if not isinstance(written, promql.StringLiteral) or written.val == label:
            return False
    return all(_keeps_apart(argument, label) for argument in node.args)


def _reads_series(node: Any) -> bool:
    if node is None:
        return False
    return bool(find(node, promql.VectorSelector) or find(node, promql.MatrixSelector))
