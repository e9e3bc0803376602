"""The changes worth trying on a rule, smallest first, and the limits that keep it a rule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import comb, log2

import numpy as np

from alertscore.core.promql.threshold import Threshold
from alertscore.core.replay.firing import Stretches
from alertscore.core.rules.rule import Rule
from alertscore.core.times import MINUTE, Millis
from alertscore.core.tuning.sweep import Candidate

_MINUTES = (0, 1, 2, 3, 5, 10, 15, 20, 30, 45, 60)
_SMOOTHING, EXCEPTION = 1.5, 6.0  # in doublings of `for`
_LEFT = 0.03  # of the noise: a larger change is not worth what remains


@dataclass(frozen=True, slots=True)
class Option:
    candidate: Candidate
    size: float  # how much of a change it is
    threshold: Threshold | None = None
    unwatched: str = ""


def quieter(
    rule: Rule,
    threshold: Threshold | None,
    numbers: Sequence[float],
    extra: float = 0,
    shape: str = "",
) -> Iterator[Option]:
    """Every longer `for` with every stricter number."""
    holds = {rule.hold, 2 * rule.hold, rule.hold + 10 * MINUTE, *(n * MINUTE for n in _MINUTES)}
    for hold in sorted(each for each in holds if each >= rule.hold):
        for number in numbers if threshold else [None]:
            option = _option(rule, threshold, number, hold, numbers)
            size = option.size + extra + _SMOOTHING * bool(shape)
            yield replace(option, size=size, candidate=replace(option.candidate, shape=shape))


def keener(rule: Rule, threshold: Threshold | None, numbers: Sequence[float]) -> Iterator[Option]:
    """Every shorter `for` with every more sensitive number."""
    holds = {rule.hold, *(n * MINUTE for n in _MINUTES if n * MINUTE < rule.hold)}
    for hold in sorted(holds, reverse=True):
        for number in numbers if threshold else [None]:
            yield _option(rule, threshold, number, hold, numbers)


def _option(
    rule: Rule,
    threshold: Threshold | None,
    number: float | None,
    hold: Millis,
    numbers: Sequence[float],
) -> Option:
    size, expr = abs(log2((hold + 2 * MINUTE) / (rule.hold + 2 * MINUTE))), rule.expr
    if threshold and number is not None:
        expr, width = threshold.with_value(number), max(numbers) - min(numbers)
        # A number is what someone meant by trouble, so moving it weighs more than waiting.
        size += (number != threshold.value) + 4 * abs(number - threshold.value) / (width or 1)
    return Option(Candidate(expr, number, hold, rule.keep_firing_for), size, threshold)


def hardened(option: Option, rule: Rule) -> Candidate:
    """Somewhat harder to set off. What only just catches an incident would miss the next."""
    candidate, threshold = option.candidate, option.threshold
    hold = candidate.hold * 3 // 2 if candidate.hold != rule.hold else rule.hold
    if threshold is None or candidate.threshold is None:
        return replace(candidate, hold=hold)
    step = abs(candidate.threshold - threshold.value) / 4
    number = candidate.threshold + (step if threshold.rises else -step)
    return replace(candidate, expr=threshold.with_value(number), threshold=number, hold=hold)


def can_fire(stretches: Stretches, step: Millis, hold: Millis) -> bool:
    """Its condition does occur, and has lasted for `for`, or varies so that it well could.

    Stretches that are all about as long come from the expression, as a range or an age does.
    """
    lengths = (stretches.after - stretches.first) * step
    if not len(lengths) or (longest := int(lengths.max())) > hold:
        return bool(len(lengths))
    return longest > 1.25 * float(np.median(lengths)) and 2 * longest >= hold


def in_order(left: dict[Option, float], before: float) -> list[Option]:
    """By how much noise each leaves: the smallest of those that come near the best, first."""
    enough = min(left.values(), default=0) + _LEFT * before
    useful = [option for option, noise in left.items() if noise <= before * 3 / 4]
    return sorted(useful, key=lambda option: (max(left[option], enough), option.size))


def by_chance(fired: int, hit: int, share: float) -> float:
    """How likely it is that so many of its firings fall in that share of the time."""
    return sum(
        comb(fired, n) * share**n * (1 - share) ** (fired - n) for n in range(hit, fired + 1)
    )
