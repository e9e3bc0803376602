"""What inference concluded about one rule's alerts, and the reasons that it gives."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from alertscore.core.arrays import Flags, Ints
from alertscore.core.inference import schedules
from alertscore.core.inference.context import Context, RuleContext
from alertscore.core.inference.flap_groups import FlapGroups
from alertscore.core.inference.rates import RateSpan
from alertscore.core.record.events import Incident
from alertscore.core.scoring.matching import Attribution, Judgement, Role
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.scoring.wall_clock import wall_clock
from alertscore.core.times import DAY, describe_duration
from alertscore.core.wording import counted


class Inferred(Attribution, frozen=True, kw_only=True):
    """One rule's attribution, with what its reasons and findings are made from."""

    alerts: AlertTable
    record: Record
    rule_context: RuleContext
    context: Context
    flap_groups: FlapGroups
    span: RateSpan  # the time around each alert that the next three describe
    occasions_outside: Ints  # how often the rule fired outside incidents
    is_rule_rare: Flags  # that is seldom
    is_rare: Flags  # the rule is rare, or is so at this severity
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
            return f'fired during "{name}" and does not fit it; {self._rate(row)}{doubt}'
        # A rare rule's rate would speak for the alert, not against it.
        if self.is_rule_rare[row] and self.false[row]:
            return "no incident matches; if something was wrong then, record an incident"
        return f"no incident matches, and {self._rate(row)}{doubt}"

    def why_asked(self, row: int) -> str:
        """Why the alert in this row may have been a real outage, as a clause."""
        if self.beyond_habit[row]:
            length = describe_duration(self.flap_groups.firing[row])
            return f"it fired for {length}, far longer than this series usually does"
        if self.is_rule_rare[row]:
            return f"no incident is on record, but {self._rate(row)}"
        return "no incident is on record, but such an alert is unusual for this rule"

    def typical_of(self, rows: Ints) -> int:
        """The one of these alerts whose time of day lies in the middle."""
        times_of_day = wall_clock(self.flap_groups.start[rows], self.context.zone) % DAY
        return int(rows[np.argsort(times_of_day)[len(rows) // 2]])

    def habit(self, row: int) -> str:
        """Why this alert looks false, as a clause: its schedule, its length or the rule's rate."""
        if period := int(self.period[row]):
            start = int(self.flap_groups.start[row])
            return f"it starts {schedules.describe(start, period, self.context.zone)}"
        if self.stuck[row]:
            return (
                f"it fired for {describe_duration(self.flap_groups.firing[row])} with no incident"
            )
        return self._rate(row)

    def _rate(self, row: int) -> str:
        """How often the rule fires outside incidents around this alert, as a clause."""
        days = counted(max(1, round(self.span.length / DAY)), "day")
        if not self.span.is_whole:
            days = f"the {days} around this alert"
        if not self.occasions_outside[row]:
            if self.span.is_whole:
                return "this rule has not otherwise fired outside incidents"
            return f"this rule did not fire outside incidents in {days}"
        times = counted(int(self.occasions_outside[row]), "occasion")
        if self.is_rule_rare[row]:
            times = f"only {times}"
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
        elif self.is_rule_rare[row]:
            why = self._rate(row)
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
