"""What alertscore reads, since other rulers allow it or it does no harm, and Prometheus refuses."""

import re
from collections.abc import Iterator

from alertscore.core.promql.syntax import try_parse
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.template_syntax import template_mistake
from alertscore.service.formats.yaml_values import YamlMap, mappings_in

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
