"""Trying versions of one rule on the history, and what each of them must keep."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from alertscore.core.advice import options
from alertscore.core.advice.options import Option
from alertscore.core.arrays import ints
from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.replay.check import MAX_DELAY
from alertscore.core.replay.firing import Stretches
from alertscore.core.replay.outcome import catches_of, first_catches
from alertscore.core.scoring.findings import FAULTS
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.windows import count
from alertscore.core.times import (
    LATEST,
    Millis,
)
from alertscore.core.tuning.splits import Part
from alertscore.core.tuning.sweep import Candidate, Sweep
from alertscore.core.tuning.values import round_thresholds
from alertscore.service.advice.baseline import Baseline
from alertscore.service.replay.expectations import expectations_of
from alertscore.service.replay.preparing import prepare
from alertscore.service.replay.snapshots import SnapshotReplayer
from alertscore.service.tuning.signals import Signals

_TRIES = 12  # on the snapshots


class Trials:
    """For the one rule of a name that fired most. Any others of the name stay as they are."""

    def __init__(self, baseline: Baseline, name: str, kept: SnapshotReplayer | None) -> None:
        self._baseline, self._name, self._kept = baseline, name, kept
        engine, window, own = (
            baseline.engine,
            baseline.window,
            list(baseline.rules[name].candidate.rules),
        )
        if own[1:]:
            own = sorted(
                own,
                key=lambda rule: (
                    -len(engine.fire(prepare(engine, rule, baseline.recordings), window).alerts)
                ),
            )
        self.rule, *self._siblings = own
        self.signals = Signals(engine, self.rule, baseline.recordings, window, [])
        self.signals.add(self.rule.expr)
        self._namesakes = [
            engine.fire(
                prepare(engine, rule, baseline.recordings),
                window,
                numbering=self.signals.series,
            )
            for rule in self._siblings
        ]
        threshold = main_threshold(self.rule.expr)
        is_usable = threshold and threshold.is_inequality and threshold.value_expr
        self.threshold = threshold if is_usable else None
        self.current = Candidate(self.rule.expr, None, self.rule.hold, self.rule.keep_firing_for)
        self._expected = (
            baseline.in_range[name].expectations
            if name in baseline.in_range
            else expectations_of(baseline.run.scorer, name, own)
        )
        self.stretches = lru_cache(8)(self.signals.stretches)
        self._sweeps: dict[int, tuple[Sweep, Part]] = {}

    def numbers(self, threshold: Threshold, stricter: bool = True) -> list[float]:
        """Its own, and round ones on one side of it, from the earlier values where that matters."""
        values, earlier = self.signals.values(threshold), self._baseline.earlier
        everyone = np.arange(len(self.signals.compared(threshold).labels))
        seen = values.where(
            Stretches.throughout(everyone, self.signals.grid.between(earlier.start, earlier.end))
        )
        passing = threshold.passes(values.flat)
        found = round_thresholds(
            values.pieces(seen & passing if stricter else ~passing), threshold.rises
        )

        found = [n for n in found if n != threshold.value and bool(threshold.passes(n)) == stricter]
        numbers = [threshold.value, *found[:: len(found) // (8 if stricter else 24) + 1]]
        self.signals.add_thresholds(threshold, numbers)
        return numbers

    def judge(self, candidate: Candidate) -> Judgement:
        labels, signals = self.signals.series.labels, self.signals
        if len(labels) not in self._sweeps:  # another expression may bring out more series
            namesakes = [(each.rule, each.grid, each.stretches) for each in self._namesakes]
            rule, label_sets = signals.prepared(self.rule.expr), LabelSets(labels[:], self._name)
            sweep = Sweep(rule, signals.grid, label_sets, self.stretches, namesakes)
            whole = Part(self._baseline.window, self._expected, np.ones(len(labels), bool), ints())
            self._sweeps[len(labels)] = sweep, whole
        sweep, whole = self._sweeps[len(labels)]
        return sweep.judge(candidate, whole)

    def is_on_grid(self, option: Option) -> bool:
        """A `for` between two evaluations acts as the later one, and would only mislead."""
        hold = option.candidate.hold
        return hold == self.rule.hold or not hold % self.signals.grid.step

    def noise(self, judgement: Judgement) -> float:
        return count(judgement, self._baseline.earlier).false_pages

    def hardened(self, option: Option) -> Candidate:
        candidate = options.hardened(option, self.rule)
        if option.threshold and candidate.threshold is not None:
            self.signals.add_thresholds(option.threshold, [candidate.threshold])
        return candidate

    def has_margin(self, option: Option) -> bool:
        return not self._deadlines or self.keeps(self.judge(self.hardened(option)), timely=False)

    @cached_property
    def _deadlines(self) -> dict[str, Millis]:
        """For each incident that it catches. None binds it if a sound rule is in time anyway."""
        baseline, found = self._baseline, {}
        first = first_catches(catch for own in baseline.catches.values() for catch in own)
        sound = [name for name, finding in baseline.findings.items() if finding.kind not in FAULTS]
        safe = first_catches(catch for name in sound for catch in baseline.catches[name])
        for catch in first_catches(
            catches_of(baseline.in_range[self._name].judgement, baseline.window)
        ).values():
            due = first[key := catch.incident.id].at + MAX_DELAY
            found[key] = LATEST if catch.at > due or (key in safe and safe[key].at <= due) else due
        return found

    def keeps(self, judgement: Judgement, timely: bool) -> bool:
        at = {
            key: catch.at
            for key, catch in first_catches(catches_of(judgement, self._baseline.window)).items()
        }
        return all(
            key in at and (not timely or at[key] <= due) for key, due in self._deadlines.items()
        )

    def first_safe(self, ordered: Sequence[Option]) -> Option | None:
        """The first that also keeps what it catches in snapshots."""
        if not (ordered and self._kept and (held := self._on_snapshots(self.current))):
            return ordered[0] if ordered else None
        for option in _spread(ordered):
            at = self._on_snapshots(option.candidate)
            in_time = all(at.get(key, LATEST) <= first + MAX_DELAY for key, first in held.items())
            if in_time and held.keys() <= self._on_snapshots(self.hardened(option)).keys():
                return option
        return None

    def _on_snapshots(self, candidate: Candidate) -> dict[str, Millis]:
        assert self._kept is not None
        rules, alerts = (
            [candidate.applied_to(self.rule), *self._siblings],
            self.judge(candidate).alerts,
        )
        found = self._kept.replay(
            self._name, rules, self._baseline.recordings, self._expected, alerts
        )
        return {c.incident.id: c.first_alert for c in found.cases if c.first_alert is not None}


def _spread(ordered: Sequence[Option]) -> list[Option]:
    """The best few, and then ever milder ones, since neighbours tend to fail alike."""
    milder, delay = list[Option](), LATEST
    for option in ordered:
        if option.candidate.hold < delay or not milder or option.size < milder[-1].size:
            milder.append(option)
            delay = min(delay, option.candidate.hold)
    return milder[:_TRIES]
