"""From a file to its text, and from text to JSON or YAML values."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.service.formats.yaml_values import read_yaml

MIB = 2**20
MAX_FILE = 1024 * MIB
_PIECE = 4 * MIB

Json = dict[str, Any]

_SPACE = re.compile(r"\s*")

# For each of Grafana's data sources, its uid and its scrape interval in milliseconds.
ScrapeIntervals = tuple[tuple[str, int], ...]


class Document(Struct, frozen=True):
    name: str
    text: str
    lines_before: int = 0  # if it is one piece of a file
    scrape_intervals: ScrapeIntervals = ()  # which any Grafana rules in it are read with

    @classmethod
    def decode(cls, name: str, data: bytes, lines_before: int = 0) -> "Document":
        """Decode a file's bytes: UTF-8, UTF-16, or a workbook, which becomes CSV."""
        if name.lower().endswith((".xlsx", ".xlsm")):
            from alertscore.service.formats.workbook import workbook_as_csv

            return cls(name, workbook_as_csv(name, data))
        try:
            return cls(name, data.decode(json.detect_encoding(data)), lines_before)
        except UnicodeDecodeError as error:
            line = lines_before + data.count(b"\n", 0, error.start) + 1
            raise InputError(
                f'{name}, line {line}: not UTF-8; save it as UTF-8 ("CSV UTF-8" in a spreadsheet)'
            ) from None

    @classmethod
    def read(cls, path: Path) -> "Document":
        """Read and decode a whole file."""
        with _opened(path) as file:
            return cls.decode(str(path), file.read())

    @classmethod
    def pieces(cls, path: Path, opener: bytes) -> Iterator["Document"]:
        """Read a file a few megabytes at a time, cutting before lines that begin with `opener`."""
        lines = 0
        buffer = bytearray()
        with _opened(path) as file:
            for line in file:
                if len(buffer) > _PIECE and line.startswith(opener):
                    yield cls.decode(str(path), bytes(buffer), lines)
                    lines += buffer.count(b"\n")
                    buffer = bytearray()
                buffer += line
        yield cls.decode(str(path), bytes(buffer), lines)

    def at(self, line: int) -> str:
        """A line's place, as error messages give it."""
        return f"{self.name}, line {self.lines_before + line}"

    def json_values(self) -> Iterator[tuple[int, Any]]:
        """Each top-level value with its line: one for JSON, many for JSON Lines."""
        decoder = json.JSONDecoder()
        text = self.text
        line = 1
        counted = 0
        position = 0
        while True:
            start = _skip_space(text, position)
            if start == len(text):
                return
            line += text.count("\n", counted, start)
            counted = start
            try:
                value, position = decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                raise InputError(
                    f"{self.at(error.lineno)}, column {error.colno}: not valid JSON: {error.msg}"
                ) from None
            except (RecursionError, ValueError):
                raise InputError(
                    f"{self.at(line)}: nested too deeply, or a number is too long"
                ) from None
            yield line, value

    def yaml_values(self) -> list[Any]:
        """The value of each YAML document in the text."""
        return list(read_yaml(self.text, self.at))

    def lines(self) -> Iterator[str]:
        """Each line with its ending, without the copy of the text that StringIO would make."""
        return (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", self.text))


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.stat().st_size > MAX_FILE:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE // MIB} MiB; split it")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
