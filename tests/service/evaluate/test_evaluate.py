import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from alertscore.core.evaluate.splitters import assign_folds, overlap

SCORES = (0.9, 0.8, 0.55, 0.3, 0.7, 0.45, 0.4, 0.2, 0.15, 0.1)
TABLE = "label,score\n" + "".join(f"{int(n < 4)},{score}\n" for n, score in enumerate(SCORES))


@pytest.fixture
def evaluate(cli, write):
    def run(text, **flags):
        cli("evaluate", write("t.csv", text), **flags)
        return cli("evaluate", "t.csv", format="json", **flags).json

    return run


@pytest.mark.parametrize(
    ("threshold", "matrix", "f1"), [(0.5, [3, 1, 1, 5], 0.75), (0.35, [3, 3, 1, 3], 0.6)]
)
def test_a_table_small_enough_to_check_by_hand(evaluate, threshold, matrix, f1):
    result = evaluate(TABLE, threshold=threshold)
    assert ([result[cell] for cell in ("tp", "fp", "fn", "tn")], result["f1"]) == (matrix, f1)
    assert (round(result["roc_auc"], 3), result["baseline_accuracy"]) == (0.833, 0.6)
    european = "Results\n" + TABLE.replace(",", ";").replace(".", ",").replace(
        "label;score", " Truth ;P"
    )
    assert evaluate(european, threshold=threshold, label="truth", score="p") == result


def test_one_class_leaves_figures_undefined(evaluate):
    result = evaluate("label,score\n0,0.1\n0,0.2\n")
    assert [
        result[name] for name in ("precision", "recall", "f1", "roc_auc", "average_precision")
    ] == [None] * 5


def test_classes_and_forecasts(evaluate):
    truth, guess = "aaabbc", "aabbcc"
    result = evaluate("label,predicted\n" + "".join(map("{},{}\n".format, truth, guess)))[
        "classification"
    ]
    for average in ("macro", "micro"):
        expected = metrics.precision_recall_fscore_support(
            list(truth), list(guess), average=average
        )
        assert list(result[average].values()) == pytest.approx(expected[:3])
    assert evaluate("label,predicted\n1,1.0\n0,False\n")["classification"]["accuracy"] == 1
    assert evaluate("label,forecast\n2,3\n4,3\n")["regression"] == {
        "mae": 1,
        "rmse": 1,
        "r2": 0,
        "mape": 0.375,
    }
    assert evaluate("label,forecast\n0,3\n0,3\n")["regression"] == {
        "mae": 3,
        "rmse": 3,
        "r2": None,
        "mape": None,
    }


def grouped(seed):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(120), random.integers(6, 31, size=120))
    signal = random.normal(size=len(groups))
    logit = -1 + 0.85 * signal + random.normal(0, 1.7, 120)[groups]
    return groups, signal, random.random(len(groups)) < 1 / (1 + np.exp(-logit))


def test_row_wise_folds_leak_and_grouped_ones_do_not():
    groups, signal, positive = grouped(42)
    features, auc, shared, spread = np.column_stack((signal, np.eye(120)[groups])), {}, {}, {}
    for splitter in ("row", "group", "stratified-group"):
        tests = [assign_folds(splitter, positive, groups, 5)] * 5 == np.arange(5)[:, None]
        models = [LogisticRegression().fit(features[~test], positive[~test]) for test in tests]
        auc[splitter] = np.mean(
            [
                metrics.roc_auc_score(positive[t], m.decision_function(features[t]))
                for m, t in zip(models, tests, strict=True)
            ]
        )
        shared[splitter] = [overlap(groups[~test], groups[test]) for test in tests]
        spread[splitter] = np.ptp([positive[test].mean() for test in tests])
    assert min(shared["row"]) > 100 and shared["group"] == shared["stratified-group"] == [0] * 5
    assert auc["row"] > max(auc["group"], auc["stratified-group"]) + 0.08
    assert min(spread, key=spread.get) == "stratified-group"


def test_folds_side_by_side_and_the_users_own_audited(evaluate):
    groups, signal, positive = grouped(1)
    rows = (
        f"{p},{s},g{g},{n % 3}\n"
        for n, (p, s, g) in enumerate(zip(positive, signal, groups, strict=True))
    )
    splits = evaluate("label,score,host,fold\n" + "".join(rows), group="host")["splits"]
    assert {name: min(f["overlap"] for f in s["folds"]) > 100 for name, s in splits.items()} == {
        "row": True,
        "group": False,
        "stratified-group": False,
        "own": True,
    }
    train = np.arange(len(groups)) % 3 > 0
    precision, recall, cuts = metrics.precision_recall_curve(positive[train], signal[train])
    assert (
        splits["own"]["folds"][0]["threshold"]
        == cuts[np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])]
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("label,score\n2,1\n", "line 2: label: '2' is neither"),
        ("label,score\n1,\n", "is empty"),
        ("label,score\n1,nan\n", "finite"),
        ("label,p\n1,1\n", "--score"),
        ("label,score,group\n1,1,a\n", "too few"),
    ],
)
def test_a_bad_table_is_refused(cli, write, text, words):
    assert words in cli("evaluate", write("t.csv", text), status=2).err


def test_a_threshold_that_parts_no_scores_is_pointed_out(cli, write):
    assert "one side of 0.5" in cli("evaluate", write("t.csv", "label,score\n1,90\n0,10\n")).out
    assert "one side" not in cli("evaluate", write("t.csv", TABLE)).out
