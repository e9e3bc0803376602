"""Whether a rule's signal saw an incident for which it did not fire."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.attribution.spells import is_rare
from alertscore.core.attribution.subjects import OTHER, Subjects
from alertscore.core.promql.threshold import Threshold, format_number
from alertscore.core.record.evidence import IncidentEvidence, NearMiss
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.tables import Record
from alertscore.core.times import Millis, describe_duration

_DRAWN = 60
_MIN_CALM = 100  # samples


def pending_reason(held: Millis, rule: Rule, times: int, observed: Millis) -> str | None:
    """`times` is how often its condition held outside incidents."""
    if not rule.hold or held >= rule.hold or not is_rare(times, observed):
        return None
    needed = f"{describe_duration(held)} of the {describe_duration(rule.hold)} needed"
    return f"it went pending, which is unusual for it, and held for {needed}"


def may_have_seen(threshold: Threshold, before: Floats, during: Floats) -> bool:
    """A lenient first look, which spares the server a query of the calm days for most rules."""
    sign = 1 if threshold.rises else -1
    before, during = sign * before[np.isfinite(before)], sign * during[np.isfinite(during)]
    if not (len(during) and len(before)):
        return bool(len(during))
    usual = np.median(before)
    return bool(np.quantile(during, 0.75) - usual >= (sign * threshold.value - usual) / 4 > 0)


def value_reason(threshold: Threshold, calm: Floats, during: Floats) -> str | None:
    """`during` has a value for each step of the incident, NaN where there was none."""
    sign = 1 if threshold.rises else -1
    calm, limit = sign * calm[np.isfinite(calm)], sign * threshold.value
    if len(calm) < _MIN_CALM:
        return None
    usual, high = np.quantile(calm, [0.5, 0.995])
    seen = (sign * during > high) & (sign * during >= (usual + limit) / 2)
    if usual >= limit or seen.mean() < 0.25:
        return None
    peak = sign * np.nanmax(sign * during)
    return (
        f"its value {'rose' if sign > 0 else 'fell'} to {peak:.4g} against a threshold of "
        f"{format_number(threshold.value)}, and for {seen.mean():.0%} of the incident was beyond "
        f"anything usual (median {sign * usual:.3g}, 99.5% within {sign * high:.3g})"
    )


def thinned(values: Floats, rises: bool) -> tuple[float | None, ...]:
    starts = np.arange(0, len(values), -(-len(values) // _DRAWN))
    worst = (np.fmax if rises else np.fmin).reduceat(values, starts).tolist()
    return tuple(float(f"{value:.4g}") if math.isfinite(value) else None for value in worst)


def on_subject(
    evidence: Mapping[str, IncidentEvidence], record: Record, subjects: Subjects
) -> Iterable[tuple[int, NearMiss]]:
    """The near misses that are not about another subject, each with its incident's row."""
    for incident_id, found in evidence.items():
        row = record.rows.get(incident_id) if found.near_misses else None
        if row is not None and found.fits(record.incidents.events[row]):
            for miss in found.near_misses:
                if subjects.relations(miss.labels)[subjects.classes[row]] != OTHER:
                    yield row, miss
