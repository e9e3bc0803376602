"""A series' raw samples."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from alertscore.core.arrays import Floats, Ints
from alertscore.core.labels import Labels

STALE = 0x7FF0000000000002  # the bits of the value that ends a series


@dataclass(frozen=True, slots=True)
class Samples:
    """One series, in order of time. Without `__name__`, it answers to any name."""

    labels: Labels
    times: Ints
    values: Floats
    # Native histograms by their times, each as remote read's message. `values` has NaN there.
    histograms: Mapping[int, bytes] = field(default_factory=dict)
