"""Rules written as YAML."""

from collections.abc import Sequence
from itertools import groupby

import msgspec
from msgspec.structs import replace

from alertscore.core.rules.rule import Rule
from alertscore.core.times import format_duration
from alertscore.service.formats.text import Json
from alertscore.service.formats.yaml_values import comment_lines, to_yaml

GRAFANA_STATE = "alertscore_grafana"  # an annotation, since a rule file has no place for it


def definition(rules: Sequence[Rule]) -> str:
    """The rules of one name as YAML for people, to paste into a group that exists.

    A comment gives their group's settings, where those are not the defaults.
    """
    groups = set()
    for rule in rules:
        limit = f", limit {rule.limit}" if rule.limit else ""
        groups.add(f"interval {format_duration(rule.interval)}{limit}")
    remarks = [f"# In a group with {group}\n" for group in sorted(groups - {"interval 1m"})]
    return "".join(remarks) + to_yaml(sorted(map(rule_item, rules), key=str), blocks=True)


def pasteable(commented: Sequence[tuple[Rule, str | None]]) -> str:
    """Whole rules with their comments, as YAML to paste into a group that exists."""
    texts = []
    for rule, comment in commented:
        texts += [f"{line}\n" for line in comment_lines(comment or "", 0)]
        texts.append(to_yaml([annotated_item(rule)], blocks=True))
    return "".join(texts)


def rule_file(rules: Sequence[Rule]) -> str:
    """Write a whole rule file, which reads back as the same rules."""
    groups: list[Json] = []
    for settings, members in groupby(rules, key=_group):
        items = [annotated_item(_with_grafana_state(rule)) for rule in members]
        groups.append({"name": f"group-{len(groups) + 1}", **settings, "rules": items})
    return to_yaml({"groups": groups}, blocks=True)


def _with_grafana_state(rule: Rule) -> Rule:
    if not rule.grafana:
        return rule
    state = msgspec.json.encode(rule.grafana).decode()
    return replace(rule, annotations={**rule.annotations, GRAFANA_STATE: state})


def _group(rule: Rule) -> Json:
    settings: Json = {}
    if "interval" not in rule.inherits:
        settings["interval"] = format_duration(rule.interval)
    if rule.limit:
        settings["limit"] = rule.limit
    if rule.query_offset:
        settings["query_offset"] = format_duration(rule.query_offset)
    if rule.eval_offset:
        settings["eval_offset"] = format_duration(rule.eval_offset % rule.interval)
    return settings


def annotated_item(rule: Rule) -> Json:
    """As `rule_item`, with the annotations."""
    return rule_item(rule) | ({"annotations": dict(rule.annotations)} if rule.annotations else {})


def rule_item(rule: Rule) -> Json:
    """One rule as an entry of a group's `rules`, without its annotations."""
    item: Json = {"record" if rule.records else "alert": rule.name, "expr": rule.expr.strip()}
    for key, length in (("for", rule.hold), ("keep_firing_for", rule.keep_firing_for)):
        if length:
            item[key] = format_duration(length)
    if rule.labels:
        item["labels"] = dict(sorted(rule.labels.items()))
    return item
