"""Writing out the windows and steps that MetricsQL takes from the query.

They differ between vmalert's own evaluations and a replay's range queries.
"""

import re
from collections.abc import Iterator, Sequence

from alertscore.core.promql.syntax import Token, spliced, tokenize

_STEP_SECONDS = 300  # vmalert's -datasource.queryStep
_STEP = f"{_STEP_SECONDS}s"
_ROLLUP = (
    r"\w+_over_time|(i|rollup_)?(rate|delta|deriv)(_fast|_prometheus)?|(rollup_)?increase\w*"
    r"|changes\w*|resets|predict_linear|holt_winters|lag|lifetime|integrate|rate_over_sum"
    r"|scrape_interval|rollup(_candlestick|_scrape_interval)?|default_rollup"
)
# These take their series last, after a parameter. All the others take it first.
_SERIES_LAST = r"(quantiles?|aggr|count_values)_over_time"
_OVER_THE_RANGE = (
    r"range_(?!over_time)\w+|running_\w+|(top|bottom)k_\w+|outliers\w+|keep_(last|next)_value"
    r"|interpolate|smooth_exponential|remove_resets"
)
_IN_STEPS = r"(\d+\.?\d*|\.\d+)i"


def reads_whole_range(function: str) -> bool:
    """Whether a function works on all the points of a range query. A rule's query has one."""
    return bool(re.fullmatch(_OVER_THE_RANGE, function.lower()))


def with_windows(expr: str) -> str:
    """The expression with every window and step that vmalert would supply written out."""
    tokens = tokenize(expr)
    return spliced(expr, [*_omitted_windows(tokens), *_omitted_steps(tokens)])


def _omitted_steps(tokens: Sequence[Token]) -> Iterator[tuple[int, int, str]]:
    """Edits that write out durations given in steps, such as `2i`, and a subquery's step."""
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if steps := re.fullmatch(_IN_STEPS, token.text.removeprefix(":")):
            start = token.end - len(steps[0])
            yield start, token.end, f"{round(float(steps[1]) * _STEP_SECONDS)}s"
        elif token.text == ":" and following and following.text == "]":
            yield token.end, token.end, _STEP


def _omitted_windows(tokens: Sequence[Token]) -> Iterator[tuple[int, int, str]]:
    """Edits that add a window to each call such as `rate(x)` that has none."""
    for number, token in enumerate(tokens[:-1]):
        name = token.text.lower()
        if not (
            token.kind == "word" and tokens[number + 1].text == "(" and re.fullmatch(_ROLLUP, name)
        ):
            continue
        outermost = _arguments(tokens[number + 2 :])[-1 if re.fullmatch(_SERIES_LAST, name) else 0]
        texts = [part.text.lower() for part in outermost]
        if not texts or "[" in texts:
            continue
        body = outermost[: next((n for n, t in enumerate(texts) if t in ("offset", "@")), None)]
        if not body:
            continue
        is_selector = [part.text for part in body if part.kind != "word"] in ([], ["{", "}"])
        if is_selector and sum(part.kind == "word" for part in body) <= 1:
            yield body[-1].end, body[-1].end, f"[{_STEP}]"
        else:
            yield outermost[0].start, outermost[0].start, "("
            yield outermost[-1].end, outermost[-1].end, f")[{_STEP}:{_STEP}]"


def _arguments(tokens: Sequence[Token]) -> list[list[Token]]:
    """Each argument up to a call's closing bracket, less whatever is inside further brackets."""
    arguments: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth -= token.text in (")", "]", "}")
        if depth < 0:
            break
        if depth == 0 and token.text == ",":
            arguments.append([])
        elif depth == 0:
            arguments[-1].append(token)
        depth += token.text in ("(", "[", "{")
    return arguments
