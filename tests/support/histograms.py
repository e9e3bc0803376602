"""Native histograms into a Prometheus, which only remote write can backfill."""

import struct

import cramjam

from tests.support import servers


def _varint(number):
    rest = number >> 7
    return bytes([number & 0x7F | 0x80]) + _varint(rest) if rest else bytes([number])


def _number(field, value):
    return _varint(field << 3) + _varint(value)


def _message(field, body):
    return _varint(field << 3 | 2) + _varint(len(body)) + body


def write_histograms(url, labels, times, counts):
    """One series, with all of its observations in one bucket."""
    series = b"".join(
        _message(1, _message(1, name.encode()) + _message(2, value.encode()))
        for name, value in sorted(labels.items())
    )
    for time, count in zip(times, counts, strict=True):
        total = b"\x19" + struct.pack("<d", count)
        bucket = _message(11, _number(2, 1)) + _message(12, _varint(2 * count))
        series += _message(4, _number(1, count) + total + bucket + _number(15, time))
    body = bytes(cramjam.snappy.compress_raw(_message(1, series)))
    headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
    servers.http.post(url + "/api/v1/write", content=body, headers=headers).raise_for_status()
