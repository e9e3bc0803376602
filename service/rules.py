"""What is known about a live rule besides its alerts."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from alertscore.core.errors import InputError
from alertscore.core.promql.selector import Selector
from alertscore.core.replay.rules import Rule
from alertscore.core.times import format_duration, format_time, parse_duration
from alertscore.service.fields import Covers, Duration, Name, Strict, Time
from alertscore.service.files.rules import read_rules
from alertscore.service.files.text import Document, to_yaml


class Version(Strict):
    at: Time  # when it was first seen
    definition: str  # the rule's YAML, without annotations


class KnownRule(Strict):
    type: Literal["rule"] = "rule"
    rule: Name
    loaded: bool = False
    since: Time | None = None  # nothing is known of its firings before this
    covers: Covers | None = None  # from its annotations, as is `lead`
    lead: Duration | None = None
    interval: Duration | None = None
    versions: list[Version] = []

    def current(self) -> list[Rule]:
        """Its latest definition."""
        text = self.versions[-1].definition if self.versions else ""
        return [entry.rule for entry in read_rules(Document(self.rule, text))]

    def as_json(self) -> dict[str, Any]:
        data = {
            "type": self.type,
            "rule": self.rule,
            "loaded": self.loaded,
            "since": format_time(self.since),
            "covers": self.covers.text if self.covers else None,
            "lead": None if self.lead is None else format_duration(self.lead),
            "interval": None if self.interval is None else format_duration(self.interval),
            "versions": [
                {"at": format_time(v.at), "definition": v.definition} for v in self.versions
            ],
        }
        return {name: value for name, value in data.items() if value is not None}


def annotated(known: KnownRule, rules: Sequence[Rule], warn: Callable[[str], None]) -> KnownRule:
    """With the `covers` and `lead` that the rules' annotations give."""
    changes: dict[str, Any] = {}
    for rule in reversed(rules):
        for name, parse in (("covers", Selector.parse), ("lead", parse_duration)):
            if text := rule.annotation(name):
                try:
                    changes[name] = parse(text.strip())
                except InputError as error:
                    warn(f"{rule.name}: the annotation {name} is ignored: {error}")
    return known.model_copy(update=changes)


def definition(rules: Sequence[Rule]) -> str:
    """What decides when the rules of one name fire, as YAML for a rule file."""
    items = []
    for rule in rules:
        item: dict[str, Any] = {"alert": rule.name, "expr": rule.expr.strip()}
        for key, duration in (("for", rule.hold), ("keep_firing_for", rule.keep_firing_for)):
            if duration:
                item[key] = format_duration(duration)
        items.append(item | ({"labels": dict(sorted(rule.labels.items()))} if rule.labels else {}))
    groups = {
        f"interval {format_duration(r.interval)}" + f", limit {r.limit}" * bool(r.limit)
        for r in rules
    }
    remarks = [f"# In a group with {group}\n" for group in sorted(groups - {"interval 1m"})]
    return "".join(remarks) + to_yaml(sorted(items, key=str))
