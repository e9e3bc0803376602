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
        """Whether a label with this value passes. A missing label has the empty value."""
        if self.regex:
            matches = bool(compile_pattern(self.value).fullmatch(value))
        else:
            matches = value == self.value
        return matches != self.negated


@dataclass(frozen=True, slots=True)
class Selector:
    text: str
    matchers: tuple[Matcher, ...]

    @classmethod
    def parse(cls, text: str) -> "Selector":
        """Read label matchers, with or without their braces."""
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
        """Whether the labels pass every matcher."""
        return all(matcher.accepts(labels.get(matcher.name, "")) for matcher in self.matchers)


def matchers_of(node: promql.VectorSelector) -> tuple[Matcher, ...]:
    """The matchers of a parsed selector, with their patterns checked."""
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
    """Compile a regular expression as Prometheus would."""
    # RE2 is Prometheus's dialect, and takes linear time on any pattern.
    options = re2.Options()
    options.log_errors = False
    options.dot_nl = True
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise InputError(f"{quoted(pattern)} is not a valid RE2 pattern") from None


def format_selector(matchers: Sequence[Matcher], name: str = "") -> str:
    """Write matchers as a PromQL selector, after the metric's name if there is one."""
    signs = {(False, False): "=", (False, True): "!=", (True, False): "=~", (True, True): "!~"}
    parts = []
    for matcher in matchers:
        sign = signs[matcher.regex, matcher.negated]
        parts.append(f"{matcher.name}{sign}{json.dumps(matcher.value, ensure_ascii=False)}")
    return f"{name}{{{','.join(parts)}}}"


def escaped(text: str) -> str:
    """A pattern that matches only this text."""
    return re.sub(r"([^\w\s:-])", r"\\\1", text)


def any_of(name: str, values: Iterable[str]) -> Matcher:
    """A matcher for a label that has one of these values."""
    return Matcher(name, "|".join(map(escaped, values)), regex=True)
