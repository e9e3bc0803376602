"""Heartbeats: rules that always fire, so that an outside service can tell when alerting stops."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import promql_parser as promql

from alertscore.core.labels import carries
from alertscore.core.promql.syntax import (
    constant,
    graphed_exprs,
    same_expression,
    try_parse,
    unwrap,
)
from alertscore.core.promql.threshold import COMPARISONS
from alertscore.core.rules.rule import Rule

# Not "Heartbeat", which is as often a rule about a heartbeat that has stopped.
_USUAL_NAMES = frozenset({"watchdog", "deadmansswitch", "deadmanswitch"})


def is_heartbeat(rule: Rule) -> bool:
    """Whether a rule always fires, as `vector(1)` does, or has a name such as Watchdog."""
    # A rule that could not be read, such as Grafana's on SQL, has a constant as a placeholder.
    is_constant = not rule.problem and always_holds(rule.expr)
    return not rule.records and (rule.name.lower() in _USUAL_NAMES or is_constant)


@lru_cache(maxsize=4096)
def is_sent_by_heartbeat(name: str, link: str | None) -> bool:
    """Whether an alert's name or link shows that its rule is a heartbeat."""
    # Parsing every link would slow a sender's first delivery.
    exprs = graphed_exprs(link) if link and "vector" in link else ()
    return name.lower() in _USUAL_NAMES or any(map(always_holds, exprs))


def stopped_heartbeats(
    old: Sequence[Rule], new: Sequence[Rule], renamed: Mapping[str, str]
) -> list[str]:
    """The heartbeats that would no longer fire with the labels that they are routed by.

    `renamed` gives the old name for a new one.
    """

    def goes_on(heartbeat: Rule, rule: Rule) -> bool:
        return (
            heartbeat.name in (rule.name, renamed.get(rule.name))
            and carries(rule.labels, heartbeat.labels)
            and (always_holds(rule.expr) or same_expression(rule.expr, heartbeat.expr))
        )

    heartbeats = filter(is_heartbeat, old)
    return sorted({beat.name for beat in heartbeats if not any(goes_on(beat, r) for r in new)})


@lru_cache(maxsize=4096)
def always_holds(expr: str) -> bool:
    """Whether an expression has a result whatever the metrics say."""
    tree = try_parse(expr)
    return tree is not None and _fixed_value(tree) is not None


def _fixed_value(tree: promql.Expr) -> float | None:
    """The value of an expression such as `vector(1) > 0`. None if it has none, or it may vary."""
    node = unwrap(tree)
    if isinstance(node, promql.Call) and node.func.name == "vector":
        return constant(node.args[0])
    if isinstance(node, promql.BinaryExpr) and str(node.op) in COMPARISONS:
        left, right = _fixed_value(node.lhs), _fixed_value(node.rhs)
        if left is None or right is None:
            return None
        is_bool = node.modifier and node.modifier.return_bool
        return left if is_bool or COMPARISONS[str(node.op)](left, right) else None
    return constant(node)
