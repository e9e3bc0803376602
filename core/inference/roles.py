"""One rule's alerts, each given its role."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from alertscore.core.arrays import NONE, Flags, Ints
from alertscore.core.inference import schedules
from alertscore.core.inference.behaviour import Behaviour, InferenceInputs, behaviour_of
from alertscore.core.inference.context import Context, RuleContext
from alertscore.core.inference.flap_groups import FlapGroups
from alertscore.core.inference.heuristics import (
    BEYOND_HABIT,
    RARE_OCCASIONS,
    SHORTEST_BEYOND_HABIT,
    SHORTEST_STUCK,
    STUCK,
    STUCK_SHARE_OF_HISTORY,
)
from alertscore.core.inference.links import Links, assigned_incidents, link
from alertscore.core.inference.pairs import Pairs
from alertscore.core.inference.subjects import subjects_of
from alertscore.core.record.answers import about_finding
from alertscore.core.record.events import Incident
from alertscore.core.scoring.matching import Attribution, Judgement, Role, assumes_false
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import DAY, Millis, describe_duration
from alertscore.core.wording import counted


class Inferred(Attribution, frozen=True, kw_only=True):
    """One rule's attribution, with what its reasons and findings are made from."""

    alerts: AlertTable
    record: Record
    rule_context: RuleContext
    context: Context
    flap_groups: FlapGroups
    rare: bool  # the rule seldom fires outside incidents
    is_rare: Flags  # for each alert: the rule is rare, or is so at this severity
    occasions_outside: int  # how often it fired outside incidents
    observed: Millis
    period: Ints  # of each routine alert
    stuck: Flags
    beyond_habit: Flags
    misses: Mapping[int, str] = {}  # the assumed ones, with their reasons

    @property
    def catches(self) -> Flags:
        """The incidents that some alert of the rule is linked to."""
        caught = np.zeros(len(self.answered_for), dtype=bool)
        caught[self.links[1]] = True
        return caught

    def missing(self, misses: Mapping[int, str]) -> "Inferred":
        """A copy in which the rule is also assumed to have missed these incidents, by row."""
        answered_for = self.answered_for.copy()
        answered_for[list(misses)] = True
        return replace(self, answered_for=answered_for, misses=misses)

    def miss_reason(self, row: int) -> str | None:
        """Why the rule is assumed to have missed an incident; None if that is not assumed."""
        return self.misses.get(row)

    def alert_reason(self, row: int) -> str:
        """Why the alert in this row has its role."""
        role = Role(self.role[row])
        start = int(self.alerts.start[row])
        if self.incident[row] >= 0:
            return self._linked_reason(row, role, self.record.incidents.events[self.incident[row]])
        if role == Role.ROUTINE:
            return f"routine: {self.habit(row)}"
        if role == Role.REMINDER and self.rule_context.is_heartbeat:
            return "a heartbeat: it is meant to fire for ever"
        if role == Role.REMINDER:
            return "a reminder: it counts down, and stands until someone acts"
        if role == Role.QUESTION:
            return f"{self.why_asked(row)}; was it real?"
        if self.stuck[row]:
            return self.habit(row)
        incidents = self.record.incidents
        doubt = "" if self.false[row] else "; is it all noise?"
        during = np.flatnonzero((incidents.start <= start) & (start <= incidents.ends(DAY)))
        if len(during):
            name = incidents.events[during[-1]].name
            return f'fired during "{name}" and does not fit it; {self._rate}{doubt}'
        if self.rare and self.false[row]:  # its rate would speak for the alert, not against it
            return "no incident matches; if something was wrong then, record an incident"
        return f"no incident matches, and {self._rate}{doubt}"

    def why_asked(self, row: int) -> str:
        """Why the alert in this row may have been a real outage, as a clause."""
        if self.beyond_habit[row]:
            length = describe_duration(self.flap_groups.firing[row])
            return f"it fired for {length}, far longer than any other alert of this series"
        why = self._rate if self.rare else "such an alert is unusual for this rule"
        return f"no incident is on record, but {why}"

    def habit(self, row: int) -> str:
        """Why this alert looks false, as a clause: its schedule, its length or the rule's rate."""
        if period := int(self.period[row]):
            start = int(self.flap_groups.start[row])
            return f"it starts {schedules.describe(start, period, self.context.zone)}"
        if self.stuck[row]:
            return (
                f"it fired for {describe_duration(self.flap_groups.firing[row])} with no incident"
            )
        return self._rate

    @property
    def _rate(self) -> str:
        """How often the rule fires outside incidents, as a clause."""
        if not self.occasions_outside:
            return "this rule never fires outside incidents"
        times = counted(self.occasions_outside, "occasion")
        if self.rare:
            times = f"only {times}"
        days = counted(max(1, round(self.observed / DAY)), "day")
        return f"this rule fired on {times} outside incidents in {days}"

    def _linked_reason(self, row: int, role: Role, incident: Incident) -> str:
        delay = int(self.alerts.start[row]) - incident.start
        name = f'"{incident.name}"'
        if delay == 0:
            when = f"as {name} began"
        else:
            side = "after" if delay > 0 else "before"
            when = f"{describe_duration(abs(delay))} {side} {name} began"
        if self.by_user[row]:
            why = "you said so"
        elif self.rare:
            why = self._rate
        else:
            why = "it fits the incident better than chance explains"
        return {
            Role.DETECTION: f"fired {when}, and {why}",
            Role.EARLY_WARNING: f"warned {when} and went with it, and {why}",
            Role.BLAST_RADIUS: f"fired {when}, about another subject, and {why}",
            Role.AFTERMATH: f"its condition began only as {name} ended",
        }[role]


def inference_of(judgement: Judgement) -> Inferred | None:
    """The inference behind a judgement, or None if it was judged by labels alone."""
    return judgement.attribution if isinstance(judgement.attribution, Inferred) else None


def infer(
    alerts: AlertTable,
    record: Record,
    settings: Settings,
    at: Millis,
    rule_context: RuleContext,
    context: Context,
    replayed: bool = False,
) -> Inferred:
    """Give each of one rule's alerts its role, and find the incidents that the rule answers for."""
    alerts = alerts.until(at)
    flap_groups = FlapGroups.of(alerts, np.minimum(alerts.end, at), rule_context.hold)
    subjects = subjects_of(record, context.kinds, settings.ignore_labels)
    pairs = Pairs.of(alerts, flap_groups, record, settings, rule_context.hold, at, subjects)
    inputs = InferenceInputs(
        alerts, record, settings, at, rule_context, context, flap_groups, subjects, pairs
    )
    behaviour = behaviour_of(inputs)
    links = link(inputs, behaviour)
    stuck = _stuck(behaviour, links, rule_context)
    beyond_habit = _beyond_habit(behaviour)
    role, incident = _alert_roles(behaviour, links, stuck, beyond_habit, rule_context)

    false, confirmed = _confirmed_false(role, stuck, alerts, rule_context)
    false |= _assumed_false(role, settings, assumes_false(record, settings, at, replayed))
    by_user = behaviour.real | behaviour.noise | confirmed
    by_user[pairs.alert[links.catches & links.by_user]] = True

    assigned = assigned_incidents(record, settings, rule_context)
    caught = pairs.incident[links.catches]
    answered_for = assigned.copy()
    if settings.covers is None:  # it also answers for what it caught, unless that names other rules
        answered_for[caught] |= record.unassigned[caught]
    return Inferred(
        role=role,
        incident=incident,
        by_user=by_user,
        false=false,
        links=(pairs.alert[links.catches], caught),
        answered_for=answered_for,
        assigned=assigned,
        alerts=alerts,
        record=record,
        rule_context=rule_context,
        context=context,
        flap_groups=flap_groups,
        rare=behaviour.rare,
        is_rare=behaviour.is_rare,
        occasions_outside=behaviour.occasions_outside,
        observed=behaviour.observed,
        period=behaviour.period,
        stuck=stuck,
        beyond_habit=beyond_habit,
    )


def _stuck(behaviour: Behaviour, links: Links, rule_context: RuleContext) -> Flags:
    """The alerts whose flap group goes on for days beyond any incident that it is part of."""
    if rule_context.says("stuck") is False:
        return np.zeros(len(behaviour.alerts), dtype=bool)
    flap_groups = behaviour.flap_groups
    linked = links.role > Role.NONE
    idle_from = flap_groups.start.copy()
    np.maximum.at(
        idle_from, flap_groups.first[links.pairs.alert[linked]], links.pairs.ended[linked]
    )
    too_long = np.clip(STUCK_SHARE_OF_HISTORY * behaviour.observed, SHORTEST_STUCK, STUCK)
    is_long = flap_groups.end - idle_from[flap_groups.first] >= too_long
    eligible = behaviour.counted & ~behaviour.real & ~behaviour.reminder
    return np.asarray(is_long & flap_groups.is_steady & eligible)


def _beyond_habit(behaviour: Behaviour) -> Flags:
    """Flag a series' longest firing outside incidents, if its many others are far shorter."""
    flap_groups, series = behaviour.flap_groups, behaviour.alerts.series
    firsts = np.flatnonzero(behaviour.outside & (flap_groups.first == np.arange(len(series))))
    firsts = firsts[np.lexsort((-flap_groups.firing[firsts], series[firsts]))]
    _, begins, counts = np.unique(series[firsts], return_index=True, return_counts=True)
    begins = begins[counts > RARE_OCCASIONS]
    longest, next_longest = (
        flap_groups.firing[firsts[begins]],
        flap_groups.firing[firsts[begins + 1]],
    )
    stands_out = longest >= np.maximum(BEYOND_HABIT * next_longest, SHORTEST_BEYOND_HABIT)
    return np.isin(flap_groups.first, firsts[begins][stands_out])


def _alert_roles(
    behaviour: Behaviour, links: Links, stuck: Flags, beyond_habit: Flags, rule_context: RuleContext
) -> tuple[NDArray[np.int8], Ints]:
    """Each alert's role, and the incident that gave it that role or NONE."""
    pairs = links.pairs
    is_unusual = behaviour.is_rare | (rule_context.says("noisy") is False)
    is_question = ~stuck & ~behaviour.noise & (is_unusual | beyond_habit)
    is_question[pairs.alert[links.refused]] = False

    # A later line overrules an earlier one.
    role = np.where(is_question, Role.QUESTION, Role.NOISE).astype(np.int8)
    role[behaviour.reminder] = Role.REMINDER
    role[behaviour.period > 0] = Role.ROUTINE
    role[behaviour.real] = Role.DETECTION
    linked = np.argsort(links.role, kind="stable")  # an alert's highest role is written last
    # What stands for days after an incident is no side effect of it, however it began.
    is_linked = links.catches | ((links.role > Role.NONE) & ~stuck[pairs.alert])
    linked = linked[is_linked[linked]]
    role[pairs.alert[linked]] = links.role[linked]
    role[~behaviour.counted] = Role.NONE

    incident = np.full(len(role), NONE)
    incident[pairs.alert[linked]] = pairs.incident[linked]
    return role, incident


def _confirmed_false(
    role: NDArray[np.int8], stuck: Flags, alerts: AlertTable, rule_context: RuleContext
) -> tuple[Flags, Flags]:
    """The alerts that a confirmed finding makes false, and those of them that the user had seen."""
    false = np.zeros(len(role), dtype=bool)
    seen = np.zeros(len(role), dtype=bool)
    alerts_by_finding = {
        "noisy": (role == Role.NOISE) & ~stuck,
        "stuck": (role == Role.NOISE) & stuck,
        "routine": role == Role.ROUTINE,
        "reminder": role == Role.REMINDER,
    }
    for kind, meant in alerts_by_finding.items():
        answer = rule_context.answers.get(about_finding(kind))
        if answer and answer.yes:
            false |= meant
            seen |= meant & (alerts.start <= answer.at)
    return false, seen


def _assumed_false(role: NDArray[np.int8], settings: Settings, noise_is_false: bool) -> Flags:
    """The alerts that are false by their role alone, under the setting `unmatched`."""
    false = np.zeros(len(role), dtype=bool)
    if noise_is_false:
        false |= role == Role.NOISE
    if settings.unmatched != "unreviewed":
        false |= role == Role.ROUTINE
    if settings.unmatched == "false_alarm":
        false |= role == Role.QUESTION
    return false
