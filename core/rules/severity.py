"""How urgent an alert is: by its severity, or not at all if it is a heartbeat."""

from collections.abc import Iterable, Mapping, Sequence

import promql_parser as promql

from alertscore.core.labels import Labels
from alertscore.core.promql.syntax import constant, same_expression, try_parse, unwrap
from alertscore.core.promql.threshold import COMPARISONS
from alertscore.core.rules.rule import Rule

_LEVELS = (
    ("none", "debug", "p5"),
    ("info", "informational", "notice", "low", "p4"),
    ("warning", "warn", "minor", "medium", "ticket", "p3"),
    ("error", "high", "major", "p2"),
    ("critical", "crit", "page", "p1"),
    ("emergency", "disaster", "fatal", "p0"),
)
_RANKS = {word: rank for rank, words in enumerate(_LEVELS) for word in words}

_USUAL_NAMES = frozenset({"watchdog", "deadmansswitch", "deadmanswitch", "heartbeat"})


def severity_of(labels: Labels) -> str:
    return labels.get("severity", "").lower()


def severity_rank(labels: Labels) -> int:
    """Higher for a more urgent alert. A missing or unknown severity ranks lowest."""
    return _RANKS.get(severity_of(labels), 0)


def is_critical(labels: Labels, others: Iterable[Labels]) -> bool:
    """Whether an alert's severity is critical or higher.

    `page` counts only if one of the `others` has a lower severity.
    """
    if severity_of(labels) == "page":
        return any(0 < severity_rank(other) < _RANKS["page"] for other in others)
    return severity_rank(labels) >= _RANKS["critical"]


def is_as_severe(labels: Labels, than: Labels) -> bool:
    """Whether one alert is known to be at least as urgent as another.

    A word of the user's own cannot be ranked, so only the same word or the highest ranks match it.
    """
    word = severity_of(than)
    if word and word not in _RANKS:
        return severity_of(labels) == word or severity_rank(labels) >= _RANKS["critical"]
    if not word and severity_of(labels) == "none":
        return False
    return severity_rank(labels) >= severity_rank(than)


def is_heartbeat(rule: Rule) -> bool:
    """Whether a rule always fires, as `vector(1)` does, or has a name such as Watchdog."""
    return not rule.records and (rule.name.lower() in _USUAL_NAMES or _always_holds(rule.expr))


def stopped_heartbeats(
    old: Sequence[Rule], new: Sequence[Rule], renamed: Mapping[str, str]
) -> list[str]:
    """The heartbeats that would no longer fire with the labels that they are routed by.

    `renamed` gives the old name for a new one.
    """

    def goes_on(heartbeat: Rule, rule: Rule) -> bool:
        return (
            heartbeat.name in (rule.name, renamed.get(rule.name))
            and heartbeat.labels.items() <= rule.labels.items()
            and (_always_holds(rule.expr) or same_expression(rule.expr, heartbeat.expr))
        )

    heartbeats = filter(is_heartbeat, old)
    return sorted({beat.name for beat in heartbeats if not any(goes_on(beat, r) for r in new)})


def _always_holds(expr: str) -> bool:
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
