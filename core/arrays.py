"""The kinds of NumPy array that the core passes around."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]

NONE = -1  # in an array of rows: no row


def ints(values: object = ()) -> Ints:
    return np.asarray(values, dtype=np.int64)
