"""Dealing rows into folds, with scikit-learn's splitters."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np

from alertscore.core.arrays import Flags, Ints
from alertscore.core.scoring.bootstrap import SEED

Splitter = Literal["row", "group", "stratified-group"]


def assign_folds(splitter: Splitter, positive: Flags, groups: Ints, folds: int) -> Ints:
    """The fold in which each row is tested. Only `row` lets a group lie on both sides."""
    from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold

    fold_of = np.zeros(len(groups), dtype=np.int64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # fewer positives than folds; the rates shown say so
        if splitter == "row":
            splits = KFold(folds, shuffle=True, random_state=SEED).split(fold_of)
        elif splitter == "group" or np.bincount(positive).max() < folds:
            splits = GroupKFold(folds).split(fold_of, positive, groups)
        else:
            splits = StratifiedGroupKFold(folds).split(fold_of, positive, groups)
        for fold, (_, test) in enumerate(splits):
            fold_of[test] = fold
    return fold_of


def overlap(train: Sequence[object] | Ints, test: Sequence[object] | Ints) -> int:
    """How many groups lie on both sides of a split."""
    return len(set(train) & set(test))
