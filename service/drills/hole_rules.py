"""Drafting the standard rule for some holes, and checking that its alerts reach a receiver."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.drills.alerting_faults import NoReceiver, routing_faults
from alertscore.core.drills.holes import Hole
from alertscore.core.drills.results import UNWATCHED_CAUSES, Cause, DrillResult
from alertscore.core.drills.rule_drafts import drafted_expression, drafted_for
from alertscore.core.labels import Labels, label_key
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.rules.severity import is_as_severe
from alertscore.service.replay.simulation.driller import Driller

_MOST_LABEL_SETS = 3


class HoleRule(Struct, frozen=True):
    """A drafted rule that closes a hole: with it, someone is notified of the failure."""

    rule: Rule
    old: Rule | None  # an earlier draft that it extends
    closed: Sequence[DrillResult]  # as they were without it
    is_muted_at_times: bool  # no labels were found that the routes pass at all hours


def rule_for_hole(
    results: Sequence[DrillResult],
    rules: Sequence[Rule],
    driller: Driller,
    paging: Paging,
    taken: Collection[str] = (),
) -> HoleRule | None:
    """Draft the standard rule for these drills' failure, or return None if it closes none.

    The rule's name is not one of those in `taken`.
    """
    kind = results[0].drill.kind
    if not (kind and kind.rule):
        return None
    old, drafted = _draft(kind.rule, results, rules, {*taken, *by_name(rules)})
    others = [rule for rule in rules if rule is not old]
    best = None
    for labels in [drafted.labels] if old or not paging.routing else _label_sets(drafted, rules):
        rule = replace(drafted, labels=labels)
        drilled = driller.run([*others, rule], [result.drill for result in results], paging)
        closed = [
            before
            for before, after in zip(results, drilled.results, strict=True)
            if after.is_noticed and after.cause in (None, *_causes_to_overlook(rules, paging))
        ]
        hole_rule = HoleRule(rule, old, closed, any(each.cause for each in drilled.at_other_hours))
        if closed and not hole_rule.is_muted_at_times:
            return hole_rule
        best = best or (hole_rule if closed else None)
    return best


def unwatched_by_rule(holes: Sequence[Hole]) -> Iterator[list[DrillResult]]:
    """The drills that nothing notices, in groups that one standard rule would close."""
    groups: dict[str, list[DrillResult]] = {}
    for result in (result for hole in holes for result in hole.results):
        kind = result.drill.kind
        if result.cause in UNWATCHED_CAUSES and kind and kind.rule:
            groups.setdefault(kind.rule.expr, []).append(result)
    return iter(groups.values())


def _causes_to_overlook(rules: Sequence[Rule], paging: Paging) -> list[Cause]:
    """Return the causes to overlook: "unrouted" if Alertmanager has no receiver at all."""
    return ["unrouted"] if NoReceiver() in routing_faults(rules, paging) else []


def _label_sets(drafted: Rule, rules: Sequence[Rule]) -> list[Labels]:
    """The draft's own labels, and then those that the user's rules have most often."""
    uses = Counter(
        label_key(rule.labels)
        for rule in rules
        if not rule.records and is_as_severe(rule.labels, drafted.labels)
        if rule.labels == rule.fixed_labels
    )
    usual = [key for key, _ in uses.most_common(_MOST_LABEL_SETS)]
    return list(map(dict, dict.fromkeys([label_key(drafted.labels), *usual])))


def _draft(
    usual: Rule, results: Sequence[DrillResult], rules: Sequence[Rule], taken: Collection[str]
) -> tuple[Rule | None, Rule]:
    """The rule for these drills, and the earlier draft that it extends, if there is one."""
    subjects = [result.drill.labels for result in results]
    names = (f"{'Other' * times}{usual.name}" for times in count())
    while (name := next(names)) in taken:
        for old in by_name(rules).get(name, ()):
            if earlier := drafted_for(usual.expr, old.expr):
                return old, replace(old, expr=drafted_expression(usual.expr, [*earlier, *subjects]))
    return None, replace(usual, name=name, expr=drafted_expression(usual.expr, subjects))
