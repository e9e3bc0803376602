"""Drills on one rule set: what fires for each, who is told, and otherwise why not."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.drills import heuristics
from alertscore.core.drills.alerting_faults import heartbeat_receivers, may_inhibit
from alertscore.core.drills.effects import Ends
from alertscore.core.drills.failures import Drill, SeriesChange
from alertscore.core.drills.onsets import holds_habit, hours_of, onsets_in
from alertscore.core.drills.receivers import recipients_of
from alertscore.core.drills.results import Cause, DrillResult, Hours
from alertscore.core.errors import InputError
from alertscore.core.firing.overlap import MAX_DELAY
from alertscore.core.labels import Labels, agree, comparable
from alertscore.core.promql.reach import calendar_cycles, readings
from alertscore.core.promql.selector import SeriesIndex, satisfies
from alertscore.core.rules.dead_selectors import dead_selectors
from alertscore.core.rules.heartbeats import always_holds, is_heartbeat
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.severity import is_as_severe, severity_rank
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import Millis
from alertscore.service.errors import noting
from alertscore.service.progress import Progress
from alertscore.service.replay.simulation.responses import (
    NoResponse,
    Responder,
    Response,
    TimedDrill,
)
from alertscore.service.replay.simulation.rule_inputs import Changed, may_change

Responses = list[Response | NoResponse]  # of the rules that read what one drill changes


class DrillJudge(Struct, dict=True):
    rules: Sequence[Rule]  # as their ruler runs them
    excluded: Collection[str]  # rules whose alerts do not count, though they may inhibit
    responder: Responder
    paging: Paging
    unjudged: dict[str, Unjudged] = {}  # by rule, the first reason

    def results(
        self, drills: Sequence[Drill], progress: Progress = lambda _: None
    ) -> tuple[list[DrillResult], list[DrillResult]]:
        """Each drill's result at an ordinary hour, and those at other hours that are worse."""
        stretch = self.responder.stretch
        ordinary = [drill for drill in drills if not stretch.stops_alerting(drill)]
        timed_drills = [(drill, stretch.onset) for drill in ordinary]
        responses = dict(
            zip(ordinary, self._run(self._readable, timed_drills, progress), strict=True)
        )
        results, at_other_hours = [], []
        for drill in drills:
            if drill not in responses:
                results.append(self._by_heartbeat(drill))
                continue
            best, worse = self._at_every_hour(drill, responses[drill])
            result, muted = self._result(drill, best)
            results.append(result)
            if result.cause is None:
                at_other_hours += worse
            if muted:
                untold = replace(result, receivers=[], cause="muted", concerned=result.rules)
                at_other_hours.append(replace(untold, hours=muted))
        return results, at_other_hours

    @cached_property
    def _readable(self) -> list[Rule]:
        """The rules that can be run. Those that read ALERTS come last, since they need the rest."""
        reader, readable = self.responder.reader, []
        for rule in self.rules:
            if problem := reader.problem(rule):
                self.unjudged.setdefault(rule.name, Unjudged(problem))
            else:
                readable.append(rule)
        return sorted(readable, key=lambda rule: reader.inputs(rule).reads_alerts)

    @cached_property
    def _unreadable(self) -> list[Rule]:
        readable = set(map(id, self._readable))
        return [rule for rule in self.rules if id(rule) not in readable]

    @cached_property
    def _heartbeats(self) -> list[Rule]:
        """The heartbeats that do fire, since a rule may have the name of one by accident."""
        firing = []
        for rule in filter(is_heartbeat, self.rules):
            with noting(lambda _: None):  # one that cannot be run is not known to fire
                if always_holds(rule.expr) or self.responder.stretch.has_result(rule.expr):
                    firing.append(rule)
        return firing

    @cached_property
    def _uncounted(self) -> set[str]:
        return {*self.excluded, *(rule.name for rule in self._heartbeats)}

    def _reads_changed_series(self, rule: Rule, drill: Drill) -> bool:
        """Whether the rule reads a series that the drill changes.

        False if its expression cannot be analysed, since every drill would otherwise be unknown.
        """
        try:
            return bool(self.responder.reader.changed(rule, drill))
        except InputError:
            return False

    @cached_property
    def _standing(self) -> list[AlertTable]:
        """The alerts that fire all through the calm stretch, and so may inhibit a drill's."""
        paging, responder, tables = self.paging, self.responder, []
        for rule in self._readable if paging.routing else ():
            if responder.reader.inputs(rule).reads_alerts or not may_inhibit(rule, paging):
                continue
            with noting(lambda _: None):  # it is named if a drill needs it
                if responder.stretch.has_result(rule.expr):
                    onset, length = responder.stretch.onset, heuristics.CALM_LENGTH
                    calm = responder.scenario(rule, {}, [], onset, length)
                    (response,) = responder.responses(rule, [calm])
                    if isinstance(response, Response):
                        tables.append(response.standing)
        return tables

    def _run(
        self,
        rules: Sequence[Rule],
        timed_drills: Sequence[TimedDrill],
        progress: Progress = lambda _: None,
    ) -> list[Responses]:
        """The responses to each drill at its onset. One rule is run on all of them at once."""
        responder, reader = self.responder, self.responder.reader
        responses: list[Responses] = [[] for _ in timed_drills]
        for done, rule in enumerate(rules, 1):
            alerts = []
            if reader.inputs(rule).reads_alerts:
                alerts = [[each.noticing for each in _noticing(of_drill)] for of_drill in responses]
            answers = responder.in_drills(rule, timed_drills, alerts)
            for of_drill, response in zip(responses, answers, strict=True):
                if response:
                    of_drill.append(response)
                if isinstance(response, NoResponse) and not response.is_own_fault:
                    self.unjudged.setdefault(rule.name, response.problem)
            progress(done / len(rules))
        return responses

    def _heard(self, responses: Responses) -> list[Response]:
        """The responses that fire, earliest first, without heartbeats and excluded rules."""
        heard = [each for each in _noticing(responses) if each.rule.name not in self._uncounted]
        return sorted(heard, key=lambda response: response.first[0])

    def _at_every_hour(
        self, drill: Drill, responses: Responses
    ) -> tuple[Responses, list[DrillResult]]:
        """Repeat a drill around the clock, if it depends on rules that read the time.

        Returns the responses at the best onset, and a result for each span of hours that is worse.
        """
        by_clock = [response.rule for response in responses if self._cycles(response.rule)]
        always = self._heard([each for each in responses if not self._cycles(each.rule)])
        deciding = [
            each.rule
            for each in responses
            if isinstance(each, Response) and each.rule in by_clock and not self._is_blinded(each)
            if not _is_in_time(always, each.rule.labels, drill.duration + each.rule.hold)
        ]
        if not deciding:
            return responses, []
        if not drill.tries_all_hours and self._heard(responses):
            return responses, []
        cycles: dict[Millis, Millis] = {}
        for period, step in (item for rule in deciding for item in self._cycles(rule).items()):
            cycles[period] = min(step, cycles.get(period, step))
        usual_onset = self.responder.stretch.onset
        onsets = {period: onsets_in(period, step, usual_onset) for period, step in cycles.items()}
        every = [usual_onset, *(onset for times in onsets.values() for onset in times)]
        # The first minutes from the onset tell whether an hour is watched.
        brief = replace(drill, outlasts=None, has_run_up=False)
        answers = self._run(by_clock, [(brief, onset) for onset in every])
        heard = {at: self._heard([*always, *got]) for at, got in zip(every, answers, strict=True)}
        best = min(every, key=lambda onset: _urgency(heard[onset]))
        if not heard[best]:
            return responses, []
        worse = [
            self._at_worse_hours(drill, hours, heard[hours.start], heard[best], deciding)
            for period, times in onsets.items()
            for hours in hours_of(
                times, [_is_worse(brief, heard[at], heard[best]) for at in times], period
            )
            if not (drill.routine and holds_habit(hours, drill.routine))
        ]
        if _is_worse(drill, heard[usual_onset], heard[best]):
            (responses,) = self._run(self._readable, [(drill, best)])
        return responses, worse if drill.tries_all_hours else []

    def _cycles(self, rule: Rule) -> dict[Millis, Millis]:
        recordings = self.responder.reader.inputs(rule).recordings
        return calendar_cycles(" ".join(each.expr for each in (rule, *recordings)))

    def _at_worse_hours(
        self,
        drill: Drill,
        hours: Hours,
        heard: Sequence[Response],
        at_best: Sequence[Response],
        deciding: Sequence[Rule],
    ) -> DrillResult:
        """The drill's result in hours at which it does worse than at best.

        It is a hole only if no rule fires in time, and the hours are longer than `UNWATCHED`.
        """
        in_time = [each for each in heard if each.first[0] <= at_best[0].first[0] + MAX_DELAY]
        is_hole = not in_time and hours.length > heuristics.UNWATCHED
        return DrillResult(
            drill=drill,
            rules=list(dict.fromkeys(response.rule.name for response in in_time)),
            receivers=[] if self.paging.routing else None,
            cause="hours" if is_hole else None,
            concerned=list(dict.fromkeys(rule.name for rule in deciding)),
            hours=hours,
        )

    def _by_heartbeat(self, drill: Drill) -> DrillResult:
        """The result of a drill that stops alerting itself, which only a heartbeat reveals."""
        result = DrillResult(drill=drill, stops_alerting=True)
        if self.paging.routing is None:
            beats = [rule.name for rule in self._heartbeats]
            return replace(result, rules=beats, cause=None if beats else "no_heartbeat")
        reached = {rule.name: heartbeat_receivers(rule, self.paging) for rule in self._heartbeats}
        beats = [name for name, receivers in reached.items() if receivers]
        receivers = sorted({name for beat in beats for name in reached[beat]})
        cause: Cause | None = None if beats else "no_heartbeat"
        return replace(result, rules=beats, receivers=receivers, cause=cause)

    def _result(self, drill: Drill, responses: Responses) -> tuple[DrillResult, Hours | None]:
        """A drill's result, and the hours, if any, in which its alerts would be muted."""
        answered = [response for response in responses if isinstance(response, Response)]
        for_people = [each for each in answered if each.rule.name not in self._uncounted]
        # The quickest first, since those are the rules about outages.
        blinded = sorted(filter(self._is_blinded, for_people), key=lambda each: each.rule.hold)
        unanswered = [response for response in responses if isinstance(response, NoResponse)]
        unjudged = {response.rule.name for response in unanswered if not response.is_own_fault}
        unjudged |= {r.name for r in self._unreadable if self._reads_changed_series(r, drill)}
        unjudged |= {response.rule.name for response in for_people if response.is_masked}
        result = DrillResult(
            drill=drill,
            receivers=[] if self.paging.routing else None,
            blind=list(dict.fromkeys(response.rule.name for response in blinded)),
            unjudged_rules=sorted(unjudged),
        )
        heard = self._heard(responses)
        if not heard and result.unjudged_rules:
            return result, None
        if not heard and unanswered:
            failing = sorted({response.rule.name for response in unanswered})
            return replace(result, cause="rule_fails", concerned=failing), None
        if not heard:
            cause, concerned = self._why_unnoticed(drill, for_people, result.blind)
            return replace(result, cause=cause, concerned=concerned), None
        result = replace(
            result,
            rules=list(dict.fromkeys(response.rule.name for response in heard)),
            fired=[response.rule for response in heard],
            firsts=[response.first for response in heard],
            silent_on=self._silent_on(drill, heard, answered),
        )
        return (
            self._with_receivers(result, heard, answered) if self.paging.routing else (result, None)
        )

    def _silent_on(
        self, drill: Drill, heard: Sequence[Response], answered: Sequence[Response]
    ) -> list[Labels]:
        """Those of a drill's several subjects that no alert is about.

        None are named if a rule reads the clock, since it may skip just this hour for them.
        """
        if not drill.on_subjects or any(self._cycles(response.rule) for response in answered):
            return []
        tables = (table for each in heard for table in (each.noticing, each.standing))
        alerts = [comparable(labels) for table in tables for labels in table.firing_series()]
        return [
            subject
            for subject in drill.on_subjects
            if not any(agree(comparable(subject), labels) for labels in alerts)
        ]

    def _with_receivers(
        self, result: DrillResult, heard: Sequence[Response], answered: Sequence[Response]
    ) -> tuple[DrillResult, Hours | None]:
        inhibiting = [each.noticing for each in answered if each.rule.name in self._uncounted]
        inhibiting += [response.standing for response in answered]
        inhibiting += [_beyond_scopes(alerts, answered) for alerts in self._standing]
        others = [each for each in inhibiting if len(each) and each.rule not in result.rules]
        told = recipients_of(self.paging, [response.noticing for response in heard], others)
        concerned = result.rules if told.cause else []
        result = replace(result, receivers=told.receivers, cause=told.cause, concerned=concerned)
        return result, told.muted

    def _is_blinded(self, response: Response) -> bool:
        """Whether the rule needs a series that the drill takes away."""
        changed, recordings = response.scenario.changed, self.responder.reader.recordings
        if len(response.noticing):
            return False
        gone = [dict(key) for key, change in changed.items() if isinstance(change.effect, Ends)]
        index = SeriesIndex(gone)

        def has_vanished(selector: str) -> bool:
            return any(
                reading.metric in recordings or index.rows((*reading.names, *reading.others))
                for reading in readings(selector, 0) or ()
            )

        return bool(gone and dead_selectors(response.rule.expr, has_vanished, recordings))

    def _why_unnoticed(
        self, drill: Drill, responses: Sequence[Response], blind: Sequence[str]
    ) -> tuple[Cause, list[str]]:
        if not drill.changes:
            return "invisible", []
        seeing = [response for response in responses if response.rule.name not in blind]
        if firing := {e.rule.name for e in seeing if e.scenario.scope and len(e.standing)}:
            return "already_firing", sorted(firing)
        # The first change is the failure's main symptom; the others are side effects.
        symptom = drill.changes[0]
        if reading := {e.rule.name for e in seeing if _is_on_metric(symptom, e.scenario.changed)}:
            return "threshold", sorted(reading)
        if not isinstance(symptom.effect, Ends):
            reader = self.responder.reader
            near = {
                rule.name
                for rule in self._readable
                if any(
                    each.metric and may_change(symptom, each) for each in reader.inputs(rule).raw
                )
            }
            if near - set(blind):
                return "selector", sorted(near - set(blind))
        if seeing and not blind:
            return "threshold", sorted({response.rule.name for response in seeing})
        return ("vanished", list(blind)) if blind else ("unread", [])


def _noticing(responses: Responses) -> Iterator[Response]:
    return (each for each in responses if isinstance(each, Response) and len(each.noticing))


def _beyond_scopes(standing: AlertTable, responses: Sequence[Response]) -> AlertTable:
    """The always-firing alerts outside the drill's scope. Those inside are in `responses`."""
    scopes = [each.scenario.scope for each in responses if each.rule.name == standing.rule]
    is_beyond = [
        not any(satisfies(standing.labels(row), scope) for scope in scopes)
        for row in range(len(standing))
    ]
    return standing.take(np.array(is_beyond, dtype=bool))


def _is_in_time(heard: Sequence[Response], labels: Labels, due: Millis) -> bool:
    """Whether an alert at least as severe as `labels` fires by `due`, or only a little later."""
    firsts = (response.first for response in heard)
    return any(at <= due + MAX_DELAY and is_as_severe(fired, labels) for at, fired in firsts)


def _is_worse(drill: Drill, heard: Sequence[Response], at_best: Sequence[Response]) -> bool:
    """Whether an alert of the best onset is missing, late or less severe in `heard`."""
    firsts = (response.first for response in at_best)
    return not all(_is_in_time(heard, labels, max(at, drill.duration)) for at, labels in firsts)


def _urgency(heard: Sequence[Response]) -> tuple[int, Millis]:
    """A key that sorts first the most severe alerts, and then the earliest."""
    return min(((-severity_rank(e.first[1]), e.first[0]) for e in heard), default=(1, 0))


def _is_on_metric(change: SeriesChange, changed: Changed) -> bool:
    """Whether `changed` holds a series of this change, or of the metric that it names."""
    metric = change.created.get("__name__")
    return change in changed.values() or any(("__name__", metric) in key for key in changed)
