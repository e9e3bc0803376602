"""A detector's statistics as JSON."""

from dataclasses import asdict

from alertscore.core.evaluate.classifier import TableFold, figures_of
from alertscore.core.scoring.figures import Matrix
from alertscore.core.scoring.overall import FIGURES
from alertscore.service.evaluate.evaluation import Evaluation
from alertscore.service.formats.text import Json
from alertscore.service.present.report_json import matrix_json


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
