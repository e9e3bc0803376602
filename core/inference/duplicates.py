"""Finding rules whose alerts only repeat another rule's."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import ints
from alertscore.core.inference.flap_groups import occasion_starts
from alertscore.core.inference.heuristics import (
    DUPLICATED_SHARE,
    FEWEST_FOR_PATTERN,
    FEWEST_ON_ONE_METRIC,
    LONGEST_DUPLICATE_LAG,
    TIME_TOLERANCE,
)
from alertscore.core.labels import Labels, agree, comparable, label_key, without
from alertscore.core.promql.syntax import metric_names, same_expression
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.severity import severity_rank
from alertscore.core.scoring.spans import covering
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import Millis

# Comparing every pair of rules in full would be quadratic. So each of a rule's latest few occasions
# must first follow one of another rule's recent ones.
_PROBED_OCCASIONS = 5
_RECENT_OCCASIONS = 50
# Of the rules that pass, so many are compared in full, on so many of the duplicate's latest alerts.
_COMPARED_RULES = 5
_COMPARED_ALERTS = 200
# The other rule may have many more series, so more of its alerts are looked at.
_RECENT_ALERTS = 10 * _COMPARED_ALERTS


class Duplicate(Struct, frozen=True):
    of: str
    occasions: int


def find_duplicates(
    alerts: Mapping[str, AlertTable],
    rules: Mapping[str, Sequence[Rule]],
    ignored: frozenset[str],
    at: Millis,
) -> dict[str, Duplicate]:
    """Find the rules that only repeat another, and for each the rule that it repeats."""
    recent = {
        name: table.until(at).take(slice(-_RECENT_ALERTS, None)) for name, table in alerts.items()
    }
    duplicates: dict[str, Duplicate] = {}
    for name, originals in _possible_originals(recent).items():
        for other in originals:
            if other in duplicates:  # of two equal rules, one must stay
                continue
            count = _count_duplications(
                recent[name], recent[other], rules.get(name, ()), rules.get(other, ()), ignored, at
            )
            if count:
                duplicates[name] = Duplicate(other, count)
                break
    return duplicates


def _possible_originals(alerts: Mapping[str, AlertTable]) -> dict[str, list[str]]:
    """For each rule, the rules it may duplicate: they fired just before its latest occasions."""
    starts = {
        name: table.start[occasion_starts(table.start, table.start)][-_RECENT_OCCASIONS:]
        for name, table in alerts.items()
    }
    names = [name for name in starts if len(starts[name]) >= FEWEST_ON_ONE_METRIC]
    times = np.concatenate([ints(), *(starts[name] for name in names)])
    rule_of = np.repeat(np.arange(len(names)), ints([len(starts[name]) for name in names]))
    order = np.argsort(times)
    times = times[order]
    rule_of = rule_of[order]

    originals = {}
    for number, name in enumerate(names):
        probes = starts[name][-_PROBED_OCCASIONS:]
        lows = times.searchsorted(probes - LONGEST_DUPLICATE_LAG)
        highs = times.searchsorted(probes, "right")
        earlier = [set(rule_of[low:high].tolist()) for low, high in zip(lows, highs, strict=True)]
        before_all = set.intersection(*earlier) - {number}
        originals[name] = [names[other] for other in sorted(before_all)[:_COMPARED_RULES]]
    return originals


def _count_duplications(
    copy: AlertTable,
    original: AlertTable,
    copy_rules: Sequence[Rule],
    original_rules: Sequence[Rule],
    ignored: frozenset[str],
    at: Millis,
) -> int:
    """On how many occasions one rule repeated another. Zero unless it did so on all of them."""
    copy = copy.take(slice(-_COMPARED_ALERTS, None))
    original = original.take(original.start >= copy.start[0] - LONGEST_DUPLICATE_LAG)
    if (covering(copy.start, original.start, original.end) < 0).any():
        return 0
    copy_subjects = _subjects(copy, ignored)
    original_subjects = _subjects(original, ignored)
    copy_ends = np.minimum(copy.end, at)
    original_ends = np.minimum(original.end, at)
    partners = []
    for row, labels in enumerate(copy_subjects):
        # The other must overlap its first half. Otherwise it is a consequence, not a copy.
        middle = (copy.start[row] + copy_ends[row]) // 2
        firing = np.flatnonzero((original.start <= copy.start[row]) & (middle <= original_ends))
        same = [
            other for other in firing.tolist() if _same_subject(labels, original_subjects[other])
        ]
        if not same or severity_rank(copy.labels(row)) > severity_rank(original.labels(same[-1])):
            return 0
        partners.append(same[-1])

    distinct = list({label_key(labels): labels for labels in copy_subjects}.values())
    relevant = sum(
        any(_same_subject(labels, subject) for subject in distinct) for labels in original_subjects
    )
    if len(set(partners)) < DUPLICATED_SHARE * relevant:
        return 0
    severities_differ = severity_rank(copy.labels(0)) != severity_rank(original.labels(partners[0]))
    if severities_differ and _are_levels(copy_rules, original_rules):
        return 0

    count = int(occasion_starts(copy.start, copy_ends).sum())
    shares_a_metric = not _metrics(copy_rules).isdisjoint(_metrics(original_rules))
    if shares_a_metric and count >= FEWEST_ON_ONE_METRIC:
        return count
    resolve_together = (np.abs(copy_ends - original_ends[partners]) <= TIME_TOLERANCE).all()
    return count if resolve_together and count >= FEWEST_FOR_PATTERN else 0


def _subjects(alerts: AlertTable, ignored: frozenset[str]) -> list[Labels]:
    """Each alert's labels without the ignored ones, in the form in which they are compared."""
    return [without(comparable(alerts.labels(row)), ignored) for row in range(len(alerts))]


def _same_subject(one: Labels, other: Labels) -> bool:
    """Whether two label sets agree and have a value in common, or are both empty."""
    if not (one or other):
        return True
    return agree(one, other) and not set(one.values()).isdisjoint(other.values())


def _are_levels(one: Sequence[Rule], other: Sequence[Rule]) -> bool:
    """Whether two rules are two thresholds on one value, as a warning and its critical are."""
    if not one or not other:
        return False
    first = main_threshold(one[0].expr)
    second = main_threshold(other[0].expr)
    if first is None or second is None:
        return False
    return (
        first.value != second.value
        and first.op == second.op
        and same_expression(first.operand, second.operand)
    )


def _metrics(rules: Sequence[Rule]) -> set[str]:
    return {name for rule in rules for name in metric_names(rule.expr)}
