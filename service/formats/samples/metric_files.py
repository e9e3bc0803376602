"""Metric files: CSV, Grafana's CSV export, and a saved `query_range` reply."""

import re
from array import array
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from msgspec.structs import replace

from alertscore.core.arrays import ints
from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.promql.selector import Selector
from alertscore.core.record.snapshots import Samples
from alertscore.core.times import LATEST, format_time
from alertscore.core.wording import counted
from alertscore.service.errors import SourceError
from alertscore.service.formats.samples.query_reply import decode_samples
from alertscore.service.formats.table import InputTable, NumberReader, label_name
from alertscore.service.formats.text import Document
from alertscore.service.formats.timestamps import TimeReader

_TIME_COLUMNS = ("timestamp", "time")
_NO_SAMPLE = frozenset({"", "null", "undefined", "none", "n/a", "na", "-"})
_LEGEND = re.compile(r"([^{}]*?)\s*(\{.*\})")


def read_metrics(
    document: Document, times: TimeReader, warn: Callable[[str], None]
) -> list[Samples]:
    """Read a metric file of any form. Of samples with one timestamp, the last is used."""
    raw = _reply(document) if document.text.lstrip().startswith("{") else _csv(document, times)
    series = []
    repeats = []
    for samples in raw:
        order = np.argsort(samples.times, kind="stable")
        latest = np.diff(samples.times[order], append=-1) != 0
        repeats += samples.times[order[~latest]].tolist()
        if len(order):
            series.append(
                Samples(samples.labels, samples.times[order[latest]], samples.values[order[latest]])
            )
    if repeats:
        warn(
            f"{document.name}: a timestamp is repeated {counted(len(repeats), 'time')}, first at "
            f"{format_time(min(repeats))}; the last value written for each is used"
        )
    if not series:
        raise InputError(f"{document.name}: holds no samples")
    return series


def _reply(document: Document) -> list[Samples]:
    try:
        series = [Samples(*parts) for parts in decode_samples(document.text.encode())]
    except SourceError as error:
        raise InputError(f"{document.name}: not a complete query_range reply: {error}") from None
    if any(len(s.times) and not 0 <= s.times.min() <= s.times.max() < LATEST for s in series):
        raise InputError(f"{document.name}: its times must be seconds since 1970")
    return series


def _csv(document: Document, times: TimeReader) -> list[Samples]:
    """Read a long table, with a column `value`, or a wide one with a column for each series."""
    table = InputTable.find(
        document,
        lambda names: len(names) > 1 and not names.isdisjoint(_TIME_COLUMNS),
        "the columns timestamp and value, or Grafana's Time and one per series",
    )
    names = table.names
    time_column = next(names.index(name) for name in _TIME_COLUMNS if name in names)
    others = [column for column, name in enumerate(names) if name and column != time_column]
    label_columns: dict[int, str] = {}
    if "value" in names:
        value_columns: dict[int, Labels] = {names.index("value"): {}}
        for column in others:
            if column not in value_columns:
                is_name = names[column] in ("metric", "__name__")
                label_columns[column] = "__name__" if is_name else label_name(table.header[column])
    else:
        value_columns = {column: _legend(table.header[column]) for column in others}

    # Both look through the file only if a cell needs it.
    @cache
    def numbers() -> NumberReader:
        cells = (row[column] for _, row in table.rows() for column in value_columns)
        return NumberReader(cells, table.separator)

    times = replace(times, counts_from_zero=True)
    informed = cache(lambda: times.informed_by(row[time_column] for _, row in table.rows()))

    @cache
    def read_time(text: str) -> tuple[int, int]:
        """The earlier and the later instant that it can mean, which differ for an hour a year."""
        reader = times if text[:4].isdigit() else informed()
        try:
            time = reader.read(text)
        except InputError:
            return replace(reader, fold=0).read(text), replace(reader, fold=1).read(text)
        return time, time

    series: dict[LabelKey, tuple[array[int], array[float]]] = {}

    @cache
    def columns_of(column: int, *cells: str) -> "tuple[array[int], array[float]]":
        labels = {
            name: cell for name, cell in zip(label_columns.values(), cells, strict=True) if cell
        }
        key = label_key({**labels, **value_columns[column]})
        return series.setdefault(key, (array("q"), array("d")))

    plain = table.separator == ","
    for line, row in table.rows():
        column = time_column
        try:
            earlier, later = read_time(row[time_column])
            for column in value_columns:
                if (cell := row[column]).lower() not in _NO_SAMPLE:
                    value = plain_number(cell) if plain else None
                    if value is None:
                        value = numbers().read(cell)
                    series_times, series_values = columns_of(
                        column, *[row[c] for c in label_columns]
                    )
                    series_times.append(
                        earlier if earlier == later else _in_order(series_times, earlier, later)
                    )
                    series_values.append(value)
        except InputError as error:
            may_be_label = column != time_column and "value" not in names and len(others) > 1
            hint = ""
            if may_be_label:
                hint = ". If this column is a label, call the column of numbers `value`"
            where = f"{document.at(line)}: {table.header[column]}"
            raise InputError(f"{where}: {error}{hint}") from None
    return [Samples(dict(key), ints(t), np.asarray(v)) for key, (t, v) in series.items()]


def _in_order(before: Sequence[int], earlier: int, later: int) -> int:
    """Resolve a time that a change of clocks repeats, by the order of the rows before it."""
    if not before:
        raise InputError("it begins in a change of clocks; add the offset, such as +01:00")
    is_descending = before[0] > before[-1] or before[0] > later
    if is_descending:
        return later if later < before[-1] else earlier
    return earlier if earlier > before[-1] else later


def plain_number(cell: str) -> float | None:
    """The cell as a number if Python reads it as one, and otherwise None."""
    try:
        return float(cell)
    except ValueError:
        return None


def _legend(header: str) -> Labels:
    """The labels in a column's header.

    Grafana heads a column with the series' labels, or with whatever its legend says.
    """
    match = _LEGEND.fullmatch(header)
    if not match:
        return {"series": header}
    try:
        labels = {
            matcher.name: matcher.value
            for matcher in Selector.parse(match[2].replace("__name__", "_name_")).matchers
        }
    except InputError:
        raise InputError(f"the column {quoted(header)} is not a series' name and labels") from None
    name = labels.pop("_name_", match[1] if re.fullmatch(r"[a-z_:][\w:]*", match[1]) else "")
    return {**labels, "__name__": name} if name else labels
