"""Keeping a rule's annotations true when a number or a label that they repeat is changed."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from alertscore.core.promql.syntax import spliced
from alertscore.core.promql.threshold import Threshold, find_thresholds
from alertscore.core.promql.units import unit_of
from alertscore.core.rules.rule import Rule
from alertscore.core.times import DAY, HOUR, MINUTE, SECOND, Millis, format_duration

_TEMPLATE_OR_ADDRESS = r"\{\{.*?\}\}|\w+://\S+"
_TIME_WORDS = {
    SECOND: r"s|secs?|seconds?",
    MINUTE: r"m|mins?|minutes?",
    HOUR: r"h|hrs?|hours?",
    DAY: r"d|days?",
}
_SPELT = {"1": "one|an?", "2": "two", "3": "three", "4": "four", "5": "five", "6": "six"}
_SPELT |= {"10": "ten", "12": "twelve", "15": "fifteen", "20": "twenty", "30": "thirty"}
# How prose scales a number: what follows it, and what it has been divided by.
_SCALES = [(r"%|percent", 0.01)]
_SCALES += [(rf"{prefix}(?:B|bit|bps)", 1000.0**n) for n, prefix in enumerate("kMGT", 1)]
_SCALES += [(rf"{prefix}i?B", 1024.0**n) for n, prefix in enumerate("KMGT", 1)]
_SCALES += [(rf"(?:{words})\b", length / SECOND) for length, words in _TIME_WORDS.items()]
_BEFORE_A_LIMIT = (
    r"(?i:[<>≤≥]=?|\b(?:over|above|below|under|beyond|past|than|least|most|exceed(?:s|ed|ing)?"
    r"|reach(?:es|ed)|pass(?:es|ed)|(?:threshold|limit)(?: of| is|:)?))[ (]*"
)
_AFTER_A_LIMIT = r"[%°+]|percent|degrees|[CF]\b|or (?:more|less|fewer|higher|lower)"
_ANY_TIME_WORD = rf"(?:{'|'.join(_TIME_WORDS.values())})\b"

_TextEdit = tuple[int, int, str]  # a start, an end and the new text


def with_numbers_restated(
    rule: Rule, old_hold: Millis, limits: Sequence[tuple[Threshold, float]]
) -> Rule:
    """Update a rule's annotations wherever they quote its old `for` or old thresholds."""
    moved = _told_apart(rule, limits)

    def restated(text: str) -> str:
        edits = []
        if old_hold and old_hold != rule.hold:
            edits += _edits(text, _hold_phrase(old_hold), format_duration(rule.hold))
        for threshold, value in moved if re.search(r"\d", text) else ():
            edits += _limit_edits(text, threshold, value, old_hold or rule.hold)
        # All are found in the old text, or one new number could be taken for another's old one.
        return spliced(text, {edit[0]: edit for edit in edits}.values())

    annotations = {
        name: text if name.startswith("alertscore_") else restated(text)
        for name, text in rule.annotations.items()
    }
    return replace(rule, annotations=annotations)


def with_label_renamed(rule: Rule, old: str, new: str) -> Rule:
    """Update a rule's annotations wherever their templates read a label by its old name."""
    reading = re.compile(rf'((?:\$labels|\.Labels)(?:\.| ")){re.escape(old)}\b')
    annotations = {
        name: reading.sub(lambda match: match[1] + new, text)
        for name, text in rule.annotations.items()
    }
    return replace(rule, annotations=annotations)


def _told_apart(
    rule: Rule, limits: Sequence[tuple[Threshold, float]]
) -> list[tuple[Threshold, float]]:
    """The limits whose old number has no other meaning, in the rule as it is now.

    In `cpu > 80 or memory > 80`, a text's 80 may be either, so it changes only if both do alike.
    """
    unchanged = Counter(threshold.value for threshold in find_thresholds(rule.expr))
    unchanged -= Counter(value for _, value in limits)
    return [
        (threshold, value)
        for threshold, value in limits
        if threshold.value not in unchanged
        if all(new == value for other, new in limits if other.value == threshold.value)
    ]


def _hold_phrase(hold: Millis) -> tuple[str, str]:
    """The patterns for the two parts of "for 5 minutes". "In the last 5 minutes" is a range."""
    counts = [(f"{hold / length:g}", words) for length, words in _TIME_WORDS.items()]
    lengths = [rf"{count} ?(?:{words})\b" for count, words in counts]
    lengths += [rf"(?:{_SPELT[n]}) (?:{words})\b" for n, words in counts if n in _SPELT]
    opening = r"(?<![Ww]ait )\bfor (?:(?:more than|longer than|over|at least) )?"
    return opening, rf"(?:{'|'.join(lengths)})(?! \d+ ?{_ANY_TIME_WORD})"  # not "1 hour 30 minutes"


def _limit_edits(text: str, threshold: Threshold, new: float, hold: Millis) -> list[_TextEdit]:
    """The edits that update a threshold, in the surest form in which the text quotes it."""
    unit = unit_of(threshold.operand)
    is_time = unit is not None and unit.base == "seconds"

    def number(size: float) -> str:
        return rf"(?<![\w.:-]){re.escape(f'{threshold.value / size:g}')}(?![.,]?\d)(?!xx|th\b)"

    scaled = [
        (rf"{number(size)}(?= ?(?:{words}))", f"{new / size:.4g}")
        for words, size in _SCALES
        if is_time or not words.endswith("\\b")
    ]
    # A bare number is the limit only where words compare with it, so "Tier 1" stays. So does
    # "over 5 minutes", unless the compared value is itself a time.
    bare = number(1) + ("" if is_time else rf"(?![ -]?{_ANY_TIME_WORD})")
    forms = [
        *((_BEFORE_A_LIMIT, old, restated) for old, restated in scaled),
        (rf"{_BEFORE_A_LIMIT}|(?={bare} ?(?i:{_AFTER_A_LIMIT}))", bare, f"{new:.12g}"),
    ]
    if 0 < threshold.value < 1:  # "90% is used" needs no comparing word, unlike "100% CPU"
        forms.append(("", *scaled[0]))
    kept = "{}(?:{})".format(*_hold_phrase(hold))
    by_form = (_edits(text, (before, old), restated, kept) for before, old, restated in forms)
    return next(filter(None, by_form), [])


def _edits(text: str, phrase: tuple[str, str], new: str, *kept: str) -> list[_TextEdit]:
    """The edits that replace a phrase's second part, except in templates, addresses and `kept`."""
    before, old = phrase
    untouched = "|".join((_TEMPLATE_OR_ADDRESS, *kept))
    matches = re.finditer(rf"(?s)(?:{untouched})|(?:{before})(?P<old>{old})", text)
    return [(*match.span("old"), new) for match in matches if match["old"]]
