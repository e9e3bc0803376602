"""A server's own account of its rules, and of how it runs them."""

from dataclasses import replace

import msgspec

from alertscore.core.rules.rule import Rule
from alertscore.core.rules.ruler import Ruler
from alertscore.core.times import MINUTE, SECOND, parse_duration
from alertscore.service.errors import SourceError
from alertscore.service.formats import query_reply
from alertscore.service.formats.text import Document


class _Rule(msgspec.Struct, rename="camel"):
    name: str
    query: str
    type: str = "alerting"
    duration: float = 0
    keep_firing_for: float = 0
    keep_firing_for_vm: float = msgspec.field(default=0, name="keep_firing_for")
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Group(msgspec.Struct):
    rules: list[_Rule] | None = None
    interval: float = 0
    limit: int = 0
    eval_offset: float = 0
    thanos_strategy: object = msgspec.field(default=None, name="partialResponseStrategy")


class _Groups(msgspec.Struct):
    groups: list[_Group] | None = None


def decode_rules(body: bytes) -> list[Rule]:
    rules: dict[object, Rule] = {}
    for group in query_reply.decode(body, _Groups).groups or []:
        for rule in (_rule(each, group) for each in group.rules or []):
            # Thanos lists a rule once for each cluster, with that cluster's labels added.
            same = (rule.name, rule.expr, rule.hold, rule.records)
            first = rules.setdefault(len(rules) if group.thanos_strategy is None else same, rule)
            if first is not rule:
                shared = {n: v for n, v in first.labels.items() if rule.labels.get(n) == v}
                rules[same] = replace(first, labels=shared)
    return list(rules.values())


def _rule(rule: _Rule, group: _Group) -> Rule:
    return Rule(
        name=rule.name,
        expr=rule.query,
        hold=round(rule.duration * SECOND),
        keep_firing_for=round((rule.keep_firing_for or rule.keep_firing_for_vm) * SECOND),
        labels=rule.labels or {},
        annotations=rule.annotations or {},
        interval=round(group.interval * SECOND) or MINUTE,
        limit=group.limit,
        eval_offset=round(group.eval_offset * SECOND),
        records=rule.type == "recording",
        inherits=frozenset({"query_offset"}),  # the API does not tell a group's own
    )


def decode_ruler(body: bytes) -> Ruler | None:
    """From Prometheus's config. Other servers put other things on that route, or nothing."""
    try:
        (config,) = Document("config", query_reply.decode(body)["yaml"]).yaml_values()
        given = config["global"]
        return Ruler(
            interval=parse_duration(given.get("evaluation_interval", "1m")) or MINUTE,
            query_offset=parse_duration(given.get("rule_query_offset", "0")),
            external_labels=dict(given.get("external_labels") or {}),
        )
    except (SourceError, ValueError, LookupError, TypeError, AttributeError):
        return None
