"""The same statistics for any detector's table of labels and scores, classes or forecasts."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np

from alertscore.core.scoring import bootstrap
from alertscore.core.scoring.figures import EventMatrix, Interval, Matrix, ratio, wilson
from alertscore.core.scoring.overall import FIGURES
from alertscore.core.scoring.spans import Flags, Floats, Ints
from alertscore.core.tuning.curves import Curves
from alertscore.core.tuning.splitters import overlap

Figures = dict[str, Any]

_RESAMPLED_ROWS = 30_000_000


def confusion(positive: Flags, flagged: Flags) -> Matrix:
    tn, fp, fn, tp = np.bincount(2 * positive + flagged, minlength=4).tolist()
    return Matrix(tp, fp, fn, tn)


def matrix_figures(matrix: Matrix) -> Figures:
    events = EventMatrix(matrix.tp, matrix.fp, matrix.fn)
    ratios = {"accuracy": matrix.accuracy, "specificity": matrix.specificity}
    return asdict(matrix) | {name: getattr(events, name) for name in FIGURES} | ratios


def binary(positive: Flags, scores: Floats, threshold: float, groups: Ints | None) -> Figures:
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
    return matrix_figures(matrix) | {
        "threshold": threshold,
        "baseline_accuracy": ratio(matrix.tn + matrix.fp, matrix.total),
        "base_rate": curves.base_rate,
        "roc_auc": curves.roc_auc,
        "average_precision": curves.average_precision,
        "intervals": intervals,
    }


def _resampled(
    positive: Flags, scores: Floats, flagged: Flags, groups: Ints | None
) -> dict[str, Interval | None]:
    units = np.arange(len(scores)) if groups is None else groups
    count, level = int(units.max()) + 1, np.unique(-scores, return_inverse=True)[1]
    random, cell = np.random.default_rng(bootstrap.SEED), 2 * positive + flagged
    draws: list[Figures] = []
    for _ in range(min(max(_RESAMPLED_ROWS // len(scores), 200), 1000)):
        weight = np.bincount(random.integers(count, size=count), minlength=count)[units]
        curves = Curves(
            *(
                np.asarray(np.bincount(level, weight * side), float)
                for side in (positive, ~positive)
            )
        )
        tn, fp, fn, tp = np.bincount(cell, weight, minlength=4).tolist()
        areas = {"roc_auc": curves.roc_auc, "average_precision": curves.average_precision}
        draws.append(matrix_figures(Matrix(tp, fp, fn, tn)) | areas)
    names = (*FIGURES, "accuracy", "specificity", "roc_auc", "average_precision")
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


def out_of_fold(positive: Flags, scores: Floats, groups: Ints | None, fold_of: Ints) -> Figures:
    """Each fold flagged at the threshold that the other folds chose."""
    flagged, folds = np.zeros(len(scores), dtype=bool), []
    for fold in np.unique(fold_of):
        test = fold_of == fold
        threshold = best_threshold(positive[~test], scores[~test])
        flagged[test] = scores[test] >= threshold
        sides = None if groups is None else [np.unique(groups[side]) for side in (~test, test)]
        folds.append(
            matrix_figures(confusion(positive[test], flagged[test]))
            | {
                "rows": int(test.sum()),
                "groups": len(sides[1]) if sides else None,
                "overlap": overlap(*sides) if sides else None,
                "positive_rate": float(positive[test].mean()),
                "threshold": threshold,
                "roc_auc": Curves.of(scores[test], positive[test]).roc_auc,
            }
        )
    return {"held_out": matrix_figures(confusion(positive, flagged)), "folds": folds}


def per_class(actual: Sequence[str], predicted: Sequence[str]) -> Figures:
    names, codes = np.unique([*actual, *predicted], return_inverse=True)
    truth, guess = codes[: len(actual)], codes[len(actual) :]
    right, present, guessed = (
        np.bincount(c, minlength=len(names)).tolist() for c in (truth[truth == guess], truth, guess)
    )
    matrices = [
        EventMatrix(tp, said - tp, was - tp)
        for tp, was, said in zip(right, present, guessed, strict=True)
    ]
    wrong = len(truth) - sum(right)
    keys = ("tp", "fp", "fn", *FIGURES, "precision_interval", "recall_interval")
    defined = {
        name: [v for m in matrices if (v := getattr(m, name)) is not None] for name in FIGURES
    }
    return {
        "accuracy": sum(right) / len(truth),
        "baseline_accuracy": max(present) / len(truth),
        "classes": [
            {"class": str(name)} | {key: getattr(matrix, key) for key in keys}
            for name, matrix in zip(names, matrices, strict=True)
        ],
        "macro": {name: fmean(values) for name, values in defined.items()},
        "micro": {name: getattr(EventMatrix(sum(right), wrong, wrong), name) for name in FIGURES},
    }
