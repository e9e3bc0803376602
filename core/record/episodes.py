"""Firings read back from the raw samples of the `ALERTS` series."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Floats, Ints
from alertscore.core.labels import Labels
from alertscore.core.times import DAY, MINUTE, SECOND, Millis

_LONGEST_INTERVAL = 5 * MINUTE
_JITTER = 0.1  # the share by which two gaps may differ and still be the same interval
_REPEATS = 3  # one wide gap may be a resolve; the same gap this often is the interval
_REPEATS_ALONE = 10  # without ALERTS_FOR_STATE, a few may be a job that fails every five minutes
_MISSED_EVALUATION = 1.5  # in intervals: a longer gap between samples has skipped one


class Episode(Struct, frozen=True):
    """An unbroken run of samples of one `ALERTS` series."""

    rule: str
    labels: Labels
    start: Millis
    last: Millis  # its latest sample
    interval: Millis
    active_at: float | None  # from ALERTS_FOR_STATE, at that sample

    @property
    def end(self) -> Millis:
        """When it ends if no sample follows: at the next evaluation."""
        return self.last + self.interval

    def is_over(self, at: Millis) -> bool:
        """Whether so many evaluations have passed without a sample that it has resolved."""
        return at > self.last + 2 * self.interval


def evaluation_interval(series: Sequence[tuple[Ints, Floats]], expected: Millis) -> Millis:
    """Estimate a rule's evaluation interval from its samples, or else return `expected`.

    The interval may have been different in the past.
    """
    gaps_by_series = []
    for times, active_at in series:
        reactivated = np.abs(np.diff(active_at)) > 0  # false where `active_at` is NaN
        gaps_by_series.append(np.diff(times)[~reactivated])
    gaps = np.concatenate(gaps_by_series)
    closest = int(gaps.min(initial=_LONGEST_INTERVAL + 1))
    has_activations = any(np.isfinite(active_at).any() for _, active_at in series)
    needed = _REPEATS if has_activations else _REPEATS_ALONE
    is_repeated = np.count_nonzero(gaps < (1 + _JITTER) * closest) >= needed
    is_convincing = closest < expected or is_repeated
    differs = abs(closest - expected) > _JITTER * expected
    return closest if is_convincing and differs and closest <= _LONGEST_INTERVAL else expected


def query_offset(times: Ints, active_at: Floats, start: Millis) -> Millis | None:
    """Work out a group's query offset from samples of ALERTS_FOR_STATE since `start`.

    No API tells the offset. But a sample carries the time queried, and its value the time of the
    evaluation, so an activation's first sample shows the difference. None if no alert becomes
    active among the samples.
    """
    activates = (np.diff(active_at, prepend=np.inf) != 0) & (times > start + _LONGEST_INTERVAL)
    offsets = active_at[activates] - times[activates] // SECOND
    offsets = offsets[(offsets >= 0) & (offsets < DAY / SECOND)]
    return int(offsets.max()) * SECOND if len(offsets) else None


def extend(
    previous: Episode | None,
    rule: str,
    labels: Labels,
    times: Ints,
    active_at: Floats,
    interval: Millis,
) -> list[Episode]:
    """The episodes of one series that new samples begin or prolong.

    `active_at` is NaN where unknown. Where known it decides, since it holds through skipped
    evaluations and a changed interval; otherwise a missing evaluation parts two episodes.
    """
    if previous is not None:
        fresh = times > previous.last
        if not fresh.any():
            return []
        # Its last sample goes first, to show whether the new ones continue it.
        before = np.nan if previous.active_at is None else previous.active_at
        times = np.append(previous.last, times[fresh])
        active_at = np.append(before, active_at[fresh])
    if len(times) == 0:
        return []
    both_known = ~np.isnan(active_at[1:] + active_at[:-1])
    skipped = np.diff(times) > _MISSED_EVALUATION * interval
    parted = np.where(both_known, active_at[1:] != active_at[:-1], skipped)
    lasts = np.append(np.flatnonzero(parted), len(times) - 1).tolist()
    firsts = [0, *(last + 1 for last in lasts[:-1])]
    episodes = [
        Episode(
            rule,
            labels,
            int(times[first]),
            int(times[last]),
            interval,
            None if np.isnan(active_at[last]) else float(active_at[last]),
        )
        for first, last in zip(firsts, lasts, strict=True)
    ]
    if previous is not None:
        episodes[0] = replace(episodes[0], start=previous.start)
    return episodes
