"""Trying edits of one rule on parts of one history, and ranking them."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import compress
from statistics import median
from typing import Literal

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Floats
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.overlap import MAX_DELAY, is_kept, meets
from alertscore.core.firing.states import Stretches, combine, to_alerts
from alertscore.core.scoring.counts import Counts, Window, alerts_by_outcome, count, detection_times
from alertscore.core.scoring.figures import f_terms
from alertscore.core.scoring.matching import AlertOutcome, Judgement
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.search.edits import Edit, Signal
from alertscore.core.search.splits import Part
from alertscore.core.times import WEEK, Millis

ObjectiveKind = Literal["paged-f1", "f-beta", "cost", "budget"]

TP, FP, FN, PAGES, WEEKS = range(5)


class Trial(Struct, frozen=True, dict=True):
    edit: Edit
    alerts: AlertTable
    expectations: Expectations
    window: Window

    @cached_property
    def judgement(self) -> Judgement:
        return self.expectations.judge(self.alerts, self.window)

    def loses(self, protected: AlertTable) -> Flags:
        """Flag the `protected` alerts that the edit no longer raises, or raises too late."""
        return ~is_kept(protected, self.alerts, MAX_DELAY)

    def adds(self, before: AlertTable) -> Flags:
        """Flag the edit's alerts that fire when the old rule did not."""
        return ~meets(self.alerts, before)


def sums_of(counts: Counts, share: float = 1.0) -> Floats:
    """The counts as a row that can be added up across parts: TP, FP, FN, PAGES and WEEKS.

    `share` is the part's share of all series, by which its weeks are scaled.
    """
    events = counts.events
    return np.array(
        [events.tp, events.fp, events.fn, counts.false_pages, share * counts.time.total / WEEK]
    )


def f1(sums: Floats) -> Floats:
    return np.asarray(np.divide(*f_terms(sums[TP], sums[FP], sums[FN])))


class Objective(Struct, frozen=True, kw_only=True):
    kind: ObjectiveKind = "paged-f1"
    beta: float = 1.0
    miss_cost: float = 1.0
    page_cost: float = 1.0
    budget: float = 0.0  # false alarms a week
    max_detection: Millis | None = None  # of the median

    @property
    def name(self) -> str:
        return {
            "paged-f1": "paged F1",
            "f-beta": f"F{self.beta:g}",
            "cost": "cost per week",
            "budget": "recall",
        }[self.kind]

    def score(self, sums: Floats) -> Floats:
        """The figure to show, from one tally or from rows of many. NaN where undefined."""
        tp, fp, fn, pages, weeks = sums
        with np.errstate(invalid="ignore", divide="ignore"):
            match self.kind:
                case "paged-f1":
                    return np.asarray(np.divide(*f_terms(tp, pages, fn)))
                case "f-beta":
                    return np.asarray(np.divide(*f_terms(tp, fp, fn, self.beta)))
                case "cost":
                    return np.asarray((self.miss_cost * fn + self.page_cost * pages) / weeks)
                case "budget":
                    return np.asarray(tp / (tp + fn))

    def merit(self, sums: Floats) -> Floats:
        """The score turned so that higher is better. Over budget ranks below all within it."""
        score = np.nan_to_num(self.score(sums))
        if self.kind == "budget":
            allowed = self.budget * sums[WEEKS]
            return np.where(sums[FP] <= allowed, score, allowed / np.maximum(sums[FP], 1) - 1)
        return -score if self.kind == "cost" else score

    def is_quick_enough(self, detection: float | None) -> bool:
        return self.max_detection is None or (
            detection is not None and detection <= self.max_detection
        )

    def is_within_budget(self, sums: Floats) -> bool:
        return self.kind != "budget" or bool(sums[FP] <= self.budget * sums[WEEKS])


class Tally(Struct, frozen=True):
    """A trial's counts. For most trials, nothing else is kept."""

    counts: Counts
    sums: Floats
    detection: float | None  # the median
    repeats: int  # further alerts for incidents that it had already caught

    @classmethod
    def of(cls, judgement: Judgement, part: Part) -> "Tally":
        counts, delays = count(judgement, part.window), detection_times(judgement, part.window)
        detection = float(median(delays.tolist())) if len(delays) else None
        repeats = alerts_by_outcome(judgement, part.window)[AlertOutcome.REPEAT]
        return cls(counts, sums_of(counts, part.share), detection, repeats)

    @property
    def tie_break(self) -> tuple[float, ...]:
        """A key to break ties, where higher is better: fewer repeats, sooner, less false time.

        Firing before the incident counts no better than firing at its start.
        """
        return -self.repeats, -max(0, self.detection or 0), -self.counts.time.fp


class Sweep:
    """Fires edits on one signal and counts the outcomes, caching both."""

    def __init__(self, signal: Signal, namesakes: Sequence[tuple[Grid, Stretches]] = ()) -> None:
        """Prepare to try edits. `namesakes` are the firings of the name's other rules."""
        self._signal, self._namesakes = signal, namesakes
        self._firing = lru_cache(8)(lambda edit: edit.firing(signal))
        self._last_trial = lru_cache(1)(self._trial_with_digest)
        self._tallies: dict[tuple[Part, bytes], Tally] = {}

    def trial(self, edit: Edit, part: Part) -> Trial:
        """The alerts that an edit raises in one part of the history.

        It is fired once on the whole and then cut, since no firing depends on what comes later.
        """
        name, tables = self._signal.rule.name, []
        for whole, firing in ((self._signal.grid, self._firing(edit)), *self._namesakes):
            # State carries in from the past: restarted here, a breach that never ends could
            # fire just in time for an incident. What was already firing starts with the part.
            grid = whole.between(part.window.start if part.starts_in_gap else 0, part.window.end)
            seen = firing if part.share == 1 else firing.take(part.series[firing.series])
            tables.append(to_alerts(name, self._signal.label_sets, seen.within(grid), grid))
        return Trial(edit, combine(name, tables), part.expectations, part.window)

    def tally(self, edit: Edit, part: Part) -> Tally:
        """An edit's counts in one part. It is quickest to ask for one edit's parts in a row."""
        trial, digest = self._last_trial(edit, part.prefix_of or part)
        if (part, digest) not in self._tallies:
            self._tallies[part, digest] = Tally.of(trial.judgement, part)
        return self._tallies[part, digest]

    def _trial_with_digest(self, edit: Edit, part: Part) -> tuple[Trial, bytes]:
        """A trial and a digest of its alerts, since neighbouring edits often fire alike."""
        trial = self.trial(edit, part)
        columns = trial.alerts.series, trial.alerts.start, trial.alerts.end
        return trial, blake2b(np.concatenate(columns).data).digest()

    def constant(self, firing: bool, part: Part) -> Tally:
        """The tally of a rule that always fires, or of one that never does."""
        signal = self._signal
        stretches = Stretches.throughout(np.flatnonzero(part.series & firing), signal.grid)
        alerts = to_alerts(signal.rule.name, signal.label_sets, stretches, signal.grid)
        return Tally.of(part.expectations.judge(alerts, part.window), part)


def choose(tallies: Mapping[Edit, Tally], objective: Objective) -> Edit:
    """The best edit by the objective. Ties go by `tie_break`, and then to the earlier edit.

    Less than one false page is no difference between edits with the same counts. Otherwise the
    longest `for` would win whenever a false alarm remains, and delay every incident for nothing.
    """
    quick = [edit for edit, tally in tallies.items() if objective.is_quick_enough(tally.detection)]
    edits = quick or list(tallies)
    sums = np.array([tallies[edit].sums for edit in edits]).T
    merits = objective.merit(sums)
    extra = np.abs(sums - sums[:, [merits.argmax()]])
    is_alike = (extra[[TP, FP, FN]] == 0).all(axis=0) & (extra[PAGES] < 1)
    tied = compress(edits, is_alike | (merits == merits.max()))
    return max(tied, key=lambda edit: tallies[edit].tie_break)


def front(tallies: Mapping[Edit, Tally]) -> list[Edit]:
    """The edits that none beats on both catches and false pages, quietest first."""

    def rank(edit: Edit) -> tuple[float, ...]:
        tally = tallies[edit]
        return -tally.counts.false_pages, tally.counts.events.tp, *tally.tie_break

    best, most = [], -1
    for edit in sorted(tallies, key=rank, reverse=True):
        if tallies[edit].counts.events.tp > most:
            best.append(edit)
            most = tallies[edit].counts.events.tp
    return best
