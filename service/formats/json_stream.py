"""JSON written as it is made, for results too large to hold."""

from collections.abc import Iterator

import msgspec

_CHUNK = 2**16


def json_chunks(value: object, indented: bool = False) -> Iterator[bytes]:
    """Encode a value as JSON, in chunks.

    An iterator, at the top or as a mapping's value, becomes an array that is never whole in memory.
    """
    buffer = bytearray()
    for part in _parts(value, b"\n" if indented else b""):
        buffer += part
        if len(buffer) >= _CHUNK:
            yield bytes(buffer)
            buffer.clear()
    yield bytes(buffer)


def _parts(value: object, margin: bytes) -> Iterator[bytes]:
    """The JSON of one value. `margin` is the line break and indent before it, or empty for none."""
    inner_margin = margin + b"  " if margin else b""
    colon = b": " if margin else b":"
    if isinstance(value, Iterator):
        opening = b"["
        closing = b"]"
        members = ((b"", item) for item in value)
    elif isinstance(value, dict) and any(isinstance(item, Iterator) for item in value.values()):
        opening = b"{"
        closing = b"}"
        members = ((msgspec.json.encode(key) + colon, item) for key, item in value.items())
    else:
        text = msgspec.json.encode(value)
        yield msgspec.json.format(text).replace(b"\n", margin) if margin else text
        return
    is_empty = True
    for key, member in members:
        yield (opening if is_empty else b",") + inner_margin + key
        yield from _parts(member, inner_margin)
        is_empty = False
    yield opening + closing if is_empty else margin + closing
