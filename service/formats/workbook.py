"""A spreadsheet's sheet as the CSV that it would be saved as, with nothing rounded."""

import csv
import io
import re
import warnings
from datetime import date, datetime, timedelta
from itertools import islice, pairwise
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook

from alertscore.core.errors import InputError
from alertscore.core.wording import some
from alertscore.service.formats.columns import is_start

MAX_UNPACKED = 200 * 2**20
_HEADER_ROWS = 50
_MAX_CELLS = 5_000_000
_DATED = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}|\b\d{10}(\d{3})?\b")


def workbook_as_csv(name: str, data: bytes) -> str:
    """Convert a workbook to CSV. Of several sheets, it takes the one that has dates."""
    try:
        if sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED:
            raise InputError(f"{name}: unpacks to over {MAX_UNPACKED // 2**20} MiB; save it as CSV")
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = {sheet.title: _csv(name, sheet) for sheet in book.worksheets}
    except InputError:
        raise
    except Exception:  # the library has no one error for a damaged file
        raise InputError(f"{name}: not an Excel workbook that can be read; save it again") from None
    dated = [title for title, text in sheets.items() if _DATED.search(text)]
    dated = [title for title in dated if _has_start_column(sheets[title])] or dated
    if len(dated) > 1:
        raise InputError(f"{name}: the sheets {some(dated)} all hold dates; save each as a file")
    return sheets[dated[0]] if dated else max(sheets.values(), key=len, default="")


def _has_start_column(text: str) -> bool:
    """Whether a date stands under a header like "Start". A cover sheet has it beside one."""
    rows = [row for row in islice(csv.reader(io.StringIO(text)), _HEADER_ROWS) if any(row)]
    return any(
        is_start(name) and _DATED.search(cell)
        for header, row in pairwise(rows)
        for name, cell in zip(header, row, strict=False)
    )


def _csv(name: str, sheet: Any) -> str:
    sheet.reset_dimensions()  # what the file says of its size is often wrong
    output = io.StringIO()
    cells = 0
    for row in sheet.iter_rows(values_only=True):
        cells += len(row) + 1  # an empty row counts too
        if cells > _MAX_CELLS:
            raise InputError(f"{name}: more than {_MAX_CELLS:,} cells; save it as CSV")
        csv.writer(output).writerow(map(_text, row))
    return output.getvalue()


def _text(value: object) -> str:
    if isinstance(value, datetime):  # a day's fraction is a hair off the second that was typed
        value += timedelta(microseconds=500)
        return value.isoformat(" ", "milliseconds").removesuffix(".000")
    if isinstance(value, timedelta):
        return f"{round(value.total_seconds())}s"
    if isinstance(value, date):
        return value.isoformat()
    return "" if value is None else str(value)
