"""Keeping a rule's annotations true when a number that they repeat is changed."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from alertscore.core.promql.threshold import Threshold
from alertscore.core.promql.units import unit_of
from alertscore.core.rules.rule import Rule
from alertscore.core.times import DAY, HOUR, MINUTE, SECOND, Millis, format_duration

_TEMPLATE_OR_ADDRESS = re.compile(r"(\{\{.*?\}\}|\w+://\S+)", re.DOTALL)
_TIME_WORDS = {
    SECOND: r"s|secs?|seconds?",
    MINUTE: r"m|mins?|minutes?",
    HOUR: r"h|hrs?|hours?",
    DAY: r"d|days?",
}
# How prose scales a number: what follows it, and what it has been divided by.
_SCALES = [(r"%|percent", 0.01)]
_SCALES += [(rf"{prefix}(?:B|bit|bps)", 1000.0**n) for n, prefix in enumerate("kMGT", 1)]
_SCALES += [(rf"{prefix}i?B", 1024.0**n) for n, prefix in enumerate("KMGT", 1)]
_SCALES += [(rf"(?:{words})\b", length / SECOND) for length, words in _TIME_WORDS.items()]
_BEFORE_A_LIMIT = (
    r"(?:[<>≤≥]=?|\b(?:over|above|below|under|beyond|past|than|least|most|exceed(?:s|ed|ing)?"
    r"|reach(?:es|ed)|pass(?:es|ed)|(?:threshold|limit)(?: of| is|:)?))[ (]*"
)
_AFTER_A_LIMIT = r"[%°+]|percent|degrees|[CF]\b|or (?:more|less|fewer|higher|lower)"
_ANY_TIME_WORD = rf"(?:{'|'.join(_TIME_WORDS.values())})\b"


def with_numbers_restated(
    rule: Rule, old_hold: Millis, limits: Sequence[tuple[Threshold, float]]
) -> Rule:
    """Update a rule's annotations wherever they quote its old `for` or old thresholds."""

    def restated(prose: str) -> str:
        prose = _with_hold(prose, old_hold, rule.hold)
        for threshold, value in limits:
            prose = _with_limit(prose, threshold, value)
        return prose

    annotations = {}
    for name, text in rule.annotations.items():
        parts = _TEMPLATE_OR_ADDRESS.split(text)
        parts[::2] = map(restated, parts[::2])
        annotations[name] = text if name.startswith("alertscore_") else "".join(parts)
    return replace(rule, annotations=annotations)


def _with_hold(prose: str, old: Millis, new: Millis) -> str:
    """Update "for 5 minutes" to the new `for`. "In the last 5 minutes" is a range, and stays."""
    for length, words in _TIME_WORDS.items() if old and old != new else ():
        opening = r"(\bfor (?:(?:more than|longer than|over|at least) )?)"
        pattern = rf"{opening}{old / length:g} ?(?:{words})\b"
        prose = re.sub(pattern, lambda match: match[1] + format_duration(new), prose)
    return prose


def _with_limit(prose: str, threshold: Threshold, new: float) -> str:
    """Update a threshold in prose, in the first unit in which it occurs, as in "80%"."""
    unit = unit_of(threshold.operand)
    is_time = unit is not None and unit.base == "seconds"
    scales = [(words, size) for words, size in _SCALES if is_time or not words.endswith("\\b")]
    scales.append(("", 1.0))
    for words, size in scales:
        number = rf"(?<![\w.:-]){re.escape(f'{threshold.value / size:g}')}(?![.,]?\d)(?!xx|th\b)"
        pattern = rf"(){number}(?= ?(?:{words}))"
        if not words:
            # A bare number is the limit only where words compare with it, so "Tier 1" stays. So
            # does "over 5 minutes", unless the compared value is itself a time.
            number += "" if is_time else rf"(?! ?{_ANY_TIME_WORD})"
            pattern = rf"(?i)({_BEFORE_A_LIMIT}|(?={number} ?(?:{_AFTER_A_LIMIT}))){number}"
        restated = f"{new / size:.4g}" if words else f"{new:.12g}"
        prose, count = re.subn(pattern, rf"\g<1>{restated}", prose)
        if count:
            break
    return prose
