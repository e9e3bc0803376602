"""Prometheus's remote read protocol, from both ends. Values pass as bits, so markers survive."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import cramjam
import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from msgspec import Struct

from alertscore.core.promql.selector import Matcher
from alertscore.core.record.snapshots import Samples
from alertscore.core.times import Millis
from alertscore.service.errors import SourceError

HEADERS = {
    "Content-Type": "application/x-protobuf",
    "Content-Encoding": "snappy",
    "X-Prometheus-Remote-Read-Version": "0.1.0",
}
# Each field's type and name, numbered from 1. A star repeats it.
_MESSAGES = {
    "Request": ["*RawQuery queries"],
    "RawQuery": ["int64 start", "int64 end", "*Matcher matchers"],
    "Matcher": ["int32 type", "string name", "string value"],
    "Response": ["*Result results"],
    "Result": ["*bytes series"],
    "Series": ["*Label labels", "*Sample samples", "*bytes exemplars", "*bytes histograms"],
    "Label": ["string name", "string value"],
    "Sample": ["sfixed64 bits", "int64 time"],
    "Histogram": [*[""] * 14, "int64 time"],  # the rest passes through unread
}
# A matcher's type on the wire, by whether it is a pattern and whether it is negated.
_MATCHER_TYPES = {(False, False): 0, (False, True): 1, (True, False): 2, (True, True): 3}
# Field 2 of a series, with the time padded to nine bytes so that NumPy can write all at once.
_SAMPLE = np.dtype([("head", "u1", 3), ("bits", "<i8"), ("tag", "u1"), ("time", "u1", 9)])
_FIRST_FIELD = 0x0A
_MORE = 0x80  # in a byte of a varint: another follows


class RawQuery(Struct, frozen=True):
    matchers: Sequence[Matcher]
    start: Millis
    end: Millis


@cache
def _classes() -> dict[str, Any]:
    """Build the protocol's message classes from `_MESSAGES`, by name."""
    file = descriptor_pb2.FileDescriptorProto(name="read.proto", package="read", syntax="proto3")
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for number, text in enumerate(fields, 1):
            if not text:
                continue
            kind, name = text.lstrip("*").split()
            field: Any = described.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if text[0] == "*" else field.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type = field.TYPE_MESSAGE
                field.type_name = f".read.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    made = message_factory.GetMessages([file])
    return {name: made[f"read.{name}"] for name in _MESSAGES}


def _packed(message: bytes | bytearray) -> bytes:
    return bytes(cramjam.snappy.compress_raw(message))


def _unpacked(kind: str, body: bytes) -> Any:
    return _classes()[kind].FromString(bytes(cramjam.snappy.decompress_raw(body)))


def encode_request(query: RawQuery) -> bytes:
    """The body of a remote read request for one query."""
    matchers = [
        {
            "type": _MATCHER_TYPES[matcher.regex, matcher.negated],
            "name": matcher.name,
            "value": matcher.value,
        }
        for matcher in query.matchers
    ]
    asked = {"start": query.start, "end": query.end, "matchers": matchers}
    return _packed(_classes()["Request"](queries=[asked]).SerializeToString())


def decode_request(body: bytes) -> list[RawQuery]:
    """The queries in the body of a remote read request."""
    return [
        RawQuery(
            [_decoded_matcher(matcher) for matcher in query.matchers],
            query.start,
            query.end,
        )
        for query in _unpacked("Request", body).queries
    ]


def _decoded_matcher(matcher: Any) -> Matcher:
    """The inverse of `_MATCHER_TYPES`."""
    return Matcher(
        matcher.name, matcher.value, regex=matcher.type > 1, negated=matcher.type % 2 == 1
    )


def decode_response(body: bytes) -> Iterator[Samples]:
    """Each series in the body of a remote read response."""
    try:
        results = _unpacked("Response", body).results
        for data in chain.from_iterable(result.series for result in results):
            yield _decoded(_classes()["Series"].FromString(data))
    except (DecodeError, cramjam.DecompressionError):
        raise SourceError("the server's answer to a remote read is not in that protocol") from None


def _decoded(series: Any) -> Samples:
    samples = list(series.samples)
    histograms = {_classes()["Histogram"].FromString(data).time: data for data in series.histograms}
    times = np.array([*(sample.time for sample in samples), *histograms], dtype=np.int64)
    bits = np.array([sample.bits for sample in samples], dtype=np.int64)
    values = np.append(bits.view(np.float64), np.full(len(histograms), np.nan))
    order = np.argsort(times, kind="stable")
    labels = {sys.intern(label.name): sys.intern(label.value) for label in series.labels}
    return Samples(labels, times[order], values[order], histograms)


def encode_response(results: Iterable[Iterable[Samples]]) -> bytes:
    """The body of a remote read response, with the series of each query.

    It is put together by hand, since protobuf would hold several copies of millions of samples.
    """
    body = bytearray()
    for result in results:
        start = len(body)
        for series in map(_encoded, result):
            body += _head_of_field(len(series))
            body += series
        body[start:start] = _head_of_field(len(body) - start)
    return _packed(body)


def _head_of_field(size: int) -> bytes:
    """The tag of a message's first field, and its size as a varint."""
    head = bytearray([_FIRST_FIELD])
    while size >= _MORE:
        size, low = divmod(size, _MORE)
        head.append(_MORE + low)
    return bytes([*head, size])


def _encoded(series: Samples) -> bytes:
    """One `Series` message. Its samples are laid out by hand, which is far quicker."""
    labels = [{"name": name, "value": value} for name, value in sorted(series.labels.items())]
    times, values, histograms = series.times, series.values, []
    if series.histograms:
        is_float = ~np.isin(times, list(series.histograms))
        histograms = [series.histograms[time] for time in times[~is_float].tolist()]
        times, values = times[is_float], values[is_float]
    samples = _without_values(times.tobytes()).copy()
    samples["bits"] = values.view(np.int64)
    message = _classes()["Series"](labels=labels, histograms=histograms)
    return bytes(message.SerializeToString()) + samples.tobytes()


@lru_cache(maxsize=4)  # the series of one target have the same times
def _without_values(times: bytes) -> np.ndarray:
    """Samples at these times, which are 64-bit integers, with their values still to be set."""
    numbers = np.frombuffer(times, np.int64)
    samples = np.zeros(len(numbers), _SAMPLE)
    # The field's tag, its length, and the value's tag.
    samples["head"] = (0x12, _SAMPLE.itemsize - 2, 0x09)
    samples["tag"] = 0x10  # of the time
    # A varint: seven bits to a byte, with the high bit set in all but the last.
    samples["time"] = (numbers[:, None] >> np.arange(0, 63, 7)) & 0x7F
    samples["time"][:, :-1] |= _MORE
    return samples
