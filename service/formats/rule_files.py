"""Rule files: Prometheus's, vmalert's and Kubernetes `PrometheusRule`s."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator, create_model

from alertscore.core.errors import InputError
from alertscore.core.promql.tokens import tokenize
from alertscore.core.rules.rule import Rule
from alertscore.core.times import MAX_DURATION, MINUTE, Millis, parse_duration
from alertscore.service.formats.fields import LabelName, Name, Strict, checked
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_values import YamlMap

_SUFFIXES = (".yml", ".yaml", ".rules", ".json")
_NO_RULES = "holds no rules; expected `groups:`, each with `rules:`"
_LOG_PIPELINE = re.compile(r"\}\s*(\||!=\s*[\"`]|!~)")
_Texts = dict[LabelName, str | None] | None
_AMOUNT = r"(\d{1,15}(?:\.\d+)?)(ms|[smhdwy])"


def _duration(value: object) -> Millis:
    """vmalert also takes fractions, units in any order, and a bare number of seconds."""
    text = re.sub(r"^[\d.]+$", r"\g<0>s", str(value).strip())
    if re.fullmatch(f"(?:{_AMOUNT})+", text):
        amounts = re.findall(_AMOUNT, text)
        total = round(sum(float(n) * parse_duration("1" + unit) for n, unit in amounts))
        if total <= MAX_DURATION:
            return total
    return parse_duration(text)


def _signed(value: object) -> Millis:
    return -_duration(str(value)[1:]) if str(value).startswith("-") else _duration(value)


Duration = Annotated[Millis, PlainValidator(_duration)]


def _unused(*keys: str) -> type[Strict]:
    """A base for keys that other rulers know and that do not change what fires."""
    fields: dict[str, Any] = dict.fromkeys(keys, (Any, None))
    return create_model("Unused", __base__=Strict, **fields)


class _Rule(_unused("debug", "update_entries_limit")):  # type: ignore[misc]
    alert: Name | None = None
    record: Name | None = None
    expr: str = Field(min_length=1)
    hold: Duration | None = Field(None, alias="for")
    keep_firing_for: Duration | None = None
    labels: _Texts = None
    annotations: _Texts = None


class _Group(
    _unused(  # type: ignore[misc]
        *(
            "concurrency",
            "debug",
            "eval_alignment",
            "eval_delay",
            "notifier_headers",
        ),
        *("partial_response_strategy", "align_evaluation_time_on_interval"),
    )
):
    name: str = ""
    interval: Duration | None = None
    query_offset: Duration | None = None
    evaluation_delay: Duration | None = None  # Mimir's older name for it
    eval_offset: Annotated[Millis, PlainValidator(_signed)] | None = None
    limit: int | None = Field(None, ge=0)
    labels: _Texts = None
    rules: list[Any] | None = None
    type: str | None = None
    params: Any = None
    headers: Any = None
    tenant: Any = None
    source_tenants: Any = None

    @property
    def is_for_vmalert(self) -> bool:
        own = {"concurrency", "eval_alignment", "eval_delay", "eval_offset", "params", "type"}
        return not own.isdisjoint(self.model_fields_set)


@dataclass(frozen=True, slots=True)
class RuleEntry:
    """A rule, and where it is written."""

    rule: Rule
    document: Document
    mapping: YamlMap


def read_rule_paths(
    paths: Sequence[Path], warn: Callable[[str], None] = lambda _: None
) -> list[RuleEntry]:
    """In a folder, files that hold no rules are passed over; a file named outright must,
    unless it is empty.
    """
    entries: list[RuleEntry] = []
    seen: set[Path] = set()
    for path in paths:
        files = [path]
        if path.is_dir():
            files = [
                f for f in sorted(path.rglob("*")) if f.suffix.lower() in _SUFFIXES and f.is_file()
            ]
        found, repeated = [], False
        for file in files:
            repeated |= file.resolve() in seen
            if file.resolve() not in seen:
                seen.add(file.resolve())
                document = Document.read(file)
                if file == path or re.search(r"""\bgroups["']?\s*:""", document.text):
                    found += read_rules(document)
        if not (found or repeated or (path.is_file() and _is_empty(Document.read(path)))):
            raise InputError(f"{path}: {_NO_RULES}")
        entries += found
    if paths and not entries:
        raise InputError(f"{paths[0]}: {_NO_RULES}")
    return entries


def _is_empty(document: Document) -> bool:
    return all(value in (None, {}) or "groups" in value for value in document.yaml_values())


def read_rules(document: Document) -> list[RuleEntry]:
    return [
        entry
        for value in document.yaml_values()
        for group in _groups(value)
        for entry in _read_group(document, group)
    ]


def rules_in(name: str, text: str) -> list[Rule]:
    return [entry.rule for entry in read_rules(Document(name, text))]


def _groups(value: object) -> Iterator[object]:
    if isinstance(value, list):
        for item in value:
            yield from _groups(item)
    elif isinstance(value, YamlMap):
        if "groups" in value:
            yield from (
                value["groups"]
                if isinstance(value["groups"], list)
                else filter(None, [value["groups"]])
            )
        elif "alert" in value or "record" in value:  # a rule pasted by itself
            yield {"rules": [value]}
        elif "rules" in value and "name" in value:
            yield value
        else:
            yield from _groups(value.get("items") or value.get("spec"))


def _read_group(document: Document, data: object) -> Iterator[RuleEntry]:
    where = document.at(data.line) if isinstance(data, YamlMap) else document.name
    group = checked(lambda: _Group.model_validate(data), where)
    for mapping in group.rules or []:
        if not isinstance(mapping, YamlMap):
            raise InputError(f"{where}: each of `rules` needs `alert` or `record`, and `expr`")
        yield RuleEntry(_read_rule(document.at(mapping.line), mapping, group), document, mapping)


def _read_rule(where: str, mapping: YamlMap, group: _Group) -> Rule:
    rule = checked(lambda: _Rule.model_validate(mapping), where)
    if bool(rule.alert) == bool(rule.record):
        raise InputError(f"{where}: a rule needs either `alert` or `record`")
    labels = (group.labels or {}) | (rule.labels or {})
    offset = group.evaluation_delay if group.query_offset is None else group.query_offset
    settings = {"interval": group.interval or None, "query_offset": offset}
    return Rule(
        name=rule.alert or str(rule.record),
        expr=rule.expr,
        hold=rule.hold or 0,
        keep_firing_for=rule.keep_firing_for or 0,
        labels={name: value or "" for name, value in labels.items()},
        annotations={name: value for name, value in (rule.annotations or {}).items() if value},
        interval=group.interval or MINUTE,
        limit=group.limit or 0,
        query_offset=offset or 0,
        eval_offset=group.eval_offset or 0,
        exports_labels=group.is_for_vmalert,
        records=rule.alert is None,
        problem=_problem(group, rule.expr),
        inherits=frozenset(name for name, given in settings.items() if given is None),
    )


def _problem(group: _Group, expr: str) -> str | None:
    if group.type not in (None, "prometheus"):
        return f"its group's type is {group.type}, and only PromQL can be replayed"
    for key in ("params", "headers", "tenant", "source_tenants"):
        given = getattr(group, key)
        if given and not (
            isinstance(given, dict) and given.keys() <= {"nocache", "denyPartialResponse"}
        ):
            return (
                f"its group's `{key}` may change what the query reads; remove it to replay the rule"
            )
    code = " ".join('""' if token.kind == "string" else token.text for token in tokenize(expr))
    if _LOG_PIPELINE.search(code):
        return "this is LogQL, for Loki, and only PromQL can be replayed"
    if "%{" in expr or any("%{" in str(value) for value in (group.labels or {}).values()):
        return (
            "it has a %{...} placeholder that vmalert fills from its environment; fill it in first"
        )
    return None
