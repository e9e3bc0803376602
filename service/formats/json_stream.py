"""JSON written as it is made, for results too large to hold."""

from collections.abc import Iterator

import msgspec

_CHUNK = 2**16


def json_chunks(value: object, indented: bool = False) -> Iterator[bytes]:
    """An iterator, at the top or as a mapping's value, is an array that is never held whole."""
    held = bytearray()
    for part in _parts(value, b"\n" if indented else b""):
        held += part
        if len(held) >= _CHUNK:
            yield bytes(held)
            held.clear()
    yield bytes(held)


def _parts(value: object, margin: bytes) -> Iterator[bytes]:
    inner, colon = (margin + b"  ", b": ") if margin else (b"", b":")
    if isinstance(value, Iterator):
        brackets, members = b"[]", ((b"", item) for item in value)
    elif isinstance(value, dict) and any(isinstance(v, Iterator) for v in value.values()):
        brackets, members = b"{}", ((msgspec.json.encode(k) + colon, v) for k, v in value.items())
    else:
        text = msgspec.json.encode(value)
        yield msgspec.json.format(text).replace(b"\n", margin) if margin else text
        return
    before = brackets[:1]
    for key, member in members:
        yield before + inner + key
        yield from _parts(member, inner)
        before = b","
    yield margin + brackets[1:] if before == b"," else brackets
