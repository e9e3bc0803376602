"""Firings read back from the raw samples of the `ALERTS` series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alertscore.core.arrays import Floats, Ints
from alertscore.core.labels import Labels
from alertscore.core.times import DAY, MINUTE, SECOND, Millis

_LONGEST_INTERVAL = 5 * MINUTE


@dataclass(frozen=True, slots=True)
class Episode:
    rule: str
    labels: Labels
    start: Millis
    last: Millis  # its latest sample
    interval: Millis
    active_at: float | None  # from ALERTS_FOR_STATE, at that sample

    @property
    def end(self) -> Millis:
        """If no sample follows: the evaluation that found it resolved."""
        return self.last + self.interval

    def is_over(self, at: Millis) -> bool:
        return at > self.last + 2 * self.interval


def evaluation_interval(series: Sequence[tuple[Ints, Floats]], expected: Millis) -> Millis:
    """The spacing that one rule's samples show, which in the past may not have been today's."""
    gaps = np.concatenate(
        [np.diff(times)[~(np.abs(np.diff(active_at)) > 0)] for times, active_at in series]
    )
    closest = int(gaps.min(initial=_LONGEST_INTERVAL + 1))
    # One wide gap may be a resolve; the same gap again and again is the interval.
    shown = closest < expected or np.count_nonzero(gaps < 1.1 * closest) >= 3
    differs = abs(closest - expected) > 0.1 * expected
    return closest if shown and differs and closest <= _LONGEST_INTERVAL else expected


def query_offset(times: Ints, active_at: Floats, start: Millis) -> Millis | None:
    """From samples of ALERTS_FOR_STATE since `start`, if an alert becomes active among them.

    No API tells a group's offset. But a sample carries the time queried, and its value the time
    of the evaluation, so an activation's first sample shows the difference.
    """
    first = (np.diff(active_at, prepend=np.inf) != 0) & (times > start + _LONGEST_INTERVAL)
    ahead = active_at[first] - times[first] // SECOND
    ahead = ahead[(ahead >= 0) & (ahead < DAY / SECOND)]
    return int(ahead.max()) * SECOND if len(ahead) else None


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
        before = np.nan if previous.active_at is None else previous.active_at
        times, active_at = (
            np.append(previous.last, times[fresh]),
            np.append(before, active_at[fresh]),
        )
    if len(times) <= (previous is not None):
        return []
    known = ~np.isnan(active_at[1:] + active_at[:-1])
    gap = np.diff(times) > 1.5 * interval
    parted = np.where(known, active_at[1:] != active_at[:-1], gap)
    lasts = np.append(np.flatnonzero(parted), len(times) - 1).tolist()
    episodes = [
        Episode(
            rule,
            labels,
            int(times[first]),
            int(times[last]),
            interval,
            None if np.isnan(active_at[last]) else float(active_at[last]),
        )
        for first, last in zip([0, *(last + 1 for last in lasts)], lasts, strict=False)
    ]
    if previous is not None:
        episodes[0] = replace(episodes[0], start=previous.start)
    return episodes
