"""How urgent an alert is, by its severity."""

from collections.abc import Iterable

from alertscore.core.labels import Labels

_LEVELS = (
    ("none", "debug", "p5"),
    ("info", "informational", "notice", "low", "p4"),
    ("warning", "warn", "minor", "medium", "ticket", "p3"),
    ("error", "high", "major", "p2"),
    ("critical", "crit", "page", "p1"),
    ("emergency", "disaster", "fatal", "p0"),
)
_RANKS = {word: rank for rank, words in enumerate(_LEVELS) for word in words}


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

    A custom severity cannot be ranked, so only the same one, or critical and above, matches it.
    """
    word = severity_of(than)
    if word and word not in _RANKS:
        return severity_of(labels) == word or severity_rank(labels) >= _RANKS["critical"]
    if not word and severity_of(labels) == "none":
        return False
    return severity_rank(labels) >= severity_rank(than)
