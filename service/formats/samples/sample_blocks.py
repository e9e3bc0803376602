"""Samples as compressed bytes, bit for bit. This is a stored format: never change version 1.

A block is a version byte, the payload's length in four bytes, and the payload under Zstandard.
The payload is the length of a JSON list of series, that list, and the columns that it points to.
A column is 64-bit numbers, stored as all first bytes, then all second bytes and so on, which
puts the many zeros of small numbers side by side:

    times    the change in the gap between samples; series of one target share theirs
    values   if they are short decimals, the change in value × 10^digits;
             else the bits that differ from the value before

Version 2 is written only for blocks with native histograms. Their messages are in the list of
series, by time.
"""

from collections.abc import Iterable

import cramjam
import msgspec
import numpy as np

from alertscore.core.arrays import Floats, Ints
from alertscore.core.errors import InputError
from alertscore.core.record.snapshots import Samples, digest_of

MAX_PAYLOAD = 2**28
_PLAIN_VERSION = 1
_VERSION = 2
_DIGITS = (0, 2, 3, 6, 9)
_VALUES_PER_ODD_ONE = 50  # an odd value takes far more room than a decimal
_ZSTD_LEVEL = 6


class _BlockSeries(msgspec.Struct, array_like=True):
    labels: dict[str, str]
    count: int
    times: int  # where its columns begin
    values: int
    digits: int | None
    odd: list[tuple[int, int]]  # the rows and bits of values that are no such decimal
    histograms: dict[int, bytes] = {}


def encode(series: Iterable[Samples]) -> bytes:
    """Pack series into one block."""
    index = []  # lists with the fields of `_BlockSeries`
    version = _PLAIN_VERSION
    columns = bytearray()
    places: dict[bytes, int] = {}

    def place(numbers: Ints) -> int:
        """Append a column unless an equal one is there, and return where it begins."""
        zigzag = (numbers << 1) ^ (numbers >> 63)  # small negative numbers become small too
        column = zigzag.astype("<i8").view(np.uint8).reshape(-1, 8).T.tobytes()
        if column not in places:
            places[column] = len(columns)
            columns.extend(column)
        return places[column]

    for samples in series:
        digits, numbers, odd = _whole_numbers(samples.values)
        times = place(np.diff(np.diff(samples.times, prepend=0), prepend=0))
        entry = [dict(samples.labels), len(numbers), times, place(numbers), digits, odd]
        if samples.histograms:
            entry.append(dict(samples.histograms))
            version = _VERSION
        index.append(entry)
    header = msgspec.json.encode(index)
    payload = len(header).to_bytes(4) + header + columns
    return (
        bytes([version])
        + len(payload).to_bytes(4)
        + bytes(cramjam.zstd.compress(payload, _ZSTD_LEVEL))
    )


def _whole_numbers(values: Floats) -> tuple[int | None, Ints, list[tuple[int, int]]]:
    """Turn values into a column: its number of digits, its numbers, and the odd values."""
    bits = values.view(np.int64)
    with np.errstate(all="ignore"):
        for digits in _DIGITS:
            scaled = np.rint(values * 10.0**digits)
            whole = np.where(np.abs(scaled) < 2**62, scaled, 0).astype(np.int64)
            odd = np.flatnonzero((whole / 10.0**digits).view(np.int64) != bits)
            if len(odd) <= len(values) // _VALUES_PER_ODD_ONE:
                exceptions = list(zip(odd.tolist(), bits[odd].tolist(), strict=True))
                return digits, np.diff(whole, prepend=0), exceptions
    return None, bits ^ np.append(0, bits[:-1]), []


class Unpacked:
    """A block, of which only the series that are asked for are decoded."""

    def __init__(self, data: bytes, digest: str) -> None:
        if data[:1] > bytes([_VERSION]) and digest_of(data) == digest:
            raise InputError("a snapshot was written by a newer alertscore; upgrade it")
        try:
            size = int.from_bytes(data[1:5])
            if digest_of(data) != digest or size > MAX_PAYLOAD:
                raise ValueError
            payload = bytearray(size)
            cramjam.zstd.decompress_into(data[5:], payload)
            length = 4 + int.from_bytes(payload[:4])
            self._series = msgspec.json.decode(payload[4:length], type=list[_BlockSeries])
        except (ValueError, cramjam.DecompressionError):
            raise InputError("a snapshot's samples are damaged; take or export it again") from None
        self._columns = np.frombuffer(payload, np.uint8, offset=length)
        self.labels = [series.labels for series in self._series]

    def samples(self, number: int) -> Samples:
        """Decode one series, by its position in `labels`."""
        series = self._series[number]
        times = self._column(series.times, series.count).cumsum().cumsum()
        numbers = self._column(series.values, series.count)
        if series.digits is None:
            bits = np.bitwise_xor.accumulate(numbers)
        else:
            bits = (numbers.cumsum() / 10.0**series.digits).view(np.int64)
        for row, odd in series.odd:
            bits[row] = odd
        return Samples(series.labels, times, bits.view(np.float64), series.histograms)

    def _column(self, start: int, count: int) -> Ints:
        zigzag = self._columns[start : start + 8 * count].reshape(8, -1).T.copy().view("<u8")[:, 0]
        return np.asarray((zigzag >> 1).view(np.int64) ^ -(zigzag & 1).view(np.int64))
