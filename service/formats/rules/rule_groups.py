"""Reading one group of rules, and telling what in it Prometheus would refuse."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from pydantic import Field, PlainValidator, create_model

from alertscore.core.errors import InputError
from alertscore.core.promql.syntax import is_logql, try_parse
from alertscore.core.rules.rule import GrafanaState, Rule, offset_of_delay
from alertscore.core.rules.template_syntax import template_mistake
from alertscore.core.times import MAX_DURATION, MINUTE, Millis, parse_duration
from alertscore.service.formats.fields import LabelName, Name, Strict, checked
from alertscore.service.formats.rules.rule_text import GRAFANA_STATE
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_values import YamlMap, mappings_in

_Texts = dict[LabelName, str | None] | None
_AMOUNT = r"(\d{1,15}(?:\.\d+)?)(ms|[smhdwy])"

_DURATION = re.compile(r"0|(\d+y)?(\d+w)?(\d+d)?(\d+h)?(\d+m)?(\d+s)?(\d+ms)?")
_DURATION_KEYS = ("for", "keep_firing_for", "interval", "query_offset")
_VMALERT_KEYS = (
    "concurrency",
    "debug",
    "eval_alignment",
    "eval_delay",
    "eval_offset",
    "headers",
    "notifier_headers",
    "params",
    "type",
    "update_entries_limit",
)


# A group with one of these is taken to be run by vmalert.
_MARKS_OF_VMALERT = frozenset(
    {"concurrency", "eval_alignment", "eval_delay", "eval_offset", "params", "type"}
)


def _duration(value: object) -> Millis:
    """Read a duration as vmalert does: also with fractions, units in any order, or bare seconds."""
    text = re.sub(r"^[\d.]+$", r"\g<0>s", str(value).strip())
    if re.fullmatch(f"(?:{_AMOUNT})+", text):
        amounts = re.findall(_AMOUNT, text)
        total = round(sum(float(n) * parse_duration("1" + unit) for n, unit in amounts))
        if total <= MAX_DURATION:
            return total
    return parse_duration(text)


def _signed(value: object) -> Millis:
    return -_duration(str(value)[1:]) if str(value).startswith("-") else _duration(value)


GroupDuration = Annotated[Millis, PlainValidator(_duration)]
SignedDuration = Annotated[Millis, PlainValidator(_signed)]


def _unused(*keys: str) -> type[Strict]:
    """A base for keys that other rulers know and that do not change what fires."""
    fields: dict[str, Any] = dict.fromkeys(keys, (Any, None))
    return create_model("Unused", __base__=Strict, **fields)


class _FileRule(_unused("debug", "update_entries_limit")):  # type: ignore[misc]
    alert: Name | None = None
    record: Name | None = None
    expr: str = Field(min_length=1)
    hold: GroupDuration | None = Field(None, alias="for")
    keep_firing_for: GroupDuration | None = None
    labels: _Texts = None
    annotations: _Texts = None


class _FileGroup(
    _unused(  # type: ignore[misc]
        "concurrency",
        "debug",
        "eval_alignment",
        "notifier_headers",
        "partial_response_strategy",
        "align_evaluation_time_on_interval",
    )
):
    name: str = ""
    interval: GroupDuration | None = None
    query_offset: GroupDuration | None = None
    evaluation_delay: GroupDuration | None = None  # Mimir's older name for it
    eval_delay: GroupDuration | None = None  # vmalert's
    eval_offset: SignedDuration | None = None
    limit: int | None = Field(None, ge=0)
    labels: _Texts = None
    rules: list[Any] | None = None
    type: str | None = None
    params: Any = None
    headers: Any = None
    tenant: Any = None
    source_tenants: Any = None

    @property
    def offset(self) -> Millis | None:
        """How long before an evaluation its queries look, in any ruler's spelling."""
        if self.eval_delay is not None:
            return offset_of_delay(self.eval_delay)
        return self.evaluation_delay if self.query_offset is None else self.query_offset

    @property
    def is_for_vmalert(self) -> bool:
        return not _MARKS_OF_VMALERT.isdisjoint(self.model_fields_set)


def is_grafana_rule(value: object) -> bool:
    """Whether a YAML value has the shape of a Grafana-managed rule."""
    return (
        isinstance(value, dict)
        and "title" in value
        and isinstance(value.get("data"), list)
        and ("condition" in value or "record" in value)
    )


def read_group(document: Document, data: object) -> Iterator[tuple[Rule, YamlMap]]:
    """Yield each rule of a group, with the mapping in which it is written."""
    where = document.at(data.line) if isinstance(data, YamlMap) else document.name
    listed = data.get("rules") if isinstance(data, dict) else None
    if isinstance(listed, list) and (any(map(is_grafana_rule, listed)) or "folder" in data):  # type: ignore[operator]
        from alertscore.service.formats.rules.grafana_rules import read_grafana_rule

        for mapping in listed:
            if isinstance(mapping, YamlMap):
                for rule in read_grafana_rule(mapping, data, document):
                    yield rule, mapping
        return
    group = checked(lambda: _FileGroup.model_validate(data), where)
    for mapping in group.rules or []:
        if not isinstance(mapping, YamlMap):
            raise InputError(f"{where}: each of `rules` needs `alert` or `record`, and `expr`")
        yield _read_rule(document.at(mapping.line), mapping, group), mapping


def _read_rule(where: str, mapping: YamlMap, group: _FileGroup) -> Rule:
    rule = checked(lambda: _FileRule.model_validate(mapping), where)
    if bool(rule.alert) == bool(rule.record):
        raise InputError(f"{where}: a rule needs either `alert` or `record`")
    labels = (group.labels or {}) | (rule.labels or {})
    annotations = {name: value for name, value in (rule.annotations or {}).items() if value}
    try:
        state = msgspec.json.decode(
            annotations.pop(GRAFANA_STATE, "null"), type=GrafanaState | None
        )
    except ValueError:
        raise InputError(f"{where}: the annotation {GRAFANA_STATE} is damaged; remove it") from None
    settings = {"interval": group.interval or None, "query_offset": group.offset}
    return Rule(
        name=rule.alert or str(rule.record),
        expr=rule.expr,
        hold=rule.hold or 0,
        keep_firing_for=rule.keep_firing_for or 0,
        labels={name: value or "" for name, value in labels.items()},
        annotations=annotations,
        grafana=state,
        interval=group.interval or MINUTE,
        limit=group.limit or 0,
        query_offset=group.offset or 0,
        eval_offset=group.eval_offset or 0,
        exports_labels=group.is_for_vmalert,
        records=rule.alert is None,
        problem=_problem(group, rule.expr),
        inherits=frozenset(name for name, given in settings.items() if given is None),
    )


def _problem(group: _FileGroup, expr: str) -> str | None:
    """Why a rule of this group cannot be replayed, or None if it can."""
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
    if re.search(r"\{\{.*\}\}", expr):
        return "its expression has a Helm or Ansible template, {{ ... }}; render it first"
    if is_logql(expr):
        return "this is LogQL, for Loki, and only PromQL can be replayed"
    if "%{" in expr or any("%{" in str(value) for value in (group.labels or {}).values()):
        return (
            "it has a %{...} placeholder that vmalert fills from its environment; fill it in first"
        )
    return None


def misnamed_groups(document_value: object) -> dict[int, str]:
    """The groups with no name, or that of an earlier one in their list, by their identity."""
    reasons = {}
    for mapping in mappings_in([document_value]):
        groups = mapping.get("groups")
        names = set()
        for group in groups if isinstance(groups, list) else ():
            name = str(group.get("name") or "") if isinstance(group, dict) else ""
            if not name:
                reasons[id(group)] = "its group has no name"
            elif name in names:
                reasons[id(group)] = f"two groups are called {name}"
            names.add(name)
    return reasons


def refusal(rule: Rule, mapping: YamlMap, group: object) -> str | None:
    """Why Prometheus would not load a file with this rule, if it would not."""
    if rule.grafana or rule.problem:  # it is not meant for Prometheus as it stands
        return None
    return next(_mistakes(rule, mapping, group if isinstance(group, dict) else {}), None)


def _mistakes(rule: Rule, mapping: YamlMap, group: dict[str, object]) -> Iterator[str]:
    for written in (mapping, group):
        for key in _DURATION_KEYS:
            if written.get(key) and not _DURATION.fullmatch(str(written[key])):
                yield f"`{key}: {written[key]}` needs whole numbers with units, the largest first"
        yield from (f"only vmalert knows `{key}`" for key in _VMALERT_KEYS if key in written)
    if "__name__" in rule.labels:
        yield "a rule cannot set the label __name__"
    if rule.records:
        if rule.hold or rule.keep_firing_for or rule.annotations:
            yield "a recording rule cannot have `for`, `keep_firing_for` or annotations"
        if "{" in rule.name or "}" in rule.name:
            yield "the name of a recording rule cannot hold braces"
        if try_parse(rule.expr) is None:  # an alert's expression is put to the server itself
            yield "its expression does not parse"
        return
    for kind, texts in (("label", rule.labels), ("annotation", rule.annotations)):
        for name, text in texts.items():
            if mistake := template_mistake(text):
                yield f"in the {kind} {name}, {mistake}"
