"""Finding the rules that earlier advice loosened."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from msgspec.structs import replace

from alertscore.core.promql.selector import Matcher, selector_parts
from alertscore.core.promql.syntax import selectors, tokenize
from alertscore.core.promql.threshold import find_thresholds
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.search.annotations import with_numbers_restated
from alertscore.service.advice.result import EarlierEdit
from alertscore.service.formats.rules.rule_comments import earlier_change, loosening_comment
from alertscore.service.formats.rules.rule_files import RuleEntry


def loosenings(
    rules: Sequence[Rule], entries: Sequence[RuleEntry], dated: Mapping[str, str | None]
) -> list[EarlierEdit]:
    """The rules that were loosened before: by their comments, by their form, or as `dated` says."""
    comments = [(entry.rule, text) for entry in entries if (text := loosening_comment(entry))]
    edits = []
    for name, namesakes in by_name(rules).items():
        rest = list(namesakes)
        while rest:
            rule = rest.pop(0)
            copy = next((other for other in rest if _is_copy(other, rule)), None)
            rest = [other for other in rest if other is not copy]
            noted = (earlier_change(rule, text) for owner, text in comments if owner == rule)
            if change := next(filter(None, noted), None):
                original = change.original and _with_former_numbers(change.original, rule)
                edits.append(EarlierEdit(change.day, rule, copy, original))
            elif copy or name in dated or _has_loosened_form(rule):
                edits.append(EarlierEdit(dated.get(name), rule, copy))
    return edits


def _is_copy(other: Rule, rule: Rule) -> bool:
    """Whether a rule takes just the series that another of its name and labels leaves out."""
    left_out = {replace(each, negated=False) for each in rule_matchers(rule) if each.negated}
    return other.labels == rule.labels and not left_out.isdisjoint(rule_matchers(other))


def _has_loosened_form(rule: Rule) -> bool:
    """Whether it leaves out hours, or compares one value over two lengths of time."""
    if "hour" in (token.text for token in tokenize(rule.expr)):
        return True
    for one, other in combinations(find_thresholds(rule.expr), 2):
        is_same_value = selectors(one.operand) == selectors(other.operand)
        has_range = "[" in one.operand + other.operand
        if is_same_value and has_range and one.operand != other.operand:
            return True
    return False


def _with_former_numbers(original: Rule, rule: Rule) -> Rule:
    """Restore the original's threshold and `for` wherever its annotations quote them."""
    pairs = zip(find_thresholds(rule.expr), find_thresholds(original.expr), strict=False)
    limits = [(now, was.value) for now, was in pairs if now.operand == was.operand]
    return with_numbers_restated(original, rule.hold, limits)


def rule_matchers(rule: Rule) -> list[Matcher]:
    return [m for selector in selectors(rule.expr) or () for m in selector_parts(selector)[1]]
