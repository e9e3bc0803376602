"""Precision-recall and ROC curves.

They agree with scikit-learn's, which the tests check. Counting per score instead of per sample
lets millions of samples, or a thousand resamples, take a fraction of the time of its import.
"""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Floats

_POINTS = 200


class Curves(Struct, frozen=True):
    """The positives and negatives at each score, the highest first."""

    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, scores: Floats, positive: Flags) -> "Curves":
        """The curves of scores and their labels."""
        return cls.of_pieces(scores[positive], [scores[~positive]])

    @classmethod
    def of_pieces(cls, of_positives: Floats, of_negatives: Iterable[Floats]) -> "Curves":
        """The curves of the positives' scores and of the negatives', which come in pieces.

        Negatives between two positives' scores count as one step, which changes no area.
        """
        levels, counts = np.unique(of_positives, return_counts=True)
        negatives = np.zeros(2 * len(levels) + 1)
        for others in map(np.sort, of_negatives):
            edges = np.stack((others.searchsorted(levels), others.searchsorted(levels, "right")))
            negatives += np.diff(edges.T.ravel(), prepend=0, append=len(others))
        positives = np.zeros(len(negatives))
        positives[1::2] = counts
        return cls(positives[::-1], negatives[::-1])

    @property
    def base_rate(self) -> float | None:
        total = self.positives.sum() + self.negatives.sum()
        return float(self.positives.sum() / total) if total else None

    @property
    def roc_auc(self) -> float | None:
        pairs = self.positives.sum() * self.negatives.sum()
        above = np.cumsum(self.positives) - self.positives / 2
        return float((self.negatives * above).sum() / pairs) if pairs else None

    @property
    def average_precision(self) -> float | None:
        if not self.positives.any():
            return None
        return float((self.positives * self._precision()).sum() / self.positives.sum())

    def points(self) -> dict[str, list[list[float]]]:
        """Both curves, thinned for drawing.

        Their points are (recall, precision) and (false positive rate, recall).
        """
        if not (self.positives.any() and self.negatives.any()):
            return {"precision_recall": [], "roc": []}
        recall = np.cumsum(self.positives) / self.positives.sum()
        false_rate = np.cumsum(self.negatives) / self.negatives.sum()
        drawn = np.flatnonzero(np.diff((recall + false_rate) * _POINTS // 1, prepend=0))
        steps = np.stack((recall, self._precision()), 1)[drawn].round(4).tolist()
        return {
            "precision_recall": [[0.0, steps[0][1]], *steps],
            "roc": [[0.0, 0.0], *np.stack((false_rate, recall), 1)[drawn].round(4).tolist()],
        }

    def _precision(self) -> Floats:
        true_positives = np.cumsum(self.positives)
        return true_positives / np.maximum(true_positives + np.cumsum(self.negatives), 1)
