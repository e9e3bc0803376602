"""The same statistics for any detector's table of labels and scores, classes or forecasts."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Floats, Ints, coded
from alertscore.core.evaluate.curves import Curves
from alertscore.core.evaluate.splitters import overlap
from alertscore.core.scoring import bootstrap
from alertscore.core.scoring.figures import EventMatrix, Interval, Matrix, ratio, wilson
from alertscore.core.scoring.overall import FIGURES, macro_average

# Large tables are resampled less often, so that the work stays near this many rows.
_RESAMPLED_ROWS = 30_000_000
_FEWEST_RESAMPLES = 200
_MOST_RESAMPLES = 1000


class Detection(Struct, frozen=True):
    """How well a detector tells positives from negatives, at one threshold and at all."""

    threshold: float
    matrix: Matrix
    curves: Curves
    intervals: dict[str, Interval | None]  # by figure

    @property
    def baseline_accuracy(self) -> float | None:
        """The accuracy of never flagging anything."""
        return ratio(self.matrix.tn + self.matrix.fp, self.matrix.total)


class TableFold(Struct, frozen=True):
    matrix: Matrix
    groups: int | None
    overlap: int | None
    positive_rate: float
    threshold: float
    roc_auc: float | None


class OutOfFold(Struct, frozen=True):
    held_out: Matrix
    folds: list[TableFold]


class Classification(Struct, frozen=True):
    accuracy: float
    baseline_accuracy: float
    classes: dict[str, EventMatrix]
    macro: dict[str, float | None]
    micro: EventMatrix


def confusion(positive: Flags, flagged: Flags) -> Matrix:
    """Count the rows by whether they are positive and whether they are flagged."""
    tn, fp, fn, tp = np.bincount(_cells(positive, flagged), minlength=4).tolist()
    return Matrix(tp, fp, fn, tn)


def _cells(positive: Flags, flagged: Flags) -> Ints:
    """Each row's cell of the confusion matrix, numbered tn, fp, fn, tp."""
    return 2 * positive.astype(np.int64) + flagged


def figures_of(matrix: Matrix, curves: Curves | None = None) -> dict[str, float | None]:
    """The ratios of a matrix, and the areas under any curves, by name."""
    events = EventMatrix(matrix.tp, matrix.fp, matrix.fn)
    ratios = {"accuracy": matrix.accuracy, "specificity": matrix.specificity}
    if curves:
        ratios |= {"roc_auc": curves.roc_auc, "average_precision": curves.average_precision}
    return {name: getattr(events, name) for name in FIGURES} | ratios


def binary(positive: Flags, scores: Floats, threshold: float, groups: Ints | None) -> Detection:
    """Evaluate scores against labels, flagging those at or above the threshold.

    Groups, where given, are resampled whole.
    """
    flagged = scores >= threshold
    matrix = confusion(positive, flagged)
    curves = Curves.of(scores, positive)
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
    """A bootstrap interval for each figure. A resample is a weight for each row."""
    units = np.arange(len(scores)) if groups is None else groups
    count = int(units.max()) + 1
    _, level = np.unique(-scores, return_inverse=True)
    cell = _cells(positive, flagged)
    random = np.random.default_rng(bootstrap.SEED)
    resamples = min(max(_RESAMPLED_ROWS // len(scores), _FEWEST_RESAMPLES), _MOST_RESAMPLES)
    draws = []
    for _ in range(resamples):
        weight = np.bincount(random.integers(count, size=count), minlength=count)[units]
        curves = Curves(
            positives=np.asarray(np.bincount(level, weight * positive), float),
            negatives=np.asarray(np.bincount(level, weight * ~positive), float),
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
    """The threshold that gives the highest F1. Of several, the highest threshold."""
    levels, level = np.unique(-scores, return_inverse=True)
    true_positives = np.cumsum(np.bincount(level, positive))
    flagged = np.cumsum(np.bincount(level))
    return float(-levels[np.argmax(true_positives / (flagged + positive.sum()))])


def out_of_fold(positive: Flags, scores: Floats, groups: Ints | None, fold_of: Ints) -> OutOfFold:
    """Flag each fold at the threshold that is best for the other folds."""
    flagged = np.zeros(len(scores), dtype=bool)
    folds = []
    for fold in np.unique(fold_of):
        test = fold_of == fold
        threshold = best_threshold(positive[~test], scores[~test])
        flagged[test] = scores[test] >= threshold
        group_count = shared_groups = None
        if groups is not None:
            test_groups = np.unique(groups[test])
            group_count = len(test_groups)
            shared_groups = overlap(np.unique(groups[~test]), test_groups)
        folds.append(
            TableFold(
                confusion(positive[test], flagged[test]),
                groups=group_count,
                overlap=shared_groups,
                positive_rate=float(positive[test].mean()),
                threshold=threshold,
                roc_auc=Curves.of(scores[test], positive[test]).roc_auc,
            )
        )
    return OutOfFold(confusion(positive, flagged), folds)


def per_class(actual: Sequence[str], predicted: Sequence[str]) -> Classification:
    """Evaluate predicted classes: each class against the rest, and their averages."""
    names, codes = coded([*actual, *predicted])
    truth = codes[: len(actual)]
    guess = codes[len(actual) :]
    right = np.bincount(truth[truth == guess], minlength=len(names)).tolist()
    present = np.bincount(truth, minlength=len(names)).tolist()
    guessed = np.bincount(guess, minlength=len(names)).tolist()
    matrices = [
        EventMatrix(tp, times_guessed - tp, times_present - tp)
        for tp, times_present, times_guessed in zip(right, present, guessed, strict=True)
    ]
    wrong = len(truth) - sum(right)
    return Classification(
        accuracy=sum(right) / len(truth),
        baseline_accuracy=max(present) / len(truth),
        classes=dict(zip(names, matrices, strict=True)),
        macro=macro_average([{name: getattr(m, name) for name in FIGURES} for m in matrices]),
        micro=EventMatrix(sum(right), wrong, wrong),
    )
