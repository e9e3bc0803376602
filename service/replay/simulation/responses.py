"""What one rule does when some series change, beyond what it does on the calm stretch anyway."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.drills import heuristics
from alertscore.core.drills.effects import FallsDue
from alertscore.core.drills.failures import Drill
from alertscore.core.errors import InputError
from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.selector import Matcher
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import Millis
from alertscore.service.errors import SourceError
from alertscore.service.replay.engine import unjudged_by
from alertscore.service.replay.simulation.batches import DrillHistory, Scenario
from alertscore.service.replay.simulation.calm_stretch import CalmStretch
from alertscore.service.replay.simulation.rule_inputs import Changed, RuleReader

TimedDrill = tuple[Drill, Millis]  # a drill, and its onset


class Response(Struct, frozen=True):
    """What one rule did in one scenario."""

    rule: Rule
    scenario: Scenario
    noticing: AlertTable  # the alerts that are due to the changes
    standing: AlertTable  # those that fire before them and all through them
    is_masked: bool  # it fires after the onset, but would without the failure too

    @property
    def first(self) -> tuple[Millis, Labels]:
        """Its first alert's time from the onset, and its labels."""
        row = int(self.noticing.start.argmin())
        return int(self.noticing.start[row]) - self.scenario.onset, self.noticing.labels(row)


class NoResponse(Struct, frozen=True):
    """A rule that could not be run in one scenario."""

    rule: Rule
    problem: Unjudged

    @property
    def is_own_fault(self) -> bool:
        """Whether the real rule would fail too, so that it is known to fire nothing."""
        return self.problem.obstacle == "fails"


class ResponseCache(Struct, frozen=True):
    """What each version of a rule has done so far, in any rule set."""

    alerts: dict[object, AlertTable | InputError | SourceError] = {}  # in scenarios
    # None where a drill changes nothing that the rule reads.
    in_drills: dict[str, dict[TimedDrill, Response | NoResponse | None]] = {}


class Responder(Struct, frozen=True):
    """Runs single rules of one rule set in scenarios. Results are cached across rule sets."""

    reader: RuleReader
    history: DrillHistory
    stretch: CalmStretch
    cache: ResponseCache

    def in_drills(
        self,
        rule: Rule,
        timed_drills: Sequence[TimedDrill],
        alerts: Sequence[Sequence[AlertTable]] = (),
    ) -> list[Response | NoResponse | None]:
        """Run a rule in each drill, or give None where that changes nothing which it reads.

        A rule that reads ALERTS needs the other rules' `alerts` in each drill.
        """
        version = repr((rule, *self.reader.inputs(rule).recordings))
        known = {} if alerts else self.cache.in_drills.setdefault(version, {})
        scenarios = {}
        for timed_drill, of_others in zip(timed_drills, alerts or repeat(()), strict=False):
            drill, onset = timed_drill
            if timed_drill in known:
                continue
            if (changed := self.reader.changed(rule, drill)) or of_others:
                scope = self.reader.scope(rule, changed)
                scenario = self.scenario(rule, changed, scope, onset, drill.duration, of_others)
                scenarios[timed_drill] = scenario if drill.has_run_up else scenario.from_onset
            else:
                known[timed_drill] = None
        known.update(zip(scenarios, self.responses(rule, list(scenarios.values())), strict=True))
        return [known[timed_drill] for timed_drill in timed_drills]

    def scenario(
        self,
        rule: Rule,
        changed: Changed,
        scope: Sequence[Matcher],
        onset: Millis,
        duration: Millis = 0,
        alerts: Sequence[AlertTable] = (),
    ) -> Scenario:
        """Build a scenario that lasts long enough for the rule to fire.

        The changes take `duration` from the onset to be complete.
        """
        settling = rule.hold + rule.query_offset + heuristics.SPARE_EVALUATIONS * rule.interval
        length = duration + min(self.reader.inputs(rule).back, heuristics.LONGEST_RANGE) + settling
        length += self.stretch.lookback  # the next scrape may be that long in coming
        length += max((int(table.start.max()) - onset for table in alerts), default=0)
        # A deadline is set on the whole series, so a run before the onset would fire already.
        is_deadline = any(isinstance(change.effect, FallsDue) for change in changed.values())
        window = Window(onset - (0 if is_deadline else settling), onset + length, closed=True)
        return Scenario(window=window, scope=scope, onset=onset, changed=changed, alerts=alerts)

    def responses(self, rule: Rule, scenarios: Sequence[Scenario]) -> list[Response | NoResponse]:
        """Run a rule in each scenario, and where it fires, on the unchanged stretch too."""
        unchanged = [replace(scenario, changed={}, alerts=()) for scenario in scenarios]
        # For a small batch, running every unchanged scenario now is cheaper than a second query.
        ahead = unchanged if self.history.is_small(rule, self.reader, scenarios) else []
        outcomes = self.alerts(rule, [*scenarios, *ahead])[: len(scenarios)]
        to_compare = {
            number: unchanged[number]
            for number, (scenario, alerts) in enumerate(zip(scenarios, outcomes, strict=True))
            if isinstance(alerts, AlertTable) and (alerts.start >= scenario.onset).any()
        }
        calm = dict(zip(to_compare, self.alerts(rule, list(to_compare.values())), strict=True))
        return [
            _response(rule, scenario, alerts, calm.get(number))
            for number, (scenario, alerts) in enumerate(zip(scenarios, outcomes, strict=True))
        ]

    def alerts(
        self, rule: Rule, scenarios: Sequence[Scenario]
    ) -> list[AlertTable | InputError | SourceError]:
        """All of a rule's alerts in each scenario, or why it could not be run there."""
        if not scenarios:
            return []
        rules = (rule, *self.reader.inputs(rule).recordings)
        version = repr([replace(rule, annotations={}) for rule in rules])
        keys = [(version, _identity(scenario)) for scenario in scenarios]
        new = {k: s for k, s in zip(keys, scenarios, strict=True) if k not in self.cache.alerts}
        fired = self.history.fire(rule, self.reader, list(new.values()))
        self.cache.alerts.update(zip(new, fired, strict=True))
        return [self.cache.alerts[key] for key in keys]


def _identity(scenario: Scenario) -> object:
    """A cache key made of everything in a scenario that decides what fires."""
    effects = frozenset((key, change.effect) for key, change in scenario.changed.items())
    alerts = tuple(
        (table.rule, label_key(table.labels(row)), int(table.start[row]), int(table.end[row]))
        for table in scenario.alerts
        for row in range(len(table))
    )
    return scenario.window, scenario.onset, tuple(scenario.scope), effects, alerts


def _response(
    rule: Rule,
    scenario: Scenario,
    alerts: AlertTable | Exception,
    calm: AlertTable | Exception | None,
) -> Response | NoResponse:
    if isinstance(alerts, Exception):
        return NoResponse(rule, unjudged_by(alerts))
    if isinstance(calm, Exception):
        return NoResponse(rule, unjudged_by(calm))
    is_new = alerts.start >= scenario.onset
    noticing = alerts.take(is_new)
    if calm is not None:
        noticing = _beyond(noticing, calm, scenario.window)
    standing = alerts.take(~is_new & (alerts.end == OPEN))
    return Response(rule, scenario, noticing, standing, bool(is_new.any()) and not len(noticing))


def _beyond(alerts: AlertTable, calm: AlertTable, window: Window) -> AlertTable:
    """The alerts that the unchanged stretch does not raise too."""
    if not len(calm):
        return alerts
    calm_spans: dict[object, list[tuple[int, int]]] = {}
    for row in range(len(calm)):
        span = int(calm.start[row]), min(int(calm.end[row]), window.end)
        calm_spans.setdefault(label_key(calm.labels(row)), []).append(span)

    def is_calm_too(row: int) -> bool:
        start, end = int(alerts.start[row]), min(int(alerts.end[row]), window.end)
        slack = heuristics.OUTLASTS_CALM
        spans = calm_spans.get(label_key(alerts.labels(row)), ())
        return any(first <= start + slack and end <= last + slack for first, last in spans)

    return alerts.take(~np.array([is_calm_too(row) for row in range(len(alerts))]))
