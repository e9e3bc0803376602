"""Firings that are one event: a series that flaps, or several series at once."""

import math

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints, expanded, ints
from alertscore.core.inference.heuristics import (
    LENGTH_TOLERANCE,
    LONG_GAP,
    RARE_OCCASIONS,
    STUCK_FIRING_SHARE,
    TIME_TOLERANCE,
)
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import WEEK, Millis


class FlapGroups(Struct, frozen=True):
    """For each alert, the flap group that it is part of."""

    first: Ints  # the row of that group's first alert
    start: Ints
    end: Ints
    firing: Ints  # for how much of that time

    @property
    def is_steady(self) -> Flags:
        """Flag the alerts whose group fires for most of its length, and so is not flapping."""
        return self.firing >= STUCK_FIRING_SHARE * (self.end - self.start)

    @classmethod
    def of(cls, alerts: AlertTable, end: Ints, hold: Ints | Millis) -> "FlapGroups":
        """Join each series' alerts into flap groups.

        `hold` is the rule's `for`, or each alert's. A long firing is also bridged over an outage
        that hid its series for a while.
        """
        order = np.argsort(alerts.series, kind="stable")
        start = alerts.start[order]
        end = end[order]
        series = alerts.series[order]
        length = end - start

        gap = (alerts.start - hold)[order][1:] - end[:-1]
        longer_neighbour = np.maximum(length[1:], length[:-1])
        bridged = np.clip(ints(longer_neighbour * LENGTH_TOLERANCE), TIME_TOLERANCE, LONG_GAP)
        begins = np.ones(len(order), dtype=bool)
        begins[1:] = (series[1:] != series[:-1]) | (gap > bridged)

        firsts = np.flatnonzero(begins)
        group_of = np.empty(len(order), dtype=np.int64)
        group_of[order] = np.cumsum(begins) - 1
        return cls(
            first=order[firsts][group_of],
            start=start[firsts][group_of],
            end=np.maximum.reduceat(end, firsts)[group_of],
            firing=np.add.reduceat(length, firsts)[group_of],
        )


def occasion_starts(start: Ints, end: Ints) -> Flags:
    """Flag the alerts that begin a new occasion, with no earlier alert firing or just over.

    The alerts must be in order of start.
    """
    begins = np.ones(len(start), dtype=bool)
    begins[1:] = start[1:] - np.maximum.accumulate(end)[:-1] > TIME_TOLERANCE
    return begins


def occasion_times(start: Ints, end: Ints) -> Ints:
    """When each separate occasion among alerts began. Firing on and off for days is several."""
    firsts = np.flatnonzero(occasion_starts(start, end))
    first_to_last_start = np.maximum.reduceat(start, firsts) - start[firsts]
    occasion, part = expanded(np.zeros_like(firsts), first_to_last_start // LONG_GAP + 1)
    return start[firsts][occasion] + part * LONG_GAP


def occasions(start: Ints, end: Ints) -> int:
    """Count the separate occasions among alerts."""
    return len(occasion_times(start, end))


def most_if_rare(observed: Millis, quiet_share: float = 1) -> int:
    """The most occasions outside incidents that a rare rule may have in this much time."""
    return math.ceil(max(RARE_OCCASIONS, observed // WEEK) * quiet_share)


def is_rare(times: int, observed: Millis) -> bool:
    """Whether a rule fires outside incidents so seldom that it would not meet one by chance."""
    return times <= most_if_rare(observed)
