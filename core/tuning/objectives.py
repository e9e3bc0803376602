"""What makes one candidate better than another."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.scoring.figures import f_terms
from alertscore.core.scoring.windows import Counts
from alertscore.core.times import WEEK, Millis

ObjectiveKind = Literal["paged-f1", "f-beta", "cost", "budget"]

TP, FP, FN, PAGES, WEEKS = range(5)


def sums_of(counts: Counts, share: float = 1.0) -> Floats:
    """Figures that add up across parts. Some of the series get that `share` of each week."""
    events = counts.events
    return np.array(
        [events.tp, events.fp, events.fn, counts.false_pages, share * counts.time.total / WEEK]
    )


def f1(sums: Floats) -> Floats:
    return np.asarray(np.divide(*f_terms(sums[TP], sums[FP], sums[FN])))


@dataclass(frozen=True, slots=True, kw_only=True)
class Objective:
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
        """Higher is better. Over the budget is below all that is within it."""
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
