"""Rules that share a name, such as a warning and its critical."""

from collections.abc import Sequence

from alertscore.core.rules.rule import Rule


def telling_labels(namesakes: Sequence[Rule]) -> list[str]:
    """The names of the labels in which these rules differ, and which so tell their alerts apart."""
    names = sorted({name for rule in namesakes for name in rule.labels})
    return [name for name in names if len({rule.labels.get(name) for rule in namesakes}) > 1]
