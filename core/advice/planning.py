"""Choosing the exclusions for one condition: as narrow as its habits, and keeping all the rest."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import islice

import numpy as np

from alertscore.core.advice import heuristics
from alertscore.core.advice.exclusions import Exclusion
from alertscore.core.advice.limits import Limits, joint_schedule
from alertscore.core.advice.naming import is_virtual_device, name_series, shared_devices
from alertscore.core.arrays import Flags
from alertscore.core.replay.firing import Stretches
from alertscore.core.replay.heuristics import MAX_DELAY
from alertscore.core.replay.keeping import overlaps
from alertscore.core.tuning.habits import Habit, Measured, is_noise
from alertscore.core.tuning.heuristics import SCHEDULE_DRIFT
from alertscore.core.tuning.search import search
from alertscore.core.tuning.signal import Signal


@dataclass(frozen=True, slots=True)
class _Trial:
    """An exclusion on top of those chosen so far."""

    exclusion: Exclusion
    holds: dict[int, Flags]  # for each series that it covers
    removed: int  # firings
    quieter_by: int  # ticks of firing
    keeps_the_rest: bool


def plan_exclusions(
    signal: Signal, firings: Measured, habits: Sequence[Habit], zone: tzinfo
) -> list[Exclusion]:
    """Take the habits out, the plainest way first: by device, for all series, or by series."""
    planner = _Planner(signal, firings, habits, zone)
    unscheduled = [habit for habit in habits if habit.schedule is None]
    unscheduled = planner.exclude_devices(unscheduled)
    if not planner.exclude_for_every_series(unscheduled):
        planner.exclude_by_series(unscheduled)
    planner.exclude_by_series([habit for habit in habits if habit.schedule])
    most_useful = sorted(planner.chosen, key=lambda trial: -trial.removed)
    return _merged([trial.exclusion for trial in most_useful], signal)[: heuristics.MOST_EXCLUSIONS]


def _merged(exclusions: Sequence[Exclusion], signal: Signal) -> list[Exclusion]:
    """Write exclusions that have the same limits as one, where few matchers name their series."""
    by_limits: dict[Exclusion, list[Exclusion]] = {}
    for exclusion in exclusions:
        by_limits.setdefault(replace(exclusion, matchers=()), []).append(exclusion)
    merged = []
    for limits, group in by_limits.items():
        series = {
            n for n, labels in enumerate(signal.labels) if any(e.covers(labels) for e in group)
        }
        matchers = name_series(signal.labels, series, signal.rule.labels)
        if len(group) > 1 and matchers and limits.length is not None:
            merged.append(replace(limits, matchers=matchers))
        else:
            merged += group
    return merged


class _Planner:
    def __init__(
        self, signal: Signal, firings: Measured, habits: Sequence[Habit], zone: tzinfo
    ) -> None:
        self._signal = signal
        self._firings = firings
        self._limits = Limits(signal, firings, zone)
        self._protected = signal.firing.take(~is_noise(firings, habits))
        self._holds = {n: signal.holds(n) for n in np.unique(signal.firing.series).tolist()}
        self._unchanged = dict(self._holds)
        self.chosen: list[_Trial] = []

    def exclude_devices(self, habits: Sequence[Habit]) -> list[Habit]:
        """Exclude each device that is noisy on every host, and give the habits that are left."""
        left, signal = list(habits), self._signal
        devices = shared_devices(signal.labels, self._series(habits), signal.rule.labels)
        for matcher, series in devices:
            of_device = [habit for habit in left if habit.series in signal.lasting[series]]
            if not of_device:
                continue
            candidates = list(islice(self._limits.exclusions(of_device, (matcher,)), 1))
            if is_virtual_device(matcher):
                candidates.insert(0, Exclusion(matchers=(matcher,), length=None))
            if self._choose(candidates, of_device):
                left = [habit for habit in left if not any(habit is done for done in of_device)]
        return left

    def exclude_for_every_series(self, habits: Sequence[Habit]) -> bool:
        """Change the rule as a whole, if most of its series have about the same habit."""
        watched = len(np.unique(self._signal.lasting))
        if 2 * len(habits) <= watched or len(list(self._alike(habits))) > 1:
            return False
        return self._choose(islice(self._limits.exclusions(habits, ()), 1), habits)

    def exclude_by_series(self, habits: Sequence[Habit]) -> None:
        """Give like habits one exclusion where that holds them all, and otherwise one each."""
        for group in self._alike(habits):
            if len(group) > 1 and self._choose(islice(self._named(group), 1), group):
                continue
            for habit in group:
                self._choose(self._named([habit]), [habit])

    def _named(self, habits: Sequence[Habit]) -> Iterator[Exclusion]:
        signal = self._signal
        matchers = name_series(signal.labels, self._series(habits), signal.rule.labels)
        if matchers is not None:
            yield from self._limits.exclusions(habits, matchers)

    def _series(self, habits: Sequence[Habit]) -> set[int]:
        is_habitual = np.isin(self._signal.lasting, [habit.series for habit in habits])
        return set(np.flatnonzero(is_habitual).tolist())

    def _alike(self, habits: Sequence[Habit]) -> Iterator[list[Habit]]:
        """Group the habits that are about as high and as long, at about the same hours."""
        left = sorted(habits, key=lambda habit: -self._firings.peak[habit.rows].max())
        while left:
            first, *others = left
            is_like = [self._is_like(first, other) for other in others]
            yield [first, *(other for other, like in zip(others, is_like, strict=True) if like)]
            left = [other for other, like in zip(others, is_like, strict=True) if not like]

    def _is_like(self, higher: Habit, lower: Habit) -> bool:
        firings = self._firings
        above = firings.peak[higher.rows].max() - firings.peak[lower.rows].max()
        if above > (heuristics.LIKE_HEIGHT - 1) * firings.height[lower.rows].max():
            return False
        shorter, longer = sorted(firings.length[habit.rows].max() for habit in (higher, lower))
        if longer > heuristics.LIKE_LENGTH * shorter:
            return False
        joint = joint_schedule([higher, lower])
        if not (joint and higher.schedule and lower.schedule):
            return True
        narrower = min(each.last - each.first for each in (higher.schedule, lower.schedule))
        is_near = joint.last - joint.first <= narrower + SCHEDULE_DRIFT
        return higher.schedule.period == lower.schedule.period and is_near

    def _choose(self, candidates: Iterable[Exclusion], habits: Sequence[Habit]) -> bool:
        """Adopt the candidate that removes the most and keeps the rest, if one is worth it."""
        size = sum(len(habit.rows) for habit in habits)
        enough = max(heuristics.FEWEST_REMOVED, heuristics.LEAST_SHARE_REMOVED * size)
        trials = []
        for candidate in candidates:
            trials.append(trial := self._try(candidate))
            if trial.keeps_the_rest and trial.removed >= size:  # no later one could do better
                break
        best = search(
            trials,
            goal=lambda trial: (trial.removed, trial.quieter_by),
            is_allowed=lambda trial: trial.keeps_the_rest and trial.removed >= enough,
        )
        if best:
            self.chosen.append(best)
            self._holds |= best.holds
        return best is not None

    def _try(self, exclusion: Exclusion) -> _Trial:
        signal = self._signal
        holds = {
            series: flags & ~exclusion.silences(signal, series, self._unchanged[series])
            for series, flags in self._holds.items()
            if exclusion.covers(signal.labels[series])
        }
        before, after = self._fire({n: self._holds[n] for n in holds}), self._fire(holds)
        protected = self._protected.take(np.isin(self._protected.series, list(holds)))
        due = np.minimum(protected.after, protected.first + MAX_DELAY // signal.grid.step + 1)
        is_kept = overlaps(
            (protected.series, protected.first, due), (after.series, after.first, after.after)
        )
        return _Trial(
            exclusion,
            holds,
            removed=len(before.first) - len(after.first),
            quieter_by=int((before.after - before.first).sum() - (after.after - after.first).sum()),
            keeps_the_rest=bool(is_kept.all()),
        )

    def _fire(self, holds: dict[int, Flags]) -> Stretches:
        parts = [np.empty((3, 0), dtype=np.int64)]
        for series, flags in sorted(holds.items()):
            edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
            ticks = edges + self._signal.grid.first
            parts.append(np.stack((np.full(len(edges) // 2, series), ticks[::2], ticks[1::2])))
        return self._signal.fire(Stretches(*np.concatenate(parts, axis=1)))
