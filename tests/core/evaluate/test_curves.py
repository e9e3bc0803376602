"""Precision-recall and ROC curves."""

import numpy as np
import pytest
from sklearn import metrics

from alertscore.core.evaluate.curves import Curves


@pytest.mark.parametrize("seed", range(5))
def test_the_curves_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    positive = random.random(500) < 0.1
    scores = (random.normal(size=500) + positive).round(seed)
    curves = Curves.of(scores, positive)
    assert curves.roc_auc == pytest.approx(metrics.roc_auc_score(positive, scores))
    assert curves.average_precision == pytest.approx(
        metrics.average_precision_score(positive, scores)
    )
