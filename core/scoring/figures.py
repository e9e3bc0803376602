"""Ratios from counts. A zero denominator gives None, never 0 or 1."""

from collections.abc import Sequence
from math import exp, lgamma, log, sqrt
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

Interval = tuple[float, float]

# With fewer incidents than this, a 95% interval can span more than half the scale.
ENOUGH_INCIDENTS = 10

_Z = 1.959964  # 95% of a normal distribution lies within so many standard deviations
_FEWEST_FOR_MEDIAN = 6  # with fewer values, even their whole range is less than a 95% interval


def ratio(part: float, whole: float) -> float | None:
    """`part / whole`, or None if `whole` is zero."""
    return part / whole if whole else None


def f_terms(tp: Any, fp: Any, fn: Any, beta: float = 1.0) -> tuple[Any, Any]:
    """The numerator and denominator of F-beta, for counts or arrays of them."""
    weight = beta**2
    return (1 + weight) * tp, (1 + weight) * tp + weight * fn + fp


def f_score(tp: float, fp: float, fn: float) -> float | None:
    """F1, or None if there is nothing to count."""
    return ratio(*f_terms(tp, fp, fn))


def binomial_tail(trials: int, hits: int, chance: float) -> float:
    """How likely it is that at least so many of the trials hit."""
    if hits <= 0 or chance >= 1:
        return 1.0
    if chance <= 0:
        return 0.0
    return sum(
        exp(
            lgamma(trials + 1)
            - lgamma(n + 1)
            - lgamma(trials - n + 1)
            + n * log(chance)
            + (trials - n) * log(1 - chance)
        )
        for n in range(hits, trials + 1)
    )


def wilson(successes: int, trials: int) -> Interval | None:
    """An approximate 95% interval for a proportion."""
    if not trials:
        return None
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    radius = _Z * sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    # Exact at the ends, where rounding would leave a trace.
    low = centre - radius if successes else 0.0
    high = centre + radius if successes < trials else 1.0
    return low, high


def poisson(count: int, burst_size: float = 1) -> Interval:
    """An approximate 95% interval for a count of events, by Byar's formula.

    Events that come in bursts are only as much evidence as the bursts are.
    """

    def bound(n: float, z: float) -> float:
        return max(0, n * (1 - 1 / (9 * n) + z / (3 * sqrt(n))) ** 3) if n else 0.0

    bursts = count / burst_size
    return bound(bursts, -_Z) * burst_size, bound(bursts + 1, _Z) * burst_size


def median_rank(count: int) -> int | None:
    """How many sorted values to drop from each end to leave about a 95% interval for the median."""
    if count < _FEWEST_FOR_MEDIAN:
        return None
    return max(0, int((count - _Z * sqrt(count) - 1) / 2))


class EventMatrix(Struct, frozen=True):
    """Caught incidents, false alarms and missed incidents. Events have no true negatives."""

    tp: int
    fp: int
    fn: int
    sees_misses: bool = True
    may_hide_misses: bool = False  # some incident is not yet known to be anyone's miss

    @property
    def incidents(self) -> int:
        """How many incidents were caught or missed."""
        return self.tp + self.fn

    @property
    def precision(self) -> float | None:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float | None:
        return ratio(self.tp, self.incidents) if self.sees_misses else None

    @property
    def f1(self) -> float | None:
        return f_score(self.tp, self.fp, self.fn) if self.sees_misses else None

    @property
    def precision_interval(self) -> Interval | None:
        return wilson(self.tp, self.tp + self.fp)

    @property
    def recall_interval(self) -> Interval | None:
        return wilson(self.tp, self.incidents) if self.sees_misses else None


class Figure(Struct, frozen=True):
    """A number as it may be shown."""

    value: float | None  # None if it is undefined, or if alerts that nobody has judged decide it
    is_partial: bool = False  # it leaves out alerts that nobody has judged, or hidden misses
    interval: Interval | None = None

    @classmethod
    def total(cls, figures: Sequence["Figure"]) -> "Figure":
        """The sum of some counts. It is unknown if it would be 0 for lack of knowledge."""
        known = sum(figure.value or 0 for figure in figures)
        is_partial = any(figure.value is None or figure.is_partial for figure in figures)
        if known < 1 and any(figure.value is None for figure in figures):
            return UNKNOWN_FIGURE
        return cls(known, is_partial)


UNKNOWN_FIGURE = Figure(None)


class Figures(Struct, frozen=True):
    """What pages, reports and metrics show of a rule, or of all rules together."""

    tp: Figure
    fp: Figure
    fn: Figure
    precision: Figure
    recall: Figure
    f1: Figure
    false_pages: Figure
    paged_f1: Figure = UNKNOWN_FIGURE
    false_alarms_per_week: Figure = UNKNOWN_FIGURE

    @classmethod
    def of(cls, events: EventMatrix, fp: Figure, false_pages: Figure) -> "Figures":
        """The figures of a matrix. Those that rest on false alarms are as sure as `fp` is."""
        precision = resting_on(fp, events.precision, events.precision_interval)
        # With no record nothing can be right yet, so a precision of 0 would mislead.
        if fp.is_partial and not (events.sees_misses or events.tp):
            precision = UNKNOWN_FIGURE
        fn = Figure(events.fn, events.may_hide_misses) if events.sees_misses else UNKNOWN_FIGURE
        return cls(
            tp=Figure(events.tp if events.sees_misses or events.tp else None),
            fp=fp,
            fn=fn,
            precision=precision,
            recall=resting_on(fn, events.recall, events.recall_interval),
            f1=resting_on_misses(events, resting_on(fp, events.f1)),
            false_pages=false_pages,
        )


def resting_on(count: Figure, value: float | None, interval: Interval | None = None) -> Figure:
    """Make a figure of a value derived from a count: unknown or partial if the count is."""
    if count.value is None or value is None:
        return UNKNOWN_FIGURE
    return Figure(value, count.is_partial, interval)


def resting_on_misses(events: EventMatrix, figure: Figure) -> Figure:
    """Mark a figure that depends on the misses as partial, if some may be hidden."""
    is_partial = events.may_hide_misses and figure.value is not None
    return replace(figure, is_partial=True) if is_partial else figure


class Matrix(Struct, frozen=True):
    """A full confusion matrix: of milliseconds for a rule, of rows for a detector's table."""

    tp: int
    fp: int
    fn: int
    tn: int

    @property
    def total(self) -> int:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def accuracy(self) -> float | None:
        return ratio(self.tp + self.tn, self.total)

    @property
    def specificity(self) -> float | None:
        return ratio(self.tn, self.tn + self.fp)

    @property
    def false_positive_rate(self) -> float | None:
        return ratio(self.fp, self.tn + self.fp)
