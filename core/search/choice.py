"""Choosing among the edits of a noisy rule: the plainest safe one, and a bolder one."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Ints
from alertscore.core.firing.overlap import meets
from alertscore.core.labels import Labels, is_virtual_device, subject_rank
from alertscore.core.promql.selector import Matcher, any_of, escaped
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.search import heuristics
from alertscore.core.search.edits import (
    AsWritten,
    Average,
    Edit,
    Limit,
    MinimumTraffic,
    NamedSeries,
    OutsideHours,
    Signal,
)
from alertscore.core.search.sweep import Trial
from alertscore.core.workloads import lasting_labels, lasting_value


def naming_labels(watched: Sequence[Labels], ignored: Collection[str]) -> list[str]:
    """The labels that tell these series apart and survive a pod's restart, best first."""
    lasting = lasting_labels(watched)
    names = {name for labels in lasting for name in labels} - set(ignored)
    varying = [name for name in names if len({labels.get(name) for labels in lasting}) > 1]
    return sorted(varying, key=lambda name: (subject_rank(name), name == "job", name))


def matcher_for(name: str, values: Collection[str]) -> Matcher:
    """A matcher for these values of a label, and for later pods of the same workloads."""
    values = sorted(values)
    if all(lasting_value(name, value) == value for value in values):
        return Matcher(name, values[0]) if len(values) == 1 else any_of(name, values)
    patterns = sorted({_workload_pattern(name, value) for value in values})
    return Matcher(name, "|".join(patterns), regex=True)


def _workload_pattern(name: str, value: str) -> str:
    """A pattern for every pod or job of the workload that this one belongs to."""
    workload = lasting_value(name, value)
    generated = value.removeprefix(workload).split("-")[1:]
    if len(generated) == 1 and generated[0].isdigit():
        return f"{escaped(workload)}-[0-9]+"
    suffixes = {0: "", 1: "-[a-z0-9]{5}", 2: "-[a-z0-9]{8,10}-[a-z0-9]{5}"}
    return escaped(workload) + suffixes[len(generated)]


class Chooser(Struct, frozen=True, dict=True):
    """Tries edits of one rule, and ranks them by the alerts that they remove and keep."""

    signal: Signal
    attempt: Callable[[Edit], Trial]
    watched: Sequence[Labels]  # every series that the rule reads
    # The selectors to narrow so as to name some series, or none if that cannot be done.
    selectors_for: Callable[[Matcher], tuple[str, ...]]

    @cached_property
    def before(self) -> AlertTable:
        return Edit.none(self.signal.rule).alerts(self.signal)

    def removed(self, trial: Trial) -> int:
        return len(self.before) - len(trial.alerts)

    def safe(self, edits: Iterable[Edit], protected: AlertTable, devices: bool) -> Iterator[Trial]:
        """Yield the edits that keep the `protected` alerts and add no new ones, best first.

        An edit that is not safe for all series is tried on a copy, for those where it is.
        """
        trials = list(self._without_virtual_devices(protected)) if devices else []
        for edit in edits:
            trial = self.attempt(edit)
            harmed = np.concatenate(
                (
                    protected.series[trial.loses(protected)],
                    trial.alerts.series[trial.adds(self.before)],
                )
            )
            if not len(harmed):
                trials.append(trial)
            if named := self._name_series(trial, harmed):
                trials.append(self.attempt(replace(edit, named=named)))
        enough = self._enough(len(self.before) - len(protected))
        trials = [t for t in trials if self.removed(t) >= enough and not t.loses(protected).any()]
        while trials:
            best = min(self._removing_most(trials), key=self._plainness)
            trials = [trial for trial in trials if trial is not best]
            yield best

    def bolder(
        self, edits: Iterable[Edit], catches: AlertTable, protected: AlertTable
    ) -> Trial | None:
        """Pick an edit that removes about the most alerts and keeps `catches`, however late.

        It may lose some of the `protected` alerts. None if no edit removes enough.
        """
        enough = self._enough(len(self.before) - len(catches))
        trials = [
            trial
            for trial in map(self.attempt, edits)
            if self.removed(trial) >= enough and meets(catches, trial.alerts).all()
        ]

        def cost(trial: Trial) -> tuple[float, ...]:
            lost = int(np.count_nonzero(~meets(protected, trial.alerts)))
            return lost, _moves_threshold(trial.edit), -self.removed(trial), trial.edit.hold

        return min(self._removing_most(trials), key=cost, default=None)

    @staticmethod
    def _enough(noise: int) -> float:
        """How many of so many false alerts an edit must remove to be worth a review."""
        return max(heuristics.FEWEST_REMOVED, heuristics.LEAST_SHARE_REMOVED * noise)

    def _removing_most(self, trials: Sequence[Trial]) -> list[Trial]:
        """The trials that remove about as many alerts as the best one."""
        most = max(map(self.removed, trials), default=0)
        return [t for t in trials if self.removed(t) >= heuristics.ABOUT_AS_MUCH * most]

    def _plainness(self, trial: Trial) -> tuple[float, ...]:
        """A sort key that puts first the edit that hides least and is the most conventional."""
        edit = trial.edit
        changed = [c for c in edit.conditions if not isinstance(c, AsWritten)]
        if removes_the_cause(edit):
            return 0, edit.named is not None, -self.removed(trial)
        window = max((c.window for c in changed if isinstance(c, Average)), default=0)
        hours = max((c.hours.count for c in changed if isinstance(c, OutsideHours)), default=0)
        immediate = [c.immediate for c in changed if isinstance(c, Average | OutsideHours)]
        limits = [c for c in (*changed, *immediate) if isinstance(c, Limit)]
        return (
            1 + _moves_threshold(edit),
            hours > 0,
            # Any series can take a wider average, but only some have the routine.
            (edit.named is None) == (hours > 0),
            not changed,  # a `for` starts again at every dip, where an average does not
            -self.removed(trial),
            hours and None in immediate,
            window or edit.hold,
            len(limits),
            sum(limit.threshold.sign * limit.value for limit in limits),
        )

    def _name_series(self, trial: Trial, harmed: Ints) -> NamedSeries | None:
        """Pick a few series, by one label, to which the trial's edit could be limited.

        They are those on which it removes the most alerts, leaving out the `harmed` ones.
        """
        labels, count = self.signal.label_sets.labels, len(self.signal.label_sets)
        gains = np.bincount(self.before.series, minlength=count)
        gains -= np.bincount(trial.alerts.series, minlength=count)
        best: tuple[int, NamedSeries] | None = None
        for name, subjects in self._subjects.items():
            gain_of = Counter[str]()
            for series in np.flatnonzero(gains).tolist():
                gain_of[subjects[series]] += int(gains[series])
            for unfit in ("", *(subjects[series] for series in harmed.tolist())):
                del gain_of[unfit]
            chosen = {
                subject: gain
                for subject, gain in gain_of.most_common(heuristics.MOST_VALUES)
                if gain >= heuristics.FEWEST_REMOVED
            }
            watched = {lasting_value(name, series.get(name, "")) for series in self.watched}
            if watched <= chosen.keys() or sum(chosen.values()) <= (best[0] if best else 0):
                continue
            values = {labels[n][name] for n in range(count) if subjects[n] in chosen}
            matcher = matcher_for(name, values)
            if carrying := self.selectors_for(matcher):
                best = sum(chosen.values()), NamedSeries(matcher, carrying)
        return best[1] if best else None

    @cached_property
    def _subjects(self) -> dict[str, list[str]]:
        """For each label that could name series: its lasting value on each series of the signal."""
        rule, labels = self.signal.rule, self.signal.label_sets.labels
        if rule.grafana or rule.limit:
            return {}
        return {
            name: [lasting_value(name, series.get(name, "")) for series in labels]
            for name in naming_labels(self.watched, rule.labels)
        }

    def _without_virtual_devices(self, protected: AlertTable) -> Iterator[Trial]:
        """Try leaving out noisy tunnels and bridges, which have no hardware that could fail."""
        for name, subjects in self._subjects.items():
            needed = {subjects[series] for series in protected.series.tolist()}
            noisy = {value for value in set(subjects) - needed if is_virtual_device(name, value)}
            is_all = all(labels.get(name) in noisy for labels in self.watched)
            if noisy and not is_all and len(noisy) <= heuristics.MOST_VALUES:
                matcher = matcher_for(name, noisy)
                if carrying := self.selectors_for(matcher):
                    yield self.attempt(Edit((), 0, 0, NamedSeries(matcher, carrying)))


def removes_the_cause(edit: Edit) -> bool:
    """Whether an edit removes the cause of the noise: a virtual device, or low traffic."""
    return not edit.conditions or any(
        isinstance(condition, MinimumTraffic) for condition in edit.conditions
    )


def _moves_threshold(edit: Edit) -> bool:
    """Whether an edit moves a threshold, so a breach at the old level never fires."""
    return any(isinstance(condition, Limit) for condition in edit.conditions)
