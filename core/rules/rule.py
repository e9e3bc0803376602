"""Alerting and recording rules, and the settings of the program that runs them."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from alertscore.core.errors import InputError
from alertscore.core.labels import Labels
from alertscore.core.promql.metricsql import reads_whole_range
from alertscore.core.promql.relabeling import Relabeling
from alertscore.core.promql.selector import selector_parts
from alertscore.core.promql.syntax import called_functions, same_expression, selectors
from alertscore.core.rules.templates import expand, value_limits
from alertscore.core.times import MINUTE, Millis

_RANGE_FUNCTIONS = frozenset({"start", "end", "range", "step"})


class GrafanaState(Struct, frozen=True, kw_only=True):
    """What a Grafana-managed rule remembers from one evaluation to the next, as PromQL."""

    present: str  # its series, breaching or not
    queries: tuple[str, ...]  # if any returns nothing, the rule has no data
    holds: str | None = None  # with a recovery threshold: the series that have not recovered
    no_data: Literal["NoData", "Alerting", "OK", "KeepLast"] = "NoData"
    missing_evaluations: int = 2  # after so many, a series that has gone resolves
    paired: tuple[tuple[str, str], ...] = ()  # operands that are taken to have the same labels


class Rule(Struct, frozen=True, kw_only=True):
    name: str
    expr: str
    hold: Millis = 0  # `for`, which Python has taken
    keep_firing_for: Millis = 0
    labels: Labels = {}  # the group's, overlaid with the rule's
    annotations: Labels = {}
    interval: Millis = MINUTE
    limit: int = 0
    query_offset: Millis = 0
    eval_offset: Millis = 0  # vmalert's: how far past each multiple of the interval it runs
    exports_labels: bool = False  # vmalert keeps a label that the rule overrides, as exported_NAME
    external_labels: Labels = {}  # the server's, for templates
    records: bool = False
    grafana: GrafanaState | None = None  # then `expr` is a translation of its queries
    problem: str | None = None  # why it cannot be replayed, as reading it showed
    # The group's settings that its file leaves to the server. Until then they hold the defaults.
    inherits: frozenset[str] = frozenset()

    def __eq__(self, other: object) -> bool:
        """Two rules are equal if their settings are, whether written out or inherited."""
        return isinstance(other, Rule) and self._settings() == other._settings()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def _settings(self) -> tuple[object, ...]:
        return astuple(replace(self, inherits=frozenset()))

    def annotation(self, name: str) -> str | None:
        """An annotation meant for alertscore, with or without the prefix `alertscore_`."""
        return self.annotations.get(f"alertscore_{name}") or self.annotations.get(name)

    @property
    def fixed_labels(self) -> Labels:
        """Its labels without those from templates, which may have any value."""
        return {name: value for name, value in self.labels.items() if "{{" not in value}

    @property
    def value_limits(self) -> list[float]:
        """The numbers that its label templates compare `$value` with."""
        return sorted({limit for text in self.labels.values() for limit in value_limits(text)})

    @property
    def reads_own_alerts(self) -> bool:
        """Whether its expression selects the ALERTS series that it writes itself."""
        if "ALERTS" not in self.expr:
            return False
        for selector in selectors(self.expr) or ["ALERTS"]:
            metric, matchers = selector_parts(selector)
            for name in ("ALERTS", "ALERTS_FOR_STATE"):
                written = {**self.fixed_labels, "__name__": name, "alertname": self.name}
                accepts = all(m.accepts(written[m.name]) for m in matchers if m.name in written)
                if accepts and metric in ("", name):
                    return True
        return False

    def alert_labels(self, series: Labels, value: float = 0) -> dict[str, str]:
        """The labels of this rule's alert for one series, less `alertname`."""
        rule_labels = {
            name: expand(
                text, series, self.external_labels, value, "[no value]" if self.grafana else ""
            )
            for name, text in self.labels.items()
        }
        labels = {**series, **rule_labels}
        if self.exports_labels:
            for name, given in (rule_labels | {"alertname": self.name}).items():
                if given and series.get(name, given) != given:
                    labels[f"exported_{name}"] = series[name]
        return {
            name: text
            for name, text in labels.items()
            if text and name not in ("__name__", "alertname")
        }

    def is_like(self, other: "Rule") -> bool:
        """Whether two rules are equal but for annotations, spacing, and what the server decides."""
        if self.name != other.name:
            return False
        ignored = {"expr", "annotations", "external_labels", "exports_labels"}
        ignored |= self.inherits | other.inherits
        alike = replace(other, **{name: getattr(self, name) for name in ignored})
        return alike == self and same_expression(self.expr, other.expr)

    def check(self) -> None:
        """Raise if the rule cannot be replayed, as when a range query would give other results."""
        if self.problem:
            raise InputError(self.problem)
        for word in called_functions(self.expr):
            if word.lower() in _RANGE_FUNCTIONS:
                raise InputError(
                    f"{word}() cannot be replayed, since it depends on the range of the query; "
                    "a rule is evaluated at a single time, so write the rule without it"
                )
            if reads_whole_range(word):
                raise InputError(
                    f"{word}() sees one point in a rule, but the whole range in a replay; "
                    "use a function with a window, such as max_over_time"
                )
        for name, text in self.labels.items():
            try:
                expand(text, {})
            except InputError as error:
                raise InputError(f"label {name}: {error}") from None


def offset_of_delay(eval_delay: Millis) -> Millis:
    """The query offset that makes alerts as late as vmalert's `eval_delay` does.

    It is in whole minutes, since vmalert rounds the time that it queries down to its interval.
    """
    return eval_delay // MINUTE * MINUTE


def by_name(rules: Sequence[Rule], records: bool = False) -> dict[str, list[Rule]]:
    """Group the alerting rules, or else the recording ones, by name."""
    named: dict[str, list[Rule]] = {}
    for rule in rules:
        if rule.records == records:
            named.setdefault(rule.name, []).append(rule)
    return named


class Destination(Struct, frozen=True):
    """One entry of Prometheus's `alertmanagers`."""

    targets: tuple[str, ...]  # as host:port; none if they are discovered
    relabelings: tuple[Relabeling, ...]  # its own, which follow the global ones


class Ruler(Struct, frozen=True, kw_only=True):
    """The global settings of the program that evaluates rules: Prometheus or vmalert."""

    interval: Millis = MINUTE
    query_offset: Millis = 0
    external_labels: Labels = {}
    relabelings: tuple[Relabeling, ...] = ()
    destinations: tuple[Destination, ...] = ()
    is_vmalert: bool = False
    is_known: bool = False  # the server showed its config, so the above are not mere defaults

    def running(self, rule: Rule) -> Rule:
        """The rule as this ruler runs it, with what its file leaves open filled in."""
        return replace(
            rule,
            **{name: getattr(self, name) for name in rule.inherits},
            exports_labels=rule.exports_labels or self.is_vmalert,
            external_labels=self.external_labels,
            inherits=frozenset(),
        )


def selectors_of(rules: Iterable[Rule]) -> list[str]:
    """The selectors that these rules read, each once. A rule that does not parse has none."""
    return list(dict.fromkeys(each for rule in rules for each in selectors(rule.expr) or ()))


def label_names(rules: Iterable[Rule]) -> set[str]:
    """The names of the labels that these rules set on their alerts."""
    return {name for rule in rules for name in rule.labels}


def distinguishing_labels(namesakes: Sequence[Rule]) -> list[str]:
    """The names of the labels that differ between rules of one name, such as `severity`."""
    names = sorted(label_names(namesakes))
    return [name for name in names if len({rule.labels.get(name) for rule in namesakes}) > 1]
