"""What a tuning found."""

from math import isfinite
from statistics import fmean, stdev

from msgspec import Struct

from alertscore.core.arrays import Floats
from alertscore.core.evaluate.curves import Curves
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.figures import Interval
from alertscore.core.search.edits import Edit
from alertscore.core.search.sweep import Objective, Tally
from alertscore.core.search.validation import Action, HeldOut
from alertscore.core.times import Millis
from alertscore.service.formats.text import Document
from alertscore.service.replay.result import Replay
from alertscore.service.tuning.plan import Target


class FoldSide(Struct, frozen=True):
    window: Window
    size: int  # series × steps
    groups: int | None
    incidents: int
    positive_rate: float | None


class FoldResult(Struct, frozen=True):
    train: FoldSide
    test: FoldSide
    overlap: int
    chosen: Edit
    tally: Tally  # on the test part


class Validation(Struct, frozen=True):
    folds: list[FoldResult]
    tuned: HeldOut
    current: HeldOut
    gain: Interval | None


class Recommendation(Struct, frozen=True):
    action: Action
    reason: str
    rule: Rule  # the best, recommended or not
    rules: list[Rule]  # the same among its namesakes and the recording rules that they read
    edit: tuple[Document, str] | None  # its file with the new text, if it differs and has one


class TuningResult(Struct, frozen=True, kw_only=True):
    target: Target
    window: Window
    objective: Objective
    split: str
    tallies: dict[Edit, Tally]  # in sample
    best: Edit
    never_fires: Tally
    always_fires: Tally
    validation: Validation
    recommendation: Recommendation
    curves: Curves | None
    curves_step: Millis | None  # if they rest on a sample: the time between its evaluations
    replay: Replay | None  # the best beside the current rule, checked; None if there is no need
    notes: list[str]

    @property
    def is_safe(self) -> bool:
        """Whether the best was replayed beside the current rule, and passed the check."""
        return self.replay is not None and self.replay.passed

    def score(self, sums: Floats) -> float | None:
        return value if isfinite(value := float(self.objective.score(sums))) else None

    def meets_limits(self, tally: Tally) -> bool:
        objective = self.objective
        return objective.is_quick_enough(tally.detection) and objective.is_within_budget(tally.sums)

    @property
    def optimism(self) -> float | None:
        """How much better the best looks in sample than the tuning did held out."""
        held_out = self.score(self.validation.tuned.sums)
        in_sample = self.score(self.tallies[self.best].sums)
        if held_out is None or in_sample is None:
            return None
        return (in_sample - held_out) * (-1 if self.objective.kind == "cost" else 1)

    @property
    def fold_scores(self) -> tuple[float | None, float | None]:
        """The mean and the standard deviation of the folds' held-out scores."""
        scores = [
            s for fold in self.validation.folds if (s := self.score(fold.tally.sums)) is not None
        ]
        return fmean(scores) if scores else None, stdev(scores) if len(scores) > 1 else None
