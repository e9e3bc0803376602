"""Whether a rule came close to firing during an incident that it did not catch."""

import math

import numpy as np

from alertscore.core.arrays import Floats, for_chart
from alertscore.core.inference.flap_groups import is_rare
from alertscore.core.inference.heuristics import (
    CALM_QUANTILE,
    FEWEST_CALM_SAMPLES,
    FIRST_LOOK_APPROACH,
    FLAPS,
    MAJORITY,
    UNLIKELY,
    UNSEEN_FIRINGS,
    UNUSUAL_SHARE,
    USUAL_BREACH_SHARE,
)
from alertscore.core.promql.threshold import Threshold, format_number
from alertscore.core.rules.rule import Rule
from alertscore.core.times import Millis, describe_duration

_DRAWN = 60  # points


def pending_reason(
    held: Millis, rule: Rule, times: int, observed: Millis, length: Millis
) -> str | None:
    """The reason to assume a miss of a rule that went pending but did not fire, or None.

    `held` is how long its condition held, and `times` how often it holds outside incidents.
    `length` is the incident's.
    """
    if not rule.hold or held >= rule.hold or not is_rare(times, observed):
        return None
    # In an incident of a whole day, one failed scrape is no surprise even for a rare rule.
    by_chance = (times + UNSEEN_FIRINGS) * length / max(observed, 1)
    if held < UNUSUAL_SHARE * rule.hold and by_chance > UNLIKELY:
        return None
    needed = f"{describe_duration(held)} of the {describe_duration(rule.hold)} needed"
    return f"it went pending, which is unusual for it, and held for {needed}"


def broken_off_reason(rule: Rule, times: int, share: float, usual_share: float) -> str | None:
    """The reason to assume a miss of a rule whose `for` kept being reset, or None.

    It held on `times` occasions, for `share` of the incident, and for `usual_share` of calm time.
    """
    if times < FLAPS or share < MAJORITY or usual_share > USUAL_BREACH_SHARE:
        return None
    return (
        f"its condition held for {share:.0%} of the incident, but broke off {times} times before "
        f"the {describe_duration(rule.hold)} needed"
    )


def may_have_seen(threshold: Threshold, before: Floats, during: Floats) -> bool:
    """Whether the value moved towards the threshold at all during an incident.

    This lenient first look spares the server a query of the calm days for most rules.
    """
    sign = threshold.sign
    before = sign * before[np.isfinite(before)]
    during = sign * during[np.isfinite(during)]
    if not (len(during) and len(before)):
        return bool(len(during))
    usual = np.median(before)
    moved = np.quantile(during, 1 - UNUSUAL_SHARE) - usual
    needed = FIRST_LOOK_APPROACH * (sign * threshold.value - usual)
    return bool(needed > 0 and moved >= needed)


def value_reason(threshold: Threshold, calm: Floats, during: Floats) -> str | None:
    """The reason to assume a miss of a rule whose value neared its threshold, or None.

    `during` has a value for each step of the incident, NaN where there was none.
    """
    sign = threshold.sign  # so that higher is always worse
    calm = sign * calm[np.isfinite(calm)]
    limit = sign * threshold.value
    if len(calm) < FEWEST_CALM_SAMPLES:
        return None
    usual, high = np.quantile(calm, [0.5, CALM_QUANTILE])
    halfway = (usual + limit) / 2
    seen = (sign * during > high) & (sign * during >= halfway)
    if usual >= limit or seen.mean() < UNUSUAL_SHARE:
        return None
    peak = sign * np.nanmax(sign * during)
    return (
        f"its value {'rose' if sign > 0 else 'fell'} to {peak:.4g} against a threshold of "
        f"{format_number(threshold.value)}, and for {seen.mean():.0%} of the incident was beyond "
        f"anything usual (median {sign * usual:.3g}, {CALM_QUANTILE:.1%} within {sign * high:.3g})"
    )


def thinned(values: Floats, rises: bool) -> tuple[float | None, ...]:
    """Thin values for drawing, keeping the worst of each stretch."""
    starts = np.arange(0, len(values), math.ceil(len(values) / _DRAWN))
    worst = (np.fmax if rises else np.fmin).reduceat(values, starts)
    return tuple(for_chart(worst, 4))
