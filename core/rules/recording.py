"""Writing a recording rule's expression in place of its name, for history it never recorded."""

import json
from collections.abc import Sequence

import promql_parser as promql

from alertscore.core.errors import InputError
from alertscore.core.promql.selector import Matcher, escaped, matchers_of
from alertscore.core.promql.syntax import constant, parse, same_expression, try_parse
from alertscore.core.promql.tokens import Token, tokenize
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.times import Millis, format_duration

_LABEL_LISTS = frozenset({"by", "without", "on", "ignoring", "group_left", "group_right"})
_MARK = "alertscore_matched"


def uses(expr: str, name: str) -> list[int]:
    """The tokens at which the expression reads a metric by this name."""
    words = [token.text for token in tokenize(expr)]
    found, closer = [], None
    for at, word in enumerate(words):
        if closer:
            closer = None if word == closer else closer
        elif word == "{" or (word == "(" and at and words[at - 1].lower() in _LABEL_LISTS):
            closer = "}" if word == "{" else ")"
        elif word == name and words[at + 1 : at + 2] != ["("]:
            found.append(at)
    return found


def read_by(rules: Sequence[Rule], others: Sequence[Rule]) -> list[Rule]:
    """The recording rules among `others` that these rules read, directly or through another."""
    left, found, readers = by_name(others, records=True), list[Rule](), list(rules)
    while readers:
        expr = readers.pop().expr
        for name in [name for name in left if name in expr and uses(expr, name)]:
            readers += left[name]
            found += left.pop(name)
    return sorted(found, key=lambda rule: rule.name)


def changed(old: Sequence[Rule], new: Sequence[Rule]) -> set[str]:
    """The recording rules that two files define differently, and those that read them."""
    before, after = by_name(old, records=True), by_name(new, records=True)
    names = {
        name
        for name in before.keys() & after.keys()
        if len(before[name]) != len(after[name])
        or any(
            a.labels != b.labels or not same_expression(a.expr, b.expr)
            for a, b in zip(before[name], after[name], strict=True)
        )
    }
    others = [rule for rule in (*old, *new) if rule.records]
    while (
        more := {r.name for r in others if any(n in r.expr and uses(r.expr, n) for n in names)}
        - names
    ):
        names |= more
    return names


def substitute(expr: str, definitions: Sequence[Rule], step: Millis) -> str:
    """`definitions` share one name. Raises where the result would not be the same series."""
    name, interval = definitions[0].name, definitions[0].interval
    for definition in definitions:
        definition.check()
        if definition.interval != interval or definition.query_offset or definition.limit:
            raise InputError("its groups differ in interval, or set a query_offset or limit")
    recorded = " or ".join(_recorded(definition) for definition in definitions)
    tokens = tokenize(expr)
    for at in reversed(uses(expr, name)):
        after = _skip(tokens, at + 1, "{", "}")
        selector = parse(expr[tokens[at].start : tokens[after - 1].end])
        assert isinstance(selector, promql.VectorSelector)
        text = f"({recorded})"
        for matcher in matchers_of(selector):
            text = _filtered(text, matcher)
        every, range_end = format_duration(interval), _skip(tokens, after, "[", "]")
        window = expr[tokens[after].end : tokens[range_end - 1].start] if range_end > after else ":"
        following = [token.text.lower() for token in tokens[after : after + 3]]
        if ":" not in window:
            # A subquery at the group's interval yields the samples that it would have recorded.
            text, after = f"{text}[{window}:{every}]", range_end
        elif following[:1] == ["@"]:
            raise InputError("it is read at a fixed time, with @")
        elif following[:1] == ["offset"] or step % interval:
            end = after + (2 + (following[1:2] == ["-"]) if following[:1] == ["offset"] else 0)
            offset = " ".join(token.text for token in tokens[after:end])
            text, after = f"last_over_time({text}[{interval - 1}ms:{every}] {offset})", end
        expr = expr[: tokens[at].start] + text + expr[tokens[after - 1].end :]
    return expr


def _recorded(definition: Rule) -> str:
    is_number = constant(try_parse(definition.expr)) is not None
    ending = "\n" if "#" in definition.expr else ""  # or a comment would swallow the bracket
    text = f"{'vector' if is_number else ''}({definition.expr.strip()}{ending})"
    for name, value in definition.labels.items():
        text = _relabel(text, name, value.replace("$", "$$"))
    return text


def _filtered(text: str, matcher: Matcher) -> str:
    """PromQL has matchers only on stored series; marking and joining does the same."""
    pattern = matcher.value if matcher.regex else escaped(matcher.value)
    marked = _relabel(text, _MARK, "1", matcher.name, pattern)
    join = "unless" if matcher.negated else "and"
    return _relabel(f"{marked} {join} on({_MARK}) {_relabel('vector(1)', _MARK, '1')}", _MARK, "")


def _relabel(text: str, name: str, value: str, source: str = "", pattern: str = "") -> str:
    arguments = (json.dumps(part, ensure_ascii=False) for part in (name, value, source, pattern))
    return f"label_replace({text}, {', '.join(arguments)})"


def _skip(tokens: list[Token], at: int, opener: str, closer: str) -> int:
    if at >= len(tokens) or tokens[at].text != opener:
        return at
    return next((n + 1 for n in range(at, len(tokens)) if tokens[n].text == closer), at)
