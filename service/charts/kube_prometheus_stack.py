"""kube-prometheus-stack. Each key acts on all the rules of a name."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from alertscore.core.rules.rule import Rule
from alertscore.core.times import format_duration, parse_duration
from alertscore.service.charts.chart import COMPONENTS, Chart
from alertscore.service.formats.rules.values_files import helm_flag, value_at
from alertscore.service.formats.yaml_edits import Setting

# The chart leaves out each of these groups if that one alert is disabled.
_TAKES_ITS_GROUP_ALONG = {
    "kubernetes-system-scheduler": "KubeSchedulerDown",
    "kubernetes-system-kube-proxy": "KubeProxyDown",
    "kubernetes-system-controller-manager": "KubeControllerManagerDown",
}


def _overriding(old: Sequence[Rule], new: Sequence[Rule]) -> list[Setting] | None:
    """The `customRules` setting that turns the old rules into the new, or None.

    Only `severity` and `for` can be set. The chart ignores a `for` for a rule that has none.
    """
    severity = {"severity": new[0].labels.get("severity", "")}
    if [replace(rule, labels={**rule.labels, **severity}) for rule in old] == list(new):
        return [Setting(("customRules", old[0].name, "severity"), severity["severity"])]
    hold = new[0].hold
    if (
        hold
        and all(rule.hold for rule in old)
        and [replace(r, hold=hold) for r in old] == list(new)
    ):
        return [Setting(("customRules", old[0].name, "for"), format_duration(hold))]
    return None


def _applied(values: Mapping[str, Any], rule: Rule, group: str) -> Rule | None:
    if rule.records:
        return rule
    names = (rule.name, _TAKES_ITS_GROUP_ALONG.get(group, rule.name))
    if any(helm_flag(values, "defaultRules", "disabled", name) for name in names):
        return None
    if rule.hold and (hold := value_at(values, "customRules", rule.name, "for")):
        rule = replace(rule, hold=parse_duration(str(hold)))
    if severity := value_at(values, "customRules", rule.name, "severity"):
        rule = replace(rule, labels={**rule.labels, "severity": str(severity)})
    return rule


CHART = Chart(
    name="kube-prometheus-stack",
    keys_of_rules=("additionalPrometheusRulesMap", "additionalPrometheusRules"),
    switches=COMPONENTS,
    places=lambda name: [
        ("defaultRules", "disabled", name),
        ("customRules", name, "for"),
        ("customRules", name, "severity"),
    ],
    disabling=lambda name: Setting(("defaultRules", "disabled", name), True),
    overriding=_overriding,
    applied=_applied,
)
