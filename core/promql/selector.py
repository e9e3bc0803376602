"""Label selectors, such as `{kind=~"disk|raid"}`."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import promql_parser as promql
from msgspec import Struct

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.promql.syntax import parse, try_parse

_LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_METRIC_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")
# These would not be read as a metric's name.
_KEYWORDS = frozenset(
    {"inf", "nan", "on", "ignoring", "group_left", "group_right", "bool", "atan2"}
)


class Matcher(Struct, frozen=True):
    name: str
    value: str
    regex: bool = False
    negated: bool = False

    def accepts(self, value: str) -> bool:
        """Whether a label with this value passes. A missing label has the empty value."""
        matches = _matches(self.value, value) if self.regex else value == self.value
        return matches != self.negated


@lru_cache(maxsize=4096)  # drills try the same few patterns on each metric's name, many times over
def _matches(pattern: str, value: str) -> bool:
    return bool(compile_pattern(pattern).fullmatch(value))


def satisfies(labels: Labels, matchers: Iterable[Matcher]) -> bool:
    """Whether the labels pass every matcher."""
    return all(matcher.accepts(labels.get(matcher.name, "")) for matcher in matchers)


class Selector(Struct, frozen=True):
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
        return satisfies(labels, self.matchers)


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
    import re2  # Prometheus's dialect, which takes linear time on any pattern

    options = re2.Options()
    options.log_errors = False
    options.dot_nl = True
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise InputError(f"{quoted(pattern)} is not a valid RE2 pattern") from None


def selector_parts(selector: str) -> tuple[str, list[Matcher]]:
    """Split a selector into its metric name, which may be empty, and its other matchers."""
    matchers = matchers_in(selector)
    for matcher in matchers:
        if matcher.name == "__name__" and not (matcher.regex or matcher.negated):
            return matcher.value, [other for other in matchers if other is not matcher]
    return "", matchers


def matchers_in(selector: str) -> list[Matcher]:
    """A selector's matchers, including one for its metric's name."""
    node = try_parse(selector)
    if not isinstance(node, promql.VectorSelector):
        raise InputError(f"{selector} is not a selector")
    matchers = list(matchers_of(node))
    if node.name:
        matchers.append(Matcher("__name__", node.name))
    return matchers


def format_selector(matchers: Sequence[Matcher], metric: str = "") -> str:
    """Write a selector. Names that need it are quoted, as Prometheus 3 allows."""
    is_bare = _METRIC_NAME.fullmatch(metric) and metric.lower() not in _KEYWORDS
    if is_bare:
        return f"{metric}{{{format_matchers(matchers)}}}" if matchers else metric
    named = [Matcher("__name__", metric)] if metric else []
    return f"{{{format_matchers([*named, *matchers])}}}"


def format_matchers(matchers: Sequence[Matcher]) -> str:
    """Write matchers as they stand between a selector's braces."""
    signs = {(False, False): "=", (False, True): "!=", (True, False): "=~", (True, True): "!~"}
    return ",".join(
        format_name(matcher.name) + signs[matcher.regex, matcher.negated] + _string(matcher.value)
        for matcher in matchers
    )


def format_name(label: str) -> str:
    """A label's name, in quotes if it has a dot or the like."""
    return label if _LABEL_NAME.fullmatch(label) else _string(label)


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def escaped(text: str) -> str:
    """A pattern that matches only this text. RE2 refuses a backslash before anything but ASCII."""
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)


def any_of(name: str, values: Iterable[str]) -> Matcher:
    """A matcher for a label that has one of these values."""
    return Matcher(name, "|".join(map(escaped, values)), regex=True)


class SeriesIndex:
    """Finds the label sets that pass some matchers, trying a matcher once for each value."""

    def __init__(self, series: Sequence[Labels]) -> None:
        self.series = series
        self._rows_by_value: dict[str, dict[str, list[int]]] = {}
        self._keys: dict[int, LabelKey] = {}

    def matching(self, matchers: Sequence[Matcher]) -> list[Labels]:
        """The label sets that pass all the matchers."""
        return [self.series[row] for row in self.rows(matchers)]

    def keys(self, matchers: Sequence[Matcher]) -> list[LabelKey]:
        """As `matching`, as keys. Each is made only once, since they take much memory."""
        rows = self.rows(matchers)
        self._keys |= {row: label_key(self.series[row]) for row in rows if row not in self._keys}
        return [self._keys[row] for row in rows]

    def rows(self, matchers: Sequence[Matcher]) -> list[int]:
        """The numbers of the label sets that pass all the matchers."""
        fewest: Sequence[int] = range(len(self.series))
        for matcher in matchers:
            by_value = self._values_of(matcher.name)
            if not (matcher.regex or matcher.negated):
                fewest = min(fewest, by_value.get(matcher.value, []), key=len)
            elif len(by_value) < len(fewest):
                values = filter(matcher.accepts, by_value)
                fewest = min(fewest, [row for value in values for row in by_value[value]], key=len)
            if not fewest:
                return []
        return [row for row in fewest if satisfies(self.series[row], matchers)]

    def _values_of(self, name: str) -> dict[str, list[int]]:
        if name not in self._rows_by_value:
            by_value = self._rows_by_value.setdefault(name, {})
            for row, labels in enumerate(self.series):
                by_value.setdefault(labels.get(name, ""), []).append(row)
        return self._rows_by_value[name]
