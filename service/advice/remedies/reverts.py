"""Remedies that take an earlier change back: it is outdated, or it lost an incident."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from alertscore.core.firing.overlap import meets
from alertscore.core.firing.states import combine
from alertscore.core.promql.selector import Matcher, format_matchers, selector_parts
from alertscore.core.promql.syntax import selectors
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.search import heuristics
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.earlier_edits import rule_matchers
from alertscore.service.advice.result import (
    EarlierEdit,
    LostIncidents,
    Proposal,
    Replacement,
    Reversal,
)
from alertscore.service.advice.watch import WatchResult
from alertscore.service.replay import coverage
from alertscore.service.replay.result import RuleReplay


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


def _metrics(rule: Rule) -> set[str]:
    return {selector_parts(selector)[0] for selector in selectors(rule.expr) or ()}


def _named_by(copy: Rule, original: Rule) -> Matcher | None:
    return next((each for each in rule_matchers(copy) if each not in rule_matchers(original)), None)


def _alternatives(matcher: Matcher) -> list[Matcher]:
    values = re.split(r"(?<!\\)\|", matcher.value) if matcher.regex else [matcher.value]
    return [replace(matcher, value=value) for value in values]


def _exists(named: Matcher, original: Rule, baseline: Baseline) -> bool:
    return bool(baseline.selectors_with(named, original.expr))


def restorations(rules: Sequence[Rule], changes: Sequence[WatchResult]) -> list[Proposal]:
    """For each change that has lost an incident, the proposal to take it back."""
    proposals = []
    for watched in (change for change in changes if change.lost):
        basis = [LostIncidents(watched.at, watched.lost)]
        previous, replacements = list(watched.previous), []
        current = by_name(rules).get(watched.rule, [])
        # Pair the rules by their labels, such as severity. A rule that the change added is deleted.
        for rule in sorted(
            current, key=lambda rule: all(r.labels != rule.labels for r in previous)
        ):
            was = min(previous, key=lambda was: was.labels != rule.labels, default=None)
            previous = [other for other in previous if other is not was]
            new = [_as_it_was(rule, was)] if was else []
            replacements.append(Replacement(rule, new, basis if was else (), removes_comment=True))
        in_any_group = frozenset({"interval", "query_offset"})
        replacements += [
            Replacement(None, [replace(r, inherits=in_any_group)], basis) for r in previous
        ]
        proposals.append(
            Proposal(rule=watched.rule, finding="regressed", basis=basis, replacements=replacements)
        )
    return proposals


def _as_it_was(rule: Rule, was: Rule) -> Rule:
    return replace(
        rule,
        expr=was.expr,
        hold=was.hold,
        keep_firing_for=was.keep_firing_for,
        annotations={**rule.annotations, **was.annotations},
    )
