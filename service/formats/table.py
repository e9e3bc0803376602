"""CSV as people save it: any common separator, a title above the header, empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from msgspec import Struct

from alertscore.core.errors import InputError, quoted
from alertscore.service.formats.text import Document

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_MAX_COLUMNS = 20_000
_LONGEST_HEADER = 2**22  # characters
_SNIFFED = 1000  # characters in which a NUL marks a binary file
csv.field_size_limit(2**24)  # an export's last column can hold a whole event
_FORMULA = re.compile(r"'*[=+\-@\s]")
_PLAIN_UNIT = re.compile(r"\s*(°[CF]?|rpm|dBm?|ppm)$")  # Grafana never rescales these
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")

_OTHER_MARK = {".": ",", ",": "."}


class InputTable(Struct, frozen=True):
    document: Document
    header: list[str]  # as written, less stray spaces
    header_line: int
    separator: str

    @classmethod
    def find(cls, document: Document, fits: Callable[[set[str]], bool], needs: str) -> "InputTable":
        """Find the header: the first row whose lower-cased cells satisfy `fits`."""
        lines = (line[:_LONGEST_HEADER] for line in islice(document.lines(), _HEADER_WITHIN))
        for number, line in enumerate(lines, 1):
            options = [(_cells(line, separator), separator) for separator in _SEPARATORS]
            options = [
                (cells, separator)
                for cells, separator in options
                if fits({cell.lower() for cell in cells if cell})
            ]
            if line.lstrip().startswith("#") or not options:
                continue
            cells, separator = max(options, key=lambda option: len(option[0]))
            names = [cell.lower() for cell in cells if cell]
            if len(cells) > _MAX_COLUMNS:
                raise InputError(f"{document.at(number)}: more than {_MAX_COLUMNS:,} columns")
            if len(set(names)) < len(names):
                twice = next(name for name in names if names.count(name) > 1)
                raise InputError(f"{document.at(number)}: two columns are called {quoted(twice)}")
            return cls(document, cells, number, separator)
        if "\0" in document.text[:_SNIFFED]:
            raise InputError(f'{document.name}: not UTF-8 text; save it as "CSV UTF-8"')
        raise InputError(f"{document.name}: found no header row; it needs {needs}")

    @property
    def names(self) -> list[str]:
        return [name.lower() for name in self.header]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds anything, with its line, padded to the header's width."""
        source = islice(self.document.lines(), self.header_line, None)
        reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True, strict=True)
        width = len(self.header)
        unnamed = [column for column, name in enumerate(self.header) if not name and column]
        line = self.header_line + 1
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                # A table that was copied from a chat or a wiki may end with its code fence.
                comment = len(cells) == 1 and width > 1 and cells[0].startswith(("#", "```"))
                if any(cells) and cells != self.header and not comment:
                    cells += [""] * (width - len(cells))
                    if any(cells[width:]) or any(cells[column] for column in unnamed):
                        raise InputError(
                            f"{self.document.at(line)}: a cell has no column name; "
                            f"put quotes around text that contains {self.separator!r}"
                        )
                    yield line, cells[:width]
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.document.at(line)}: {error}; check its quotes") from None


class NumberReader:
    """Reads a file's numbers once it is known whether its decimal mark is a comma."""

    def __init__(self, cells: Iterable[str], separator: str) -> None:
        marks = set()
        for written in cells:
            cell = _PLAIN_UNIT.sub("", written)
            last = max(cell.rfind(","), cell.rfind("."))
            if last >= 0 and not _THOUSANDS.fullmatch(cell):
                mark = cell[last]
                # A mark that comes twice groups thousands, so the other is the decimal one.
                marks.add(_OTHER_MARK[mark] if cell.count(mark) > 1 else mark)
        self._mark = marks.pop() if len(marks) == 1 else None
        self._plain_point = separator != ";" or bool(marks)

    def read(self, cell: str) -> float:
        """Read one cell. A number such as 1,234 is refused unless the file settles its meaning."""
        text = re.sub(r"(?<=\d)[\s'’](?=\d{3})", "", _PLAIN_UNIT.sub("", cell)).replace("−", "-")
        ambiguous = _THOUSANDS.fullmatch(text)
        if ambiguous and self._mark is None and (ambiguous[1] == "," or not self._plain_point):
            raise InputError(
                f"{quoted(cell)} could be a fraction or a number of thousands; "
                "save the numbers with a decimal point and no grouping"
            )
        mark = self._mark or ("," if text.rfind(",") > text.rfind(".") else ".")
        grouping = re.escape(_OTHER_MARK[mark])
        try:
            return float(
                re.sub(rf"(?<=\d){grouping}(?=\d{{3}}(?!\d))", "", text).replace(mark, ".")
            )
        except ValueError:
            advice = (
                "a unit such as % or MiB hides the scale of the stored values, so save it "
                'without units (in Grafana, turn off "Formatted data")'
                if re.match(r"[+-]?\d", text)
                else "leave the cell empty if there was none"
            )
            raise InputError(f"{quoted(cell)} is not a number; {advice}") from None


def write_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield the lines of a CSV file whose cells a spreadsheet shows as text and never runs."""
    for row in chain([header], rows):
        output = io.StringIO()
        csv.writer(output).writerow([_protect(cell) for cell in row])
        yield output.getvalue()


def unprotect(cell: str) -> str:
    """Undo what `write_table` did to a cell."""
    return cell[1:] if cell.startswith("'") and _protect(cell[1:]) == cell else cell


def _protect(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) else cell


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [
            c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]
    except csv.Error:
        return []


def label_name(header: str) -> str:
    """`Instance` and `INSTANCE` are `instance`; deliberate case such as `podName` is kept."""
    return header if header[:1].islower() else header.lower()


def column_key(header: str) -> str:
    """A header as a database names the column: `Monitor Id` is `monitor_id`."""
    return "_".join(header.lower().split())
