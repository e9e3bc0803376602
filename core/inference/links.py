"""The second step of inference: which alerts belong to which incidents, beyond chance."""

import math

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Floats, Ints
from alertscore.core.inference import heuristics
from alertscore.core.inference.behaviour import Behaviour, InferenceInputs
from alertscore.core.inference.context import Context, RuleContext
from alertscore.core.inference.heuristics import (
    ABOUT_AS_LONG,
    SHORTEST_STUCK,
    STORM_WINDOW,
    TIME_TOLERANCE,
)
from alertscore.core.inference.pairs import Odds, Pairs
from alertscore.core.scoring.matching import Role
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.subjects import OTHER, SAME, Subjects
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import DAY, HOUR


def _odds(inputs: InferenceInputs, behaviour: Behaviour) -> Odds:
    """For each pair, how easily the rule's unmatched firings could meet the incident by chance."""
    alerts, pairs = inputs.alerts, inputs.pairs
    unmatched = behaviour.outside & (behaviour.period == 0)  # fired for no known reason
    # The rule's rate is taken once for each week, which spares the work for each incident.
    weeks, week_of = inputs.record.weeks
    low, high = behaviour.span.rows(alerts.start[unmatched], weeks)
    mimics = (high - low)[week_of[pairs.incident]].astype(np.float64)

    is_same = pairs.relation == SAME
    is_rare_on_subject = np.zeros(len(is_same), dtype=bool)
    if is_same.any():
        # For a pair on the same subject, only the unmatched firings on that subject could mimic it.
        by_week = _count_on_subject(alerts.take(unmatched), low, high, inputs.subjects)
        unmatched_on_subject = by_week[week_of, inputs.subjects.classes]
        mimics[is_same] = unmatched_on_subject[pairs.incident[is_same]]
        is_rare_on_subject = _is_rare_on_subject(inputs, behaviour, unmatched_on_subject)
    lengths = behaviour.flap_groups.end - alerts.start + inputs.holds
    rate = (
        mimics
        / max(unmatched.sum(), 1)
        * _unmatched_hours_as_long(pairs, alerts.start[unmatched], lengths[unmatched])
        / behaviour.quiet
    )
    return Odds(
        trusted=_trusted(behaviour, pairs, inputs.context),
        rate=rate,
        is_rare_on_subject=is_rare_on_subject,
        is_beyond_habit=behaviour.beyond_habit[pairs.alert],
    )


def _trusted(behaviour: Behaviour, pairs: Pairs, context: Context) -> Flags:
    """For each pair, whether the alert is so unusual that its timing need not fit closely."""
    is_unusual = (behaviour.is_rare | _storms(behaviour))[pairs.alert]
    if context.is_crowded:  # even an unusual alert then meets some incident somewhere
        is_unusual &= pairs.relation != OTHER
    return np.asarray(is_unusual | behaviour.real[pairs.alert])


def _count_on_subject(alerts: AlertTable, low: Ints, high: Ints, subjects: Subjects) -> Floats:
    """For each range of rows and each class of incidents, how many alerts are on its subject."""
    series, numbers = np.unique(alerts.series, return_inverse=True)
    ranges = zip(low.tolist(), high.tolist(), strict=True)
    counts = np.array([np.bincount(numbers[a:b], minlength=len(series)) for a, b in ranges], float)
    by_class = np.zeros((len(low), subjects.classes.max(initial=0) + 1))
    labels = [alerts.label_sets.labels[number] for number in series.tolist()]
    for block, relations in subjects.in_blocks(labels):
        by_class += counts[:, block] @ (relations == SAME)
    return by_class


def _is_rare_on_subject(
    inputs: InferenceInputs, behaviour: Behaviour, unmatched_on_subject: Floats
) -> Flags:
    """Whether an alert on the incident's own subject is unlikely to be there by chance."""
    incidents, pairs = inputs.record.incidents, inputs.pairs
    lengths = incidents.ends(DAY) - incidents.start + 2 * TIME_TOLERANCE
    expected = (unmatched_on_subject + heuristics.UNSEEN_FIRINGS) * lengths / behaviour.quiet
    chance = 1 - np.exp(-expected)  # of any unmatched firing in each incident

    is_candidate = (pairs.relation == SAME) & pairs.matches
    is_unexplained = is_candidate & (behaviour.period == 0)[pairs.alert]
    met = len(np.unique(pairs.incident[is_unexplained]))
    by_chance = float(chance[incidents.start >= inputs.context.since].sum())
    is_correlated = met >= heuristics.FEWEST_FOR_PATTERN and (
        _chance_of_at_least(met, by_chance) < heuristics.VERY_UNLIKELY
    )
    limit = heuristics.CORRELATED_CHANCE if is_correlated else heuristics.UNLIKELY
    return np.asarray(is_candidate & (chance[pairs.incident] < limit))


def _chance_of_at_least(count: int, expected: float) -> float:
    """The Poisson probability of at least `count` events, where `expected` is the mean."""
    if expected <= 0:
        return 0
    fewer = (n * math.log(expected) - expected - math.lgamma(n + 1) for n in range(count))
    return 1 - sum(map(math.exp, fewer))


def _unmatched_hours_as_long(pairs: Pairs, starts: Ints, lengths: Ints) -> Floats:
    """For each pair, in how many separate hours an unmatched firing about as long began."""
    first_of_hour = np.flatnonzero(np.diff(starts // HOUR, prepend=-1))
    longest_by_hour = np.sort(np.maximum.reduceat(lengths, first_of_hour))
    alert_length = pairs.group_end - pairs.onset
    # To pass for a detection, a firing need not outlast the incident.
    detection_length = np.minimum(alert_length, pairs.ended - pairs.began)
    needed = ABOUT_AS_LONG * np.where(pairs.is_late, alert_length, detection_length)
    return np.asarray(len(longest_by_hour) - longest_by_hour.searchsorted(needed), dtype=np.float64)


def _storms(behaviour: Behaviour) -> Flags:
    """Flag the alerts that start in a larger burst than the rule ever has outside incidents."""
    start = behaviour.alerts.start
    together = start.searchsorted(start + STORM_WINDOW) - start.searchsorted(start - STORM_WINDOW)
    largest_outside = together[behaviour.outside].max(initial=0)
    return np.asarray((together >= heuristics.FEWEST_FOR_PATTERN) & (together > largest_outside))


class Links(Struct, frozen=True, kw_only=True):
    """What each alert is to each incident near it. Arrays are by pair."""

    pairs: Pairs
    role: Ints
    by_user: Flags  # the user gave the rule this incident
    refused: Flags  # the user said that it is not the rule's

    @property
    def catches(self) -> Flags:
        return self.role >= Role.EARLY_WARNING


def link(inputs: InferenceInputs, behaviour: Behaviour) -> Links:
    """Decide each pair's role, from its subjects, its timing and the user's word."""
    pairs, record, rule_context = inputs.pairs, inputs.record, inputs.rule_context
    agreed = record.flags(rule_context.incidents(yes=True))[pairs.incident]
    refused = record.flags(rule_context.incidents(yes=False))[pairs.incident]
    assigned = assigned_incidents(record, inputs.settings, rule_context)[pairs.incident]
    by_user = agreed | (assigned & (pairs.relation != OTHER))
    role = pairs.roles(
        _odds(inputs, behaviour), by_user, is_open=record.incidents.end[pairs.incident] > inputs.at
    )
    role[agreed & ~pairs.is_early] = Role.DETECTION

    # An alert that can have no part in the incident neither passes a role on nor inherits one.
    discounted = ~behaviour.counted | behaviour.noise
    explained_otherwise = (behaviour.period > 0) | behaviour.reminder
    barred = discounted[pairs.alert] | refused | (explained_otherwise[pairs.alert] & ~by_user)
    role[barred | (_resumes(behaviour, pairs) & ~by_user)] = Role.NONE
    role = np.maximum(role, pairs.passed_to_later_alerts(role, inputs.alerts.series))
    role[barred] = Role.NONE
    return Links(pairs=pairs, role=role, by_user=by_user, refused=refused)


def assigned_incidents(record: Record, settings: Settings, rule_context: RuleContext) -> Flags:
    """The incidents that the user gave the rule: by name, by `covers`, or in an answer."""
    assigned = record.responsible(rule_context.names, settings.covers)
    if settings.covers is None:
        assigned &= ~record.unassigned
    agreed = record.flags(rule_context.incidents(yes=True))
    refused = record.flags(rule_context.incidents(yes=False))
    return (assigned | agreed) & ~refused


def _resumes(behaviour: Behaviour, pairs: Pairs) -> Flags:
    """Whether the alert only goes on with a long firing that the incident interrupted."""
    flap_groups = behaviour.flap_groups
    has_stood = pairs.began - flap_groups.start[pairs.alert] >= SHORTEST_STUCK
    return np.asarray(has_stood & flap_groups.is_steady[pairs.alert] & ~pairs.is_early)
