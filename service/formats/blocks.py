"""Headings, paragraphs and tables, and their forms. Users' text stays text in each."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Sequence
from itertools import accumulate, zip_longest

from msgspec import Struct

MAX_MARKDOWN = 60_000  # GitHub takes 65,536 characters in a comment

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$!]")

_BOLD = "\x1b[1m{}\x1b[0m"
_GAP = "  "  # between columns
_PIPE_WIDTH = 400  # columns; a pipe or a file wants whole lines
_ROW_LIMITS = (1000, 50, 10)  # of each table, tried in turn until the whole fits
# The first blocks are the summary, whose table matters most and is not shortened with the rest.
_SUMMARY_BLOCKS = 3
_SUMMARY_ROWS = 400


class Heading(Struct, frozen=True):
    text: str


class Text(Struct, frozen=True):
    text: str
    strong: bool = False
    marked: bool = False  # what stands between backticks is code


class Code(Struct, frozen=True):
    text: str
    language: str = ""


class Table(Struct, frozen=True):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


Block = Heading | Text | Code | Table


def plain(value: object) -> str:
    """A value as text, without the characters that move a terminal's cursor or turn text around."""
    return _CONTROL.sub(" ", str(value))


def print_terminal(blocks: Sequence[Block]) -> None:
    """Print blocks to standard output.

    Rich would do this too, but loading it and laying out a table take longer than a short replay.
    """
    is_terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if is_terminal else _PIPE_WIDTH
    shows_bold = is_terminal and not os.environ.get("NO_COLOR")
    for number, block in enumerate(blocks):
        if number and _is_set_apart(blocks[number - 1], block):
            print()
        if isinstance(block, Table):
            lines = _table_lines(block, width)
        elif isinstance(block, Code):
            lines = [plain(line) for line in block.text.splitlines()]
        else:
            lines = _wrapped(plain(block.text), width)
            if shows_bold and (isinstance(block, Heading) or block.strong):
                lines = [_BOLD.format(line) for line in lines]
        print("\n".join(lines))


def _table_lines(table: Table, width: int) -> list[str]:
    """A table with a rule under its header. Cells are wrapped so that it fits the width."""
    rows = [[plain(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(_columns, cells)) for cells in zip_longest(*rows, fillvalue="")]
    # An id that is broken over two lines cannot be copied.
    may_wrap = [column for column, name in enumerate(table.header) if name != "Id"]
    widths = [min(needed, width) for needed in widths]
    for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - width):
        widest = max(may_wrap, key=widths.__getitem__)
        widths[widest] = max(1, widths[widest] - 1)

    lines = []
    for row in rows:
        for parts in zip_longest(*map(_wrapped, row, widths), fillvalue=""):
            cells = (
                part + " " * (room - _columns(part))
                for part, room in zip(parts, widths, strict=False)
            )
            lines.append(_GAP.join(cells).rstrip())
        if row is rows[0]:
            lines.append("─" * (sum(widths) + len(_GAP) * (len(widths) - 1)))
    return lines


def _wrapped(text: str, width: int) -> list[str]:
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, break_on_hyphens=False)


def _columns(text: str) -> int:
    """How wide a text is on a terminal, where Chinese letters and emoji take two columns."""
    if text.replace("–", "-").isascii():  # nearly every table has a dash, and Rich is slow to load
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _is_set_apart(previous: Block, block: Block) -> bool:
    """Whether an empty line goes between two blocks: not after a heading, nor between texts."""
    if isinstance(previous, Heading):
        return False
    return not (isinstance(previous, Text) and isinstance(block, Text))


def to_markdown(blocks: Sequence[Block]) -> str:
    """Write blocks as Markdown that fits a pull request comment.

    Long tables lose rows first, and then the end is dropped.
    """
    for most in _ROW_LIMITS:
        parts = [
            _markdown(block, _SUMMARY_ROWS if number < _SUMMARY_BLOCKS else most)
            for number, block in enumerate(blocks)
        ]
        if sum(len(part) + 2 for part in parts) <= MAX_MARKDOWN:
            return "\n\n".join(parts)
    # Only whole blocks are kept, since an open fence would swallow the notice.
    ends = accumulate(len(part) + 2 for part in parts)
    fitting = [part for part, end in zip(parts, ends, strict=True) if end <= MAX_MARKDOWN]
    return "\n\n".join([*fitting, "*Cut to fit a comment; `--format json` has everything.*"])


def _markdown(block: Block, most: int) -> str:
    """One block as Markdown. A table shows at most `most` rows."""
    if isinstance(block, Heading):
        return f"### {_escaped(block.text)}"
    if isinstance(block, Text) and block.marked and block.text.count("`") % 2 == 0:
        parts = block.text.split("`")
        if all(parts[1:-1]):  # two backticks in a row would end no span
            return "".join(f"`{plain(p)}`" if n % 2 else _escaped(p) for n, p in enumerate(parts))
    if isinstance(block, Text):
        return f"**{_escaped(block.text)}**" if block.strong else _escaped(block.text)
    if isinstance(block, Code):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
        return f"{fence}{block.language}\n{block.text.rstrip()}\n{fence}"
    rows = [[_escaped(cell) for cell in row] for row in (block.header, *block.rows[:most])]
    rows.insert(1, ["---"] * len(block.header))
    more = f"\n\n*and {len(block.rows) - most} more*" if len(block.rows) > most else ""
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + more


def _escaped(value: object) -> str:
    # The zero-width space keeps a label's value from mentioning someone.
    return _MARKUP.sub(r"\\\g<0>", plain(value)).replace("@", "@\u200b")
