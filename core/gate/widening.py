"""Telling from two versions of a rule alone that the new one fires whenever the old one does."""

from collections.abc import Sequence

from msgspec.structs import replace

from alertscore.core.promql.rewrite import branches_of
from alertscore.core.promql.syntax import same_expression
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.rules.rule import Rule


def may_be_weakened(old: Sequence[Rule], new: Sequence[Rule]) -> list[Rule]:
    """The old rules for which no new one is the same, or the same but more sensitive."""
    return [was for was in old if not any(_only_adds(was, now) for now in new)]


def narrowed_branches(old: Rule, new: Sequence[Rule]) -> list[str]:
    """The branches of an old rule's `or` that no new rule keeps, as they are or more sensitive."""
    kept = [branch for rule in new for branch in branches_of(rule.expr)]
    return [was for was in branches_of(old.expr) if not any(_implies(was, now) for now in kept)]


def _only_adds(old: Rule, new: Rule) -> bool:
    """Whether the new rule fires whenever the old one does, with the same labels."""
    if new.hold > old.hold or new.keep_firing_for < old.keep_firing_for:
        return False
    old_branches, new_branches = branches_of(old.expr), branches_of(new.expr)
    if not all(any(_implies(was, now) for now in new_branches) for was in old_branches):
        return False
    rest = replace(
        new, name=old.name, expr=old.expr, hold=old.hold, keep_firing_for=old.keep_firing_for
    )
    # With a limit, more series can fail the rule. A group's settings must also be the same.
    is_same_group = old.inherits == new.inherits or not old.inherits
    return rest.is_like(old) and is_same_group and (not new.limit or new.expr == old.expr)


def _implies(old: str, new: str) -> bool:
    """Whether `new` holds whenever `old` does: it is the same, or has a more sensitive limit."""
    if same_expression(old, new):
        return True
    was, now = main_threshold(old), main_threshold(new)
    if not (was and now and was.value_expr and was.is_inequality):
        return False
    is_wider = was.sign * now.value < was.sign * was.value
    return is_wider and same_expression(was.with_value(now.value), new)
