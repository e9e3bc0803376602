"""Label selectors, such as `{kind=~"disk|raid"}`."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import promql_parser as promql
import re2

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import Labels
from alertscore.core.promql.syntax import parse


@dataclass(frozen=True, slots=True)
class Matcher:
    name: str
    value: str
    regex: bool = False
    negated: bool = False

    def accepts(self, value: str) -> bool:
        found = compile_pattern(self.value).fullmatch(value) if self.regex else value == self.value
        return bool(found) != self.negated


@dataclass(frozen=True, slots=True)
class Selector:
    text: str
    matchers: tuple[Matcher, ...]

    @classmethod
    def parse(cls, text: str) -> "Selector":
        text = text.strip()
        braced = text if text.startswith("{") else f"{{{text}}}"
        try:
            # With a name in front, PromQL allows matchers that all accept the empty string.
            node = parse("series" + braced)
            if not isinstance(node, promql.VectorSelector) or node.offset or node.at:
                raise InputError("only label matchers are allowed")
            return cls(braced, matchers_of(node))
        except InputError as error:
            raise InputError(
                f'{quoted(text)} is not a selector ({error}); write it like {{kind=~"disk|raid"}}'
            ) from None

    def matches(self, labels: Labels) -> bool:
        return all(matcher.accepts(labels.get(matcher.name, "")) for matcher in self.matchers)


def matchers_of(node: promql.VectorSelector) -> tuple[Matcher, ...]:
    if node.matchers.or_matchers:
        raise InputError("`or` inside braces is not supported")
    matchers = tuple(
        Matcher(
            matcher.name,
            matcher.value,
            regex=matcher.op in (promql.MatchOp.Re, promql.MatchOp.NotRe),
            negated=matcher.op in (promql.MatchOp.NotEqual, promql.MatchOp.NotRe),
        )
        for matcher in node.matchers.matchers
    )
    for matcher in matchers:
        matcher.accepts("")  # a bad pattern fails here, not in the middle of scoring
    return matchers


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Any:
    # RE2 is Prometheus's dialect, and takes linear time on any pattern.
    options = re2.Options()
    options.log_errors = False
    options.dot_nl = True
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise InputError(f"{quoted(pattern)} is not a valid RE2 pattern") from None


def format_selector(matchers: Sequence[Matcher], name: str = "") -> str:
    signs = {(False, False): "=", (False, True): "!=", (True, False): "=~", (True, True): "!~"}
    parts = (
        f"{m.name}{signs[m.regex, m.negated]}{json.dumps(m.value, ensure_ascii=False)}"
        for m in matchers
    )
    return f"{name}{{{','.join(parts)}}}"


def escaped(text: str) -> str:
    """As a pattern that matches only itself."""
    return re.sub(r"([^\w\s:-])", r"\\\1", text)


def any_of(name: str, values: Iterable[str]) -> Matcher:
    return Matcher(name, "|".join(map(escaped, values)), regex=True)
