"""An installed chart: which loaded rules come from it, and how other values would change them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from alertscore.core.rules.rule import Rule
from alertscore.service.charts import kube_prometheus_stack, victoria_metrics_stack
from alertscore.service.charts.chart import COPY_OF, LONGEST_KEY, Chart
from alertscore.service.formats.rules.loaded_rules import LoadedGroup
from alertscore.service.formats.rules.rule_files import RuleEntry, read_rules
from alertscore.service.formats.rules.values_files import (
    around_values,
    effective_values,
    helm_flag,
    values_in,
)
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_values import mappings_in
from alertscore.service.history import History
from alertscore.service.history.prometheus import PrometheusHistory

_STOCK_GROUP = re.compile(
    r"alertmanager\.rules|config-reloaders|etcd|general\.rules|k8s\.rules.*|kubelet\.rules"
    r"|kube-(apiserver|prometheus|scheduler|state-metrics).*|kubernetes-(apps|resources|storage)"
    r"|kubernetes-system.*|node-exporter(\.rules)?|node-network|node\.rules|prometheus(-operator)?"
)
_VICTORIA_GROUP = re.compile(r"vm(agent|alert|auth|cluster|operator|single|-health)")
_FEWEST_STOCK_GROUPS = 3  # anyone may call one group of their own `node-exporter`
# Keys that change no rule, no route and no metric that a rule reads. Any other may.
_HARMLESS = re.compile(
    r"(grafana|crds)(\..*)?|spec\.(interval|timeout|install|upgrade|rollback|syncPolicy)(\..*)?"
    r"|(prometheus|alertmanager|vm\w+)\.ingress(\..*)?|.*\.resources\.(requests|limits)\..*"
)
_EMPTY_BY_DEFAULT = re.compile(r"customRules|disabled|(additionalPrometheus|extra)Rules(Map)?")


class Installed(Struct, frozen=True, dict=True):
    chart: Chart
    stock: Sequence[LoadedGroup]
    others: Sequence[Rule]  # from the values, or from other objects in the cluster

    @classmethod
    def on(cls, history: History | None) -> "Installed | None":
        """The chart whose rules a server has loaded, if any."""
        if not isinstance(history, PrometheusHistory):
            return None
        groups = history.rule_groups()
        is_vmalert = history.ruler().is_vmalert
        stock = [group for group in groups if _is_stock(group, is_vmalert)]
        # VictoriaMetrics ships its own groups as plain files too, so alone they prove nothing.
        of_the_chart = [
            g for g in stock if _STOCK_GROUP.fullmatch(g.name) or "rules-src-" in g.file
        ]
        if len(of_the_chart) < _FEWEST_STOCK_GROUPS:
            return None
        chart = victoria_metrics_stack.CHART if is_vmalert else kube_prometheus_stack.CHART
        return cls(chart, stock, [rule for g in groups if g not in stock for rule in g.rules])

    @cached_property
    def stock_names(self) -> set[str]:
        return {rule.name for group in self.stock for rule in group.rules}

    def rules(self, document: Document, *also_replaced: Document) -> list[Rule]:
        """The rules that the server would have under a file's values.

        The file's own rules take the place of loaded ones, as do those of `also_replaced`.
        """
        values = effective_values(document)
        switched_off = {
            group
            for key, groups in self.chart.switches.items()
            if helm_flag(values, key, "enabled") is False
            for group in groups
        }
        groups = [group for group in self.stock if group.name not in switched_off]
        stock = (self.chart.applied(values, r, group.name) for group in groups for r in group.rules)
        own = [entry.rule for entry in self.own_entries(document)]
        replaced = {
            entry.rule.name
            for each in (document, *also_replaced)
            for entry in self.own_entries(each)
        }
        return [
            *filter(None, stock),
            *(rule for rule in self.others if rule.name not in replaced),
            *own,
        ]

    def own_entries(self, document: Document) -> list[RuleEntry]:
        """The user's own rules in a values file, except under keys that the chart ignores."""
        values: Mapping[str, Any] = values_in(document) or {}
        read = next(filter(None, map(values.get, self.chart.keys_of_rules)), None)
        places = {(mapping.start, mapping.end) for mapping in mappings_in(read)}
        return [e for e in read_rules(document) if (e.mapping.start, e.mapping.end) in places]

    def unjudged(self, old: Document, new: Document) -> Iterator[str]:
        """The changed keys whose effect cannot be worked out from the rules that are loaded."""
        before, after = (
            _leaves({**(values_in(each) or {}), **around_values(each)}) for each in (old, new)
        )
        for path in sorted(before.keys() | after.keys()):
            is_same = path in before and path in after and before[path] == after[path]
            if not (is_same or self._is_judged(path, after)):
                yield ".".join(path)

    def _is_judged(self, path: tuple[str, ...], after: Mapping[tuple[str, ...], Any]) -> bool:
        if _HARMLESS.fullmatch(".".join(path)):
            return True
        if path[0] in self.chart.keys_of_rules:
            # Any other key, such as an object's labels, may decide whether its rules are loaded.
            return path[-1] in ("groups", "name") and not _shares_its_object(path, after)
        if path[1:] == ("enabled",) and helm_flag({"enabled": after.get(path)}, "enabled") is False:
            groups = self.chart.switches.get(path[0], ())
            return any(group.name in groups for group in self.stock)
        places = (place for name in self.stock_names for place in self.chart.places(name))
        # Without its override, a rule is as the chart has it, which the server does not show.
        return after.get(path) is not None and any(path[: len(place)] == place for place in places)


def _shares_its_object(path: tuple[str, ...], paths: Iterable[tuple[str, ...]]) -> bool:
    """Whether Helm may give the rules under this key the same object name as another key's."""
    keys = {other[1] for other in paths if len(other) > 1 and other[0] == path[0]}
    return len(path) > 1 and any(
        key != path[1] and key[:LONGEST_KEY] == path[1][:LONGEST_KEY] for key in keys
    )


def _is_stock(group: LoadedGroup, is_vmalert: bool) -> bool:
    if any(COPY_OF in rule.annotations for rule in group.rules):
        return False
    if is_vmalert:  # its operator packs all groups into the same files
        return bool(_STOCK_GROUP.fullmatch(group.name) or _VICTORIA_GROUP.fullmatch(group.name))
    # The chart makes an object of each group, and the operator a file of each object.
    is_own_object = f"-{group.name.replace('_', '-')[:30]}" in group.file.rpartition("/")[2]
    return bool(_STOCK_GROUP.fullmatch(group.name)) and is_own_object


def _leaves(values: Mapping[str, Any], path: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    leaves: dict[tuple[str, ...], Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            leaves |= _leaves(value, (*path, key))
        elif key == "additionalPrometheusRules" and isinstance(value, list):
            leaves |= _leaves({str(number): item for number, item in enumerate(value)}, (key,))
        elif value is not None or not _EMPTY_BY_DEFAULT.fullmatch(key):
            # Helm drops a default for a null.
            leaves[*path, key] = value
    return leaves
