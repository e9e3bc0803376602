"""Firings that are one event: a series that flaps, or several series at once."""

import math
from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Flags, Ints
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import HOUR, MINUTE, WEEK, Millis

TIME_TOLERANCE = 20 * MINUTE  # times this close are "the same": a log is written from memory
_LONG_GAP = 6 * HOUR


@dataclass(frozen=True, slots=True)
class Spells:
    """For each alert, the run of its series that it is part of."""

    first: Ints  # the row of that run's first alert
    start: Ints
    end: Ints
    firing: Ints  # for how much of that time

    @classmethod
    def of(cls, alerts: AlertTable, end: Ints, hold: Millis) -> "Spells":
        """A long firing is also bridged over an outage that hid its series for a while."""
        order = np.argsort(alerts.series, kind="stable")
        start, end, series = alerts.start[order], end[order], alerts.series[order]
        length = end - start
        bridged = np.clip(np.maximum(length[1:], length[:-1]) // 4, TIME_TOLERANCE, _LONG_GAP)
        begins = np.ones(len(order), dtype=bool)
        begins[1:] = (series[1:] != series[:-1]) | (start[1:] - hold - end[:-1] > bridged)
        firsts, number = np.flatnonzero(begins), np.empty(len(order), dtype=np.int64)
        number[order] = np.cumsum(begins) - 1
        ends, firing = np.maximum.reduceat(end, firsts), np.add.reduceat(length, firsts)
        return cls(order[firsts][number], start[firsts][number], ends[number], firing[number])


def occasion_starts(start: Ints, end: Ints) -> Flags:
    """Which of these alerts, in order of start, begin while none of the others is near."""
    begins = np.ones(len(start), dtype=bool)
    begins[1:] = start[1:] - np.maximum.accumulate(end)[:-1] > TIME_TOLERANCE
    return begins


def occasions(start: Ints, end: Ints) -> int:
    """How often something happened. Firing on and off for days is more than once."""
    firsts = np.flatnonzero(occasion_starts(start, end))
    return int(((np.maximum.reduceat(start, firsts) - start[firsts]) // _LONG_GAP + 1).sum())


def is_rare(times: int, observed: Millis, quiet_share: float = 1) -> bool:
    """Once a week, or three times in a shorter history, is too seldom for coincidences."""
    return times <= math.ceil(max(3, observed // WEEK) * quiet_share)
