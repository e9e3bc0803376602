"""From a detector's table to its statistics."""

import re
from math import isfinite

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Floats, Ints, coded
from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.evaluate import classifier
from alertscore.core.evaluate.forecast_errors import ForecastErrors, forecast_errors
from alertscore.core.evaluate.splitters import Splitter, assign_folds
from alertscore.service.formats.table import InputTable, NumberReader
from alertscore.service.formats.text import Document

_TRUTH = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "real"), True)
_TRUTH |= dict.fromkeys(("0", "0.0", "0,0", "false", "no", "noise"), False)
_SPLITTERS: tuple[Splitter, ...] = ("row", "group", "stratified-group")
_FEWEST_FOLDS = 2
_DEFAULT_FOLDS = 5
_MAX_FOLDS = 1000


class EvaluationRequest(Struct, frozen=True, kw_only=True):
    columns: dict[str, str | None]  # by role; None means the column with the role's own name
    threshold: float = 0.5
    positive: str | None = None
    folds: int | None = None


class Evaluation(Struct):
    """Each part is there if the table has the column for it."""

    rows: int
    detection: classifier.Detection | None = None
    splits: dict[str, classifier.OutOfFold] = {}
    classification: classifier.Classification | None = None
    regression: ForecastErrors | None = None


class _Columns:
    """A table's columns by their roles. `at` has each role's position."""

    def __init__(self, document: Document, asked: dict[str, str | None]) -> None:
        label = (asked["label"] or "label").lower()
        self._table = InputTable.find(
            document,
            lambda names: label in names and len(names) > 1,
            f"a column called {label}, or --label",
        )
        self._rows = list(self._table.rows())
        if not self._rows:
            raise InputError(f"{document.name}: holds no rows")
        names = self._table.names
        for name in filter(None, asked.values()):
            if name.lower() not in names:
                raise InputError(
                    f"{document.name}: has no column {quoted(name)}; {suggest(name, names)}"
                )
        wanted = {role: (name or role).lower() for role, name in asked.items()}
        taken = {name.lower() for name in asked.values() if name}
        # A role finds the column of its own name, unless that was asked for in another role.
        self.at = {
            role: names.index(name)
            for role, name in wanted.items()
            if name in names and (asked[role] or name not in taken)
        }

    def __len__(self) -> int:
        return len(self._rows)

    def texts(self, role: str) -> list[str]:
        cells = [row[self.at[role]] for _, row in self._rows]
        if "" in cells:
            raise self._error(role, cells.index(""), "is empty; fill it in or remove the row")
        return cells

    def codes(self, role: str) -> Ints | None:
        """A column's texts as numbers from 0, or None if there is no such column."""
        if role not in self.at:
            return None
        _, codes = coded(self.texts(role))
        return codes

    def numbers(self, role: str) -> Floats:
        cells = self.texts(role)
        values = []
        reader = NumberReader(cells, self._table.separator)
        for number, cell in enumerate(cells):
            try:
                values.append(reader.read(cell))
            except InputError as error:
                raise self._error(role, number, str(error)) from None
            if not isfinite(values[-1]):
                raise self._error(role, number, f"{quoted(cell)} is not a finite number")
        return np.array(values)

    def classes(self) -> list[list[str]]:
        """The actual and the predicted classes, with one spelling for each.

        pandas writes 1 in one column and 1.0 in the next.
        """
        columns = [[cell.lower() for cell in self.texts(role)] for role in ("label", "predicted")]
        if all(cell in _TRUTH for column in columns for cell in column):
            return [[str(int(_TRUTH[cell])) for cell in column] for column in columns]
        return [[re.sub(r"^(-?\d+)[.,]0$", r"\1", cell) for cell in column] for column in columns]

    def truth(self, positive: str | None) -> Flags:
        """Which rows are positive: those labelled `positive`, or else 1, true and the like."""
        cells = [cell.lower() for cell in self.texts("label")]
        if positive is not None:
            if positive.lower() not in cells:
                raise InputError(f"no label is {quoted(positive)}; {suggest(positive, set(cells))}")
            return np.array([cell == positive.lower() for cell in cells])
        for number, cell in enumerate(cells):
            if cell not in _TRUTH:
                raise self._error(
                    "label",
                    number,
                    f"{quoted(cell)} is neither 0 nor 1; name the positive one with --positive",
                )
        return np.array([_TRUTH[cell] for cell in cells])

    def _error(self, role: str, row: int, problem: str) -> InputError:
        where = self._table.document.at(self._rows[row][0])
        return InputError(f"{where}: {self._table.header[self.at[role]]}: {problem}")


def run_evaluation(document: Document, asked: EvaluationRequest) -> Evaluation:
    """Work out the statistics of whichever columns the table has: scores, classes, forecasts."""
    columns = _Columns(document, asked.columns)
    if not columns.at.keys() & {"score", "predicted", "forecast"}:
        raise InputError(
            f"{document.name}: has no column called score; name one "
            "with --score, --predicted or --forecast"
        )
    if not isfinite(asked.threshold):
        raise InputError("--threshold must be a finite number")
    result = Evaluation(len(columns))
    if "score" in columns.at:
        positive = columns.truth(asked.positive)
        scores = columns.numbers("score")
        groups = columns.codes("group")
        result.detection = classifier.binary(positive, scores, asked.threshold, groups)
        result.splits = {
            name: classifier.out_of_fold(positive, scores, groups, fold_of)
            for name, fold_of in _splits(columns, positive, groups, asked.folds).items()
        }
    if "predicted" in columns.at:
        result.classification = classifier.per_class(*columns.classes())
    if "forecast" in columns.at:
        result.regression = forecast_errors(columns.numbers("label"), columns.numbers("forecast"))
    return result


def _splits(
    columns: _Columns, positive: Flags, groups: Ints | None, folds: int | None
) -> dict[str, Ints]:
    """Each row's fold in each way to split: by the splitters, and by the table's own column."""
    splits: dict[str, Ints] = {}
    if groups is not None:
        count = int(groups.max()) + 1
        needed = folds or _FEWEST_FOLDS
        if count < needed:
            raise InputError(
                f"there are {count} groups, too few for {needed} folds; "
                "lower --folds, or group by another column"
            )
        for name in _SPLITTERS:
            splits[name] = assign_folds(name, positive, groups, folds or min(_DEFAULT_FOLDS, count))
    given = columns.codes("fold")
    if given is not None:
        if not 1 <= given.max() < _MAX_FOLDS:
            raise InputError(
                f"the fold column must hold between 2 and {_MAX_FOLDS:,} different values"
            )
        splits["own"] = given
    return splits
