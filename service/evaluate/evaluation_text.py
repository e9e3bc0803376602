"""A detector's statistics, as JSON and as text."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import asdict

from alertscore.core.evaluate.classifier import (
    Classification,
    Detection,
    OutOfFold,
    TableFold,
    figures_of,
)
from alertscore.core.scoring.figures import EventMatrix, Figure, Figures, Matrix
from alertscore.core.scoring.overall import FIGURES
from alertscore.core.wording import counted
from alertscore.service.evaluate.evaluation import Evaluation
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Heading, Table, Text
from alertscore.service.formats.numbers import matrix_json
from alertscore.service.formats.text import Json

_FIGURES = {
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "f1": "F1",
    "accuracy": "Accuracy",
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
}


def evaluation_json(result: Evaluation) -> Json:
    """An evaluation as JSON, with a part for each kind of column that the table had."""
    data: Json = {"rows": result.rows}
    if detection := result.detection:
        data |= asdict(detection.matrix) | figures_of(detection.matrix, detection.curves)
        data |= {
            "threshold": detection.threshold,
            "baseline_accuracy": detection.baseline_accuracy,
            "base_rate": detection.curves.base_rate,
            "intervals": detection.intervals,
        }
    if result.splits:
        data["splits"] = {
            name: {"held_out": _matrix(split.held_out), "folds": list(map(_fold, split.folds))}
            for name, split in result.splits.items()
        }
    if classes := result.classification:
        data["classification"] = {
            "accuracy": classes.accuracy,
            "baseline_accuracy": classes.baseline_accuracy,
            "classes": [
                {"class": name} | matrix_json(matrix) for name, matrix in classes.classes.items()
            ],
            "macro": classes.macro,
            "micro": {name: getattr(classes.micro, name) for name in FIGURES},
        }
    if result.regression:
        data["regression"] = asdict(result.regression)
    return data


def _matrix(matrix: Matrix) -> Json:
    return asdict(matrix) | figures_of(matrix)


def _fold(fold: TableFold) -> Json:
    rest = {name: value for name, value in asdict(fold).items() if name != "matrix"}
    return _matrix(fold.matrix) | {"rows": fold.matrix.total} | rest


def evaluation_blocks(result: Evaluation) -> list[Block]:
    """An evaluation as tables, with a part for each kind of column that the table had."""
    blocks: list[Block] = [Heading(counted(result.rows, "row"))]
    if result.detection:
        blocks += _binary(result.detection)
    if result.splits:
        blocks += _splits(result.splits)
    if result.classification:
        blocks += _classes(result.classification)
    if result.regression:
        blocks.append(Table(f.ERROR_HEADER, [f.error_cells(result.regression)]))
    return blocks


def _classes(result: Classification) -> Iterator[Block]:
    rows = [
        [name, matrix.tp, matrix.fp, matrix.fn, *_proportions(matrix), f.number(matrix.f1)]
        for name, matrix in result.classes.items()
    ]
    rows.append(["macro", "", "", "", *(f.number(result.macro[name]) for name in FIGURES)])
    rows.append(["micro", "", "", "", *(f.number(getattr(result.micro, name)) for name in FIGURES)])
    yield Table(["Class", "TP", "FP", "FN", "Precision (95%)", "Recall (95%)", "F1"], rows)
    yield Text(
        f"Accuracy {f.number(result.accuracy)}; always predicting the most common class gives "
        f"{f.number(result.baseline_accuracy)}."
    )


def _binary(result: Detection) -> Iterator[Block]:
    cut = f.significant(result.threshold)
    matrix = result.matrix
    rows = [
        [f"Score ≥ {cut}", f"TP {matrix.tp}", f"FP {matrix.fp}"],
        [f"Score < {cut}", f"FN {matrix.fn}", f"TN {matrix.tn}"],
    ]
    yield Table(["", "Positive", "Negative"], rows)
    if not (matrix.tp + matrix.fp and matrix.fn + matrix.tn):
        yield Text(f"Every score is on one side of {cut}; set --threshold.", strong=True)
    beside = {
        "accuracy": f"always negative: {f.number(result.baseline_accuracy, 3)}",
        "average_precision": f"base rate: {f.number(result.curves.base_rate, 3)}",
    }
    values = figures_of(matrix, result.curves)
    rows = [
        [label, f.estimate(values[name], result.intervals[name], 3), beside.get(name, "")]
        for name, label in _FIGURES.items()
    ]
    yield Table(["Figure", "Value (95%)", "For comparison"], rows)


def _splits(splits: dict[str, OutOfFold]) -> Iterator[Block]:
    def spread(given: Iterable[float | None], show: Callable[[float], str] = f.significant) -> str:
        values = [value for value in given if value is not None]
        if not values:
            return f.DASH
        lowest = show(min(values))
        highest = show(max(values))
        return lowest if lowest == highest else f"{lowest} to {highest}"

    yield Heading("With the threshold chosen out of fold")
    rows = [
        [
            name,
            spread(fold.overlap for fold in split.folds),
            spread((fold.positive_rate for fold in split.folds), f.percent),
            spread(fold.threshold for fold in split.folds),
            split.held_out.tp,
            split.held_out.fp,
            split.held_out.fn,
            f.number(figures_of(split.held_out)["f1"]),
        ]
        for name, split in splits.items()
    ]
    header = ["Folds", "Groups on both sides", "Positive rate", "Threshold", "TP", "FP", "FN", "F1"]
    yield Table(header, rows)
    if "own" in splits and any(fold.overlap for fold in splits["own"].folds):
        yield Text(
            "Your folds put groups on both sides, so the training data overlaps the test data.",
            strong=True,
        )


def _proportions(matrix: EventMatrix) -> list[str]:
    false = Figure(matrix.fp)
    return f.proportions(Figures.of(matrix, false, false), matrix)
