"""Changing parts of an expression's text, and leaving the rest as it was written."""

from collections.abc import Iterator, Sequence

from alertscore.core.promql.selector import Matcher, format_matchers
from alertscore.core.promql.syntax import selectors
from alertscore.core.promql.tokens import tokenize

_LABEL_LISTS = frozenset({"by", "without", "on", "ignoring", "group_left", "group_right"})
# Operators that bind as loosely as `unless`, or more so. The last three are MetricsQL's.
_LOOSE = frozenset({"or", "default", "if", "ifnot"})


def with_selector(expr: str, old: str, new: str) -> str | None:
    """Write another selector wherever the expression has this one. None if it has not."""
    spans = list(_selector_spans(expr, old))
    for start, end in reversed(spans):
        expr = expr[:start] + new + expr[end:]
    return expr if spans else None


def narrowed(expr: str, selector: str, matchers: Sequence[Matcher]) -> str | None:
    """Add matchers to one selector, where it first stands. None if the expression lacks it."""
    span = next(_selector_spans(expr, selector), None)
    return _with_matchers(expr, span, matchers) if span else None


def narrowed_throughout(expr: str, matchers: Sequence[Matcher]) -> str:
    """Add matchers to every selector."""
    spans = {span for each in selectors(expr) or () for span in _selector_spans(expr, each)}
    for span in sorted(spans, reverse=True):
        expr = _with_matchers(expr, span, matchers)
    return expr


def _with_matchers(expr: str, span: tuple[int, int], matchers: Sequence[Matcher]) -> str:
    start, end = span
    text = expr[start:end]
    if not text.endswith("}"):
        return f"{expr[:end]}{{{format_matchers(matchers)}}}{expr[end:]}"
    head = text.removesuffix("}").rstrip().removesuffix(",")
    separator = "" if head.endswith("{") else ", "
    return f"{expr[:start]}{head}{separator}{format_matchers(matchers)}}}{expr[end:]}"


def operands(expr: str, operator: str) -> list[str]:
    """Cut an expression at each use of a set operator that stands outside all brackets."""
    parts = []
    start = 0
    for word, word_start, word_end in _outermost_words(expr):
        if word == operator:
            parts.append(expr[start:word_start].strip())
            start = word_end
    return [*parts, expr[start:].strip()]


def before_unless(expr: str) -> str:
    """The expression, bracketed if an `unless` after it would bind to only a part of it."""
    expr = expr.strip()
    if _LOOSE.isdisjoint(word for word, _, _ in _outermost_words(expr)):
        return expr
    return f"({expr}\n)" if "#" in expr else f"({expr})"


def on_one_line(expr: str) -> str:
    """The expression without its comments and line breaks."""
    text, done = "", None
    for token in tokenize(expr):
        gap = "" if done is None else expr[done : token.start]
        is_inside_bracket = text.endswith("(") or token.text == ")"
        if gap and not ("\n" in gap and is_inside_bracket):
            text += " "
        text += token.text
        done = token.end
    return text


def _outermost_words(expr: str) -> Iterator[tuple[str, int, int]]:
    depth = 0
    for token in tokenize(expr):
        if token.text in ("(", "[", "{"):
            depth += 1
        elif token.text in (")", "]", "}"):
            depth -= 1
        elif depth == 0 and token.kind == "word":
            yield token.text.lower(), token.start, token.end


def _selector_spans(expr: str, selector: str) -> Iterator[tuple[int, int]]:
    """Where a selector, in the form that `selectors` gives, stands in an expression's text."""
    tokens = tokenize(expr)
    words = [token.text for token in tokens] + [""]
    at = 0
    while at < len(tokens):
        first = last = at
        is_name = tokens[at].kind == "word" and words[at + 1] != "("
        if words[at].lower() in _LABEL_LISTS and words[at + 1] == "(" and ")" in words[at:]:
            last = words.index(")", at)
        elif is_name or words[at] == "{":
            if "{" in (words[at], words[at + 1]) and "}" in words[at:]:
                last = words.index("}", at)
            start, end = tokens[first].start, tokens[last].end
            if selectors(expr[start:end]) == [selector]:
                yield start, end
            elif is_name:  # it was an operator, and any braces after it stand alone
                last = at
        at = last + 1
