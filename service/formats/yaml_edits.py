"""Adding to a YAML text, with its comments and layout left as they are. Read the result back."""

import json
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from alertscore.service.formats.yaml_values import YamlMap, comment_lines, to_yaml


class Setting(Struct, frozen=True):
    path: tuple[str, ...]
    value: Any
    comment: str = ""


def newline_of(text: str) -> str:
    """The line ending that a text uses."""
    return "\r\n" if "\r\n" in text else "\n"


def nested(path: Sequence[str], value: Any) -> Any:
    """The value inside one mapping for each key of the path."""
    return {path[0]: nested(path[1:], value)} if path else value


def with_item(text: str, mapping: YamlMap, key: str, item: Any) -> str:
    """Append to the list of mappings under a key, which may not be there yet."""
    items = mapping.get(key)
    if not items:
        return with_setting(text, mapping, Setting((key,), [item]))
    last = items[-1]
    if text[mapping.places[key].start] == "[":
        return f"{text[: last.end]}, {json.dumps(item, ensure_ascii=False)}{text[last.end :]}"
    dash = text.rfind("-", 0, last.start)
    column = dash - text.rfind("\n", 0, dash) - 1
    return _with_lines(text, last.end - 1, column, Setting((), [item]))


def with_setting(text: str, mapping: YamlMap, setting: Setting) -> str:
    """Set a value under a mapping of the text, making the mappings on its path as needed."""
    path = setting.path
    while len(path) > 1 and isinstance(inner := mapping.get(path[0]), YamlMap) and inner:
        mapping, path = inner, path[1:]
    is_flow = text[mapping.start : mapping.start + 1] == "{"
    place = mapping.places.get(path[0])
    if place and (is_flow or len(path) == 1):
        written = json.dumps(nested(path[1:], setting.value), ensure_ascii=False)
        ending = re.search(r"\s*\Z", text[place.start : place.end])  # a block has its line's end
        assert ending is not None
        gap = "" if text[place.start - 1].isspace() else " "
        return text[: place.start] + gap + written + ending[0] + text[place.end :]
    if is_flow:
        entry = json.dumps(nested(path, setting.value), ensure_ascii=False)[1:-1]
        separator = ", " if mapping else ""
        return text[: mapping.start + 1] + entry + separator + text[mapping.start + 1 :]
    if place:  # it holds nothing yet, or `{}`
        text = text[: place.start].rstrip(" ") + text[place.end :]
        after = len(text[: place.start].rstrip(" "))
        return _with_lines(text, after - 1, place.column + 2, replace(setting, path=path[1:]))
    column = next((other.column for other in mapping.places.values()), 0)
    return _with_lines(
        text, mapping.end - 1 if mapping else len(text), column, replace(setting, path=path)
    )


def _with_lines(text: str, after: int, column: int, setting: Setting) -> str:
    """Add a setting as a block, below the line that holds the position `after`."""
    lines = to_yaml(nested(setting.path, setting.value), blocks=True).splitlines()
    if setting.comment:
        depth = len(setting.path) - 1
        indent = "  " * depth
        lines[depth:depth] = [
            indent + line for line in comment_lines(setting.comment, column + len(indent))
        ]
    newline = newline_of(text)
    block = textwrap.indent("".join(line + newline for line in lines), " " * column)
    line_end = text.find("\n", after)
    if line_end < 0:
        return text + (newline if text and not text.endswith("\n") else "") + block
    return text[: line_end + 1] + block + text[line_end + 1 :]
