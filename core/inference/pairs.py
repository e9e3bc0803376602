"""Pairs of an alert and an incident near it, and the alert's role in each pair."""

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Floats, Ints, expanded, ints
from alertscore.core.inference.flap_groups import FlapGroups
from alertscore.core.inference.heuristics import (
    AFTERMATH,
    BRIEF_INCIDENT,
    EARLIEST_WARNING,
    LASTING_SHARE,
    LASTS_CHANCE,
    LATE_SHARE,
    LENGTH_TOLERANCE,
    LONGEST_LINGERING,
    TIME_TOLERANCE,
    UNLIKELY,
    USUAL_LOG_ERROR,
    VERY_UNLIKELY,
)
from alertscore.core.scoring.matching import Role
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.subjects import OTHER, SAME, Subjects
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import DAY, Millis

_MAX_PAIRS = 2_000_000


class Odds(Struct, frozen=True, kw_only=True):
    """How well chance explains each pair."""

    trusted: Flags  # the alert is so unusual that its timing need not fit closely
    rate: Floats  # how often, per millisecond, the rule fires as long by chance
    is_rare_on_subject: Flags  # it is on the incident's subject, where chance seldom makes it fire
    is_beyond_habit: Flags  # it fires for far longer than its series usually does


class Pairs(Struct, frozen=True):
    """Columns of equal length: an alert's times, an incident's, and how the two relate."""

    alert: Ints
    incident: Ints
    start: Ints
    onset: Ints  # when its condition began to hold
    end: Ints
    group_end: Ints
    began: Ints  # the incident's start
    ended: Ints  # and its end
    is_early: Flags  # the alert began well before, and may be a warning
    relation: Ints  # of their subjects
    settings: Settings

    @classmethod
    def of(
        cls,
        alerts: AlertTable,
        flap_groups: FlapGroups,
        record: Record,
        settings: Settings,
        holds: Ints,
        at: Millis,
        subjects: Subjects,
    ) -> "Pairs":
        """Pair each incident with the alerts that start near it, and those that warn of it.

        The pairs are in order of incident, then series, then start.
        """
        began = record.incidents.start[: record.incidents.start.searchsorted(at, side="right")]
        ended = np.minimum(record.incidents.ends(settings.open_incident_limit)[: len(began)], at)
        after = max(settings.grace, AFTERMATH + int(holds.max(initial=0)))
        near_incident, near_alert = _ranges(alerts.start, began - _lead(settings), ended + after)
        # An alert of a version with a shorter `for` cannot come as late.
        latest = ended[near_incident] + np.maximum(settings.grace, AFTERMATH + holds[near_alert])
        in_time = alerts.start[near_alert] <= latest
        near_incident, near_alert = near_incident[in_time], near_alert[in_time]
        early_alert, early_incident = _warnings(alerts, flap_groups, began, ended, settings)

        # Both lists are in order of start, and warnings start first, which a stable sort keeps.
        alert = np.append(early_alert, near_alert)
        incident = np.append(early_incident, near_incident)
        is_early = np.arange(len(alert)) < len(early_alert)
        order = np.argsort(incident * len(alerts.label_sets) + alerts.series[alert], kind="stable")
        alert = alert[order]
        incident = incident[order]
        return cls(
            alert=alert,
            incident=incident,
            start=alerts.start[alert],
            onset=alerts.start[alert] - holds[alert],
            end=np.minimum(alerts.end[alert], at),
            group_end=flap_groups.end[alert],
            began=began[incident],
            ended=ended[incident],
            is_early=is_early[order],
            relation=_relations(alerts, alerts.series[alert], subjects, subjects.classes[incident]),
            settings=settings,
        )

    @property
    def matches(self) -> Flags:
        """Whether the alert starts in time to count for the incident, as it would in scoring."""
        return ~self.is_early & (self.start <= self.ended + self.settings.grace)

    @property
    def edges_fit(self) -> Flags:
        """Whether the alert's condition began and ended at about the incident's times."""
        start_fits = np.abs(self.onset - self.began) <= TIME_TOLERANCE
        if self.settings.lead_given:
            start_fits |= self.start <= self.began
        end_error = np.minimum(np.abs(self.end - self.ended), np.abs(self.group_end - self.ended))
        return np.asarray(start_fits & (end_error <= TIME_TOLERANCE) & self.matches)

    @property
    def covers_enough(self) -> Flags:
        """Whether the alert's flap group covers enough of the incident to be more than a blip."""
        shared = np.minimum(self.group_end, self.ended) - np.maximum(self.onset, self.began)
        enough = shared >= LASTING_SHARE * (self.ended - self.began)
        return np.asarray((shared > 0) & enough & self.matches)

    @property
    def is_within_short_incident(self) -> Flags:
        """Whether the alert's flap group lies within an incident that lasted a day or less."""
        is_within = self.matches & (self.group_end <= self.ended + TIME_TOLERANCE)
        return np.asarray(is_within & (self.ended - self.began <= DAY))

    @property
    def is_late(self) -> Flags:
        """Whether the alert's condition began only as the incident ended, or after it."""
        delay = self.onset - self.began
        length = self.ended - self.began
        at_the_close = (
            (delay > np.maximum(TIME_TOLERANCE, LATE_SHARE * length))
            & (self.onset >= self.ended - TIME_TOLERANCE)
            & (self.group_end >= self.ended - USUAL_LOG_ERROR)
        )
        after_the_end = (delay > USUAL_LOG_ERROR) & (delay >= length) & (length >= BRIEF_INCIDENT)
        return np.asarray(~self.is_early & (at_the_close | after_the_end | ~self.matches))

    @property
    def was_over(self) -> Flags:
        """Whether the alert's flap group had ended when the incident began."""
        return np.asarray(self.group_end < self.began)

    def roles(self, odds: Odds, by_user: Flags, is_open: Flags) -> Ints:
        """The role that each pair's alert has for its incident, or `Role.NONE`.

        `by_user` says that the user gave the rule this incident, and `is_open` that the incident
        has not ended.
        """
        on_subject = self.relation != OTHER
        trusted, rate = odds.trusted, odds.rate
        length = self.ended - self.began
        # Each test multiplies the rate by the span of time in which a firing would have passed it.
        misfit = np.clip(np.abs(self.onset - self.began), USUAL_LOG_ERROR, TIME_TOLERANCE)
        fits = self.edges_fit & (rate * 2 * misfit < UNLIKELY)
        lasts = (
            (self.relation == SAME)
            & self.covers_enough
            & (rate * (length + TIME_TOLERANCE) < LASTS_CHANCE)
        )
        follows = trusted | (on_subject & (rate * (TIME_TOLERANCE + AFTERMATH) < VERY_UNLIKELY))
        # A log may give no more than the day. A firing beyond habit within it needs no closer fit.
        is_unusual_that_day = (
            odds.is_beyond_habit & (self.relation == SAME) & self.is_within_short_incident
        )
        stands_out = odds.is_rare_on_subject | is_unusual_that_day
        late = self.is_late & ~is_open
        detects = trusted | fits | lasts | stands_out

        # A later line overrules an earlier one.
        role = np.zeros(len(self.alert), dtype=np.int64)
        role[self.matches & ~on_subject & (trusted | fits)] = Role.BLAST_RADIUS
        role[self.matches & on_subject & detects] = Role.DETECTION
        role[late] = np.where((follows | stands_out)[late], Role.AFTERMATH, Role.NONE)
        role[self.is_early & on_subject & (trusted | by_user)] = Role.EARLY_WARNING
        role[self.was_over] = Role.NONE
        role[self.matches & by_user] = Role.DETECTION
        return role

    def passed_to_later_alerts(self, role: Ints, series: Ints) -> Ints:
        """Pass each role on to the later alerts of the same series in the same incident."""
        series = series[self.alert]
        begins_group = np.ones(len(role), dtype=bool)
        begins_group[1:] = (self.incident[1:] != self.incident[:-1]) | (series[1:] != series[:-1])
        # Each group is lifted above the one before, so one running maximum serves them all.
        lift = np.cumsum(begins_group) * len(Role)
        best = np.maximum.accumulate(role + lift) - lift
        best[(best == Role.EARLY_WARNING) & (role != best) & ~self.is_early] = Role.DETECTION
        return ints(np.where(self.matches | self.is_early, best, np.minimum(best, Role.AFTERMATH)))


def _relations(alerts: AlertTable, series: Ints, subjects: Subjects, classes: Ints) -> Ints:
    """For each pair, how the alert's series relates to the incident's class of subject."""
    relation = np.zeros(len(series), dtype=np.int64)
    numbers, places = np.unique(series, return_inverse=True)
    labels = [alerts.label_sets.labels[number] for number in numbers.tolist()]
    for block, relations in subjects.in_blocks(labels):
        rows = (places >= block.start) & (places < block.stop)
        relation[rows] = relations[places[rows] - block.start, classes[rows]]
    return relation


def _warnings(
    alerts: AlertTable, flap_groups: FlapGroups, began: Ints, ended: Ints, settings: Settings
) -> tuple[Ints, Ints]:
    """The rows of possible early warnings, and of the incidents that they warn of.

    A warning began in the days before, still stood at the start, and resolved with the incident.
    """
    if settings.lead_given:  # the user's own `lead` replaces inferred warnings
        return ints(), ints()
    stood_until = np.minimum(
        flap_groups.end + USUAL_LOG_ERROR, flap_groups.start + EARLIEST_WARNING
    )
    alert, incident = _ranges(began, alerts.start + _lead(settings) + 1, stood_until)
    length = (flap_groups.end - flap_groups.start)[alert]
    lingers = np.clip(ints(length * LENGTH_TOLERANCE), TIME_TOLERANCE, LONGEST_LINGERING)
    resolved = flap_groups.end[alert] <= ended[incident] + np.maximum(lingers, settings.grace)
    return alert[resolved], incident[resolved]


def _lead(settings: Settings) -> Millis:
    """How long before an incident an alert may start without being an early warning."""
    return settings.lead if settings.lead_given else max(settings.lead, TIME_TOLERANCE)


def reach(settings: Settings, hold: Millis) -> Millis:
    """How far from a rule's alerts an incident can lie and still matter to the rule."""
    return max(_lead(settings), settings.grace, AFTERMATH + hold)


def _ranges(ordered: Ints, low: Ints, high: Ints) -> tuple[Ints, Ints]:
    """Pair each closed range with each row of `ordered` in it. Returns (ranges, rows)."""
    first = ordered.searchsorted(low)
    count = np.maximum(ordered.searchsorted(high, side="right") - first, 0)
    if count.sum() > _MAX_PAIRS:  # thousands of incidents at once; the first alerts decide
        count = np.minimum(count, max(1, _MAX_PAIRS // int(np.count_nonzero(count))))
    return expanded(first, count)
