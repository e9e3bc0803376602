"""Where things stand in an expression's text, which the parser library does not record."""

import re
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<skip>\s+|\#[^\n]*)
    |(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`)
    |(?P<number>(?:\d|\.\d)(?:[eE][+-]\d|[\w.])*+)
    |(?P<word>[a-zA-Z_:][\w:]*+)
    |(?P<symbol>[<>=!]=|[=!]~|.)""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class Token:
    kind: str
    text: str
    start: int
    end: int


def tokenize(expr: str) -> list[Token]:
    """Split an expression into tokens, leaving out spaces and comments."""
    return [
        Token(str(match.lastgroup), match.group(), match.start(), match.end())
        for match in _TOKEN.finditer(expr)
        if match.lastgroup != "skip"
    ]


def without_comments(expr: str) -> str:
    return _TOKEN.sub(lambda match: "" if match[0].startswith("#") else match[0], expr)


def is_logql(expr: str) -> bool:
    """Whether an expression is Loki's LogQL: a selector is followed by one of its filters."""
    code = " ".join('""' if token.kind == "string" else token.text for token in tokenize(expr))
    return bool(re.search(r'\}\s*(\||!=\s*"|!~)', code))
