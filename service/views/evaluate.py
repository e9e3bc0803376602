"""A detector's statistics."""

from collections.abc import Callable, Iterator

from alertscore.service.shapes import Json
from alertscore.service.views import formats as f
from alertscore.service.views.blocks import Block, Heading, Table, Text

_FIGURES = {
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "f1": "F1",
    "accuracy": "Accuracy",
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
}


def evaluation_blocks(result: Json) -> list[Block]:
    blocks: list[Block] = [Heading(f.counted(result["rows"], "row"))]
    if "threshold" in result:
        blocks += _binary(result)
    if "splits" in result:
        blocks += _splits(result)
    if classes := result.get("classification"):
        rows = [
            [
                c["class"],
                c["tp"],
                c["fp"],
                c["fn"],
                f.proportion(c, "precision"),
                f.proportion(c, "recall"),
                f.number(c["f1"]),
            ]
            for c in classes["classes"]
        ]
        rows += [
            [name, "", "", "", *map(f.number, classes[name].values())]
            for name in ("macro", "micro")
        ]
        blocks.append(
            Table(["Class", "TP", "FP", "FN", "Precision (95%)", "Recall (95%)", "F1"], rows)
        )
        blocks.append(
            Text(
                f"Accuracy {f.number(classes['accuracy'])}; always the commonest class: "
                f"{f.number(classes['baseline_accuracy'])}."
            )
        )
    if errors := result.get("regression"):
        row = [
            *(f.significant(errors[name]) for name in ("mae", "rmse", "r2")),
            f.percent(errors["mape"]),
        ]
        blocks.append(Table(["MAE", "RMSE", "R²", "MAPE"], [row]))
    return blocks


def _binary(result: Json) -> Iterator[Block]:
    cut = f.significant(result["threshold"])
    rows = [
        [f"Score ≥ {cut}", f"TP {result['tp']}", f"FP {result['fp']}"],
        [f"Score < {cut}", f"FN {result['fn']}", f"TN {result['tn']}"],
    ]
    yield Table(["", "Positive", "Negative"], rows)
    beside = {
        "accuracy": f"always negative: {f.number(result['baseline_accuracy'], 3)}",
        "average_precision": f"base rate: {f.number(result['base_rate'], 3)}",
    }
    rows = [
        [label, f.estimate(result[name], result["intervals"][name], 3), beside.get(name, "")]
        for name, label in _FIGURES.items()
    ]
    yield Table(["Figure", "Value (95%)", "Beside"], rows)


def _splits(result: Json) -> Iterator[Block]:
    def spread(folds: list[Json], key: str, show: Callable[[float], str] = f.significant) -> str:
        values = [fold[key] for fold in folds if fold[key] is not None]
        return (
            " to ".join(dict.fromkeys(map(show, (min(values), max(values))))) if values else f.DASH
        )

    yield Heading("With the threshold chosen out of fold")
    rows = [
        [
            name,
            spread(split["folds"], "overlap"),
            spread(split["folds"], "positive_rate", f.percent),
            spread(split["folds"], "threshold"),
            *(split["held_out"][cell] for cell in ("tp", "fp", "fn")),
            f.number(split["held_out"]["f1"]),
        ]
        for name, split in result["splits"].items()
    ]
    yield Table(
        ["Folds", "Groups on both sides", "Positive rate", "Threshold", "TP", "FP", "FN", "F1"],
        rows,
    )
    if any(fold["overlap"] for fold in result["splits"].get("own", {}).get("folds", [])):
        yield Text(
            "Your folds put groups on both sides, so a model trained on them has seen its test.",
            strong=True,
        )
