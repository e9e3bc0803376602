"""The selectors that keep a rule from ever firing, if they match nothing."""

from collections.abc import Callable, Mapping, Sequence

import promql_parser as promql

from alertscore.core.promql.syntax import metric_name, selectors, try_parse
from alertscore.core.rules.rule import Rule


def dead_selectors_of_all(
    rules: Sequence[Rule], is_empty: Callable[[str], bool], recordings: Mapping[str, Sequence[Rule]]
) -> list[str]:
    """The empty selectors that keep the first rule from firing, if none of the rules can fire."""
    causes = [dead_selectors(rule.expr, is_empty, recordings) for rule in rules]
    return causes[0] if causes and all(causes) else []


def dead_selectors(
    expr: str, is_empty: Callable[[str], bool], recordings: Mapping[str, Sequence[Rule]]
) -> list[str]:
    """The selectors whose emptiness keeps the whole expression from ever returning anything."""

    def walk(node: object) -> list[str]:
        if isinstance(node, promql.VectorSelector | promql.MatrixSelector):
            (text,) = selectors(node.prettify()) or [""]
            name = metric_name(text)
            if not text or name.startswith("ALERTS") or not is_empty(text):
                return []
            # A recording rule that works may have had nothing to record.
            others = {other: rules for other, rules in recordings.items() if other != name}
            definitions = recordings.get(name)
            return dead_selectors_of_all(definitions, is_empty, others) if definitions else [text]
        if isinstance(node, promql.BinaryExpr):
            left = walk(node.lhs)
            if str(node.op) == "or":
                right = walk(node.rhs) if left else []
                return left + right if right else []
            return left if str(node.op) == "unless" else left + walk(node.rhs)
        if isinstance(node, promql.Call):
            is_about_absence = node.func.name.startswith("absent")
            return [] if is_about_absence else [text for arg in node.args for text in walk(arg)]
        return walk(node.expr) if hasattr(node, "expr") else []

    return list(dict.fromkeys(walk(try_parse(expr))))
