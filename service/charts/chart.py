"""What alertscore must know of a Helm chart to read and change its rules."""

from collections.abc import Callable, Collection, Mapping, Sequence
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from alertscore.core.rules.rule import Rule
from alertscore.core.times import format_duration
from alertscore.service.formats.rules.rule_text import rule_item
from alertscore.service.formats.yaml_edits import Setting

COPY_OF = "alertscore_copy_of"  # an annotation
# Helm cuts an object's name at 63 characters, of which the release takes up to 27. Two keys that
# agree in what is left become one object, and the rules of one of them are lost.
LONGEST_KEY = 36

# For each component that a distribution may hide: its key in the values, and its groups.
COMPONENTS = {
    "kubeScheduler": ("kubernetes-system-scheduler", "kube-scheduler.rules"),
    "kubeControllerManager": ("kubernetes-system-controller-manager",),
    "kubeProxy": ("kubernetes-system-kube-proxy",),
}


class Chart(Struct, frozen=True, kw_only=True):
    name: str
    # The keys under which a user adds groups of rules. Only the first that is set is read.
    keys_of_rules: Sequence[str]
    switches: Mapping[str, Sequence[str]]  # the groups that go with `KEY.enabled: false`
    # For a stock alert's name, the paths in the values that `applied` reads.
    places: Callable[[str], Sequence[tuple[str, ...]]]
    disabling: Callable[[str], Setting]  # the setting that turns off the stock rules of a name
    # The settings that turn the rules of one name into others, if the chart has any for that.
    overriding: Callable[[Sequence[Rule], Sequence[Rule]], list[Setting] | None]
    # Takes values, a stock rule and its group. Gives the rule as they change it, or None if off.
    applied: Callable[[Mapping[str, Any], Rule, str], Rule | None]

    def adding(self, rules: Sequence[Rule], is_copy: bool, names: Collection[str]) -> Setting:
        """The setting that adds the rules of one name to the values, in their own group.

        A copy of a stock rule keeps its name, so that inhibitions still apply to it. `names`
        are those of all rules, since two that differ only in case must not share a key.
        """
        name = rules[0].name
        key = _key_for(name)
        if len(key) > LONGEST_KEY or any(_key_for(each) == key for each in names if each != name):
            digest = blake2b(name.encode(), digest_size=3).hexdigest()
            key = f"{key[: LONGEST_KEY - len(digest) - 1]}-{digest}"
        marks = {COPY_OF: self.name} if is_copy else {}
        items = [rule_item(rule) | {"annotations": {**rule.annotations, **marks}} for rule in rules]
        group = {"name": key, "interval": format_duration(rules[0].interval), "rules": items}
        comment = f"{name} from {self.name}, changed. Upgrades of the chart no longer reach it."
        return Setting((self.keys_of_rules[0], key, "groups"), [group], comment if is_copy else "")


def _key_for(name: str) -> str:
    """A rule's name as part of a Kubernetes object's name."""
    return "alertscore-" + "".join(c if c.isascii() and c.isalnum() else "-" for c in name.lower())
