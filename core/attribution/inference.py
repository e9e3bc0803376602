"""One rule's alerts, each given its role."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from alertscore.core.arrays import NONE, Flags, Floats, Ints
from alertscore.core.attribution import routine
from alertscore.core.attribution.knowledge import Context, Knowledge
from alertscore.core.attribution.pairs import Pairs
from alertscore.core.attribution.spells import Spells, is_rare, occasions
from alertscore.core.attribution.subjects import OTHER, SAME, Subjects, subjects_of
from alertscore.core.record.answers import about_finding
from alertscore.core.record.events import Incident
from alertscore.core.scoring.matching import assumes_false, left_out_alerts
from alertscore.core.scoring.roles import Attribution, Role
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import NOISE, REAL, AlertTable, Record
from alertscore.core.times import DAY, HOUR, MINUTE, Millis, describe_duration
from alertscore.core.wording import counted

STUCK = 2 * DAY
_STORM = 2 * MINUTE


@dataclass(frozen=True, kw_only=True)
class Inferred(Attribution):
    """With what the reasons and findings are made from."""

    alerts: AlertTable
    record: Record
    knowledge: Knowledge
    context: Context
    spells: Spells
    rare: bool
    outside: int  # how often it fired outside incidents
    observed: Millis
    period: Ints  # of each routine alert
    stuck: Flags
    misses: Mapping[int, str] = field(default_factory=dict)  # the assumed ones, with their reasons

    @property
    def catches(self) -> Flags:
        caught = np.zeros(len(self.charged), dtype=bool)
        caught[self.links[1]] = True
        return caught

    def missing(self, misses: Mapping[int, str]) -> "Inferred":
        charged = self.charged.copy()
        charged[list(misses)] = True
        return replace(self, charged=charged, misses=misses)

    def miss_reason(self, row: int) -> str | None:
        return self.misses.get(row)

    def alert_reason(self, row: int) -> str:
        role, start = Role(self.role[row]), int(self.alerts.start[row])
        if self.incident[row] >= 0:
            return self._linked_reason(row, role, self.record.incidents.events[self.incident[row]])
        if role == Role.ROUTINE:
            return f"routine: {self.habit(row)}"
        if role == Role.REMINDER:
            return "a reminder: it counts down, and stands until someone acts"
        if role == Role.QUESTION:
            return f"no incident is on record, but {self._rate}; was it real?"
        if self.stuck[row]:
            return self.habit(row)
        incidents, doubt = self.record.incidents, "" if self.false[row] else "; is it all noise?"
        during = np.flatnonzero((incidents.start <= start) & (start <= incidents.ends(DAY)))
        if len(during):
            name = incidents.events[during[-1]].name
            return f'fired during "{name}" and does not fit it; {self._rate}{doubt}'
        return f"no incident matches, and {self._rate}{doubt}"

    def habit(self, row: int) -> str:
        """What the rule does that makes this alert of it look false."""
        if period := int(self.period[row]):
            start = int(self.spells.start[row])
            return f"it starts {routine.describe(start, period, self.context.zone)}"
        if self.stuck[row]:
            return f"it fired for {describe_duration(self.spells.firing[row])} with no incident"
        return self._rate

    @property
    def _rate(self) -> str:
        if not self.outside:
            return "this rule never fires outside incidents"
        times = f"{'only ' * self.rare}{counted(self.outside, 'occasion')}"
        days = counted(max(1, round(self.observed / DAY)), "day")
        return f"this rule fired on {times} outside incidents in {days}"

    def _linked_reason(self, row: int, role: Role, incident: Incident) -> str:
        delay, name = int(self.alerts.start[row]) - incident.start, f'"{incident.name}"'
        when = f"{describe_duration(abs(delay))} {'after' if delay >= 0 else 'before'} {name} began"
        when = when if delay else f"as {name} began"
        why = self._rate if self.rare else "it fits the incident better than chance explains"
        if self.told[row]:
            why = "you said so"
        return {
            Role.DETECTION: f"fired {when}, and {why}",
            Role.EARLY_WARNING: f"warned {when} and went with it, and {why}",
            Role.BLAST_RADIUS: f"fired {when}, about another subject, and {why}",
            Role.AFTERMATH: f"its condition began only as {name} ended",
        }[role]


def infer(
    alerts: AlertTable,
    record: Record,
    settings: Settings,
    at: Millis,
    knowledge: Knowledge,
    context: Context,
    replayed: bool = False,
) -> Inferred:
    alerts = alerts.until(at)
    end, since = np.minimum(alerts.end, at), settings.since or context.since
    observed = context.observed or max(at - since, 1)
    counts = ~left_out_alerts(alerts, record, settings)
    real, noise = alerts.verdict == REAL, alerts.verdict == NOISE
    spells = Spells.of(alerts, end, knowledge.hold)
    period = _periods(spells, counts, since, at, knowledge, context) * ~real
    reminder = np.full(len(alerts), knowledge.is_reminder) & ~real & ~noise

    pairs = Pairs.of(alerts, spells, record, settings, knowledge.hold, at)
    outside = counts & ~real
    outside[pairs.alert] &= noise[pairs.alert]
    times = occasions(alerts.start[outside], end[outside])
    rare = is_rare(times, observed, context.quiet_share)
    rare = rare if knowledge.says("noisy") is None else not knowledge.says("noisy")

    subjects = subjects_of(record, context.kinds, settings.ignore_labels)
    by_chance = outside & (period == 0)
    relation, share = _relations(pairs, alerts, subjects, by_chance)
    lengths = spells.end - alerts.start + knowledge.hold
    rate = share * _as_long(pairs, alerts.start[by_chance], lengths[by_chance])
    rate /= observed * context.quiet_share

    agreed, refused = (record.flags(knowledge.incidents(yes)) for yes in (True, False))
    assigned = (_assigned(record, settings, knowledge) | agreed) & ~refused
    row, incident = pairs.alert, pairs.incident
    told = agreed[incident] | (assigned[incident] & (relation != OTHER))
    is_open = record.incidents.end[incident] > at
    # A storm larger than any that the rule has had for no reason is no coincidence either.
    together = np.diff(
        alerts.start.searchsorted([alerts.start - _STORM, alerts.start + _STORM]), axis=0
    )[0]
    storm = together > together[outside].max(initial=2)
    paired = pairs.roles(relation, rare | (real | storm)[row], rate, told, is_open)
    paired[agreed[incident] & ~pairs.is_early] = Role.DETECTION
    barred = ~counts[row] | noise[row] | refused[incident]
    barred |= ((period[row] > 0) | reminder[row]) & ~told
    paired = np.maximum(paired, pairs.carried_on(paired * ~barred, alerts.series)) * ~barred

    stuck = _stuck(spells, pairs, paired, observed) & counts & ~real & ~reminder
    stuck &= knowledge.says("stuck") is not False
    doubted = ~stuck & ~noise & rare
    doubted[row[refused[incident]]] = False
    role = np.where(doubted, Role.QUESTION, Role.NOISE).astype(np.int8)
    role[reminder], role[period > 0], role[real] = Role.REMINDER, Role.ROUTINE, Role.DETECTION
    explained, best = np.full(len(alerts), NONE), np.argsort(paired, kind="stable")
    best = best[paired[best] > 0]  # the highest role is written last
    role[row[best]], explained[row[best]] = paired[best], incident[best]
    role[~counts] = Role.NONE

    linked, said_so = paired >= Role.EARLY_WARNING, real | noise
    said_so[row[linked & told]] = True
    false = _false(role, stuck, said_so, alerts, knowledge, settings)
    false |= (role == Role.NOISE) & assumes_false(record, settings, at, replayed)
    charged = assigned.copy()
    charged[incident[linked]] |= record.unassigned[incident[linked]] & (settings.covers is None)
    return Inferred(
        role=role,
        incident=explained,
        told=said_so,
        false=false,
        links=(row[linked], incident[linked]),
        charged=charged,
        assigned=assigned,
        alerts=alerts,
        record=record,
        knowledge=knowledge,
        context=context,
        spells=spells,
        rare=rare,
        outside=times,
        observed=observed,
        period=period,
        stuck=stuck,
    )


def _assigned(record: Record, settings: Settings, knowledge: Knowledge) -> Flags:
    responsible = record.responsible(knowledge.names, settings.covers)
    return responsible if settings.covers else responsible & ~record.unassigned


def _periods(
    spells: Spells, counts: Flags, since: Millis, at: Millis, knowledge: Knowledge, context: Context
) -> Ints:
    period = np.zeros(len(counts), dtype=np.int64)
    if knowledge.says("routine") is not False and not knowledge.is_reminder:
        firsts = np.flatnonzero(counts & (spells.first == np.arange(len(counts))))
        period[firsts] = routine.periods(spells.start[firsts], since, at, context.zone)
    return period[spells.first]


def _relations(
    pairs: Pairs, alerts: AlertTable, subjects: Subjects, by_chance: Flags
) -> tuple[Ints, Floats]:
    """And for a pair on one subject, the share of the rule's idle firings that are on it too."""
    relation = np.zeros(len(pairs.alert), dtype=np.int64)
    classes, column = np.unique(subjects.classes[pairs.incident], return_inverse=True)
    weight = np.bincount(alerts.series[by_chance], minlength=len(alerts.label_sets))
    series, same = alerts.series[pairs.alert], np.zeros(len(classes))
    used = np.union1d(series, np.flatnonzero(weight)) if len(series) else series
    for part in (used[first : first + 500] for first in range(0, len(used), 500)):
        rows = [subjects.relations(alerts.label_sets.labels[n]) for n in part.tolist()]
        table, here = np.array(rows)[:, classes], (series >= part[0]) & (series <= part[-1])
        relation[here] = table[part.searchsorted(series[here]), column[here]]
        same += weight[part] @ (table == SAME)
    return relation, np.where(relation == SAME, same[column] / max(weight.sum(), 1), 1)


def _as_long(pairs: Pairs, starts: Ints, lengths: Ints) -> Floats:
    """In how many separate hours the rule began, for no reason, to fire about as long."""
    longest = np.sort(
        np.maximum.reduceat(lengths, np.flatnonzero(np.diff(starts // HOUR, prepend=-1)))
    )
    needed = 0.8 * np.minimum(pairs.spell_end - pairs.onset, pairs.ended - pairs.began)
    needed[pairs.is_late] = 0.8 * (pairs.spell_end - pairs.onset)[pairs.is_late]
    return np.asarray(len(longest) - longest.searchsorted(needed), dtype=np.float64)


def _stuck(spells: Spells, pairs: Pairs, paired: Ints, observed: Millis) -> Flags:
    """Firing for days, or for all of a shorter history, beyond any incident that it is part of."""
    idle_from = spells.start.copy()
    np.maximum.at(idle_from, spells.first[pairs.alert[paired > 0]], pairs.ended[paired > 0])
    long = spells.end - idle_from[spells.first] >= np.clip(0.9 * observed, 6 * HOUR, STUCK)
    return np.asarray(long & (spells.firing >= 0.8 * (spells.end - spells.start)))


def _false(
    role: NDArray[np.int8],
    stuck: Flags,
    told: Flags,
    alerts: AlertTable,
    knowledge: Knowledge,
    settings: Settings,
) -> Flags:
    """Those that are false even with no record. Marks in `told` what the user has confirmed."""
    false = (role == Role.ROUTINE) & (settings.unmatched != "unreviewed")
    false |= (role == Role.QUESTION) & (settings.unmatched == "false_alarm")
    noise = role == Role.NOISE
    for kind, meant in (
        ("noisy", noise),
        ("stuck", noise & stuck),
        ("routine", role == Role.ROUTINE),
        ("reminder", role == Role.REMINDER),
    ):
        if (answer := knowledge.answers.get(about_finding(kind))) and answer.yes:
            told |= meant & (alerts.start <= answer.at)
            false |= meant
    return np.asarray(false)
