"""Writing a recording rule's expression in place of its name, for history it never recorded."""

import json
from collections.abc import Sequence

import promql_parser as promql

from alertscore.core.errors import InputError
from alertscore.core.promql.selector import Matcher, escaped, matchers_of
from alertscore.core.promql.syntax import (
    LABEL_LISTS,
    Token,
    constant,
    parse,
    same_expression,
    tokenize,
    try_parse,
)
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.times import Millis, format_duration

_MARK = "alertscore_matched"


def uses(expr: str, name: str) -> list[int]:
    """The tokens at which the expression reads a metric by this name."""
    words = [token.text for token in tokenize(expr)]
    positions = []
    closer = None  # set inside matchers or a list of labels, where the name would be a label's
    for at, word in enumerate(words):
        if closer:
            if word == closer:
                closer = None
        elif word == "{":
            closer = "}"
        elif word == "(" and at > 0 and words[at - 1].lower() in LABEL_LISTS:
            closer = ")"
        elif word == name and words[at + 1 : at + 2] != ["("]:
            positions.append(at)
    return positions


def _reads(expr: str, name: str) -> bool:
    return name in expr and bool(uses(expr, name))  # the first test spares tokenizing


def read_by(rules: Sequence[Rule], others: Sequence[Rule]) -> list[Rule]:
    """The recording rules among `others` that these rules read, directly or through another."""
    unread = by_name(others, records=True)
    read: list[Rule] = []
    readers = list(rules)
    while readers:
        expr = readers.pop().expr
        for name in [name for name in unread if _reads(expr, name)]:
            readers += unread[name]
            read += unread.pop(name)
    return sorted(read, key=lambda rule: rule.name)


def changed(old: Sequence[Rule], new: Sequence[Rule]) -> set[str]:
    """The recording rules that two files define differently, and those that read them."""
    before = by_name(old, records=True)
    after = by_name(new, records=True)
    names = {
        name
        for name in before.keys() & after.keys()
        if len(before[name]) != len(after[name])
        or any(
            old_rule.labels != new_rule.labels or not same_expression(old_rule.expr, new_rule.expr)
            for old_rule, new_rule in zip(before[name], after[name], strict=True)
        )
    }
    recordings = [rule for rule in (*old, *new) if rule.records]
    while True:
        readers = {
            rule.name for rule in recordings if any(_reads(rule.expr, name) for name in names)
        }
        if readers <= names:
            return names
        names |= readers


def substitute(expr: str, definitions: Sequence[Rule], step: Millis) -> str:
    """Replace each use of a recorded metric in an expression by the rules that record it.

    The `definitions` share one name. Raises where the result would not be the same series.
    """
    name = definitions[0].name
    interval = definitions[0].interval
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
        every = format_duration(interval)
        range_end = _skip(tokens, after, "[", "]")
        window = (
            expr[tokens[after].end : tokens[range_end - 1].start] if range_end > after else None
        )
        following = _word_at(tokens, after)
        if window is not None and ":" not in window:
            # A subquery at the group's interval yields the samples that it would have recorded.
            text = f"{text}[{window}:{every}]"
            after = range_end
        elif following == "@":
            raise InputError("it is read at a fixed time, with @")
        elif following == "offset" or step % interval:
            offset_end = _skip_offset(tokens, after)
            offset = " ".join(token.text for token in tokens[after:offset_end])
            text = f"last_over_time({text}[{interval - 1}ms:{every}] {offset})"
            after = offset_end
        expr = expr[: tokens[at].start] + text + expr[tokens[after - 1].end :]
    return expr


def _recorded(definition: Rule) -> str:
    """PromQL for the series that a recording rule writes, with its labels."""
    is_number = constant(try_parse(definition.expr)) is not None
    ending = "\n" if "#" in definition.expr else ""  # or a comment would swallow the bracket
    text = f"{'vector' if is_number else ''}({definition.expr.strip()}{ending})"
    for name, value in definition.labels.items():
        text = _relabel(text, name, value.replace("$", "$$"))
    return text


def _filtered(text: str, matcher: Matcher) -> str:
    """Apply a matcher to the result of an expression.

    PromQL has matchers only on stored series, so the matching ones are marked with a label and
    joined on it.
    """
    pattern = matcher.value if matcher.regex else escaped(matcher.value)
    marked = _relabel(text, _MARK, "1", matcher.name, pattern)
    join = "unless" if matcher.negated else "and"
    return _relabel(f"{marked} {join} on({_MARK}) {_relabel('vector(1)', _MARK, '1')}", _MARK, "")


def _relabel(text: str, name: str, value: str, source: str = "", pattern: str = "") -> str:
    arguments = (json.dumps(part, ensure_ascii=False) for part in (name, value, source, pattern))
    return f"label_replace({text}, {', '.join(arguments)})"


def _skip(tokens: Sequence[Token], at: int, opener: str, closer: str) -> int:
    """The position after the brackets that open at `at`, or `at` if none do."""
    if at >= len(tokens) or tokens[at].text != opener:
        return at
    return next((n + 1 for n in range(at, len(tokens)) if tokens[n].text == closer), at)


def _skip_offset(tokens: Sequence[Token], at: int) -> int:
    """The position after an `offset 5m` or `offset -5m` at `at`, or `at` if there is none."""
    if _word_at(tokens, at) != "offset":
        return at
    return at + 3 if _word_at(tokens, at + 1) == "-" else at + 2


def _word_at(tokens: Sequence[Token], at: int) -> str:
    return tokens[at].text.lower() if at < len(tokens) else ""
