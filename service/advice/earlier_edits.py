"""Finds the rules that earlier advice loosened, and reverts changes that are outdated."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations

from msgspec.structs import replace

from alertscore.core.firing.overlap import meets
from alertscore.core.firing.states import combine
from alertscore.core.promql.selector import Matcher, format_matchers, selector_parts
from alertscore.core.promql.syntax import selectors, tokenize
from alertscore.core.promql.threshold import find_thresholds
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.search import heuristics
from alertscore.core.search.annotations import with_numbers_restated
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.result import EarlierEdit, Proposal, Replacement, Reversal
from alertscore.service.formats.rules.rule_comments import earlier_change, loosening_comment
from alertscore.service.formats.rules.rule_files import RuleEntry
from alertscore.service.replay import coverage
from alertscore.service.replay.result import RuleReplay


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


def fix_outdated(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Propose to revert an edit whose habit has ended, or to drop vanished series from it."""
    replacements = []
    for loosening in (each for each in baseline.loosenings if each.rule.name == replay.name):
        if loosening.original and _metrics(loosening.original) == _metrics(loosening.rule):
            replacements += _reverted(loosening, loosening.original, baseline)
    if not replacements:
        return None
    basis = [basis for replacement in replacements for basis in replacement.basis]
    return Proposal(rule=replay.name, finding="outdated", basis=basis, replacements=replacements)


def _reverted(loosening: EarlierEdit, original: Rule, baseline: Baseline) -> list[Replacement]:
    window, day = baseline.window, loosening.day or ""
    observed = coverage.observed(baseline.engine, original.expr, window)
    matcher = _named_by(loosening.copy, original) if loosening.copy else None
    named = _alternatives(matcher) if matcher else []
    gone = [matcher for matcher in named if not _exists(matcher, original, baseline)]
    basis = Reversal(day, observed, [matcher.value for matcher in gone])

    now = combine(original.name, [baseline.alerts_of(rule) for rule in loosening.rules])
    removes_nothing = bool(meets(baseline.alerts_of(original), now).all())
    if removes_nothing and (observed >= heuristics.HABIT_GONE or (gone and gone == named)):
        return loosening.replaced_by([original], basis)
    if not (matcher and gone) or gone == named:
        return []
    fewer = replace(matcher, value="|".join(each.value for each in named if each not in gone))
    old, new = (format_matchers([each]).partition("~")[2] for each in (matcher, fewer))
    return [
        Replacement(rule, [replace(rule, expr=rule.expr.replace(old, new))], [basis])
        for rule in loosening.rules
    ]


def _is_copy(other: Rule, rule: Rule) -> bool:
    """Whether a rule takes just the series that another of its name and labels leaves out."""
    left_out = {replace(each, negated=False) for each in _matchers(rule) if each.negated}
    return other.labels == rule.labels and not left_out.isdisjoint(_matchers(other))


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


def _matchers(rule: Rule) -> list[Matcher]:
    return [m for selector in selectors(rule.expr) or () for m in selector_parts(selector)[1]]


def _metrics(rule: Rule) -> set[str]:
    return {selector_parts(selector)[0] for selector in selectors(rule.expr) or ()}


def _named_by(copy: Rule, original: Rule) -> Matcher | None:
    return next((each for each in _matchers(copy) if each not in _matchers(original)), None)


def _alternatives(matcher: Matcher) -> list[Matcher]:
    values = re.split(r"(?<!\\)\|", matcher.value) if matcher.regex else [matcher.value]
    return [replace(matcher, value=value) for value in values]


def _exists(named: Matcher, original: Rule, baseline: Baseline) -> bool:
    return bool(baseline.selectors_with(named, original.expr))
