"""Drills that repeat a recorded incident, on its own subject and on a similar one."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from alertscore.core.drills.calm import increments, keeps_rising, spacing
from alertscore.core.drills.effects import Follows
from alertscore.core.drills.failures import Drill, exactly
from alertscore.core.drills.heuristics import DEPARTURE_SHARE
from alertscore.core.inference.heuristics import MAJORITY
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import STALE, Samples
from alertscore.core.times import SECOND, Millis, format_time

PAST_INCIDENT = "past_incident"
PAST_LABELS = ("incident", "variant")  # in such a drill's subject, beside the one that names it
AGAIN = "again"
_FEWEST_CALM_SAMPLES = 3


def departure(series: Samples, calm_until: Millis, start: Millis, end: Millis) -> Follows | None:
    """Turn what a series did from `start` to `end` into an effect that a drill can repeat.

    None if it stayed within the range that it had until `calm_until`.
    """
    is_real = (series.values.view(np.int64) != STALE) & np.isfinite(series.values)
    times, values = series.times[is_real], series.values[is_real]
    before = Samples(series.labels, times[times <= calm_until], values[times <= calm_until])
    if len(before.times) < _FEWEST_CALM_SAMPLES:
        return None
    is_counter = keeps_rising(before)
    if is_counter:
        times, values = times[1:], increments(values) / (np.diff(times) / SECOND)
    calm = values[times <= calm_until]

    step = spacing(before)
    ticks = np.arange(start, end + 1, step)
    latest = times.searchsorted(ticks, side="right") - 1
    levels = np.where(ticks - times[latest] < 2 * step, values[latest], np.nan)
    usual = float(np.median(calm))
    margin = max(float(np.ptp(calm)), DEPARTURE_SHARE * abs(usual))
    is_calm = (levels >= calm.min() - margin) & (levels <= calm.max() + margin)
    if (~is_calm).mean() < MAJORITY:
        return None
    return Follows(tuple((ticks - start).tolist()), tuple(levels.tolist()), usual, is_counter)


def past_drills(
    incident: Incident, label: str, departures: Mapping[LabelKey, Follows], today: Sequence[Labels]
) -> Iterator[Drill]:
    """Build drills that repeat an incident: as it was, half as long, and on a like subject.

    `label` is the one that names the subject, and `today` are the series of the calm stretch.
    """
    values = Counter(dict(key)[label] for key in departures)
    ((own_subject, _),) = values.most_common(1)

    def drill(variant: str, value: str, effects: Mapping[LabelKey, Follows]) -> Drill:
        return Drill(
            failure=PAST_INCIDENT,
            title=f'"{incident.name}" happens {variant}',
            subject={
                "incident": f"{incident.name}, {format_time(incident.start)}",
                "variant": variant,
                label: value,
            },
            group=(incident.id, variant),
            tries_all_hours=variant == AGAIN,
            changes=[exactly(key, effect) for key, effect in effects.items()],
        )

    existing = set(map(label_key, today))
    again = {key: effect for key, effect in departures.items() if key in existing}
    if again:
        yield drill(AGAIN, own_subject, again)
        yield drill(
            "for half as long", own_subject, {key: _halved(effect) for key, effect in again.items()}
        )
    on_own_subject = {
        key: effect for key, effect in departures.items() if dict(key)[label] == own_subject
    }
    others = [labels for labels in today if labels.get(label, own_subject) not in values]
    if moved := _on_like_subject(on_own_subject, label, others):
        yield drill("elsewhere", dict(next(iter(moved)))[label], moved)


def _halved(effect: Follows) -> Follows:
    half = len(effect.offsets) // 2 + 1
    return replace(effect, offsets=effect.offsets[:half], levels=effect.levels[:half])


def _on_like_subject(
    departures: Mapping[LabelKey, Follows], label: str, others: Sequence[Labels]
) -> dict[LabelKey, Follows]:
    """Move the effects to the first other subject of the job that has all their metrics."""
    by_subject: dict[str, dict[tuple[str, str], list[Labels]]] = {}
    for labels in others:
        by_subject.setdefault(labels[label], {}).setdefault(_kind(labels), []).append(labels)
    for _, kinds in sorted(by_subject.items()):
        if all(_kind(dict(key)) in kinds for key in departures):
            return {
                _most_like(key, kinds[_kind(dict(key))]): effect
                for key, effect in departures.items()
            }
    return {}


def _kind(labels: Labels) -> tuple[str, str]:
    return labels["__name__"], labels.get("job", "")


def _most_like(key: LabelKey, candidates: Sequence[Labels]) -> LabelKey:
    return label_key(max(candidates, key=lambda labels: len(labels.items() & set(key))))
