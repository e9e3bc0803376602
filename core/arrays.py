"""The kinds of NumPy array that the core passes around."""

from collections.abc import Sequence
from math import isfinite

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]

NONE = -1  # in an array of rows: no row


def ints(values: object = ()) -> Ints:
    """The values as an array of 64-bit integers."""
    return np.asarray(values, dtype=np.int64)


def coded(texts: Sequence[str]) -> tuple[list[str], Ints]:
    """Number the texts: the distinct ones in sorted order, and each text's position among them.

    `np.unique` does the same, but pads every text to the length of the longest.
    """
    numbers = {text: number for number, text in enumerate(sorted(set(texts)))}
    return list(numbers), ints([numbers[text] for text in texts])


def expanded(first: Ints, count: Ints) -> tuple[Ints, Ints]:
    """List the members of ranges of `count` numbers from `first` on: each one's range, and itself.

    first [10, 50], count [2, 1]    gives [0, 0, 1] and [10, 11, 50]
    """
    ranges = np.repeat(np.arange(len(first)), count)
    return ranges, np.arange(len(ranges)) + np.repeat(first - (np.cumsum(count) - count), count)


def distinct(numbers: Ints) -> list[int]:
    """The distinct numbers, in order. `np.unique` would first load NumPy's masked arrays."""
    return sorted(set(numbers.tolist()))


def for_chart(values: Floats, digits: int) -> list[float | None]:
    """The values, rounded to significant digits. None stands for what JSON cannot hold."""
    return [float(f"{v:.{digits}g}") if isfinite(v) else None for v in values.tolist()]
