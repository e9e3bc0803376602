"""Simple changes to a rule's series that make it fire, and how far past a habit to take them."""

import math
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.drills import heuristics
from alertscore.core.drills.calm import increments, keeps_rising
from alertscore.core.drills.effects import Becomes, CountsOn, Effect, Ends, FallsDue, Intermittent
from alertscore.core.labels import Labels
from alertscore.core.promql.threshold import Threshold, find_thresholds, main_threshold
from alertscore.core.promql.units import ceiling_of, in_units, whole_of
from alertscore.core.record.snapshots import Samples
from alertscore.core.times import DAY, MINUTE, SECOND, Millis, describe_duration

_FLAG = re.compile(r"(.+_)?(up|success)")  # only ever 0 or 1, so no move makes it anything else
_TIMESTAMP = re.compile(
    r"(?<![a-z])(time(stamp)?|[mc]time|expir\w*|last\w*|date|updated|created|until|not_after)"
    r"(?![a-z])"
)
_NEAR_NOW = 20 * 365 * DAY
_LEAST_FACTOR = 1e-6  # stands for 0 where steps are taken by ratio
_BEYOND_NUMBER = 1.05
_FLAP_MINUTES = (30, 20, 15, 10, 8, 6, 5, 4, 3, 2, 1)
# From a series that is 0 throughout, the first step up leads to about this.
_LEAST_FRACTION = 1e-4
_LEAST_WHOLE = 1.05

MoveKind = Literal["scale", "set", "end", "flap", "drift", "slow"]


class Move(Struct, frozen=True):
    """One simple change to every series that a selector finds."""

    kind: MoveKind
    # scale: a factor. set: a value. flap: the time between flaps. drift: a share of the value
    # each second. slow: the highest histogram bucket that stops counting.
    amount: float = 0

    @property
    def with_margin(self) -> "Move":
        """A scaling taken a little further. Any other move is returned as it is."""
        if self.kind != "scale":
            return self
        margin = heuristics.BREACH_MARGIN
        return replace(self, amount=self.amount * (margin if self.amount > 1 else 1 / margin))

    @property
    def severe(self) -> "Move":
        """A scaling taken much further. Any other move is returned as it is."""
        if self.kind != "scale":
            return self
        return replace(self, amount=self.amount * heuristics.SEVERE if self.amount > 1 else 0)


# Up and down in turn, so that the first which fires is the mildest.
SCALINGS = [
    Move("scale", factor)
    for pair in zip_longest(heuristics.STEPS_UP, heuristics.STEPS_DOWN)
    for factor in pair
    if factor is not None
]


def other_moves(expr: str, series: Sequence[Labels]) -> list[Move]:
    """The moves to try when no scaling makes the rule fire, the simplest first."""
    numbers = sorted({threshold.value for threshold in find_thresholds(expr)})
    values = [n * factor for n in numbers for factor in (1, _BEYOND_NUMBER, 1 / _BEYOND_NUMBER)]
    bounds = sorted({_bound(labels) for labels in series} - {math.inf})
    return [
        *(Move("slow", bound) for bound in bounds),
        *(Move("set", value) for value in dict.fromkeys([*values, -1])),
        Move("end"),
        *(Move("flap", minutes * MINUTE) for minutes in _FLAP_MINUTES),
        *(Move("drift", sign * rate) for rate in (1e-4, 1e-2, 1) for sign in (1, -1)),
    ]


def step_before(move: Move) -> Move:
    """The scaling that was tried before this one, in the same direction."""
    steps = (1, *(heuristics.STEPS_UP if move.amount > 1 else heuristics.STEPS_DOWN))
    return Move("scale", steps[steps.index(move.amount) - 1])


def steps_between(milder: Move, stronger: Move) -> list[Move]:
    """Scalings that lie between two, from the milder to the stronger."""
    ends = milder.amount, max(stronger.amount, _LEAST_FACTOR)
    factors = np.geomspace(*ends, heuristics.FINER_STEPS + 2)[1:-1]
    return [Move("scale", factor) for factor in factors.tolist()]


class Level(Struct, frozen=True):
    """One series' kind and normal value in the calm stretch, and the effect of each move on it."""

    labels: Labels
    kind: Literal["gauge", "counter", "timestamp"]
    value: float  # a counter's rise each second; a timestamp's distance from now, in seconds
    least: float  # what the first step up leads to, from 0
    is_whole: bool = False
    is_constant: bool = False  # it never changes, and is neither 0 nor 1

    @classmethod
    def of(cls, series: Samples, expr: str, back: Millis) -> "Level":
        """The level of a series that an expression reads, over ranges of up to `back`."""
        name = series.labels.get("__name__", "")
        values = np.nan_to_num(series.values, posinf=0, neginf=0)  # infinity cannot be scaled
        has_fractions = any(0 < abs(limit.value) < 1 for limit in find_thresholds(expr))
        least = _LEAST_FRACTION if has_fractions else _LEAST_WHOLE
        distance = float(values[-1] - series.times[-1] / SECOND)
        if _TIMESTAMP.search(name) and abs(distance) * SECOND < _NEAR_NOW:
            distance = distance if distance > 60 else min(distance, -60)
            return cls(series.labels, "timestamp", distance, least)
        is_counted = back and re.search(r"\b(i?rate|increase)\s*\(", expr)
        if keeps_rising(series) or (is_counted and (np.diff(values) >= 0).all()):
            seconds = max(series.times[-1] - series.times[0], SECOND) / SECOND
            rate = float(increments(values).sum() / seconds)
            return cls(series.labels, "counter", rate, least * SECOND / (back or MINUTE))
        level = float(np.median(values))
        is_whole = not (values % 1).any() and not (has_fractions and abs(level) <= 1)
        is_constant = level not in (0, 1) and not np.ptp(values)
        return cls(series.labels, "gauge", level, 1 if is_whole else least, is_whole, is_constant)

    def effect(self, move: Move) -> Effect | None:
        """What a move does to this series. None if it leaves it as it is."""
        match move.kind, self.kind:
            case "end", _:
                return Ends()
            case "slow", _:
                return CountsOn(0) if _bound(self.labels) <= move.amount else None
            case "scale", "timestamp":
                return FallsDue(round(self.value * move.amount * SECOND))
            case "scale", "counter":
                return CountsOn(self._scaled(move.amount))
            case "scale", _:
                return self._becoming(self._scaled(move.amount))
            case "set", "gauge" | "timestamp":
                return self._becoming(move.amount)
            case "flap", _:
                other = 1 if self.value == 0 else 0
                return Intermittent(Becomes(other), round(move.amount), round(move.amount))
            case "drift", "gauge" if not self._is_flag:
                return CountsOn(move.amount * (abs(self.value) or 1))
        return None

    def is_raised_by(self, move: Move) -> bool:
        """Whether this is a gauge that the move scales up."""
        return self.kind == "gauge" and move.kind == "scale" and move.amount > 1

    def mirrored(self, scaling: Move) -> Move:
        """The move to the negative of the value that a scaling leads to."""
        return Move("set", -self._scaled(scaling.amount))

    def describe(self, move: Move, name: str) -> str:
        """Say in a clause what a move does to this series, calling it `name`."""
        match self.effect(move):
            case _ if move.kind == "slow":
                return f"every observation in {name} is over {move.amount:g}"
            case Becomes(value):
                return f"{name} is {in_units(name, _rounded(value))}"
            case CountsOn(0):
                return f"{name} stands still"
            case CountsOn(rate):
                direction = "rises" if rate > 0 else "falls"
                return f"{name} {direction} by {in_units('', _rounded(abs(rate)))} a second"
            case FallsDue(after) if abs(after) >= MINUTE:
                distance = describe_duration(abs(after) // MINUTE * MINUTE)
                return f"{name} is {distance} {'ahead' if after > 0 else 'ago'}"
            case FallsDue():
                return f"{name} is just now"
            case Intermittent(lasts=lasts):
                return f"{name} changes every {describe_duration(lasts)}"
        return f"{name} ends"

    @property
    def _is_flag(self) -> bool:
        return bool(_FLAG.fullmatch(self.labels.get("__name__", ""))) and self.value in (0, 1)

    def _becoming(self, value: float) -> Effect | None:
        return None if self._is_flag and value not in (0, 1) else Becomes(value)

    def _scaled(self, factor: float) -> float:
        if self.value == 0:
            scaled = self.least * max(1, factor / heuristics.STEPS_UP[0]) if factor > 1 else 0
        else:
            scaled = self.value * factor
        if not (self.is_whole or self._is_flag):
            return scaled
        # Away from the calm value, so that the smallest move still changes it.
        return math.ceil(scaled) if scaled > self.value else math.floor(scaled)


def asks_the_impossible(expr: str) -> bool:
    """Whether a ratio is compared with far more than 100%, as in `used / total > 80`."""
    threshold = main_threshold(expr)
    whole = threshold and threshold.rises and whole_of(threshold.operand)
    return bool(threshold and whole and threshold.value > heuristics.LARGEST_SHARE * whole)


def beyond_habit(threshold: Threshold, usual: float, peak: float) -> tuple[float, bool]:
    """Choose a threshold that only a full-blown failure passes, given a habit's peak.

    Also returns whether the habit is at the ceiling, so that no threshold tells the two apart.
    `usual` and `peak` are signed so that higher is worse.
    """
    usual = min(usual, threshold.sign * threshold.value)
    height, ceiling = peak - usual, ceiling_of(threshold, peak)
    just_below = ceiling - heuristics.LEAST_ROOM**2 * height
    force = min(usual + heuristics.CLEARLY_MORE * height, just_below)
    return threshold.sign * force, ceiling - peak <= heuristics.LEAST_ROOM * height


def _bound(labels: Labels) -> float:
    """A histogram bucket's upper bound. Any other series has none, and so infinity."""
    try:
        return float(labels.get("le", "inf"))
    except ValueError:
        return math.inf


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
