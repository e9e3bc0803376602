"""Gives each of one rule's alerts its role."""

import numpy as np
from numpy.typing import NDArray

from alertscore.core.arrays import NONE, Flags, Ints
from alertscore.core.inference.behaviour import Behaviour, InferenceInputs, behaviour_of
from alertscore.core.inference.context import Context, RuleContext
from alertscore.core.inference.flap_groups import FlapGroups
from alertscore.core.inference.heuristics import (
    SHORTEST_STUCK,
    STUCK,
    STUCK_SHARE_OF_HISTORY,
)
from alertscore.core.inference.inferred import Inferred
from alertscore.core.inference.links import Links, assigned_incidents, link
from alertscore.core.inference.pairs import Pairs
from alertscore.core.record.answers import about_finding
from alertscore.core.scoring.matching import Role, assumes_false
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.subjects import subjects_of
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import Millis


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
    holds = rule_context.holds_at(alerts.start)
    flap_groups = FlapGroups.of(alerts, np.minimum(alerts.end, at), holds)
    subjects = subjects_of(record, context.label_map, settings.ignore_labels)
    pairs = Pairs.of(alerts, flap_groups, record, settings, holds, at, subjects)
    inputs = InferenceInputs(
        alerts, record, settings, at, rule_context, context, holds, flap_groups, subjects, pairs
    )
    behaviour = behaviour_of(inputs)
    links = link(inputs, behaviour)
    stuck = _stuck(behaviour, links, rule_context)
    role, incident = _alert_roles(behaviour, links, stuck, rule_context)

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
        known_since=0 if replayed else context.since,
        alerts=alerts,
        record=record,
        rule_context=rule_context,
        context=context,
        flap_groups=flap_groups,
        is_rule_rare=behaviour.is_rule_rare,
        is_rare=behaviour.is_rare,
        occasions_outside=behaviour.occasions_outside,
        span=behaviour.span,
        period=behaviour.period,
        stuck=stuck,
        beyond_habit=behaviour.beyond_habit,
    )


def _stuck(behaviour: Behaviour, links: Links, rule_context: RuleContext) -> Flags:
    """The alerts whose flap group goes on for days beyond any incident that it is part of."""
    if rule_context.says("stuck") is False:
        return np.zeros(len(behaviour.alerts), dtype=bool)
    flap_groups = behaviour.flap_groups
    linked = links.role > Role.NONE
    unmatched_from = flap_groups.start.copy()
    np.maximum.at(
        unmatched_from, flap_groups.first[links.pairs.alert[linked]], links.pairs.ended[linked]
    )
    too_long = np.clip(STUCK_SHARE_OF_HISTORY * behaviour.span.length, SHORTEST_STUCK, STUCK)
    is_long = flap_groups.end - unmatched_from[flap_groups.first] >= too_long
    eligible = behaviour.counted & ~behaviour.real & ~behaviour.reminder
    return np.asarray(is_long & flap_groups.is_steady & eligible)


def _alert_roles(
    behaviour: Behaviour, links: Links, stuck: Flags, rule_context: RuleContext
) -> tuple[NDArray[np.int8], Ints]:
    """Each alert's role, and the incident that gave it that role or NONE."""
    pairs = links.pairs
    is_unusual = behaviour.is_rare | (rule_context.says("noisy") is False)
    is_question = ~stuck & ~behaviour.noise & (is_unusual | behaviour.beyond_habit)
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
