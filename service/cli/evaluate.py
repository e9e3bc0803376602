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
    file: Annotated[Path, Argument(metavar="FILE", help="A CSV file with one row for each case.")],
    threshold: Annotated[
        float, Option(metavar="X", help="Scores at or above this value count as positive.")
    ] = 0.5,
    label: Annotated[str | None, _column("The column of true values. Defaults to `label`.")] = None,
    score: Annotated[str | None, _column("The column of scores. Defaults to `score`.")] = None,
    predicted: Annotated[str | None, _column("The column of predicted classes.")] = None,
    forecast: Annotated[
        str | None, _column("The column of numeric forecasts of the true value.")
    ] = None,
    group: Annotated[
        str | None, _column("The column that groups related rows, such as the host.")
    ] = None,
    fold: Annotated[
        str | None, _column("The column of your own folds, which are checked for overlap.")
    ] = None,
    folds: Annotated[
        int | None,
        Option(
            min=2,
            max=1000,
            metavar="N",
            help="The number of cross-validation folds. Defaults to 5.",
        ),
    ] = None,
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
