"""Rules that only ever repeat what another has just said."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import ints
from alertscore.core.attribution.spells import TIME_TOLERANCE, occasion_starts
from alertscore.core.labels import Labels, agree, comparable, label_key, without
from alertscore.core.promql.syntax import same_expression, selectors
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.spans import covering
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import HOUR, Millis

_PROBES, _POOL, _COMPARED, _RIVALS = 5, 50, 200, 5
_LATER = 2 * HOUR  # at most, after the other
_SEVERITIES = ("none", "info", "notice", "warning", "warn", "error", "high", "critical", "page")


@dataclass(frozen=True, slots=True)
class Duplicate:
    of: str
    occasions: int


def find_duplicates(
    alerts: Mapping[str, AlertTable],
    rules: Mapping[str, Sequence[Rule]],
    ignored: frozenset[str],
    at: Millis,
) -> dict[str, Duplicate]:
    """Pairs are first sifted by when their latest occasions began, so few are compared in full."""
    recent = {
        name: table.until(at).take(slice(-10 * _COMPARED, None)) for name, table in alerts.items()
    }
    starts = {n: t.start[occasion_starts(t.start, t.start)][-_POOL:] for n, t in recent.items()}
    names = [name for name, times in starts.items() if len(times) >= 2]
    times = np.concatenate([ints(), *(starts[name] for name in names)])
    owner = np.repeat(np.arange(len(names)), ints([len(starts[name]) for name in names]))
    order, found = np.argsort(times), dict[str, Duplicate]()
    times, owner = times[order], owner[order]
    for number, name in enumerate(names):
        probes, rivals = starts[name][-_PROBES:], None
        for low, high in zip(
            times.searchsorted(probes - _LATER), times.searchsorted(probes, "right"), strict=True
        ):
            near = set(owner[low:high].tolist())
            if not (rivals := near - {number} if rivals is None else rivals & near):
                break
        for other in [names[n] for n in sorted(rivals or ())[:_RIVALS]]:
            pair = rules.get(name, ()), rules.get(other, ())
            if other not in found and (
                count := _echoes(recent[name], recent[other], *pair, ignored, at)
            ):
                found[name] = Duplicate(other, count)
                break
    return found


def _echoes(
    echo: AlertTable,
    original: AlertTable,
    own: Sequence[Rule],
    theirs: Sequence[Rule],
    ignored: frozenset[str],
    at: Millis,
) -> int:
    """On how many occasions; zero unless it did on all."""
    echo = echo.take(slice(-_COMPARED, None))
    original = original.take(original.start >= echo.start[0] - _LATER)
    if (covering(echo.start, original.start, original.end) < 0).any():
        return 0
    mine, other = (
        [without(comparable(t.labels(row)), ignored) for row in range(len(t))]
        for t in (echo, original)
    )
    ends, their_ends = np.minimum(echo.end, at), np.minimum(original.end, at)
    partner = []
    for row, labels in enumerate(mine):
        # It spent at least half its time beside the other, so it is not what follows from it.
        middle = (echo.start[row] + ends[row]) // 2
        earlier = np.flatnonzero((original.start <= echo.start[row]) & (middle <= their_ends))
        same = [n for n in earlier.tolist() if _same_subject(labels, other[n])]
        if not same or _severity(echo.labels(row)) > _severity(original.labels(same[-1])):
            return 0
        partner.append(same[-1])
    # The other must not also say much that this one does not, or this is the better of the two.
    subjects = list({label_key(labels): labels for labels in mine}.values())
    relevant = sum(any(_same_subject(labels, each) for each in subjects) for labels in other)
    count = int(occasion_starts(echo.start, ends).sum())
    together = bool((np.abs(ends - their_ends[partner]) <= TIME_TOLERANCE).all())
    graded = _severity(echo.labels(0)) != _severity(original.labels(partner[0]))
    if len(set(partner)) < 0.8 * relevant or (graded and _are_levels(own, theirs)):
        return 0
    shares_a_metric = not _metrics(own).isdisjoint(_metrics(theirs))
    return count if (count >= 2 and shares_a_metric) or (count >= 3 and together) else 0


def _same_subject(one: Labels, other: Labels) -> bool:
    if not (one or other):
        return True
    return agree(one, other) and not set(one.values()).isdisjoint(other.values())


def _severity(labels: Labels) -> int:
    word = labels.get("severity", "").lower()
    return _SEVERITIES.index(word) if word in _SEVERITIES else 0


def _are_levels(one: Sequence[Rule], other: Sequence[Rule]) -> bool:
    """Two thresholds on one value, as a warning and its critical are."""
    thresholds = [main_threshold(rules[0].expr) if rules else None for rules in (one, other)]
    a, b = thresholds
    return bool(
        a and b and a.value != b.value and a.op == b.op and same_expression(a.operand, b.operand)
    )


def _metrics(rules: Sequence[Rule]) -> set[str]:
    return {text.partition("{")[0] for rule in rules for text in selectors(rule.expr) or ()}
