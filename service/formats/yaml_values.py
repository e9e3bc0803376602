"""YAML as values that know their positions, with limits on size that aliases count towards."""

import json
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml

from alertscore.core.errors import InputError, quoted

MAX_VALUES = 2_000_000  # in one document, with aliases expanded
MAX_DEPTH = 40
COMMENT_CONTINUED = "#   "  # how the further lines of one comment begin
_COMMENT_WIDTH = 100
_NULL = frozenset({"", "~", "null", "Null", "NULL"})
_COMMON_MISTAKES = (
    (r"(?m)^ *\t", "indent with spaces, not tabs"),
    ("\u00a0", "retype the no-break space, which comes from copying a web page"),
    (r"(?m)^```", "remove the lines of backticks"),
)


class Place(NamedTuple):
    """Where a key and its value stand: the key's line and column, and the value's characters."""

    line: int
    column: int
    start: int
    end: int


class YamlMap(dict[str, Any]):
    """A mapping that knows where it and each of its keys stand in the text."""

    __slots__ = ("end", "in_quotes", "line", "places", "start")

    def __init__(self, line: int, start: int = 0) -> None:
        self.line = line
        self.start = start
        self.end = start
        self.places: dict[str, Place] = {}
        self.in_quotes: set[str] = set()  # the keys whose values can only be text


def read_yaml(text: str, at: Callable[[int], str]) -> Iterator[Any]:
    """Yield the value of each document.

    `at` turns a line into a place for errors. Scalars stay text, as for Prometheus: `1.10` is not
    `1.1`.
    """
    events = yaml.parse(text, yaml.CSafeLoader)
    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield _Builder(events, at).build(next(events)).value
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        near = "\n".join(text.split("\n", line + 1)[max(0, line - 1) : line + 1])
        problem = (
            f"nested deeper than {MAX_DEPTH} levels"
            if "depth" in str(error.problem)
            else error.problem
        )
        advice = "".join(f"; {words}" for sign, words in _COMMON_MISTAKES if re.search(sign, near))
        raise InputError(f"{at(line + 1)}: not valid YAML: {problem}{advice}") from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError(f"{at(1)}: not valid YAML; is it a text file?") from None


class _YamlWriter(yaml.CSafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Only double quotes keep every kind of line break as it is.
        style = None if data.isprintable() else '"'
        # What YAML 1.2 alone takes for a number.
        if re.fullmatch(r"[+-]?[\d.]+([eE][+-]?\d+)?", data):
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_YamlWriter.add_representer(str, _YamlWriter.represent_str)


class _BlockWriter(_YamlWriter):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        if "\n" in data and data.replace("\n", "").isprintable():
            return self.represent_scalar("tag:yaml.org,2002:str", data, "|")
        return super().represent_str(data)


_BlockWriter.add_representer(str, _BlockWriter.represent_str)


def to_yaml(value: object, blocks: bool = False) -> str:
    """Write a value as YAML, with keys in their own order and no folded lines.

    With `blocks`, a text of several lines is written on several, as people do.
    """
    plain = json.loads(json.dumps(value))  # the copy shares nothing, so no aliases
    return yaml.dump(
        plain,
        Dumper=_BlockWriter if blocks else _YamlWriter,
        sort_keys=False,
        allow_unicode=True,
        width=2**30,
    )


class _Built(NamedTuple):
    value: Any
    start: int
    end: int
    levels: int  # of nesting under it


def _end(event: Any) -> int:
    return int(event.end_mark.index)


class _Builder:
    """Builds one document's value from the parser's events, counting values and depth."""

    def __init__(self, events: Iterator[Any], at: Callable[[int], str]) -> None:
        self._events = events
        self._at = at
        self._count = 0
        self._reached = 0  # a block ends only where the next begins, after any comments between
        self._anchors: dict[str, tuple[_Built, int]] = {}

    def build(self, event: Any, depth: int = 0) -> _Built:
        before = self._count
        kind = type(event)
        start = event.start_mark.index
        self._reached = _end(event)
        if kind is yaml.AliasEvent:
            # Not named, since a secret that begins with * is taken for one.
            if event.anchor not in self._anchors:
                raise self._error(
                    event, "not valid YAML: an alias of nothing, or of itself at endless levels"
                )
            built, size = self._anchors[event.anchor]
            self._grow(event, size, depth + built.levels)
            return built
        self._grow(event, 1, depth)
        if kind is yaml.ScalarEvent:
            is_null = event.implicit[0] and event.value in _NULL
            built = _Built(None if is_null else event.value, start, _end(event), levels=0)
        else:
            fill = self._mapping if kind is yaml.MappingStartEvent else self._sequence
            value, end, levels = fill(event, depth + 1)
            built = _Built(value, start, end, levels + 1)
        if event.anchor:
            self._anchors[event.anchor] = built, self._count - before
        return built

    def _sequence(self, opening: Any, depth: int) -> tuple[Any, int, int]:
        items = []
        levels = 0
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            item = self.build(event, depth)
            items.append(item.value)
            levels = max(levels, item.levels)
        if opening.flow_style:
            self._reached = _end(event)
        return items, _end(event), levels

    def _mapping(self, opening: Any, depth: int) -> tuple[Any, int, int]:
        result = YamlMap(opening.start_mark.line + 1, opening.start_mark.index)
        levels = 0
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            built_key = self.build(event, depth)
            key = getattr(event, "value", built_key.value)  # so that a key `null` stays text
            if not isinstance(key, str):
                raise self._error(event, "a value that starts with a brace needs quotes")
            if key in result.places:
                raise self._error(event, f"{quoted(key)} is given twice; keep one")
            value_event = next(self._events)
            value, start, end, under = self.build(value_event, depth)
            if getattr(value_event, "style", None):
                result.in_quotes.add(key)
            levels = max(levels, under)
            mark = event.start_mark
            result.end = self._reached
            if key == "<<" and not getattr(event, "style", None):
                merged = value if isinstance(value, list) else [value]
                for inherited in merged:
                    if not isinstance(inherited, dict):
                        raise self._error(event, "<< needs a mapping")
                    result.update(inherited | result)
            else:
                key = sys.intern(key)
                result[key] = value
                result.places[key] = Place(mark.line + 1, mark.column, start, end)
        if opening.flow_style:
            result.end = self._reached = _end(event)
        return result, _end(event), levels

    def _grow(self, event: Any, values: int, depth: int) -> None:
        """Count more values at a depth, and raise past either limit."""
        self._count += values
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested deeper than {MAX_DEPTH} levels")
        if self._count > MAX_VALUES:
            raise self._error(
                event,
                f"more than {MAX_VALUES:,} values, counting what aliases stand for; "
                "part the file with lines of ---",
            )

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._at(event.start_mark.line + 1)}: {problem}")


def mappings_in(value: object) -> Iterator[YamlMap]:
    """Every mapping in a value, at any depth, the outer ones first."""
    if isinstance(value, YamlMap):
        yield value
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from mappings_in(inner)


def comment_lines(comment: str, column: int) -> list[str]:
    """A comment as lines of YAML, without their indentation. Only its first line is wrapped."""
    # Helm would take a template in a comment for its own.
    first, *others = (
        "".join(c if c.isprintable() else " " for c in line).replace("{{", "{ {")
        for line in comment.split("\n")
    )
    wrapped = textwrap.wrap(
        first,
        max(_COMMENT_WIDTH - column, _COMMENT_WIDTH // 2),
        initial_indent="# ",
        subsequent_indent=COMMENT_CONTINUED,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapped + [COMMENT_CONTINUED + line for line in others]
