"""Each alert beside each incident near it, and the role that it has for that one."""

from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Flags, Floats, Ints, ints
from alertscore.core.attribution.spells import TIME_TOLERANCE, Spells
from alertscore.core.attribution.subjects import OTHER, SAME
from alertscore.core.scoring.roles import Role
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import DAY, HOUR, MINUTE, Millis

EARLIEST_WARNING = 3 * DAY
AFTERMATH = 30 * MINUTE
_CHANCE = 0.05  # a chatty rule's alert is linked only if a coincidence is less likely than this
_MAX_PAIRS = 2_000_000


@dataclass(frozen=True)
class Pairs:
    """Columns of equal length: an alert's times, an incident's, and how the two relate."""

    alert: Ints
    incident: Ints
    start: Ints
    onset: Ints  # when its condition began to hold
    end: Ints
    spell_end: Ints
    began: Ints  # the incident
    ended: Ints
    is_early: Flags
    settings: Settings

    @classmethod
    def of(
        cls,
        alerts: AlertTable,
        spells: Spells,
        record: Record,
        settings: Settings,
        hold: Millis,
        at: Millis,
    ) -> "Pairs":
        began = record.incidents.start[: record.incidents.start.searchsorted(at, side="right")]
        ended = np.minimum(record.incidents.ends(settings.open_incident_limit)[: len(began)], at)
        lead, after = _lead(settings), max(settings.grace, AFTERMATH + hold)
        incident, alert = _ranges(alerts.start, began - lead, ended + after)

        # A warning began in the days before, stood at the start, and went with the incident.
        until = np.minimum(spells.end + TIME_TOLERANCE // 2, spells.start + EARLIEST_WARNING)
        warning, warned = _ranges(began, alerts.start + lead + 1, until * (not settings.lead_given))
        lingers = np.clip((spells.end - spells.start)[warning] // 4, TIME_TOLERANCE, 3 * HOUR)
        went = spells.end[warning] <= ended[warned] + np.maximum(lingers, settings.grace)
        is_early = np.arange(len(alert) + went.sum()) >= len(alert)
        alert, incident = np.append(alert, warning[went]), np.append(incident, warned[went])

        order = np.lexsort((alert, alerts.series[alert], incident))
        alert, incident = alert[order], incident[order]
        start, end = alerts.start[alert], np.minimum(alerts.end[alert], at)
        times = start, start - hold, end, spells.end[alert], began[incident], ended[incident]
        return cls(alert, incident, *times, is_early[order], settings)

    @property
    def matches(self) -> Flags:
        return ~self.is_early & (self.start <= self.ended + self.settings.grace)

    @property
    def edges_fit(self) -> Flags:
        starts = np.abs(self.onset - self.began) <= TIME_TOLERANCE
        starts |= self.settings.lead_given & (self.start <= self.began)
        off = np.minimum(np.abs(self.end - self.ended), np.abs(self.spell_end - self.ended))
        return np.asarray(starts & (off <= TIME_TOLERANCE) & self.matches)

    @property
    def lasts_a_third(self) -> Flags:
        shared = np.minimum(self.spell_end, self.ended) - np.maximum(self.onset, self.began)
        return np.asarray((shared > 0) & (3 * shared >= self.ended - self.began) & self.matches)

    @property
    def is_late(self) -> Flags:
        """Its condition began only as the incident ended. A brief one has no telling which end."""
        into, length = self.onset - self.began, self.ended - self.began
        closing = (into > np.maximum(TIME_TOLERANCE, 0.6 * length)) & (
            self.onset >= self.ended - TIME_TOLERANCE
        )
        closing &= self.spell_end >= self.ended - TIME_TOLERANCE // 2
        over = (into > TIME_TOLERANCE // 2) & (into >= length) & (length >= TIME_TOLERANCE // 4)
        return np.asarray(~self.is_early & (closing | over | ~self.matches))

    def roles(
        self, relation: Ints, trusted: Flags, rate: Floats, told: Flags, is_open: Flags
    ) -> Ints:
        """`trusted`: no coincidence is to be expected. `rate`: of firings as long, by chance."""
        mine, length = relation != OTHER, self.ended - self.began
        misfit = np.maximum(np.abs(self.onset - self.began), TIME_TOLERANCE // 2)
        fits = self.edges_fit & (rate * 2 * np.minimum(misfit, TIME_TOLERANCE) < _CHANCE)
        lasts = (
            (relation == SAME)
            & self.lasts_a_third
            & (rate * (length + TIME_TOLERANCE) < _CHANCE / 2)
        )
        late = self.is_late & ~is_open
        follows = trusted | (mine & (rate * (TIME_TOLERANCE + AFTERMATH) < _CHANCE / 5))

        role = np.zeros(len(self.alert), dtype=np.int64)
        role[self.matches & ~mine & (trusted | fits)] = Role.BLAST_RADIUS
        role[self.matches & mine & (trusted | fits | lasts)] = Role.DETECTION
        role[late] = np.where(follows[late], Role.AFTERMATH, Role.NONE)
        role[self.is_early & mine & (trusted | told)] = Role.EARLY_WARNING
        role[self.matches & told] = Role.DETECTION
        return role

    def carried_on(self, role: Ints, series: Ints) -> Ints:
        """Once a series has a part in an incident, its further alerts in it have the same."""
        series, changes = series[self.alert], np.ones(len(role), dtype=bool)
        changes[1:] = (self.incident[1:] != self.incident[:-1]) | (series[1:] != series[:-1])
        # Each group is lifted above the one before, so one running maximum serves them all.
        lift = np.cumsum(changes) * len(Role)
        best = np.maximum.accumulate(role + lift) - lift
        best[(best == Role.EARLY_WARNING) & (role != best) & ~self.is_early] = Role.DETECTION
        return ints(np.where(self.matches | self.is_early, best, np.minimum(best, Role.AFTERMATH)))


def _lead(settings: Settings) -> Millis:
    return settings.lead if settings.lead_given else max(settings.lead, TIME_TOLERANCE)


def reach(settings: Settings, hold: Millis) -> Millis:
    """An incident further than this from every spell of a rule changes nothing for it."""
    return max(_lead(settings), settings.grace, AFTERMATH + hold)


def _ranges(ordered: Ints, low: Ints, high: Ints) -> tuple[Ints, Ints]:
    """Each closed range's number, beside each row of `ordered` that lies in it."""
    first = ordered.searchsorted(low)
    count = np.maximum(ordered.searchsorted(high, side="right") - first, 0)
    if count.sum() > _MAX_PAIRS:  # thousands of incidents at once; the first alerts decide
        count = np.minimum(count, max(1, _MAX_PAIRS // int(np.count_nonzero(count))))
    which = np.repeat(np.arange(len(low)), count)
    return which, np.arange(len(which)) + np.repeat(first - (np.cumsum(count) - count), count)
