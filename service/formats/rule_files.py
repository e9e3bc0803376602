"""Finding rules wherever people keep them: in any YAML, at any depth, and inside its strings."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from alertscore.core.errors import InputError
from alertscore.core.rules.rule import Rule
from alertscore.service.formats.fields import FieldError
from alertscore.service.formats.grafana_rules import is_grafana_rule
from alertscore.service.formats.rule_groups import read_group
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_values import Place, YamlMap, mappings_in, read_yaml

_SUFFIXES = (".yml", ".yaml", ".rules", ".json")
# What rules are generated from. These cannot be read, only pointed out.
_SOURCES = (
    ".j2",
    ".jinja",
    ".jinja2",
    ".tpl",
    ".tmpl",
    ".gotmpl",
    ".erb",
    ".jsonnet",
    ".libsonnet",
    ".nix",
    ".tf",
    ".tftpl",
    ".cue",
)
_NO_RULES = "holds no rules; expected `groups:`, each with `rules:`"
_ALERT = re.compile(r"""(?<![\w.#$-])alert\\?["']?\s*[:=]\s*["'\\]*[\w{]""")
_HINT = re.compile(r"""\b(?:expr|condition)\\?["']?\s*[:=]""")
_COMMENT = re.compile(r"^\s*(?:#|//).*", re.MULTILINE)
_TEMPLATE = re.compile(r"^\s*(?:\{\{|\{%)", re.MULTILINE)

Warn = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class RuleEntry:
    """A rule, and where it is written."""

    rule: Rule
    document: Document
    mapping: YamlMap


def read_rule_paths(
    paths: Sequence[Path], unread: Callable[[str, str], None] = lambda *_: None
) -> list[RuleEntry]:
    """In a folder, files without rules are passed over. One named outright must have some, or be
    empty. Any that seems to hold alerts which were not read goes to `unread`, with a warning.
    """
    entries: list[RuleEntry] = []
    seen: set[Path] = set()
    for path in paths:
        files = [path]
        if path.is_dir():
            files = [
                f
                for f in sorted(path.rglob("*"))
                if f.suffix.lower() in (*_SUFFIXES, *_SOURCES) and f.is_file()
            ]
        fresh = [file for file in files if file.resolve() not in seen]
        seen.update(file.resolve() for file in fresh)
        found = [
            e for file in fresh for e in _read_file(file, file == path, partial(unread, file.name))
        ]
        if not (found or fresh != files or (path.is_file() and _is_empty(Document.read(path)))):
            raise InputError(f"{path}: {_NO_RULES}")
        entries += found
    if paths and not entries:
        raise InputError(f"{paths[0]}: {_NO_RULES}")
    return entries


def _read_file(file: Path, is_named: bool, warn: Warn) -> list[RuleEntry]:
    if is_source := not is_named and file.suffix.lower() in _SOURCES:  # in any encoding
        document = Document(str(file), file.read_text("utf-8", "replace"))
    else:
        document = Document.read(file)
    code, problems, found = _COMMENT.sub("", document.text), list[str](), list[RuleEntry]()
    has_groups, has_rules = (
        re.search(rf"""\b{key}["']?\s*:""", code) for key in ("groups", "rules")
    )
    alerts = len(_ALERT.findall(code)) if _HINT.search(code) or (has_groups and has_rules) else 0
    if is_source:
        problems += ["it is a template or a program; render it first"] * bool(alerts)
    elif is_named or has_groups or _HINT.search(code):
        try:
            found = read_rules(document, problems.append)
        except InputError as error:
            is_template = _TEMPLATE.search(code) and not isinstance(error, FieldError)
            if is_named or (has_groups and not is_template):
                raise InputError(
                    f"{error}{'; render the template first' * bool(is_template)}"
                ) from None
            problems += ["it is a template; render it first" if is_template else str(error)] * bool(
                alerts
            )
    if problems or alerts > sum(not (each.rule.records or each.rule.grafana) for each in found):
        warn(
            f"{document.name} seems to hold alerts that were not read"
            + "".join(f": {p}" for p in problems[:1])
        )
    return found


def _is_empty(document: Document) -> bool:
    return all(
        not value or (isinstance(value, dict) and "groups" in value)
        for value in document.yaml_values()
    )


def rules_in(name: str, text: str) -> list[Rule]:
    return [entry.rule for entry in read_rules(Document(name, text))]


def read_rules(document: Document, warn: Warn = lambda _: None) -> list[RuleEntry]:
    """A mistake is an error where rules are expected, and elsewhere a warning."""
    entries: list[RuleEntry] = []
    for value in document.yaml_values():
        for group, is_expected in _groups(value, document, warn, True):
            try:
                entries += [
                    RuleEntry(rule, document, mapping)
                    for rule, mapping in read_group(document, group)
                ]
            except InputError as error:
                if is_expected:
                    raise
                warn(str(error))
    return entries


def _is_rule(value: object) -> bool:
    is_named = isinstance(value, dict) and not value.keys().isdisjoint({"alert", "record"})
    return is_grafana_rule(value) or (is_named and isinstance(value, dict) and "expr" in value)


def _holds_rules(value: object) -> bool:
    rules = value.get("rules") if isinstance(value, dict) else None
    return isinstance(rules, list) and any(map(_is_rule, rules))


def _groups(
    value: object, document: Document, warn: Warn, is_expected: bool
) -> Iterator[tuple[object, bool]]:
    if isinstance(value, list):
        for item in value:
            yield from _groups(item, document, warn, is_expected)
    elif not isinstance(value, YamlMap):
        return
    elif _is_rule(value) or (
        is_expected and isinstance(value.get("alert") or value.get("record"), str)
    ):
        yield {"rules": [value]}, is_expected  # pasted by itself, or in a plain list
    elif is_expected and "groups" in value and not _is_about_users(value["groups"]):
        groups = value["groups"]
        for group in groups if isinstance(groups, list) else filter(None, [groups]):
            yield group, True
    elif _holds_rules(value) or (is_expected and value.keys() == {"name", "rules"}):
        # A chart's own keys, such as `enabled` or Kubernetes labels, are not the group's.
        is_group = "name" in value and (is_expected or "enabled" not in value)
        own = (
            value
            if is_group
            else {key: value[key] for key in ("interval", "rules") if value.get(key)}
        )
        yield own, is_expected and is_group
    else:
        for key, inner in value.items():
            if (
                isinstance(inner, str)
                and _HINT.search(inner)
                and re.search(r"\b(alert|record|title)\b", inner)
            ):
                inner = _embedded(document, inner, value.places.get(key), warn)
                yield from _groups(inner, document, warn, False)
            else:
                yield from _groups(inner, document, warn, is_expected and key in ("items", "spec"))


def _is_about_users(groups: object) -> bool:
    return isinstance(groups, list) and bool(groups) and all(isinstance(g, str) for g in groups)


def _embedded(document: Document, text: str, place: Place | None, warn: Warn) -> list[object]:
    """A document inside a string. In a `|` block it stands as it is, so its places are known."""
    if place is None:
        return []
    try:
        values = list(
            read_yaml(text.rstrip("\n") + "\n", lambda line: document.at(place.line + line))
        )
    except InputError as error:
        warn(str(error)) if _ALERT.search(text) else None
        return []
    begins, exact = document.text.find("\n", place.start) + 1, None
    if document.text[place.start] == "|":
        with suppress(InputError):
            # A marker counts only in the first column, so blanks stand in for it.
            block = re.sub(r"\A(\s*)---", r"\1   ", document.text[begins : place.end])
            exact = list(read_yaml(block, document.at))
    is_exact, lines = exact == values, document.text.count("\n", 0, begins)
    values = exact if exact and is_exact else values
    for mapping in {id(each): each for each in mappings_in(values)}.values():
        if is_exact:
            mapping.line, mapping.start, mapping.end = (
                mapping.line + lines,
                mapping.start + begins,
                mapping.end + begins,
            )
            mapping.places = {
                k: Place(p.line + lines, p.column, p.start + begins, p.end + begins)
                for k, p in mapping.places.items()
            }
        else:
            mapping.line, mapping.start, mapping.end = place.line, place.start, place.end
            mapping.places = dict.fromkeys(mapping.places, place)
    return values
