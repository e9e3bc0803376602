"""Finding rules wherever people keep them: in any YAML, at any depth, and inside its strings."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.rules.rule import Rule
from alertscore.service.formats.fields import FieldError
from alertscore.service.formats.rules.rule_groups import (
    is_grafana_rule,
    misnamed_groups,
    read_group,
    refusal,
)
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


class RuleEntry(Struct, frozen=True):
    """A rule, and where it is written."""

    rule: Rule
    document: Document
    mapping: YamlMap
    refusal: str | None = None  # why Prometheus would not load its file


def read_rule_paths(
    paths: Sequence[Path], unread: Callable[[str, str], None] = lambda *_: None
) -> list[RuleEntry]:
    """Read the rules in files and folders, taking each file once.

    In a folder, files without rules are passed over. One named outright must have some, or be
    empty. Any that seems to hold alerts which were not read goes to `unread`, with a warning.
    """
    entries: list[RuleEntry] = []
    seen: set[Path] = set()
    for path in paths:
        files = [path]
        if path.is_dir():
            files = [
                file
                for file in sorted(path.rglob("*"))
                if file.suffix.lower() in (*_SUFFIXES, *_SOURCES) and file.is_file()
            ]
        # A mounted ConfigMap has each file in a hidden folder, and as a link, which sorts later.
        by_target = {file.resolve(): file for file in files}
        fresh = [file for target, file in by_target.items() if target not in seen]
        seen.update(by_target)
        from_path: list[RuleEntry] = []
        for file in fresh:
            # Not the whole path, since a baseline's copy of the file lies in another folder.
            name = file.name if file == path else file.relative_to(path).as_posix()
            from_path += _read_file(file, file == path, partial(unread, name))
        was_read_before = len(fresh) < len(by_target)
        if not from_path and not was_read_before and not _is_empty_file(path):
            raise InputError(f"{path}: {_NO_RULES}")
        entries += from_path
    if paths and not entries:
        raise InputError(f"{paths[0]}: {_NO_RULES}")
    return entries


def _read_file(file: Path, is_named: bool, warn: Warn) -> list[RuleEntry]:
    """Read one file's rules, and warn if its text seems to hold more alerts than that."""
    is_source = not is_named and file.suffix.lower() in _SOURCES
    if is_source:  # in any encoding
        document = Document(str(file), file.read_text("utf-8", "replace"))
    else:
        document = Document.read(file)
    code = _COMMENT.sub("", document.text)
    has_groups = _has_key(code, "groups")
    has_expression = bool(_HINT.search(code))
    apparent_alerts = 0
    if has_expression or (has_groups and _has_key(code, "rules")):
        apparent_alerts = len(_ALERT.findall(code))

    entries: list[RuleEntry] = []
    problems: list[str] = []
    if is_source:
        if apparent_alerts:
            problems.append("it is a template or a program; render it first")
    elif is_named or has_groups or has_expression:
        try:
            entries = read_rules(document, problems.append)
        except InputError as error:
            is_template = _TEMPLATE.search(code) and not isinstance(error, FieldError)
            if is_named or (has_groups and not is_template):
                advice = "; render the template first" if is_template else ""
                raise InputError(f"{error}{advice}") from None
            if apparent_alerts:
                problems.append("it is a template; render it first" if is_template else str(error))

    alerts_read = sum(not (entry.rule.records or entry.rule.grafana) for entry in entries)
    if problems or apparent_alerts > alerts_read:
        cause = f": {problems[0]}" if problems else ""
        warn(f"{document.name} seems to hold alerts that were not read{cause}")
    return entries


def _has_key(text: str, key: str) -> bool:
    return bool(re.search(rf"""\b{key}["']?\s*:""", text))


def _is_empty_file(path: Path) -> bool:
    """Whether this is a file that holds nothing, or only `groups` without rules."""
    return path.is_file() and all(
        not value or (isinstance(value, dict) and "groups" in value)
        for value in Document.read(path).yaml_values()
    )


def rules_in(name: str, text: str) -> list[Rule]:
    """The rules in a text. `name` is what errors call it."""
    return [entry.rule for entry in read_rules(Document(name, text))]


def read_rules(document: Document, warn: Warn = lambda _: None) -> list[RuleEntry]:
    """Find the rules anywhere in a document.

    A mistake is an error where rules are expected, and elsewhere a warning.
    """
    entries: list[RuleEntry] = []
    for value in document.yaml_values():
        misnamed = misnamed_groups(value)
        for group, is_expected in _groups(value, document, warn, is_expected=True):
            try:
                entries += [
                    RuleEntry(
                        rule,
                        document,
                        mapping,
                        refusal(rule, mapping, group) or misnamed.get(id(group)),
                    )
                    for rule, mapping in read_group(document, group)
                ]
            except InputError as error:
                if is_expected:
                    raise
                warn(str(error))
    return entries


def _is_rule(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    is_named = "alert" in value or "record" in value
    return is_grafana_rule(value) or (is_named and "expr" in value)


def _holds_rules(value: object) -> bool:
    rules = value.get("rules") if isinstance(value, dict) else None
    return isinstance(rules, list) and any(map(_is_rule, rules))


def _groups(
    value: object, document: Document, warn: Warn, is_expected: bool
) -> Iterator[tuple[object, bool]]:
    """Yield each group of rules under a value, and whether rules are expected where it stands."""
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
        if isinstance(groups, list):
            for group in groups:
                yield group, True
        elif groups:
            yield groups, True
    elif _holds_rules(value) or (is_expected and value.keys() == {"name", "rules"}):
        # A chart's own keys, such as `enabled` or Kubernetes labels, are not the group's.
        is_group = "name" in value and (is_expected or "enabled" not in value)
        if is_group:
            yield value, is_expected
        else:
            yield {key: value[key] for key in ("interval", "rules") if value.get(key)}, False
    else:
        for key, inner in value.items():
            if (
                isinstance(inner, str)
                and _HINT.search(inner)
                and re.search(r"\b(alert|record|title)\b", inner)
            ):
                inner = _embedded(document, inner, value.places.get(key), warn)
                yield from _groups(inner, document, warn, is_expected=False)
            else:
                yield from _groups(inner, document, warn, is_expected and key in ("items", "spec"))


def _is_about_users(groups: object) -> bool:
    """Whether `groups` is a list of names, as an account's is."""
    return isinstance(groups, list) and bool(groups) and all(isinstance(g, str) for g in groups)


def _embedded(document: Document, text: str, place: Place | None, warn: Warn) -> list[object]:
    """Parse a YAML document inside a string, and give its mappings places in the outer file."""
    if place is None:
        return []
    try:
        values = list(
            read_yaml(text.rstrip("\n") + "\n", lambda line: document.at(place.line + line))
        )
    except InputError as error:
        if _ALERT.search(text):
            warn(str(error))
        return []
    exact = block_in_place(document, place)
    if exact is not None and exact == values:
        return exact
    for mapping in mappings_in(values):  # all that is known is where the whole string stands
        mapping.line = place.line
        mapping.start = place.start
        mapping.end = place.end
        mapping.places = dict.fromkeys(mapping.places, place)
    return values


def block_in_place(document: Document, place: Place) -> list[object] | None:
    """Parse a `|` block as it stands in the file, so that its places are exact. None for others."""
    if document.text[place.start] != "|":
        return None
    begins = document.text.find("\n", place.start) + 1
    # A marker counts only in the first column, so blanks stand in for it.
    block = re.sub(r"\A(\s*)---", r"\1   ", document.text[begins : place.end])
    try:
        values = list(read_yaml(block, document.at))
    except InputError:
        return None
    lines = document.text.count("\n", 0, begins)
    # An alias makes one mapping appear twice, and it must move only once.
    for mapping in {id(mapping): mapping for mapping in mappings_in(values)}.values():
        mapping.line += lines
        mapping.start += begins
        mapping.end += begins
        mapping.places = {
            key: Place(inner.line + lines, inner.column, inner.start + begins, inner.end + begins)
            for key, inner in mapping.places.items()
        }
    return values
