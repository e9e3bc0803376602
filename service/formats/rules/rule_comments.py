"""The comment above a changed rule, which says what it was, when it changed and why.

    # Loosened on 2026-03-20, from `node_load1 > 6`: 51 bursts of up to 4m in 21 days.

Later advice reads it back, so it needs no database to know what was changed before.
"""

import re
from collections.abc import Sequence
from datetime import date
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.labels import without
from alertscore.core.promql.rewrite import on_one_line
from alertscore.core.promql.syntax import parse
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.severity import severity_of
from alertscore.core.times import format_duration, parse_duration
from alertscore.service.formats.rules.rule_files import RuleEntry
from alertscore.service.formats.yaml_values import COMMENT_CONTINUED

Verb = Literal[
    "Loosened", "Tuned", "Tightened", "Steadied", "Mended", "Restored", "Added", "Extended"
]

# Where a file has no place for comments, as in JSON, this annotation holds the same text.
CHANGE_ANNOTATION = "alertscore_change"
COPY_COMMENT = "The copy of the rule above, for the series that it leaves out."
_LOOSENING = rf"(?:(?:Loosened|Tuned) on \d{{4}}-\d\d-\d\d|{re.escape(COPY_COMMENT)})"
# One such comment, with the lines that continue it.
LOOSENING_COMMENT = re.compile(
    rf"^[ \t]*# ({_LOOSENING}.*\n(?:[ \t]*{COMMENT_CONTINUED}.*\n)*)", re.MULTILINE
)
_FORMER = re.compile(r"Loosened on [\d-]+(?:, from `(.+?)`: |: .*\sIt was `(.+)`\.$)", re.DOTALL)
_LONGEST_LINE = 94  # characters, which leaves room for the indentation


class ChangeComment(Struct, frozen=True):
    """What a rule's comment says of the last time that it was made to fire less."""

    day: str
    original: Rule | None  # the rule until then, if advice loosened it and the comment is whole


def change_comment(verb: Verb, today: date, old: Rule | None, new: Sequence[Rule], why: str) -> str:
    """What to say above the rules that take an old one's place."""
    former = []
    if old and any(rule.expr.strip() != old.expr.strip() for rule in new):
        former.append(on_one_line(old.expr))
    if old and any(rule.hold != old.hold for rule in new):
        former.append(f"for: {format_duration(old.hold)}")
    if old and old.keep_firing_for and new[0].keep_firing_for != old.keep_firing_for:
        former.append(f"keep_firing_for: {format_duration(old.keep_firing_for)}")
    if old and new[0].labels != old.labels:
        former.append(f"severity: {severity_of(old.labels)}")
    was = " and ".join(f"`{part}`" for part in former)
    if not was:
        return f"{verb} on {today.isoformat()}: {why}."
    in_one_line = f"{verb} on {today.isoformat()}, from {was}: {why}."
    if len(in_one_line) <= _LONGEST_LINE:
        return in_one_line
    return f"{verb} on {today.isoformat()}: {why}.\nIt was {was}."


def comments_above(entry: RuleEntry) -> tuple[int, int]:
    """Where the unbroken lines of comment above a rule begin and end in its file."""
    text = entry.document.text
    end = start = text.rfind("\n", 0, max(0, text.rfind("-", 0, entry.mapping.start))) + 1
    while start and text[(line := text.rfind("\n", 0, start - 1) + 1) : start].lstrip()[:1] == "#":
        start = line
    return start, end


def loosening_comment(entry: RuleEntry) -> str | None:
    """What alertscore wrote above a rule when it last loosened it or made it as a copy."""
    comments = LOOSENING_COMMENT.findall(entry.document.text[slice(*comments_above(entry))])
    if comments:
        return re.sub(rf"\s*\n\s*{COMMENT_CONTINUED}", " ", comments[-1].strip())
    noted = entry.rule.annotations.get(CHANGE_ANNOTATION, "")
    return noted if re.match(_LOOSENING, noted) else None


def earlier_change(rule: Rule, comment: str) -> ChangeComment | None:
    """Read a rule's comment back. None if it only marks a copy."""
    if comment.startswith(COPY_COMMENT):
        return None
    day, former = comment.split(" on ", 1)[1][: len("2000-01-01")], _FORMER.match(comment)
    if former is None:
        return ChangeComment(day, None)
    original = replace(rule, annotations=without(rule.annotations, [CHANGE_ANNOTATION]))
    for part in (former[1] or former[2]).split("` and `"):
        key, _, value = part.partition(": ")
        try:
            if key == "for":
                original = replace(original, hold=parse_duration(value))
            elif key not in ("keep_firing_for", "severity"):
                parse(part)
                original = replace(original, expr=part)
        except InputError:  # someone has edited the comment
            return ChangeComment(day, None)
    return ChangeComment(day, original)
