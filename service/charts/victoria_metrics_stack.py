"""victoria-metrics-k8s-stack, from 0.85. Each key acts on all the rules of a name."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from alertscore.core.rules.rule import Rule
from alertscore.core.times import format_duration, parse_duration
from alertscore.service.charts.chart import Chart
from alertscore.service.formats.rules.values_files import helm_flag, value_at
from alertscore.service.formats.yaml_edits import Setting

_DURATIONS = {"for": "hold", "keep_firing_for": "keep_firing_for"}


def _overriding(old: Sequence[Rule], new: Sequence[Rule]) -> list[Setting] | None:
    """The `spec` settings that turn the old rule into the new, or None if it has namesakes.

    A `spec` would give a warning and its critical the same expression.
    """
    if len(old) > 1:
        return None
    changed = {"expr": new[0].expr.strip()} if new[0].expr != old[0].expr else {}
    for key, field in _DURATIONS.items():
        if getattr(new[0], field) != getattr(old[0], field):
            changed[key] = format_duration(getattr(new[0], field))
    path = ("defaultRules", "rules", old[0].name, "spec")
    labels = new[0].labels.items() - old[0].labels.items()
    annotations = new[0].annotations.items() - old[0].annotations.items()
    return [
        *(Setting((*path, key), value) for key, value in changed.items()),
        *(Setting((*path, "labels", name), value) for name, value in sorted(labels)),
        *(Setting((*path, "annotations", name), value) for name, value in sorted(annotations)),
    ]


def _applied(values: Mapping[str, Any], rule: Rule, group: str) -> Rule | None:
    general = value_at(values, "defaultRules", "rules", rule.name)
    in_group = value_at(values, "defaultRules", "groups", group, "rules", rule.name)  # it wins
    flags = (helm_flag(settings, "enabled") for settings in (in_group, general))
    if next((flag for flag in flags if flag is not None), True):
        return _with_spec(_with_spec(rule, general), in_group)
    return None


def _with_spec(rule: Rule, settings: object) -> Rule:
    for key, field in _DURATIONS.items():
        if (length := value_at(settings, "spec", key)) is not None:
            changed: dict[str, Any] = {field: parse_duration(str(length))}
            rule = replace(rule, **changed)
    labels = value_at(settings, "spec", "labels")
    return replace(
        rule,
        expr=str(value_at(settings, "spec", "expr") or rule.expr),
        labels={**rule.labels, **(labels if isinstance(labels, dict) else {})},
    )


CHART = Chart(
    name="victoria-metrics-k8s-stack",
    keys_of_rules=("extraRules",),
    switches={},  # its rules are downloaded as it is installed, so what a switch drops is not known
    places=lambda name: [
        ("defaultRules", "rules", name, "enabled"),
        *(
            ("defaultRules", "rules", name, "spec", key)
            for key in ("expr", "labels", "annotations", *_DURATIONS)
        ),
    ],
    disabling=lambda name: Setting(("defaultRules", "rules", name, "enabled"), False),
    overriding=_overriding,
    applied=_applied,
)
