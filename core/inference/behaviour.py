"""The first step of inference: how a rule behaves, apart from any one incident."""

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints, distinct, ints
from alertscore.core.inference import schedules
from alertscore.core.inference.context import Context, RuleContext
from alertscore.core.inference.flap_groups import FlapGroups, most_if_rare, occasion_times
from alertscore.core.inference.heuristics import BEYOND_HABIT, RARE_OCCASIONS, SHORTEST_BEYOND_HABIT
from alertscore.core.inference.pairs import Pairs
from alertscore.core.inference.rates import RateSpan
from alertscore.core.rules.severity import severity_rank
from alertscore.core.scoring.matching import left_out_alerts
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.subjects import OTHER, Subjects
from alertscore.core.scoring.tables import NOISE, OPEN, REAL, AlertTable, Record
from alertscore.core.times import Millis


class Behaviour(Struct, frozen=True, kw_only=True):
    """What a rule's alerts show before any is linked to an incident. Arrays are by alert."""

    alerts: AlertTable
    flap_groups: FlapGroups
    span: RateSpan
    counted: Flags  # not left out
    real: Flags  # by the user's verdict
    noise: Flags
    period: Ints  # DAY or WEEK for a routine alert, otherwise 0
    reminder: Flags
    outside: Flags  # near no incident, or labelled noise
    quiet: Millis  # the part of the span in which an alert would have been outside
    occasions_outside: Ints  # in the span around the alert
    is_rule_rare: Flags  # the rule seldom fires outside incidents in that span
    is_rare: Flags  # the rule is rare, or is so at this severity
    beyond_habit: Flags  # its flap group fires for far longer than the series usually does


class InferenceInputs(Struct, frozen=True):
    """The inputs that the steps of inference share, for one rule."""

    alerts: AlertTable
    record: Record
    settings: Settings
    at: Millis
    rule_context: RuleContext
    context: Context
    holds: Ints  # the rule's `for` when each alert began
    flap_groups: FlapGroups
    subjects: Subjects
    pairs: Pairs


def behaviour_of(inputs: InferenceInputs) -> Behaviour:
    """Work out which alerts are routine or reminders, and how often the rule fires for nothing."""
    alerts, pairs, at = inputs.alerts, inputs.pairs, inputs.at
    rule_context, context = inputs.rule_context, inputs.context
    since = inputs.settings.since or context.since
    span = RateSpan(since, at, inputs.settings.unread, context.observed)
    is_counted = ~left_out_alerts(alerts, inputs.record, inputs.settings)
    real = alerts.verdict == REAL
    noise = alerts.verdict == NOISE
    period = _periods(inputs, is_counted, since)
    period[real] = 0

    outside = is_counted & ~real
    # Where incidents are common, an alert near one on another subject still counts as outside.
    near = pairs.alert[pairs.relation != OTHER] if context.is_crowded else pairs.alert
    outside[near] &= noise[near]
    occasions_outside = span.count(_occasions(inputs, outside), alerts.start)
    quiet_share = 1 if len(near) < len(pairs.alert) else context.quiet_share
    rare = occasions_outside <= most_if_rare(span.length, quiet_share)
    rare |= _rare_but_for_outages(inputs, outside, span)
    rare &= not rule_context.says("noisy")
    is_rare_level = _rare_at_severity(inputs, outside, span, quiet_share)
    return Behaviour(
        alerts=alerts,
        flap_groups=inputs.flap_groups,
        span=span,
        counted=is_counted,
        real=real,
        noise=noise,
        period=period,
        reminder=np.full(len(alerts), rule_context.is_reminder) & ~real & ~noise,
        outside=outside,
        quiet=max(1, round(span.length * quiet_share)),
        occasions_outside=occasions_outside,
        is_rule_rare=rare,
        is_rare=rare | is_rare_level,
        beyond_habit=_beyond_habit(alerts, inputs.flap_groups, outside),
    )


def _occasions(inputs: InferenceInputs, chosen: Flags) -> Ints:
    """When each occasion among the chosen alerts began."""
    alerts = inputs.alerts
    return occasion_times(alerts.start[chosen], np.minimum(alerts.end[chosen], inputs.at))


def _beyond_habit(alerts: AlertTable, flap_groups: FlapGroups, outside: Flags) -> Flags:
    """Flag the firings that are far longer than a series' many others outside incidents."""
    series, firing = alerts.series, flap_groups.firing
    firsts = np.flatnonzero(outside & (flap_groups.first == np.arange(len(series))))
    firsts = firsts[np.lexsort((-firing[firsts], series[firsts]))]
    _, begins, counts = np.unique(series[firsts], return_index=True, return_counts=True)
    begins = begins[counts > RARE_OCCASIONS]

    def far_beyond(rows: Ints) -> Ints:
        return ints(np.maximum(BEYOND_HABIT * firing[rows], SHORTEST_BEYOND_HABIT))

    # The longest may itself be an outage that nobody logged, and is then no part of the habit.
    longest, next_longest = firsts[begins], firsts[begins + 1]
    stands_out = firing[longest] >= far_beyond(next_longest)
    limits = np.full(len(alerts.label_sets), OPEN)
    limits[series[longest]] = far_beyond(np.where(stands_out, next_longest, longest))
    return np.asarray(firing >= limits[series])


def _rare_but_for_outages(inputs: InferenceInputs, outside: Flags, span: RateSpan) -> Flags:
    """Flag the alerts whose rule would be rare if the suspected outages were on record.

    With a short log, a sound rule would otherwise be called noisy for the outages that it reported.
    """
    alerts, context = inputs.alerts, inputs.context
    is_explained = context.suspected.holds(alerts.start) & (alerts.verdict != NOISE)
    vouches_for_itself = not context.witnesses.isdisjoint(inputs.rule_context.names)
    if vouches_for_itself or not (outside & is_explained).any():
        return np.zeros(len(alerts), dtype=bool)
    occasions = _occasions(inputs, outside & ~is_explained)
    return span.is_rare(occasions, alerts.start, context.unsuspected_share)


def _rare_at_severity(
    inputs: InferenceInputs, outside: Flags, span: RateSpan, quiet_share: float
) -> Flags:
    """Flag the alerts above the rule's lowest severity, if it rarely fires that high.

    A critical often shares its name with a noisy warning, whose noise says nothing about it.
    """
    alerts = inputs.alerts
    ranks = ints([severity_rank(labels) for labels in alerts.label_sets.labels])[alerts.series]
    rare = np.zeros(len(alerts), dtype=bool)
    for rank in distinct(ranks)[1:]:
        occasions = _occasions(inputs, outside & (ranks >= rank))
        rare |= (ranks >= rank) & span.is_rare(occasions, alerts.start, quiet_share)
    return rare


def _periods(inputs: InferenceInputs, is_counted: Flags, since: Millis) -> Ints:
    """For each alert, the period of the schedule on which its flap group starts, or 0."""
    flap_groups, rule_context, zone = inputs.flap_groups, inputs.rule_context, inputs.context.zone
    period = np.zeros(len(is_counted), dtype=np.int64)
    if rule_context.says("routine") is not False and not rule_context.is_reminder:
        firsts = np.flatnonzero(is_counted & (flap_groups.first == np.arange(len(is_counted))))
        period[firsts] = schedules.periods(flap_groups.start[firsts], since, inputs.at, zone)
    return period[flap_groups.first]
