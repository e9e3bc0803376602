"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from alertscore.service.cli.common import Format, Formatted, show, text_option

app = Typer()


def _column(text: str) -> object:
    return text_option("COLUMN", text)


@app.command()
def evaluate(
    file: Annotated[Path, Argument(help="A CSV table with a row per case.")],
    threshold: Annotated[
        float, Option(metavar="X", help="Scores at or above this are flagged.")
    ] = 0.5,
    label: Annotated[str | None, _column("The truth; `label` by default.")] = None,
    score: Annotated[str | None, _column("The detector's score; `score` by default.")] = None,
    predicted: Annotated[str | None, _column("Predicted classes.")] = None,
    forecast: Annotated[str | None, _column("Numeric forecasts of the label.")] = None,
    group: Annotated[str | None, _column("Rows that belong together, such as one host's.")] = None,
    fold: Annotated[str | None, _column("Your own folds, to audit for overlap.")] = None,
    folds: Annotated[int | None, Option(min=2, max=1000, metavar="N", help="5 by default.")] = None,
    positive: Annotated[
        str | None, text_option("VALUE", "The positive label, if not 1 or true.")
    ] = None,
    format: Formatted = Format.table,
) -> None:
    """Score any detector from a table of its results."""
    from alertscore.service.evaluate.evaluation import EvaluationRequest, run_evaluation
    from alertscore.service.evaluate.evaluation_text import evaluation_blocks, evaluation_json
    from alertscore.service.formats.text import Document

    columns = {
        "label": label,
        "score": score,
        "predicted": predicted,
        "forecast": forecast,
        "group": group,
        "fold": fold,
    }
    asked = EvaluationRequest(columns=columns, threshold=threshold, positive=positive, folds=folds)
    result = run_evaluation(Document.read(file), asked)
    show(result, evaluation_json, evaluation_blocks, format)
