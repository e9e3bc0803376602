"""Events in a table: CSV, or a spreadsheet."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from statistics import median
from typing import Any

import msgspec

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import names_subject
from alertscore.service.formats.columns import CSV_FIELDS, MORE_FIELDS, WRITTEN, fields_of, is_start
from alertscore.service.formats.table import InputTable, label_name, unprotect
from alertscore.service.formats.text import Document

LABEL_PREFIX = "label_"
EXTRA_COLUMN = "_extra"  # JSON that `export` writes for what has no column of its own
_NOTES = re.compile(r"(note|remark|comment|detail)s?|description")
_SAMPLED = 200  # rows, from which a column is judged
_WORDS_IN_PROSE = 4  # a label's value is seldom so long


def csv_items(document: Document, given: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    """Each row of a table as an event, with its place. `given` names the column of a field."""

    def is_header(names: set[str]) -> bool:
        wanted = given.get("start", "start").lower()
        return wanted in names or (
            len(names) > 1
            and any(map(is_start, names))
            and not any(re.search(r"\d[-/.:]\d", n) for n in names)
        )

    table = InputTable.find(
        document, is_header, "a column called start; --column start=NAME names another"
    )
    header = [unprotect(name) for name in table.header]
    names = fields_of(
        document.at(table.header_line),
        [n for n in header if not n.lower().startswith((LABEL_PREFIX, "_"))],
        given,
    )
    columns = [
        (False, names[name]) if name in names else _column(table, name, names) for name in header
    ]
    prose = _prose_columns(table, columns)
    for line, cells in table.rows():
        data: dict[str, Any] = {"labels": {}, WRITTEN: names}
        for number, ((is_label, name), cell) in enumerate(zip(columns, cells, strict=True)):
            if cell and name and number not in prose:
                target = data["labels"] if is_label else data
                target[name] = unprotect(cell)
        if notes := [unprotect(cells[number]) for number in prose if cells[number]]:
            data["notes"] = "\n".join(notes)
        if "rules" in data:
            data["rules"] = [rule for rule in re.split(r"[,;|]", data["rules"]) if rule.strip()]
        try:
            data |= msgspec.json.decode(data.pop(EXTRA_COLUMN, "{}"), type=dict)
        except (ValueError, RecursionError):
            raise InputError(
                f"{document.at(line)}: {EXTRA_COLUMN} is damaged; clear the cell"
            ) from None
        if not data["labels"]:
            del data["labels"]
        yield document.at(line), data


def _prose_columns(table: InputTable, columns: list[tuple[bool, str]]) -> list[int]:
    """The columns that are called remarks, or hold sentences.

    As labels they would match no alert.
    """
    rows = [cells for _, cells in islice(table.rows(), _SAMPLED)]
    prose = []
    for number, (is_label, name) in enumerate(columns):
        if is_label and name and not table.names[number].startswith(LABEL_PREFIX):
            words = [len(row[number].split()) for row in rows if row[number]]
            is_prose = words and median(words) >= _WORDS_IN_PROSE and not names_subject(name)
            if is_prose or _NOTES.fullmatch(name):
                prose.append(number)
    return prose


def _column(table: InputTable, name: str, fields: Mapping[str, str]) -> tuple[bool, str]:
    """Whether a column is a label, and the label's or the field's name."""
    lower = name.lower()
    where = table.document.at(table.header_line)
    if lower in (*CSV_FIELDS, *MORE_FIELDS, EXTRA_COLUMN) and lower not in fields.values():
        return False, lower
    if lower.startswith(LABEL_PREFIX):
        label = name[len(LABEL_PREFIX) :]
        return True, label if name.startswith(LABEL_PREFIX) else label.lower()
    if lower.startswith("_"):
        raise InputError(
            f"{where}: column names that begin with _ are reserved; "
            f"for a label, call it {quoted(LABEL_PREFIX + name)}"
        )
    return True, label_name(name)
