"""Changing rules in their file, and nothing else: not a comment, not a space.

YAML has too many spellings to be sure of an edit. So each is tried in a few ways, and the first
that reads back as exactly the intended rules is used.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from textwrap import indent
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.promql.threshold import find_thresholds, format_number
from alertscore.core.rules.rule import Rule
from alertscore.core.times import Millis, format_duration
from alertscore.service.formats.rules.rule_comments import (
    CHANGE_ANNOTATION,
    COPY_COMMENT,
    LOOSENING_COMMENT,
    comments_above,
)
from alertscore.service.formats.rules.rule_files import RuleEntry, read_rules
from alertscore.service.formats.rules.rule_text import annotated_item
from alertscore.service.formats.samples.metric_files import plain_number
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_edits import Setting, newline_of, with_setting
from alertscore.service.formats.yaml_values import Place, YamlMap, comment_lines, to_yaml

_GROUP_SETTINGS = ("interval", "limit", "query_offset", "eval_offset", "exports_labels")
_KEYS = {"expr": "expr", "for": "hold", "keep_firing_for": "keep_firing_for"}  # file's, and Rule's
_read = lru_cache(maxsize=64)(read_rules)  # a patch is written several times while it is checked


class Rewrite(Struct, frozen=True):
    """The rules that take an entry's place: none, itself changed, or itself and a copy."""

    entry: RuleEntry
    rules: Sequence[Rule]
    comments: Sequence[str] = ()  # to stand above those rules, in their order
    removes_comment: bool = False  # remove the comment about its last loosening


def rewrite(
    document: Document,
    changes: Sequence[Rewrite],
    neighbour: RuleEntry | None = None,
    added: Sequence[tuple[Rule, str]] = (),
) -> str:
    """The file's new text. The `added` rules follow the `neighbour`, each with its comment."""
    written = [(entry.rule, entry.mapping.line) for entry in _read(document)]
    edits = {written.index((edit.entry.rule, edit.entry.mapping.line)): edit for edit in changes}
    anchor = written.index((neighbour.rule, neighbour.mapping.line)) if neighbour else None
    # From the end of the file, so that no edit moves a rule that is still to be edited.
    for place in reversed(range(len(written))):
        if place == anchor:
            for rule, comment in reversed(added):
                document = _commented(_added(document, place, rule), place + 1, comment)
        if place in edits:
            document = _rewritten(document, place, edits[place])
    return document.text


def _rewritten(document: Document, place: int, change: Rewrite) -> Document:
    if change.removes_comment or not change.rules:
        document = _uncommented(document, place)
    entry = _read(document)[place]
    if not change.rules:
        return _accept(document, place, [], _deletions(entry))
    if len(change.rules) > 1:
        document = _accept(document, place, [entry.rule, entry.rule], _copies(entry))
    for offset, (rule, comment) in enumerate(zip_longest(change.rules, change.comments)):
        document = _commented(_edited(document, place + offset, rule), place + offset, comment)
    return document


def _added(document: Document, place: int, rule: Rule) -> Document:
    last = _read(document)[place]
    group = {name: getattr(last.rule, name) for name in _GROUP_SETTINGS}
    return _accept(document, place, [last.rule, replace(rule, **group)], _additions(last, rule))


def _edited(document: Document, place: int, wanted: Rule) -> Document:
    for key, name in _KEYS.items():
        entry, value = _read(document)[place], getattr(wanted, name)
        if value != getattr(entry.rule, name):
            texts = _expressions(entry, value) if key == "expr" else _durations(entry, key, value)
            document = _accept(document, place, [replace(entry.rule, **{name: value})], texts)
    for key in ("labels", "annotations"):
        for name, value in getattr(wanted, key).items():
            is_other = getattr(_read(document)[place].rule, key).get(name) != value
            if is_other and name != CHANGE_ANNOTATION:
                document = _with_value(document, place, key, name, value)
    return document


def _with_value(document: Document, place: int, key: str, name: str, value: str) -> Document:
    """Set one of a rule's labels or annotations."""
    entry = _read(document)[place]
    old, mapping = getattr(entry.rule, key), entry.mapping.get(key)

    def texts() -> Iterator[str]:
        if isinstance(mapping, YamlMap) and name in mapping.places:
            yield from _changed_words(document.text, old[name], value, mapping.places[name])
        yield with_setting(document.text, entry.mapping, Setting((key, name), value))

    changed: dict[str, Any] = {key: {**old, name: value}}
    return _accept(document, place, [replace(entry.rule, **changed)], texts())


def _commented(document: Document, place: int, comment: str | None) -> Document:
    """Put a comment above a rule or, where the file has no place for one, in an annotation."""
    if not comment:
        return document
    entry, text = _read(document)[place], document.text
    first, _, opening = _lines_of(entry)
    if re.fullmatch(r" *-\s+", opening):
        column = opening.index("-")
        lines = "".join(
            " " * column + line + newline_of(text) for line in comment_lines(comment, column)
        )
        with suppress(InputError):
            return _accept(document, place, [entry.rule], [text[:first] + lines + text[first:]])
    if not comment.startswith(("Loosened", COPY_COMMENT)):  # later advice needs only those
        return document
    # An annotation is a template, in which the comment's braces must stay text.
    with suppress(InputError):
        return _with_value(
            document, place, "annotations", CHANGE_ANNOTATION, comment.replace("{{", "{ {")
        )
    return document


def _uncommented(document: Document, place: int) -> Document:
    entry, text = _read(document)[place], document.text
    if CHANGE_ANNOTATION in entry.rule.annotations:
        return _with_value(document, place, "annotations", CHANGE_ANNOTATION, "")
    start, end = comments_above(entry)
    return replace(
        document, text=text[:start] + LOOSENING_COMMENT.sub("", text[start:end]) + text[end:]
    )


def _accept(document: Document, place: int, wanted: list[Rule], texts: Iterable[str]) -> Document:
    """The first of these texts in which the rule at `place` reads back as `wanted`."""

    def essence(rules: list[Rule]) -> list[Rule]:
        # A new rule also gets its group's labels.
        return [
            replace(r, expr=r.expr.strip(), labels={} if r.name == added else r.labels)
            for r in rules
        ]

    before = _read(document)
    added = wanted[1].name if len(wanted) > 1 and wanted[0] != wanted[1] else None
    expected = [entry.rule for entry in before]
    expected[place : place + 1] = wanted
    for text in texts:
        try:
            after = _read(edited := replace(document, text=text))
        except InputError:
            continue
        if essence([entry.rule for entry in after]) == essence(expected):
            return edited
    raise InputError(
        f"{document.at(before[place].mapping.line)}: the rule shares its text through a YAML "
        "alias, or is written so that it cannot be changed alone; edit it by hand"
    )


def _expressions(entry: RuleEntry, expr: str) -> Iterator[str]:
    """Ways to write a new expression: only the words that differ, and failing that all of it."""
    if "data" in entry.mapping:
        yield from _numbers(entry, expr)
    place = entry.mapping.places.get("expr")
    if not place:
        return
    text = entry.document.text
    end = len(text[: place.end].rstrip())
    lines = indent(expr.strip(), " " * (place.column + 2))
    # A comment after a one-line value moves up beside the block's mark, where YAML allows it.
    rest_of_line = text[end : _line_end(text, end)]
    mark = "|" if re.match(r"\|\s", text[place.start :]) else "|-"
    block = f"{mark}{rest_of_line}\n{lines}".replace("\n", newline_of(text))
    as_block = text[: place.start] + block + text[end + len(rest_of_line) :]
    if "\n" in expr.strip() and "\n" not in entry.rule.expr.strip():
        yield as_block
    if "\n" in entry.rule.expr.strip() and "\n" not in expr.strip():
        yield text[: place.start] + expr.strip() + text[end:]
    yield from _changed_words(text, entry.rule.expr, expr, place)
    yield as_block
    yield text[: place.start] + json.dumps(expr.strip(), ensure_ascii=False) + text[end:]


def _changed_words(text: str, was: str, wanted: str, place: Place) -> Iterator[str]:
    """Replace the run of a value's words that differs, wherever quoting and folding have put it."""
    # Words stand at the even places, and the space between them at the odd ones.
    old = re.split(r"(\s+)", was.strip())
    new = re.split(r"(\s+)", wanted.strip())
    most = min(len(old), len(new)) - 1
    head = next(n for n in range(0, most + 1, 2) if n == most or old[n : n + 2] != new[n : n + 2])
    tail = next(
        n for n in range(0, most + 1, 2) if n == most - head or old[-n - 2 :] != new[-n - 2 :]
    )
    words = old[head : len(old) - tail : 2]
    piece = "".join(new[head : len(new) - tail])
    for spelt in (str, _in_double_quotes, _in_single_quotes):
        pattern = re.compile(r"(?:\s|\\[nt])+".join(re.escape(spelt(word)) for word in words))
        for match in pattern.finditer(text, place.start, place.end):
            yield text[: match.start()] + spelt(piece) + text[match.end() :]


def _in_double_quotes(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _in_single_quotes(text: str) -> str:
    return text.replace("'", "''")


def _numbers(entry: RuleEntry, expr: str) -> Iterator[str]:
    """Yield a Grafana rule's file with each occurrence of the old threshold replaced in turn."""
    text, place = entry.document.text, entry.mapping.places["data"]
    for old, new in zip(find_thresholds(entry.rule.expr), find_thresholds(expr), strict=False):
        for match in re.compile(r"(?<![\w.])-?\d[\d.]*(?:[eE][+-]?\d+)?").finditer(
            text, place.start, place.end
        ):
            if old.value != new.value and plain_number(match[0]) == old.value:
                yield text[: match.start()] + format_number(new.value) + text[match.end() :]


def _durations(entry: RuleEntry, key: str, length: Millis) -> Iterator[str]:
    if key == "keep_firing_for" and "data" in entry.mapping and key not in entry.mapping:
        key = "keepFiringFor"
    text, places, value = entry.document.text, entry.mapping.places, format_duration(length)
    if key in places and not length:
        line_start = text.rfind("\n", 0, places[key].start)
        yield text[:line_start].removesuffix("\r") + text[_line_end(text, places[key].end) :]
    if key in places:
        start, end = places[key].start, places[key].end
        quote = text[start] if end > start and text[start] in "\"'" else ""
        space = " " if start == end else ""  # the key had no value
        yield f"{text[:start]}{space}{quote}{value}{quote}{text[end:]}"
        for match in re.compile(rf"(?<={key}: )[\w.]+").finditer(text, start, end):  # in a string
            yield text[: match.start()] + value + text[match.end() :]
        return
    place = next(places[before] for before in ("for", "expr", *places) if before in places)
    end = len(text[: place.end].rstrip())
    line_end = _line_end(text, end)
    yield f"{text[:line_end]}{newline_of(text)}{' ' * place.column}{key}: {value}{text[line_end:]}"
    yield f'{text[:end]}, "{key}": "{value}"{text[end:]}'  # in braces, or JSON


def _line_end(text: str, at: int) -> int:
    match = re.compile(r"\r?\n|\Z").search(text, at)
    return match.start() if match else len(text)


def _lines_of(entry: RuleEntry) -> tuple[int, int, str]:
    """Where its list item begins and ends, and what stands before its first key."""
    text, mapping = entry.document.text, entry.mapping
    first = text.rfind("\n", 0, max(0, text.rfind("-", 0, mapping.start))) + 1
    return first, _line_end(text, len(text[: mapping.end].rstrip())), text[first : mapping.start]


def _deletions(entry: RuleEntry) -> Iterator[str]:
    text, (first, end, _) = entry.document.text, _lines_of(entry)
    yield text[:first] + text[end:].removeprefix(newline_of(text))
    before, after = text[: entry.mapping.start], text[entry.mapping.end :]
    yield before + re.sub(r"^\s*,\s*", "", after)  # in brackets
    yield re.sub(r",\s*$", "", before) + after


def _copies(entry: RuleEntry) -> Iterator[str]:
    text, mapping = entry.document.text, entry.mapping
    first, end, _ = _lines_of(entry)
    yield text[:end] + _separator(entry) + text[first:end] + text[end:]
    yield f"{text[: mapping.end]}, {text[mapping.start : mapping.end]}{text[mapping.end :]}"


def _additions(last: RuleEntry, rule: Rule) -> Iterator[str]:
    text, (_, end, opening) = last.document.text, _lines_of(last)
    item = annotated_item(rule)
    lines = indent(to_yaml([item], blocks=True).rstrip(), " " * max(0, opening.find("-")))
    yield text[:end] + _separator(last) + lines.replace("\n", newline_of(text)) + text[end:]
    end = last.mapping.end
    yield f"{text[:end]}, {json.dumps(item, ensure_ascii=False)}{text[end:]}"


def _separator(entry: RuleEntry) -> str:
    """The line break to put after this rule, doubled if its neighbours are a blank line away."""
    text = entry.document.text
    above, (_, end, _) = text[: comments_above(entry)[0]], _lines_of(entry)
    is_spaced = re.search(r"\n\s*\n\Z", above[-200:]) or re.match(
        r"\r?\n\s*\n *[-#]", text[end : end + 200]
    )
    return newline_of(text) * (2 if is_spaced else 1)
