"""Decoding the query API's replies, which can hold millions of samples."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from alertscore.core.arrays import Floats, Ints
from alertscore.core.times import SECOND
from alertscore.service.errors import SourceError

# These describe the query and not the data, so the reply is still whole.
_HARMLESS = re.compile(r"PromQL (info|warning)|\d+ more (info|warning) annotations omitted")

_LONGEST_MESSAGE = 500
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
    for series in decode(body, _Result).result:
        is_range = len(series.values) > len(b"[]")
        pairs = _pairs(bytes(series.values if is_range else series.value))
        if series.histograms:  # present, though they have no one value
            pairs = np.concatenate((pairs, [(time, np.nan) for time, _ in series.histograms]))
            pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        yield series.metric, np.rint(pairs[:, 0] * SECOND).astype(np.int64), pairs[:, 1].copy()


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
        raise SourceError("the reply holds samples that are not a time and a number") from None
    return pairs
