"""Decoding the query API's replies, which can hold millions of samples."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np

from alertscore.core.arrays import Floats, Ints
from alertscore.core.times import SECOND
from alertscore.service.errors import SourceError

# These describe the query and not the data, so the reply is still whole.
_HARMLESS = re.compile(r"PromQL (info|warning)|\d+ more (info|warning) annotations omitted")

_NOT_SAMPLES = "the reply holds samples that are not a time and a number"
_LONGEST_MESSAGE = 500
_BATCH_BYTES = 100_000
_LATEST_SECONDS = 1e15  # as milliseconds, this still fits in 64 bits


class _Envelope(msgspec.Struct):
    status: str
    data: msgspec.Raw = msgspec.Raw(b"null")
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = msgspec.field(default=False, name="isPartial")


class _ReplySeries(msgspec.Struct):
    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw(b"[]")
    value: msgspec.Raw = msgspec.Raw(b"[]")
    histograms: list[tuple[float, Any]] = []


class _Result(msgspec.Struct):
    result: list[_ReplySeries]


def error_text(body: bytes) -> str | None:
    """What a server said was wrong, if the body is the API's own."""
    try:
        return msgspec.json.decode(body, type=_Envelope).error[:_LONGEST_MESSAGE] or None
    except (ValueError, RecursionError):
        return None


def decode(body: bytes, kind: Any = Any) -> Any:
    """The `data` of a whole, successful reply. Anything less must not be read as silence."""
    try:
        envelope = msgspec.json.decode(body, type=_Envelope)
        if envelope.status != "success":
            raise SourceError(f"the query failed: {envelope.error[:_LONGEST_MESSAGE]}")
        warnings = [text for text in envelope.warnings or [] if not _HARMLESS.match(text)]
        if warnings or envelope.is_partial:
            details = "; ".join(warnings)[:_LONGEST_MESSAGE] or "isPartial"
            raise SourceError(f"the reply may be partial: {details}")
        return msgspec.json.decode(envelope.data, type=kind)
    except (ValueError, RecursionError) as error:
        raise SourceError(f"the reply is not the Prometheus API's JSON ({error})") from None


def decode_samples(body: bytes) -> Iterator[tuple[dict[str, str], Ints, Floats]]:
    """Yield each series of an instant or range query: its labels, times and values."""
    # Most series have too few samples to be worth a pass each, and one pass over a whole reply
    # would take several times its size in memory.
    batch, size = [], 0
    for series in decode(body, _Result).result:
        batch.append(series)
        size += len(series.values)
        if size > _BATCH_BYTES:
            yield from _samples_of(batch)
            batch, size = [], 0
    yield from _samples_of(batch)


def _samples_of(batch: list[_ReplySeries]) -> Iterator[tuple[dict[str, str], Ints, Floats]]:
    """Parse the samples of several series in one pass."""
    texts = [bytes(s.values if len(s.values) > len(b"[]") else s.value) for s in batch]
    pairs = _pairs(b",".join(text for text in texts if b'"' in text))
    all_times, all_values = _millis(pairs[:, 0]), pairs[:, 1].copy()
    counts = [text.count(b'"') // 2 for text in texts]  # each value stands in quotes
    if sum(counts) != len(pairs):
        raise SourceError(_NOT_SAMPLES)
    for series, (low, high) in zip(batch, pairwise(accumulate(counts, initial=0)), strict=True):
        times, values = all_times[low:high], all_values[low:high]
        if series.histograms:  # present, though they have no one value
            times = np.append(times, _millis(np.array([time for time, _ in series.histograms])))
            values = np.append(values, np.full(len(series.histograms), np.nan))
            order = np.argsort(times, kind="stable")
            times, values = times[order], values[order]
        yield series.metric, times, values


def _millis(seconds: Floats) -> Ints:
    return np.rint(seconds * SECOND).astype(np.int64)


def _pairs(text: bytes) -> Floats:
    """`[[time, "value"], ...]` as two columns, without building a Python list per sample."""
    flat = text.translate(None, b'[]"')
    try:
        try:
            numbers = msgspec.json.decode(b"[" + flat + b"]", type=list[float])
        except msgspec.DecodeError:  # NaN and Inf are not JSON numbers
            numbers = [float(number) for number in flat.split(b",")]
        pairs = np.fromiter(numbers, dtype=np.float64, count=len(numbers)).reshape(-1, 2)
        if not (np.abs(pairs[:, 0]) < _LATEST_SECONDS).all():
            raise ValueError
    except ValueError:
        raise SourceError(_NOT_SAMPLES) from None
    return pairs
