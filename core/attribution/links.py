"""The second step of inference: which alerts belong to which incidents."""

from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Flags, Ints
from alertscore.core.attribution.behaviour import Behaviour
from alertscore.core.attribution.heuristics import SHORTEST_STUCK, STUCK_FIRING_SHARE
from alertscore.core.attribution.knowledge import Context, Knowledge
from alertscore.core.attribution.odds import odds_of
from alertscore.core.attribution.pairs import Pairs
from alertscore.core.attribution.subjects import OTHER, subjects_of
from alertscore.core.scoring.roles import Role
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import Record
from alertscore.core.times import Millis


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
    odds = odds_of(behaviour, pairs, record, subjects, knowledge.hold, context)
    agreed = record.flags(knowledge.incidents(yes=True))[pairs.incident]
    refused = record.flags(knowledge.incidents(yes=False))[pairs.incident]
    assigned = assigned_incidents(record, settings, knowledge)[pairs.incident]
    told = agreed | (assigned & (pairs.relation != OTHER))
    role = pairs.roles(odds, told, is_open=record.incidents.end[pairs.incident] > at)
    role[agreed & ~pairs.is_early] = Role.DETECTION

    # An alert that can have no part in the incident neither passes a role on nor inherits one.
    discounted = ~behaviour.counted | behaviour.noise
    explained_otherwise = (behaviour.period > 0) | behaviour.reminder
    barred = discounted[pairs.alert] | refused | (explained_otherwise[pairs.alert] & ~told)
    role[barred | (_resumes(behaviour, pairs) & ~told)] = Role.NONE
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


def _resumes(behaviour: Behaviour, pairs: Pairs) -> Flags:
    """Whether the alert only goes on with a long firing that the incident interrupted."""
    spells = behaviour.spells
    is_steady = spells.firing >= STUCK_FIRING_SHARE * (spells.end - spells.start)
    has_stood = pairs.began - spells.start[pairs.alert] >= SHORTEST_STUCK
    return np.asarray(has_stood & is_steady[pairs.alert] & ~pairs.is_early)
