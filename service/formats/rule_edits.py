"""Changing a rule's numbers in its file, and nothing else: not a comment, not a space."""

import codecs
import difflib
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from alertscore.core.errors import InputError
from alertscore.core.promql.threshold import Threshold, format_number
from alertscore.core.rules.rule import Rule
from alertscore.core.times import format_duration
from alertscore.core.tuning.sweep import Candidate
from alertscore.service.formats.atomic import write_text
from alertscore.service.formats.rule_files import RuleEntry, read_rules
from alertscore.service.formats.text import Document

_read = lru_cache(maxsize=4)(read_rules)


def rewrite(entry: RuleEntry, threshold: Threshold | None, candidate: Candidate) -> str:
    """The file's new text. Each edit is read back, and must change this rule alone."""
    wanted = candidate.applied_to(entry.rule)
    if threshold and candidate.threshold is not None and wanted.expr != entry.rule.expr:
        entry = _accept(
            entry,
            replace(entry.rule, expr=wanted.expr),
            _numbers(entry, threshold, candidate.threshold),
        )
    for key, name in (("for", "hold"), ("keep_firing_for", "keep_firing_for")):
        if (value := getattr(wanted, name)) != getattr(entry.rule, name):
            entry = _accept(
                entry,
                replace(entry.rule, **{name: value}),
                _durations(entry, key, format_duration(value)),
            )
    return entry.document.text


def diff(document: Document, text: str) -> str:
    old, new = document.text.splitlines(keepends=True), text.splitlines(keepends=True)
    lines = difflib.unified_diff(old, new, document.name, document.name)
    return "".join(
        line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines
    )


def write_back(document: Document, text: str) -> None:
    path = Path(document.name).resolve()
    if Document.read(path).text != document.text:
        raise InputError(f"{path} changed while it was being tuned; run the command again")
    write_text(path, ["\ufeff" * path.read_bytes().startswith(codecs.BOM_UTF8), text])


def _accept(entry: RuleEntry, wanted: Rule, texts: Iterator[str]) -> RuleEntry:
    before = _read(entry.document)
    place = next(
        n
        for n, other in enumerate(before)
        if (other.rule, other.mapping.line) == (entry.rule, entry.mapping.line)
    )
    expected = [wanted if n == place else other.rule for n, other in enumerate(before)]
    for text in texts:
        try:
            after = _read(Document(entry.document.name, text))
        except InputError:
            continue
        if [other.rule for other in after] == expected:
            return after[place]
    raise InputError(
        f"{entry.document.at(entry.mapping.line)}: the rule shares its text through a YAML "
        "alias, so it cannot be changed alone; edit it by hand"
    )


def _numbers(entry: RuleEntry, threshold: Threshold, value: float) -> Iterator[str]:
    """Quoting and folding move things, so try each place where the old number is written."""
    if place := entry.mapping.places.get("expr"):
        text = entry.document.text
        words = threshold.expr[slice(*threshold.span)].split()
        pattern = re.compile(r"(?:\s|\\[nt])+".join(map(re.escape, words)))
        for found in pattern.finditer(text, place.start, place.end):
            yield text[: found.start()] + format_number(value) + text[found.end() :]


def _durations(entry: RuleEntry, key: str, value: str) -> Iterator[str]:
    text, places = entry.document.text, entry.mapping.places
    if key in places:
        start, end = places[key].start, places[key].end
        quote = text[start] if end > start and text[start] in "\"'" else ""
        yield text[:start] + " " * (start == end) + quote + value + quote + text[end:]
        return
    place = next(places[before] for before in ("for", "expr", *places) if before in places)
    end = len(text[: place.end].rstrip())
    line_end = re.compile(r"\r?\n|\Z").search(text, end)
    assert line_end is not None
    newline = "\r\n" if "\r\n" in text else "\n"
    line = f"{newline}{' ' * place.column}{key}: {value}"
    yield text[: line_end.start()] + line + text[line_end.start() :]
    yield f'{text[:end]}, "{key}": "{value}"{text[end:]}'  # in braces, or JSON
