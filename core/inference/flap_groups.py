"""Firings that are one event: a series that flaps, or several series at once."""

import math

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.inference.heuristics import BRIDGED_SHARE, LONG_GAP, RARE_OCCASIONS
from alertscore.core.inference.heuristics import TIME_TOLERANCE as TIME_TOLERANCE
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import WEEK, Millis


class FlapGroups(Struct, frozen=True):
    """For each alert, the run of its series that it is part of."""

    first: Ints  # the row of that run's first alert
    start: Ints
    end: Ints
    firing: Ints  # for how much of that time

    @classmethod
    def of(cls, alerts: AlertTable, end: Ints, hold: Millis) -> "FlapGroups":
        """Join each series' alerts into flap_groups.

        `hold` is the rule's `for`. A long firing is also bridged over an outage that hid its series
        for a while.
        """
        order = np.argsort(alerts.series, kind="stable")
        start = alerts.start[order]
        end = end[order]
        series = alerts.series[order]
        length = end - start

        gap = start[1:] - hold - end[:-1]
        longer_neighbour = np.maximum(length[1:], length[:-1])
        bridged = np.clip(ints(longer_neighbour * BRIDGED_SHARE), TIME_TOLERANCE, LONG_GAP)
        begins = np.ones(len(order), dtype=bool)
        begins[1:] = (series[1:] != series[:-1]) | (gap > bridged)

        firsts = np.flatnonzero(begins)
        spell_of = np.empty(len(order), dtype=np.int64)
        spell_of[order] = np.cumsum(begins) - 1
        return cls(
            first=order[firsts][spell_of],
            start=start[firsts][spell_of],
            end=np.maximum.reduceat(end, firsts)[spell_of],
            firing=np.add.reduceat(length, firsts)[spell_of],
        )


def occasion_starts(start: Ints, end: Ints) -> Flags:
    """Which of these alerts, in order of start, begin while none of the others is near."""
    begins = np.ones(len(start), dtype=bool)
    begins[1:] = start[1:] - np.maximum.accumulate(end)[:-1] > TIME_TOLERANCE
    return begins


def occasions(start: Ints, end: Ints) -> int:
    """Count the separate occasions among alerts. Firing on and off for days is more than one."""
    firsts = np.flatnonzero(occasion_starts(start, end))
    first_to_last_start = np.maximum.reduceat(start, firsts) - start[firsts]
    return int((first_to_last_start // LONG_GAP + 1).sum())


def is_rare(times: int, observed: Millis, quiet_share: float = 1) -> bool:
    """Whether a rule that fired so many `times` outside incidents is too seldom to coincide."""
    return times <= math.ceil(max(RARE_OCCASIONS, observed // WEEK) * quiet_share)
