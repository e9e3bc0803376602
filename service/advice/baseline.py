"""Today's rules as the replay found them, and what any change to them must keep."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress, groupby

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import ints
from alertscore.core.drills.results import DrillResults
from alertscore.core.errors import InputError
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.overlap import meets
from alertscore.core.firing.states import combine
from alertscore.core.gate.catches import catches_of
from alertscore.core.inference.flap_groups import FlapGroups
from alertscore.core.promql.selector import Matcher, format_selector, selector_parts
from alertscore.core.promql.syntax import selectors
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import HOUR, format_time
from alertscore.core.workloads import lasting_series
from alertscore.service.advice.result import EarlierEdit, PossibleOutage, Proposal
from alertscore.service.errors import noting
from alertscore.service.progress import Progress
from alertscore.service.replay import coverage
from alertscore.service.replay.drill_segment import drill_both
from alertscore.service.replay.engine import Engine, prepare
from alertscore.service.replay.expired_incidents import incidents_except
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.result import Replay
from alertscore.service.replay.rule_expectations import expectations_of
from alertscore.service.replay.run import Run
from alertscore.service.search.protection import Protection, protected_alerts
from alertscore.service.search.signal import FetchedSignal


class Baseline(Struct, frozen=True, dict=True):
    run: Run
    rules: Sequence[Rule]
    replay: Replay
    uncaught: Sequence[Incident]
    loosenings: Sequence[EarlierEdit] = ()
    signals: Mapping[int, FetchedSignal] = {}  # those that were read ahead, by the id of the rule

    @classmethod
    def of(cls, rules: Sequence[Rule], run: Run, progress: Progress) -> "Baseline":
        engine = run.require_engine("advice")
        replay = run_replay(ReplayRequest.unchanged(rules), run, progress)
        if not any(rule.candidate.in_range for rule in replay.rules):
            _require_history(engine)
        if not any(rule.candidate.in_range or rule.finding for rule in replay.rules):
            raise InputError(f"no rule can be replayed: {replay.rules[0].message}")
        return cls(run, rules, replay, replay.uncaught)

    def uncaught_after(self, patch: Sequence[Proposal]) -> list[Incident]:
        """The incidents that nothing would catch even with these changes."""
        caught = set()
        for rule in (rule for proposal in patch for rule in proposal.new):
            judgement = self._expectations(rule).judge(self.alerts_of(rule), self.window)
            caught |= {catch.incident.id for catch in catches_of(judgement, self.window)}
        return [incident for incident in self.uncaught if incident.id not in caught]

    def alerts_of(self, rule: Rule, window: Window | None = None) -> AlertTable:
        """Return the alerts that a rule would have raised in the history, or in a part of it."""
        prepared = prepare(self.engine, rule, self.recordings)
        return self.engine.fire(prepared, window or self.window).alerts

    def selectors_with(self, matcher: Matcher, expr: str) -> tuple[str, ...]:
        """Return the selectors of an expression that still find a series with `matcher` added."""

        def finds(selector: str) -> bool:
            metric, matchers = selector_parts(selector)
            if any(recording.name == metric for recording in self.recordings):
                return True  # it may have no history, and the replay will tell
            narrower = format_selector([*matchers, matcher], metric)
            return bool(self.engine.history.series(narrower, self.window.start, self.window.end))

        return tuple(filter(finds, selectors(expr) or ()))

    def _expectations(self, rule: Rule) -> Expectations:
        if protections := self.protections.get(rule.name):
            return protections[0].replayed.expectations
        return expectations_of(self.run.scorer_until(self.window.end), rule.name, [rule])

    @property
    def engine(self) -> Engine:
        return self.run.require_engine("advice")

    @property
    def window(self) -> Window:
        return self.replay.window

    @cached_property
    def drilled(self) -> DrillResults | None:
        """What the rules do in the drills, or None if those cannot be run."""
        request = ReplayRequest.unchanged(self.rules)
        return drill_both(request, self.run, [], self.replay.rules, lambda _: None).before

    @cached_property
    def recordings(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.records]

    @cached_property
    def metrics(self) -> frozenset[str]:
        """The names of all metrics in the history."""
        return frozenset(self.engine.history.names("__name__", None, self.window.start))

    @cached_property
    def protections(self) -> dict[str, list[Protection]]:
        """What a change must preserve, for each rule that could be replayed, by name."""
        return {
            side.name: [
                Protection(
                    self.run,
                    rule,
                    self.rules,
                    side.in_range,
                    self.uncaught,
                    self.signals.get(id(rule)),
                )
                for rule in side.rules
            ]
            for side in (replay.candidate for replay in self.replay.rules)
            if side.in_range
        }

    @cached_property
    def expired(self) -> list[Incident]:
        """The incidents on record that neither the history nor a snapshot holds."""
        sides = [rule.candidate for rule in self.replay.rules]
        judged = {key for side in sides for key in side.outcome.judged}
        others = incidents_except(judged, Window(0, self.run.scorer.at, closed=True), self.run)
        starts = ints([incident.start for incident in others])
        return list(compress(others, ~self.window.holds(starts)))

    def count_other_firings(self, switched_off: Collection[str]) -> int:
        """How many firings of the rules that stay are neither noise nor part of an incident."""
        staying = (each for each in self._measurable() if each.rule.name not in switched_off)
        count = 0
        # Two rules can raise the same alert, as when a folder holds a backup of a file.
        for name, group in groupby(staying, key=lambda each: each.rule.name):
            namesakes = list(group)
            real = combine(name, [each.real for each in namesakes])
            count += len(protected_alerts(namesakes)) - len(real)
        return count

    def possible_outages(self) -> list[PossibleOutage]:
        """The firings that stand out from their series' habits, the longest first."""
        outages = []
        for protection in self._measurable():
            alerts = protection.alerts
            series = lasting_series(alerts.label_sets.labels)[alerts.series]
            habitual = set(series[~protection.is_protected].tolist())
            is_unknown = protection.is_protected & ~meets(alerts, protection.real)
            standing_out = alerts.take(is_unknown & np.isin(series, list(habitual)))
            if not len(standing_out):
                continue
            ends = np.minimum(standing_out.end, self.window.end)
            groups = FlapGroups.of(standing_out, ends, protection.rule.hold)
            for row in np.unique(groups.first).tolist():
                start, end = int(groups.start[row]), int(groups.end[row])
                if start > self.window.start + HOUR:
                    labels, onset = standing_out.labels(row), start - protection.rule.hold
                    outages.append(PossibleOutage(alerts.rule, labels, onset, end))
        # Several series of one host often stand out together.
        distinct = {(outage.rule, outage.start, outage.end): outage for outage in outages}
        return sorted(distinct.values(), key=lambda outage: outage.start - outage.end)

    def _measurable(self) -> Iterator[Protection]:
        """Yield the protections of the rules whose values could be read.

        The remedies have already noted why the others could not be read.
        """
        for protections in self.protections.values():
            for protection in protections:
                with noting(lambda _: None):
                    if len(protection.is_protected):
                        yield protection


def _require_history(engine: Engine) -> None:
    """Raise if the server scraped only at other times, since every rule would then seem dead."""
    if coverage.covered(engine) is None and engine.history.names("__name__", "up", 0):
        start, end = format_time(engine.window.start), format_time(engine.window.end)
        raise InputError(f"there are no samples from {start} to {end}; check --start and --end")
