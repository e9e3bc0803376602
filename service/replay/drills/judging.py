"""One drill on one rule set: what fires for it, who is told, and otherwise why not."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from alertscore.core.attribution.expressions import dead_selectors
from alertscore.core.drills import heuristics
from alertscore.core.drills.effects import Ends
from alertscore.core.drills.failures import Drill, SeriesChange
from alertscore.core.drills.results import Cause, DrillResult, Hours
from alertscore.core.drills.telling import telling
from alertscore.core.errors import InputError
from alertscore.core.labels import label_key
from alertscore.core.promql.reach import readings
from alertscore.core.rules.heartbeats import is_heartbeat
from alertscore.core.rules.routing import Paging, satisfies
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.scoring.windows import Window
from alertscore.core.times import DAY, WEEK, Millis
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.replay.drills.firing import DrillHistory, Scenario, without_changes
from alertscore.service.replay.drills.reading import Changed, RuleReader, may_edit
from alertscore.service.replay.drills.stretch import CalmStretch

_READS_WEEKDAY = re.compile(r"\bday_of_week\s*\(|%\s*604800")
_READS_HOUR = re.compile(r"\bhour\s*\(|\btime\s*\(\s*\)[^%]{0,20}%")

Remembered = dict[object, AlertTable]


@dataclass(frozen=True, slots=True)
class Response:
    """What one rule did in one drill."""

    rule: Rule
    changed: Changed
    noticing: AlertTable  # the alerts that are due to the drill
    standing: AlertTable  # those that fire before it and all through it
    was_firing: bool  # for the drill's series, before it began
    clock_period: Millis  # after which the hours that it reads come again, or 0


@dataclass
class DrillJudge:
    rules: Sequence[Rule]
    unheard: Collection[str]  # rules that notice nothing, though they may inhibit
    reader: RuleReader
    history: DrillHistory
    stretch: CalmStretch
    paging: Paging
    remembered: Remembered
    unjudged: dict[str, str] = field(default_factory=dict)  # by rule, the first reason

    def results(self, drill: Drill) -> tuple[DrillResult, DrillResult | None]:
        """The result at an ordinary hour, and at the worst if nobody would be told then."""
        onset = self.stretch.window.end + 1
        responses, failed = self._responses(drill, onset, whole_period=True)
        gap = _longest_gap(responses)
        if any(response.clock_period for response in responses):
            onset = gap.end if gap else onset
            responses, failed = self._responses(drill, onset)
        usual, muted = self._result(drill, responses, failed, onset)
        if gap and usual.cause is None:
            begins = gap.start + 1 - drill.duration
            worst, _ = self._result(drill, *self._responses(drill, begins), begins)
            if worst.cause:
                concerned = [each.rule.name for each in responses if each.clock_period]
                return usual, replace(worst, cause="hours", concerned=concerned, hours=gap)
        if muted:
            concerned = list(usual.rules)
            return usual, replace(
                usual, receivers=[], cause="muted", concerned=concerned, hours=muted
            )
        return usual, None

    @cached_property
    def _readable(self) -> list[Rule]:
        """The rules that can be run. Those that read ALERTS come last, since they need the rest."""
        readable = []
        for rule in self.rules:
            try:
                rule.check()
                for reading in self.reader.inputs(rule).raw:
                    self.stretch.require_whole(reading)
                readable.append(rule)
            except InputError as error:
                self.unjudged.setdefault(rule.name, str(error))
        return sorted(readable, key=lambda rule: self.reader.inputs(rule).reads_alerts)

    @cached_property
    def _unreadable(self) -> list[Rule]:
        readable = set(map(id, self._readable))
        return [rule for rule in self.rules if id(rule) not in readable]

    def _reads(self, rule: Rule, drill: Drill) -> bool:
        """False also where that cannot be told, or such a rule would make every drill unknown."""
        try:
            return bool(self.reader.changed(rule, drill))
        except InputError:
            return False

    @cached_property
    def _standing(self) -> list[AlertTable]:
        """The alerts that fire all through the calm stretch, and so may inhibit a drill's."""
        if not (self.paging.routing and self.paging.routing.inhibitions):
            return []
        onset = self.stretch.window.end + 1
        trial = Scenario(reader=self.reader, scope=[], onset=onset, changed={})
        tables = []
        for rule in self._readable:
            settling = rule.hold + rule.query_offset + heuristics.SPARE_EVALUATIONS * rule.interval
            window = Window(onset - settling, onset + heuristics.CALM_LENGTH, closed=True)
            try:
                if self.reader.inputs(rule).reads_alerts or not self.stretch.has_result(rule.expr):
                    continue
                alerts = self._fired(rule, window, trial)
            except UnreachableError:
                raise
            except (InputError, SourceError):
                continue  # it is named if a drill needs it
            tables.append(alerts.take((alerts.start < onset) & (alerts.end == OPEN)))
        return tables

    def _responses(
        self, drill: Drill, onset: Millis, whole_period: bool = False
    ) -> tuple[list[Response], list[str]]:
        """Of the rules that read what the drill changes; and the names of those that failed."""
        responses: list[Response] = []
        failed = [rule.name for rule in self._unreadable if self._reads(rule, drill)]
        for rule in self._readable:
            changed = self.reader.changed(rule, drill)
            fired = [response.noticing for response in responses if len(response.noticing)]
            others = fired if self.reader.inputs(rule).reads_alerts else []
            if not (changed or others):
                continue
            scope = self.reader.scope(rule, changed)
            trial = Scenario(
                reader=self.reader, scope=scope, onset=onset, changed=changed, alerts=others
            )
            try:
                responses.append(self._response(rule, drill, trial, whole_period))
            except UnreachableError:
                raise
            except (InputError, SourceError) as error:
                self.unjudged.setdefault(rule.name, str(error))
                failed.append(rule.name)
        return responses, failed

    def _response(self, rule: Rule, drill: Drill, trial: Scenario, whole_period: bool) -> Response:
        inputs = self.reader.inputs(rule)
        texts = " ".join(each.expr for each in (rule, *inputs.recordings))
        period = WEEK if _READS_WEEKDAY.search(texts) else DAY if _READS_HOUR.search(texts) else 0
        settling = rule.hold + rule.query_offset + heuristics.SPARE_EVALUATIONS * rule.interval
        length = drill.duration + min(inputs.back, heuristics.LONGEST_RANGE) + settling
        length += self.stretch.lookback  # the next scrape may be that long in coming
        length += max((int(each.start.max()) - trial.onset for each in trial.alerts), default=0)
        if whole_period:
            length += 2 * period
        window = Window(trial.onset - settling, trial.onset + length, closed=True)

        alerts = self._fired(rule, window, trial)
        is_new = alerts.start >= trial.onset
        noticing = alerts.take(is_new)
        if len(noticing):
            noticing = _beyond(noticing, self._fired(rule, window, without_changes(trial)), window)
        standing = alerts.take(~is_new & (alerts.end == OPEN))
        was_firing = bool(trial.scope) and bool(len(standing))
        return Response(rule, trial.changed, noticing, standing, was_firing, period)

    def _fired(self, rule: Rule, window: Window, trial: Scenario) -> AlertTable:
        if trial.alerts:
            return self.history.fire(rule, window, trial)
        rules = repr(
            [replace(r, annotations={}) for r in (rule, *self.reader.inputs(rule).recordings)]
        )
        effects = frozenset((key, edit.effect) for key, edit in trial.changed.items())
        key = rules, window.start, window.end, tuple(trial.scope), effects
        if key not in self.remembered:
            self.remembered[key] = self.history.fire(rule, window, trial)
        return self.remembered[key]

    def _result(
        self, drill: Drill, responses: Sequence[Response], failed: Sequence[str], onset: Millis
    ) -> tuple[DrillResult, Hours | None]:
        """The result, and the hours at which the routes would keep it from everyone."""
        is_heard = {
            each.rule.name: each.rule.name not in self.unheard and not is_heartbeat(each.rule)
            for each in responses
        }
        heard = [each for each in responses if is_heard[each.rule.name]]
        noticing = [each.noticing for each in heard if len(each.noticing)]
        # The quickest first, since those are the rules about outages.
        blinded = sorted((e.rule for e in heard if self._is_blinded(e)), key=lambda rule: rule.hold)
        result = DrillResult(
            drill=drill,
            receivers=[] if self.paging.routing else None,
            blind=list(dict.fromkeys(rule.name for rule in blinded)),
            unjudged=sorted(set(failed)),
        )
        if not noticing:
            cause, concerned = self._why_unnoticed(drill, heard, result.blind)
            return (result if failed else replace(result, cause=cause, concerned=concerned)), None

        noticing.sort(key=lambda alerts: int(alerts.start.min()))
        rules = list(dict.fromkeys(alerts.rule for alerts in noticing))
        firsts = [(int(t.start.min()) - onset, t.labels(int(t.start.argmin()))) for t in noticing]
        result = replace(result, rules=rules, after=firsts[0][0], firsts=firsts)
        if not self.paging.routing:
            return result, None
        others = [r.noticing for r in responses if len(r.noticing) and not is_heard[r.rule.name]]
        standing = [each.standing for each in responses]
        standing += [alerts for alerts in self._standing if alerts.rule not in is_heard]
        others += [alerts for alerts in standing if len(alerts) and alerts.rule not in rules]
        told = telling(self.paging, noticing, others)
        concerned = rules if told.cause else []
        result = replace(result, receivers=told.receivers, cause=told.cause, concerned=concerned)
        return result, told.muted

    def _is_blinded(self, response: Response) -> bool:
        """Whether the rule needs a series that the drill takes away."""
        gone = [dict(k) for k, edit in response.changed.items() if isinstance(edit.effect, Ends)]

        def has_vanished(selector: str) -> bool:
            return any(
                reading.metric in self.reader.recordings
                or any(satisfies(labels, (*reading.names, *reading.others)) for labels in gone)
                for reading in readings(selector, 0) or ()
            )

        if not gone or len(response.noticing):
            return False
        return bool(dead_selectors(response.rule.expr, has_vanished, self.reader.recordings))

    def _why_unnoticed(
        self, drill: Drill, responses: Sequence[Response], blind: Sequence[str]
    ) -> tuple[Cause, list[str]]:
        seeing = [each for each in responses if each.rule.name not in blind]
        if firing := {each.rule.name for each in seeing if each.was_firing}:
            return "already_firing", sorted(firing)
        # The first change is the one that tells of the failure; the others only come with it.
        telltale = drill.edits[0]
        if reading := {each.rule.name for each in seeing if _is_on_metric(telltale, each.changed)}:
            return "threshold", sorted(reading)
        if not isinstance(telltale.effect, Ends):
            near = {
                rule.name
                for rule in self._readable
                if any(
                    each.metric and may_edit(telltale, each)
                    for each in self.reader.inputs(rule).raw
                )
            }
            if near - set(blind):
                return "selector", sorted(near - set(blind))
        if seeing and not blind:
            return "threshold", sorted({each.rule.name for each in seeing})
        return ("vanished", list(blind)) if blind else ("unread", [])


def _is_on_metric(edit: SeriesChange, changed: Changed) -> bool:
    """Whether one of the changed series is the edit's own, or of the one metric that it names."""
    metric = edit.created.get("__name__")
    return edit in changed.values() or any(("__name__", metric) in key for key in changed)


def _beyond(alerts: AlertTable, calm: AlertTable, window: Window) -> AlertTable:
    """The alerts that the unchanged stretch does not raise too."""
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


def _longest_gap(responses: Sequence[Response]) -> Hours | None:
    """The longest that no rule fires for a lasting failure, where some rule reads the clock."""
    tables = [response.noticing for response in responses if len(response.noticing)]
    periods = [response.clock_period for response in responses if len(response.noticing)]
    if not any(periods):
        return None
    firing = Spans.union(
        np.concatenate([table.start for table in tables]),
        np.concatenate([table.end for table in tables]),
    )
    gaps = firing.start[1:] - firing.end[:-1]
    if not len(gaps) or gaps.max() <= heuristics.UNWATCHED:
        return None
    longest = int(gaps.argmax())
    return Hours(int(firing.end[longest]), int(firing.start[longest + 1]), max(periods) == DAY)
