"""A server's own account of its rules, and of how it runs them."""

from collections import Counter
from collections.abc import Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.labels import Labels
from alertscore.core.promql.relabeling import Relabeling
from alertscore.core.rules.rule import Destination, Rule, Ruler, offset_of_delay
from alertscore.core.times import MINUTE, SECOND, Millis, parse_duration
from alertscore.service.errors import SourceError
from alertscore.service.formats.samples import query_reply
from alertscore.service.formats.text import Document, Json


class _ApiRule(msgspec.Struct, rename="camel"):
    name: str
    query: str
    type: str = "alerting"
    duration: float = 0
    keep_firing_for: float = 0
    keep_firing_for_vm: float = msgspec.field(default=0, name="keep_firing_for")
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class LoadedGroup(Struct, frozen=True):
    name: str
    file: str
    rules: list[Rule]


class _ApiGroup(msgspec.Struct):
    name: str = ""
    file: str = ""
    rules: list[_ApiRule] | None = None
    interval: float = 0
    limit: int = 0
    eval_offset: float = 0
    eval_delay: float = 0
    thanos_strategy: object = msgspec.field(default=None, name="partialResponseStrategy")

    @property
    def names(self) -> set[str]:
        return {rule.name for rule in self.rules or []}


class _Groups(msgspec.Struct):
    groups: list[_ApiGroup] | None = None


def decode_rules(body: bytes, offsets: Mapping[str, Millis] = {}) -> list[Rule]:
    """Read the reply of `/api/v1/rules`.

    It lacks a group's `query_offset`, so `offsets` gives those that alerts have shown, by rule.
    """
    rules: list[Rule] = []
    positions: dict[object, int] = {}  # of Thanos's rules, by what makes two the same
    groups = query_reply.decode(body, _Groups).groups or []
    # The alerts of a name that several groups have do not show which group they are from.
    group_counts = Counter(name for group in groups for name in group.names)
    for group in groups:
        shown = {offsets[name] for name in group.names & offsets.keys() if group_counts[name] == 1}
        for listed in group.rules or []:
            rule = _rule(listed, group)
            if len(shown) == 1 and not group.eval_delay:
                rule = replace(rule, query_offset=min(shown), inherits=frozenset())
            if group.thanos_strategy is None:
                rules.append(rule)
                continue
            # Thanos lists a rule once for each cluster, with that cluster's labels added.
            key = (rule.name, rule.expr, rule.hold, rule.records)
            if key in positions:
                first = rules[positions[key]]
                rules[positions[key]] = replace(first, labels=_shared(first.labels, rule.labels))
            else:
                positions[key] = len(rules)
                rules.append(rule)
    return rules


def decode_groups(body: bytes) -> list[LoadedGroup]:
    """The same reply, with where each rule stands."""
    return [
        LoadedGroup(group.name, group.file, [_rule(rule, group) for rule in group.rules or []])
        for group in query_reply.decode(body, _Groups).groups or []
    ]


def _shared(one: Labels, other: Labels) -> Labels:
    return {name: value for name, value in one.items() if other.get(name) == value}


def _rule(rule: _ApiRule, group: _ApiGroup) -> Rule:
    return Rule(
        name=rule.name,
        expr=rule.query,
        hold=round(rule.duration * SECOND),
        keep_firing_for=round((rule.keep_firing_for or rule.keep_firing_for_vm) * SECOND),
        labels=rule.labels or {},
        annotations=rule.annotations or {},
        interval=round(group.interval * SECOND) or MINUTE,
        limit=group.limit,
        query_offset=offset_of_delay(round(group.eval_delay * SECOND)),
        eval_offset=round(group.eval_offset * SECOND),
        records=rule.type == "recording",
        inherits=frozenset() if group.eval_delay else frozenset({"query_offset"}),
    )


def decode_ruler(body: bytes) -> Ruler | None:
    """Read the global settings from the reply of `/api/v1/status/config`.

    None for other servers than Prometheus, which put other things on that route, or nothing.
    """
    try:
        (config,) = Document("config", query_reply.decode(body)["yaml"]).yaml_values()
        given, alerting = config["global"], config.get("alerting") or {}
        return Ruler(
            interval=parse_duration(given.get("evaluation_interval", "1m")) or MINUTE,
            query_offset=parse_duration(given.get("rule_query_offset", "0")),
            external_labels=dict(given.get("external_labels") or {}),
            relabelings=_relabelings(alerting),
            destinations=tuple(map(_destination, alerting.get("alertmanagers") or ())),
            is_known=True,
        )
    except (SourceError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _destination(entry: Json) -> Destination:
    groups = entry.get("static_configs") or ()
    targets = tuple(target for group in groups for target in group.get("targets") or ())
    return Destination(targets, _relabelings(entry))


def _relabelings(section: Json) -> tuple[Relabeling, ...]:
    steps = []
    for step in section.get("alert_relabel_configs") or ():
        # The API writes these two even if they are the default. Older versions omit empty text.
        written = {"separator": "", "replacement": "", **step}
        fields = {name: value or "" for name, value in written.items()}
        steps.append(msgspec.convert(fields, Relabeling, strict=False))
    return tuple(steps)
