"""The second step of inference: which alerts belong to which incidents."""

from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Flags, Floats, Ints
from alertscore.core.attribution.behaviour import Behaviour
from alertscore.core.attribution.heuristics import (
    ABOUT_AS_LONG,
    LARGEST_ORDINARY_BURST,
    STORM_WINDOW,
)
from alertscore.core.attribution.knowledge import Context, Knowledge
from alertscore.core.attribution.pairs import Pairs
from alertscore.core.attribution.subjects import OTHER, SAME, Subjects, subjects_of
from alertscore.core.scoring.roles import Role
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import HOUR, Millis

_SERIES_AT_ONCE = 500  # bounds the table of their relations to the incidents' subjects


@dataclass(frozen=True, kw_only=True)
class Links:
    """What each alert is to each incident near it. Arrays are by pair."""

    pairs: Pairs
    role: Ints
    told: Flags  # the user gave the rule this incident
    refused: Flags  # the user said that it is not the rule's

    @property
    def catches(self) -> Flags:
        return self.role >= Role.EARLY_WARNING


def link(
    behaviour: Behaviour,
    pairs: Pairs,
    record: Record,
    settings: Settings,
    at: Millis,
    knowledge: Knowledge,
    context: Context,
) -> Links:
    """Decide each pair's role, from its subjects, its timing and the user's word."""
    alerts = behaviour.alerts
    subjects = subjects_of(record, context.kinds, settings.ignore_labels)
    idle = behaviour.outside & (behaviour.period == 0)  # fired for no known reason
    relation, share = _relations(pairs, alerts, subjects, idle)
    lengths = behaviour.spells.end - alerts.start + knowledge.hold
    rate = share * _idle_hours_as_long(pairs, alerts.start[idle], lengths[idle])
    rate /= behaviour.observed * context.quiet_share

    agreed = record.flags(knowledge.incidents(yes=True))[pairs.incident]
    refused = record.flags(knowledge.incidents(yes=False))[pairs.incident]
    assigned = assigned_incidents(record, settings, knowledge)[pairs.incident]
    told = agreed | (assigned & (relation != OTHER))
    trusted = behaviour.rare | (behaviour.real | _storms(behaviour))[pairs.alert]
    is_open = record.incidents.end[pairs.incident] > at
    role = pairs.roles(relation, trusted, rate, told, is_open)
    role[agreed & ~pairs.is_early] = Role.DETECTION

    # An alert that can have no part in the incident neither passes a role on nor inherits one.
    discounted = ~behaviour.counted | behaviour.noise
    explained_otherwise = (behaviour.period > 0) | behaviour.reminder
    barred = discounted[pairs.alert] | refused | (explained_otherwise[pairs.alert] & ~told)
    role[barred] = Role.NONE
    role = np.maximum(role, pairs.carried_on(role, alerts.series))
    role[barred] = Role.NONE
    return Links(pairs=pairs, role=role, told=told, refused=refused)


def assigned_incidents(record: Record, settings: Settings, knowledge: Knowledge) -> Flags:
    """The incidents that the user gave the rule: by name, by `covers`, or in an answer."""
    assigned = record.responsible(knowledge.names, settings.covers)
    if settings.covers is None:
        assigned &= ~record.unassigned
    agreed = record.flags(knowledge.incidents(yes=True))
    refused = record.flags(knowledge.incidents(yes=False))
    return (assigned | agreed) & ~refused


def _relations(
    pairs: Pairs, alerts: AlertTable, subjects: Subjects, idle: Flags
) -> tuple[Ints, Floats]:
    """How each pair's subjects relate, and the share of idle firings that could mimic its alert.

    For a pair on the same subject, only the idle firings on that subject could. Otherwise all do.
    """
    relation = np.zeros(len(pairs.alert), dtype=np.int64)
    classes, column = np.unique(subjects.classes[pairs.incident], return_inverse=True)
    idle_by_series = np.bincount(alerts.series[idle], minlength=len(alerts.label_sets))
    idle_by_class = np.zeros(len(classes))
    series = alerts.series[pairs.alert]
    needed = np.union1d(series, np.flatnonzero(idle_by_series)) if len(series) else series
    for first in range(0, len(needed), _SERIES_AT_ONCE):
        part = needed[first : first + _SERIES_AT_ONCE]
        rows = [subjects.relations(alerts.label_sets.labels[number]) for number in part.tolist()]
        table = np.array(rows)[:, classes]
        in_part = (series >= part[0]) & (series <= part[-1])
        relation[in_part] = table[part.searchsorted(series[in_part]), column[in_part]]
        idle_by_class += idle_by_series[part] @ (table == SAME)
    share = idle_by_class[column] / max(idle_by_series.sum(), 1)
    return relation, np.where(relation == SAME, share, 1)


def _idle_hours_as_long(pairs: Pairs, starts: Ints, lengths: Ints) -> Floats:
    """For each pair, the number of separate hours in which an idle firing about as long began."""
    first_of_hour = np.flatnonzero(np.diff(starts // HOUR, prepend=-1))
    longest_by_hour = np.sort(np.maximum.reduceat(lengths, first_of_hour))
    alert_length = pairs.spell_end - pairs.onset
    # To pass for a detection, a firing need not outlast the incident.
    detection_length = np.minimum(alert_length, pairs.ended - pairs.began)
    needed = ABOUT_AS_LONG * np.where(pairs.is_late, alert_length, detection_length)
    return np.asarray(len(longest_by_hour) - longest_by_hour.searchsorted(needed), dtype=np.float64)


def _storms(behaviour: Behaviour) -> Flags:
    """The alerts that start among more others than the rule has ever had outside incidents."""
    start = behaviour.alerts.start
    together = start.searchsorted(start + STORM_WINDOW) - start.searchsorted(start - STORM_WINDOW)
    return np.asarray(together > together[behaviour.outside].max(initial=LARGEST_ORDINARY_BURST))
