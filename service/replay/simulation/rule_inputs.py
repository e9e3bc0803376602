"""Which of a drill's series a rule reads, directly or through recording rules."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from alertscore.core.drills import heuristics
from alertscore.core.drills.failures import Drill, SeriesChange
from alertscore.core.errors import InputError
from alertscore.core.labels import LabelKey, label_key
from alertscore.core.promql.reach import Reading, is_partitioned_by, readings
from alertscore.core.promql.selector import Matcher, satisfies
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.times import Millis
from alertscore.service.replay.simulation.calm_stretch import CalmStretch

Changed = Mapping[LabelKey, SeriesChange]
_NOTHING: Changed = {}


class Inputs(Struct, frozen=True):
    """All that one rule reads."""

    raw: Sequence[Reading]
    recordings: Sequence[Rule]
    reads_alerts: bool
    back: Millis  # the longest that a sample goes on affecting it, by its ranges


class RuleReader:
    """Works out which series a rule reads, through one rule set's recording rules."""

    def __init__(self, rules: Sequence[Rule], stretch: CalmStretch) -> None:
        self._stretch = stretch
        self.recordings = by_name(rules, records=True)
        # Keyed by `id(rule)`. The rule is stored too, so that its id cannot be reused.
        self._inputs: dict[int, tuple[Rule, Inputs]] = {}

    def definitions(self, reading: Reading) -> list[Rule]:
        """The recording rules that write what a selector reads."""
        if reading.metric is None:
            return []
        return [
            rule
            for rule in self.recordings.get(reading.metric, ())
            if all(m.accepts(rule.labels[m.name]) for m in reading.others if m.name in rule.labels)
        ]

    def inputs(self, rule: Rule, through: tuple[str, ...] = ()) -> Inputs:
        if id(rule) in self._inputs:
            return self._inputs[id(rule)][1]
        if rule.records and through.count(rule.name) > 1:
            raise InputError(f"the recording rule {rule.name} reads itself")
        raw: dict[str, Reading] = {}
        recordings: dict[int, Rule] = {}
        reads_alerts, back = False, 0
        for reading in readings_of(rule):
            if is_of_alerts(reading):
                reads_alerts = True
            elif reading.metric not in self.recordings:
                raw[reading.selector] = reading
            back = max(back, reading.back)
            for definition in self.definitions(reading):
                inner = self.inputs(definition, (*through, rule.name))
                raw |= {reading.selector: reading for reading in inner.raw}
                recordings |= {id(each): each for each in (definition, *inner.recordings)}
                back = max(back, reading.back + inner.back + definition.interval)
        inputs = Inputs(list(raw.values()), list(recordings.values()), reads_alerts, back)
        self._inputs[id(rule)] = rule, inputs
        return inputs

    def problem(self, rule: Rule) -> str | None:
        """Why a rule cannot be run in any drill."""
        try:
            rule.check()
            for reading in self.inputs(rule).raw:
                self._stretch.require_whole(reading)
        except InputError as error:
            return str(error)
        return None

    def partitions(self, rule: Rule, label: str) -> bool:
        """Whether a rule's alerts for some value of a label depend only on series that have it."""
        inputs = self.inputs(rule)
        if rule.grafana or rule.limit or inputs.reads_alerts:
            return False
        return all(_keeps_apart(each, label) for each in (rule, *inputs.recordings))

    def changed(self, rule: Rule, drill: Drill) -> Changed:
        """The series that the rule reads and the drill changes."""
        return {
            key: change
            for reading in self.inputs(rule).raw
            for key, change in changed_by(drill, reading, self._stretch).items()
        }

    def scope(self, rule: Rule, changed: Changed) -> list[Matcher]:
        """Matchers that limit a drill to the series which the affected alerts depend on.

        If that leaves too many, only those that go with the first changed series are kept.
        """
        inputs = self.inputs(rule)
        if not changed:
            return []
        first, *others = changed
        usable = [Matcher(name, value) for name, value in first if self.partitions(rule, name)]
        shared = set(first).intersection(*others)
        scope = [matcher for matcher in usable if (matcher.name, matcher.value) in shared]
        size = sum(len(self._stretch.index(reading).matching(scope)) for reading in inputs.raw)
        return scope if size <= heuristics.MOST_SERIES else usable


def _keeps_apart(rule: Rule, label: str) -> bool:
    return is_partitioned_by(rule.expr, label) and not (rule.records and label in rule.labels)


def changed_by(drill: Drill, reading: Reading, stretch: CalmStretch) -> Changed:
    """The series that a selector finds and a drill changes or creates."""
    if not drill.may_change(reading.metric):
        return _NOTHING  # as for nearly all pairs, of which a large cluster has too many to cache
    key = drill, reading.selector
    if key not in stretch.changed:
        changed: dict[LabelKey, SeriesChange] = {}
        for change in (each for each in drill.changes if may_change(each, reading)):
            matching = stretch.index(reading).keys(change.matchers)
            if not matching and _creates(change, reading):
                matching = [label_key({n: value for n, value in change.created.items() if value})]
            for series in matching:
                changed.setdefault(series, change)
        stretch.changed[key] = changed or _NOTHING
    return stretch.changed[key]


def is_changed_by(drill: Drill, reading: Reading, stretch: CalmStretch) -> bool:
    """Whether `changed_by` finds anything. It keeps nothing, since most drills are never run."""
    return drill.may_change(reading.metric) and any(
        stretch.index(reading).rows(change.matchers) or _creates(change, reading)
        for change in drill.changes
        if may_change(change, reading)
    )


def _creates(change: SeriesChange, reading: Reading) -> bool:
    return change.creates and satisfies(change.created, reading.others)


def may_change(change: SeriesChange, reading: Reading) -> bool:
    """Whether a change is on a metric that a selector may read."""
    on_name = [matcher for matcher in change.matchers if matcher.name == "__name__"]
    if reading.metric is not None:
        return all(matcher.accepts(reading.metric) for matcher in on_name)
    return "__name__" not in change.created or reading.reads(change.created["__name__"])


def is_of_alerts(reading: Reading) -> bool:
    return (reading.metric or "").startswith("ALERTS")


def readings_of(rule: Rule) -> list[Reading]:
    """The selectors of a rule's own queries. Their ranges leave out the server's lookback."""
    exprs = [rule.expr, *(rule.grafana.queries if rule.grafana else ())]
    return [reading for expr in exprs for reading in _readings(expr)]


def _readings(expr: str) -> Sequence[Reading]:
    read = readings(expr, 0)
    if read is None:
        raise InputError("its expression is not valid PromQL, or uses @")
    return read
