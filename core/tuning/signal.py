"""What one condition of a rule did, series by series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alertscore.core.arrays import Flags, Floats, Ints, ints
from alertscore.core.labels import Labels
from alertscore.core.promql.threshold import Threshold
from alertscore.core.replay.firing import Stretches, fire
from alertscore.core.replay.grid import Grid
from alertscore.core.rules.rule import Rule
from alertscore.core.tuning.habits import Measured
from alertscore.core.workloads import lasting_series


@dataclass(frozen=True, kw_only=True)
class Signal:
    rule: Rule  # with this condition as its whole expression
    grid: Grid
    threshold: Threshold | None  # the comparison that decides it, if one does
    labels: Sequence[Labels]  # of every series that it watches, as alerts carry them
    stretches: Stretches  # when the condition holds, on the series that fire
    # For those series: the compared value at each tick, NaN where none.
    values: Mapping[int, Floats]

    @property
    def has_level(self) -> bool:
        return self.threshold is not None and self.threshold.is_inequality

    @property
    def sign(self) -> int:
        """What to multiply values by, so that higher is worse."""
        return -1 if self.threshold and self.threshold.op in ("<", "<=") else 1

    @cached_property
    def lasting(self) -> Ints:
        """For each series, its number once the pods of a workload are taken as one."""
        return lasting_series(self.labels)

    @cached_property
    def firing(self) -> Stretches:
        return self.fire(self.stretches)

    def fire(self, stretches: Stretches) -> Stretches:
        return fire(stretches, self.grid, self.rule.hold, self.rule.keep_firing_for)

    def holds(self, series: int) -> Flags:
        """At which ticks of the grid the condition holds for a series."""
        flags = np.zeros(len(self.grid), dtype=bool)
        own = self.stretches.take(self.stretches.series == series)
        for first, after in zip(own.first.tolist(), own.after.tolist(), strict=True):
            flags[first - self.grid.first : after - self.grid.first] = True
        return flags

    def measure(self, is_evidence: Flags, is_said_noise: Flags) -> Measured:
        """How high and how long each of `firing` was."""
        grid, firing = self.grid, self.firing
        wait, keep = (-(-n // grid.step) for n in (self.rule.hold, self.rule.keep_firing_for))
        first = np.maximum(firing.first - wait, grid.first)
        after = np.where(firing.after > grid.last, firing.after, firing.after - keep)
        peak, usual = np.zeros(len(first)), np.zeros(len(first))
        if self.threshold and self.has_level:
            limit = self.sign * self.threshold.value
            for series in np.unique(firing.series).tolist():
                values = self.sign * self.values[series]
                rows = np.flatnonzero(firing.series == series)
                spans = zip(first[rows] - grid.first, after[rows] - grid.first, strict=True)
                peak[rows] = [np.fmax.reduce(values[low:high]) for low, high in spans]
                usual[rows] = min(float(np.nanmedian(values)), limit)
        return Measured(
            series=self.lasting[firing.series],
            onset=grid.time(first),
            length=ints((after - first) * grid.step),
            peak=peak,
            usual=usual,
            # An infinite value is beyond every habit.
            is_evidence=is_evidence | ~np.isfinite(peak),
            is_said_noise=is_said_noise,
        )
