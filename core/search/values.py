"""The compared value of every series, held once so that any threshold can be tried on it."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from math import floor, log10

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Floats, Ints, ints
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.firing.states import Numbering, Stretches, joined
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.promql.threshold import Threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.join import TIME_BITS
from alertscore.core.search.heuristics import TAIL_QUANTILES, THRESHOLD_STEPS

_PIECE = 4_000_000  # values copied at a time
_SAMPLE = 200_000  # of each piece, for its quantiles
_GAP = 64  # ticks; a longer one is cheaper to keep as the end of a stretch than as NaNs


class Values(Struct, frozen=True):
    """Stretches of series laid end to end, each followed by NaN, which passes no inequality."""

    flat: Floats
    offset: Ints  # where each stretch begins in `flat`; one more marks the end
    series: Ints
    first: Ints  # the tick of each stretch's first value

    @classmethod
    def collect(cls, rule: Rule, chunks: Iterable[list[Series]], numbering: Numbering) -> "Values":
        numbers: dict[LabelKey, int] = {}
        flat, stretches = array("d"), [np.empty((3, 0), dtype=np.int64)]  # `flat` grows in place

        def number_of(series: Series) -> int:
            if (key := label_key(series.labels)) not in numbers:
                numbers[key] = numbering(rule.alert_labels(series.labels))
            return numbers[key]

        for chunk in chunks:
            if present := [series for series in chunk if len(series.ticks)]:
                dense, offsets, rows, firsts = _laid_out(present)
                series_numbers = ints(list(map(number_of, present)))[rows]
                stretches.append(np.stack((offsets + len(flat), series_numbers, firsts)))
                flat.frombytes(dense.data.cast("B"))
        offset, series_numbers, firsts = np.concatenate(stretches, axis=1)
        return cls(np.asarray(flat), np.append(offset, len(flat)), series_numbers, firsts)

    def pieces(self, inside: Flags | None = None) -> Iterator[Floats]:
        """Copies of a few values at a time, since a copy of all would double the memory."""
        for first in range(0, len(self.flat), _PIECE):
            piece = self.flat[first : first + _PIECE]
            yield piece if inside is None else piece[inside[first : first + _PIECE]]

    def stretches(
        self, threshold: Threshold, value: float, labels: Sequence[Labels], grid: Grid
    ) -> Stretches:
        """When each series passes the comparison, with `value` as its threshold."""
        edges = np.flatnonzero(np.diff(threshold.passes(self.flat, value), prepend=False))
        stretch = self.offset.searchsorted(edges[::2], side="right") - 1
        shift = (self.first - self.offset[:-1])[stretch]
        return joined(
            Stretches(self.series[stretch], edges[::2] + shift, edges[1::2] + shift), labels, grid
        )

    def points(self, wanted: Flags) -> "Points":
        """The values at these places of `flat`, each with its series and tick."""
        places = np.flatnonzero(wanted)
        stretch = self.offset.searchsorted(places, side="right") - 1
        series, ticks = self.series[stretch], self.first[stretch] + places - self.offset[stretch]
        # They are in long sorted runs already, which a stable sort only has to merge.
        order = np.argsort((series << TIME_BITS) + ticks, kind="stable")
        return Points(series[order], ticks[order], self.flat[places[order]])

    def where(self, spans: Stretches) -> Flags:
        """Which places of `flat` lie in these stretches."""
        inside = np.zeros(len(self.flat), dtype=bool)
        order = np.argsort(self.series, kind="stable")
        ordered = self.series[order]
        for series, first, after in zip(spans.series, spans.first, spans.after, strict=True):
            for stretch in order[slice(*ordered.searchsorted([series, series + 1]))]:
                low, high = self.offset[stretch], self.offset[stretch + 1]
                shift = low - self.first[stretch]
                inside[max(low, first + shift) : max(low, min(high, after + shift))] = True
        return inside


class Points(Struct, frozen=True):
    """Single values, sorted by series and then by tick."""

    series: Ints
    ticks: Ints
    values: Floats

    def highest(self, stretches: Stretches, sign: int = 1) -> Floats:
        """The highest value in each stretch, once all are multiplied by `sign`. NaN if none."""
        keys, base = (self.series << TIME_BITS) + self.ticks, stretches.series << TIME_BITS
        low, high = keys.searchsorted([base + stretches.first, base + stretches.after])
        edges = np.column_stack((low, high)).ravel()
        highest = np.fmax.reduceat(np.append(sign * self.values, np.nan), edges)[::2]
        return np.where(high > low, highest, np.nan)

    def by_series(self) -> Iterator[tuple[int, Ints, Floats]]:
        """Each series' number, with its ticks and values."""
        numbers, firsts = np.unique(self.series, return_index=True)
        parts = np.split(self.ticks, firsts[1:]), np.split(self.values, firsts[1:])
        return zip(numbers.tolist(), *parts, strict=False)


def places_for(chunk: Sequence[Series]) -> int:
    """How many values it takes to hold these series, with the short gaps in them."""
    present = [series for series in chunk if len(series.ticks)]
    if not present:
        return 0
    _, _, _, strides = _end_to_end(present)
    return int(strides.sum())


def _end_to_end(chunk: Sequence[Series]) -> tuple[Ints, Ints, Flags, Ints]:
    """Join the ticks of series that are not empty.

    Also returns for each tick: its series' row, whether it begins a stretch, and how many places
    after the previous one it is kept.
    """
    ticks = np.concatenate([series.ticks for series in chunk])
    rows = np.repeat(np.arange(len(chunk)), [len(series.ticks) for series in chunk])
    steps = np.diff(ticks, prepend=ticks[0])
    begins = (steps > _GAP) | (np.diff(rows, prepend=-1) > 0)
    return ticks, rows, begins, np.where(begins, 2, steps)


def _laid_out(chunk: Sequence[Series]) -> tuple[Floats, Ints, Ints, Ints]:
    """Lay series out flat, with NaN in their gaps and after each stretch.

    Returns the values, and for each stretch: its place among them, its series' row, its first tick.
    """
    ticks, rows, begins, strides = _end_to_end(chunk)
    places = np.cumsum(strides) - 2
    dense = np.full(places[-1] + 2, np.nan)
    dense[places] = np.concatenate([series.values for series in chunk])
    return dense, places[begins], rows[begins], ticks[begins]


def round_thresholds(pieces: Iterable[Floats], rises: bool) -> list[float]:
    """Round numbers from the typical value to the most extreme, the most sensitive first."""
    samples, extreme = [], -np.inf
    for piece in pieces:
        signed = piece[np.isfinite(piece)] * (1 if rises else -1)
        samples.append(signed[:: len(signed) // _SAMPLE + 1].copy())
        extreme = float(signed.max(initial=extreme))
    if not len(sample := np.concatenate([np.empty(0), *samples])):
        return []
    typical = float(np.median(sample))
    numbers = {float(f"{q:.2g}") for q in np.quantile(sample, TAIL_QUANTILES)}
    if (reach := (extreme - typical) / THRESHOLD_STEPS) > 1e-300 and np.isfinite(reach):
        unit = 10.0 ** floor(log10(reach))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= reach)
        first = floor(typical / step) + 1
        numbers |= {float(f"{n * step:.12g}") for n in range(first, floor(extreme / step) + 1)}
    return [value * (1 if rises else -1) + 0.0 for value in sorted(numbers)]
