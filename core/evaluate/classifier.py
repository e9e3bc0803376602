"""The same statistics for any detector's table of labels and scores, classes or forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Flags, Floats, Ints, coded
from alertscore.core.evaluate.curves import Curves
from alertscore.core.evaluate.splitters import overlap
from alertscore.core.scoring import bootstrap
from alertscore.core.scoring.figures import EventMatrix, Interval, Matrix, ratio, wilson
from alertscore.core.scoring.overall import FIGURES, macro_average

_RESAMPLED_ROWS = 30_000_000


@dataclass(frozen=True, slots=True)
class Detection:
    """How flags at one threshold, and the scores behind them, tell positives from negatives."""

    threshold: float
    matrix: Matrix
    curves: Curves
    intervals: dict[str, Interval | None]  # by figure

    @property
    def baseline_accuracy(self) -> float | None:
        return ratio(self.matrix.tn + self.matrix.fp, self.matrix.total)


@dataclass(frozen=True, slots=True)
class TableFold:
    matrix: Matrix
    groups: int | None
    overlap: int | None
    positive_rate: float
    threshold: float
    roc_auc: float | None


@dataclass(frozen=True, slots=True)
class OutOfFold:
    held_out: Matrix
    folds: list[TableFold]


@dataclass(frozen=True, slots=True)
class Classification:
    accuracy: float
    baseline_accuracy: float
    classes: dict[str, EventMatrix]
    macro: dict[str, float | None]
    micro: EventMatrix


def confusion(positive: Flags, flagged: Flags) -> Matrix:
    tn, fp, fn, tp = np.bincount(2 * positive + flagged, minlength=4).tolist()
    return Matrix(tp, fp, fn, tn)


def figures_of(matrix: Matrix, curves: Curves | None = None) -> dict[str, float | None]:
    events = EventMatrix(matrix.tp, matrix.fp, matrix.fn)
    ratios = {"accuracy": matrix.accuracy, "specificity": matrix.specificity}
    if curves:
        ratios |= {"roc_auc": curves.roc_auc, "average_precision": curves.average_precision}
    return {name: getattr(events, name) for name in FIGURES} | ratios


def binary(positive: Flags, scores: Floats, threshold: float, groups: Ints | None) -> Detection:
    """A score at or above the threshold is a flag. Groups, where given, are resampled whole."""
    flagged = scores >= threshold
    matrix, curves = confusion(positive, flagged), Curves.of(scores, positive)
    intervals = _resampled(positive, scores, flagged, groups)
    if groups is None:
        intervals |= {
            "accuracy": wilson(matrix.tp + matrix.tn, matrix.total),
            "precision": wilson(matrix.tp, matrix.tp + matrix.fp),
            "recall": wilson(matrix.tp, matrix.tp + matrix.fn),
            "specificity": wilson(matrix.tn, matrix.tn + matrix.fp),
        }
    return Detection(threshold, matrix, curves, intervals)


def _resampled(
    positive: Flags, scores: Floats, flagged: Flags, groups: Ints | None
) -> dict[str, Interval | None]:
    units = np.arange(len(scores)) if groups is None else groups
    count, level = int(units.max()) + 1, np.unique(-scores, return_inverse=True)[1]
    random, cell = np.random.default_rng(bootstrap.SEED), 2 * positive + flagged
    draws = []
    for _ in range(min(max(_RESAMPLED_ROWS // len(scores), 200), 1000)):
        weight = np.bincount(random.integers(count, size=count), minlength=count)[units]
        curves = Curves(
            *(
                np.asarray(np.bincount(level, weight * side), float)
                for side in (positive, ~positive)
            )
        )
        tn, fp, fn, tp = np.bincount(cell, weight, minlength=4).tolist()
        draws.append(figures_of(Matrix(tp, fp, fn, tn), curves))
    names = list(draws[0])
    if count < 2:
        return dict.fromkeys(names)
    return {
        name: bootstrap.percentiles(np.array([draw[name] for draw in draws], dtype=float))
        for name in names
    }


def best_threshold(positive: Flags, scores: Floats) -> float:
    """The score to flag from for the highest F1; of equals, the highest."""
    levels, level = np.unique(-scores, return_inverse=True)
    found, flagged = np.cumsum(np.bincount(level, positive)), np.cumsum(np.bincount(level))
    return float(-levels[np.argmax(found / (flagged + positive.sum()))])


def out_of_fold(positive: Flags, scores: Floats, groups: Ints | None, fold_of: Ints) -> OutOfFold:
    """Each fold flagged at the threshold that the other folds chose."""
    flagged, folds = np.zeros(len(scores), dtype=bool), []
    for fold in np.unique(fold_of):
        test = fold_of == fold
        threshold = best_threshold(positive[~test], scores[~test])
        flagged[test] = scores[test] >= threshold
        sides = None if groups is None else [np.unique(groups[side]) for side in (~test, test)]
        folds.append(
            TableFold(
                confusion(positive[test], flagged[test]),
                groups=len(sides[1]) if sides else None,
                overlap=overlap(*sides) if sides else None,
                positive_rate=float(positive[test].mean()),
                threshold=threshold,
                roc_auc=Curves.of(scores[test], positive[test]).roc_auc,
            )
        )
    return OutOfFold(confusion(positive, flagged), folds)


def per_class(actual: Sequence[str], predicted: Sequence[str]) -> Classification:
    names, codes = coded([*actual, *predicted])
    truth, guess = codes[: len(actual)], codes[len(actual) :]
    right, present, guessed = (
        np.bincount(c, minlength=len(names)).tolist() for c in (truth[truth == guess], truth, guess)
    )
    matrices = [
        EventMatrix(tp, said - tp, was - tp)
        for tp, was, said in zip(right, present, guessed, strict=True)
    ]
    wrong = len(truth) - sum(right)
    return Classification(
        accuracy=sum(right) / len(truth),
        baseline_accuracy=max(present) / len(truth),
        classes=dict(zip(names, matrices, strict=True)),
        macro=macro_average(matrices),
        micro=EventMatrix(sum(right), wrong, wrong),
    )
