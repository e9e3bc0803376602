"""Headings, paragraphs and tables, and their forms. Users' text stays text in each."""

import re
from collections.abc import Sequence

from msgspec import Struct

MAX_MARKDOWN = 60_000  # GitHub takes 65,536 characters in a comment

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$!]")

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
    """Print blocks to standard output."""
    from rich import box, table, text
    from rich.console import Console

    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    for number, block in enumerate(blocks):
        if number and _is_set_apart(blocks[number - 1], block):
            console.print()
        if isinstance(block, Table):
            grid = table.Table(
                box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
            )
            for name in block.header:
                # An id that is broken over two lines cannot be copied.
                grid.add_column(text.Text(plain(name)), overflow="fold", no_wrap=name == "Id")
            for row in block.rows:
                grid.add_row(*(text.Text(plain(cell)) for cell in row))
            console.print(grid)
        elif isinstance(block, Code):
            console.out("\n".join(map(plain, block.text.splitlines())))
        else:
            bold = isinstance(block, Heading) or block.strong
            console.print(text.Text(plain(block.text), style="bold" if bold else ""))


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
    cut = "\n\n".join(parts)[:MAX_MARKDOWN].rpartition("\n")[0]
    return cut + "\n\n*Cut to fit a comment; `--format json` has everything.*"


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
