"""A Grafana-managed rule's queries and expressions, translated into one PromQL expression."""

import re
from collections.abc import Mapping, Sequence

import promql_parser as promql
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError, quoted
from alertscore.core.promql.selector import matchers_of
from alertscore.core.promql.syntax import (
    MAX_EXPRESSION,
    constant,
    enclosed,
    tokenize,
    try_parse,
    unwrap,
    without_comments,
)
from alertscore.core.promql.threshold import COMPARISONS, format_number
from alertscore.core.rules.rule import GrafanaState
from alertscore.core.times import SECOND, Millis, format_duration

_SCRAPE = 15 * SECOND
_OVER_TIME = {"mean": "avg", "avg": "avg", "count_non_null": "count"}
_OVER_TIME |= {name: name for name in ("last", "min", "max", "sum", "count")}
_SIGNS = {"gt": ">", "lt": "<", "gte": ">=", "lte": "<=", "eq": "==", "ne": "!="}
_RANGES = {
    "within_range": "{v} > {0} < {1}",
    "within_range_included": "{v} >= {0} <= {1}",
    "outside_range": "{v} < {0} or {v} > {1}",
    "outside_range_included": "{v} <= {0} or {v} >= {1}",
}
_MAX_NESTING = 20
_MAX_LENGTH = 4 * MAX_EXPRESSION  # each level of nesting can repeat the one below
_SCRAPES_PER_RATE = 4  # the least that Grafana's `$__rate_interval` spans
_MATH_FUNCTIONS = ("abs", "ceil", "floor", "log")
_MATH_SPELLINGS = {"&&": " and ", "||": " or ", "**": "^", "log(": "ln("}
# What Grafana adds to each rule that it imports from Prometheus: any series fires.
_ANY_VALUE = re.compile(r"is_number\((\$[^()]+)\)\|\|is_nan\(\1\)\|\|is_inf\(\1\)")
_MAY_BE_NAN = re.compile(r"/|%|histogram_|quantile|sqrt|\bln\b|\blog")


class GrafanaEvaluator(Struct, frozen=True):
    """What a value is compared with: a kind such as `gt` or `within_range`, and its numbers."""

    kind: str
    numbers: Sequence[float]


class GrafanaCondition(Struct, frozen=True):
    evaluator: GrafanaEvaluator
    recovery: GrafanaEvaluator | None = None
    query: str = ""  # these three are a classic condition's
    reducer: str = ""
    joined_by: str = "and"


class GrafanaNode(Struct, frozen=True, kw_only=True):
    """One of a rule's queries or expressions."""

    kind: str  # "query", or the type of the expression
    text: str = ""  # the PromQL, the mathematics, or the name of the node that it works on
    window: Millis | None = None  # of a range query
    step: Millis = _SCRAPE
    scrape: Millis = _SCRAPE  # as Grafana takes it to be: the query's least step, if it has one
    lookback: Millis = 0  # the time range, which an instant query has too
    reducer: str = ""
    mode: str = ""
    replacement: float = 0
    conditions: Sequence[GrafanaCondition] = ()


class _Term(Struct, frozen=True):
    """The translation of a node, or of a part of its mathematics, as pieces of PromQL."""

    value: str
    true: str  # the series for which it is not zero
    labels: frozenset[str] | None = None  # its label names, where the expression shows them
    sources: frozenset[str] = frozenset()  # its queries; none for a number
    may_be_nan: bool = False
    present: str = ""  # an expression with the same series as `value`, if there is a shorter one


class Translation(Struct):
    """Translates one rule's nodes, noting the queries that it reads on the way."""

    nodes: Mapping[str, GrafanaNode]
    queries: dict[str, str] = {}
    paired: list[tuple[str, str]] = []
    _open: list[str] = []  # the nodes being translated, to catch a circle

    def value(self, name: str) -> str:
        """PromQL for the values of the named node."""
        return self._term(name).value

    def condition(self, name: str) -> tuple[str, GrafanaState]:
        """PromQL for the series for which the named node breaches, and the state that it needs."""
        term = self._term(name)
        node = self.nodes[name]
        holds = None
        if not term.sources:
            raise InputError("its condition reads no query")
        recovery = node.conditions[0].recovery if node.kind == "threshold" else None
        if recovery:
            compared = self._term(node.text).value
            holds = f"{enclosed(compared)} unless ({_passing(compared, recovery)})"
        queries = tuple(self.queries.values())
        paired = tuple(dict.fromkeys(self.paired))
        present = term.present or term.value
        return term.true, GrafanaState(present=present, queries=queries, holds=holds, paired=paired)

    def _term(self, name: str) -> _Term:
        name = name.strip().removeprefix("$").strip("{}")
        if name in self._open or len(self._open) > _MAX_NESTING or name not in self.nodes:
            raise InputError(f"the expression {quoted(name)} is missing, or refers to itself")
        node = self.nodes[name]
        self._open.append(name)
        if node.kind == "query" and node.window is not None:
            raise InputError(f"the range query {name} is used without a reduce expression")
        if node.kind == "query":
            term = self._reduced(name, node)
        elif node.kind == "reduce":
            term = self._reduced(node.text.removeprefix("$"), node)
        elif node.kind == "threshold" and node.conditions:
            compared = self._term(node.text)
            term = _truth(compared, _passing(compared.value, node.conditions[0].evaluator))
        elif node.kind == "math" and (
            any_value := _ANY_VALUE.fullmatch(node.text.replace(" ", ""))
        ):
            series = self._term(any_value[1])
            term = _truth(series, series.value)
        elif node.kind == "math":
            term = self._math(_parsed(node.text))
        elif node.kind == "classic_conditions" and node.conditions:
            term = self._classic(node.conditions)
        else:
            raise InputError(f"{name} is a {node.kind} expression, which cannot be replayed")
        if len(term.value) + len(term.true) > _MAX_LENGTH:
            raise InputError("its expressions are too long to replay")
        self._open.pop()
        return term

    def _reduced(self, name: str, how: GrafanaNode) -> _Term:
        """Translate the named query, reduced to one number for each series as `how` says."""
        query = self.nodes.get(name)
        if query is None or query.kind != "query":
            return self._term(name)  # numbers pass through
        expr = _filled(query)
        may_be_nan = bool(_MAY_BE_NAN.search(re.sub(r'"[^"]*"', "", expr)))
        labels = _label_names(expr)
        # Grafana rounds both ends of the range down to the step, and includes both.
        length = format_duration((query.window or 0) + query.step - 1)
        span = f"[{length}:{format_duration(query.step)}]"
        self.queries[name] = (
            expr if query.window is None else f"last_over_time({enclosed(expr)}{span})"
        )
        if may_be_nan and how.mode:
            finite = f"{enclosed(expr)} > -Inf < Inf"
            filler = f"({enclosed(expr)} == bool 0) * 0 + {format_number(how.replacement)}"
            expr = f"{finite} or {filler}" if how.mode == "replaceNN" else finite
            may_be_nan = False
        if query.window is not None:
            samples = enclosed(expr) + span
            _check_reducer(how.reducer)
            if how.reducer == "median":
                expr = f"quantile_over_time(0.5, {samples})"
            else:
                expr = f"{_OVER_TIME[how.reducer]}_over_time({samples})"
            if may_be_nan and how.reducer in ("min", "max", "median"):  # PromQL would skip NaN
                expr += f" + 0 * sum_over_time({samples})"
        return _Term(expr, f"{enclosed(expr)} != 0", labels, frozenset([name]), may_be_nan)

    def _classic(self, conditions: Sequence[GrafanaCondition]) -> _Term:
        """Translate classic conditions, which give one alert without labels."""
        true = ""
        decisive: list[str] = []  # what stands before a `logic-or` fires whatever follows
        terms = []
        for condition in conditions:
            mode = "" if condition.reducer == "count" else "dropNN"
            term = self._reduced(
                condition.query, GrafanaNode(kind="reduce", reducer=condition.reducer, mode=mode)
            )
            _check_reducer(condition.reducer)
            # Grafana does not reduce an instant query, so even `count` compares its value.
            breaches = f"count({_passing(term.value, condition.evaluator)})"
            if true and condition.joined_by == "logic-or":
                decisive.append(true)
            joiner = "or" if condition.joined_by in ("or", "logic-or") else "and"
            true = f"({true}) {joiner} {breaches}" if true else breaches
            terms.append(term)
        true = " or ".join([*(f"({part})" for part in decisive), f"({true})"]) if decisive else true
        sources = frozenset[str]().union(*(term.sources for term in terms))
        return _truth(_Term("vector(1)", "", frozenset(), sources), true)

    def _math(self, node: promql.Expr) -> _Term:
        """Translate a math expression, as `_parsed` gives it."""
        node = unwrap(node)
        if (number := constant(node)) is not None:
            return _Term(format_number(number), "")
        if isinstance(node, promql.VectorSelector) and matchers_of(node):
            return self._term(matchers_of(node)[0].value)
        if isinstance(node, promql.UnaryExpr):
            inner = self._math(node.expr)
            return replace(inner, value=f"-{enclosed(inner.value)}")
        if isinstance(node, promql.Call):
            inner = self._math(node.args[0])
            if node.func.name == "sgn":  # stands for `!`
                zero = f"{enclosed(inner.value)} == 0"
                return _truth(inner, _or_nan(zero, inner), inner.may_be_nan)
            value = f"{node.func.name}({inner.value})"
            return replace(
                inner,
                value=value,
                true=f"{value} != 0",
                may_be_nan=inner.may_be_nan or node.func.name == "ln",
            )
        if not isinstance(node, promql.BinaryExpr):
            raise InputError("a range, string or bare name in a math expression cannot be replayed")
        return self._binary(str(node.op), self._math(node.lhs), self._math(node.rhs))

    def _binary(self, sign: str, left: _Term, right: _Term) -> _Term:
        """Translate one operator between two terms, either of which may be a plain number."""
        left_text = enclosed(left.value) if left.sources else left.value
        right_text = enclosed(right.value) if right.sources else right.value
        matching, labels = self._matching(left, right)
        may_be_nan = left.may_be_nan or right.may_be_nan or (sign in "/%^" and bool(right.sources))
        # The series that the result has; their values do not matter.
        if left.sources and right.sources:
            paired = f"{left_text} + {matching}{right_text}"
        else:
            paired = left.value if left.sources else right.value
        both = _Term(paired, "", labels, left.sources | right.sources, may_be_nan)
        if sign in ("and", "or"):
            return _logical(sign, left, right, both, matches_on_labels=bool(matching))
        value = f"{left_text} {sign} {matching}{right_text}"
        if sign in COMPARISONS:
            return _truth(both, _or_nan(value, both), may_be_nan)
        return replace(both, value=value, true=f"{value} != 0")

    def _matching(self, left: _Term, right: _Term) -> tuple[str, frozenset[str] | None]:
        """The vector matching that pairs two terms' series, and the result's label names.

        Grafana pairs two series if the labels of one are among the other's.
        """
        if not (left.sources and right.sources) or left.sources == right.sources:
            return "", (left if left.sources else right).labels
        for small, large, side in ((right, left, "left"), (left, right, "right")):
            if small.labels is not None and (large.labels is None or small.labels < large.labels):
                return f"{_on(small)}group_{side} () ", large.labels
        self.paired.append((left.present or left.value, right.present or right.value))
        return "", left.labels


def _check_reducer(reducer: str) -> None:
    if reducer not in ("median", *_OVER_TIME):
        raise InputError(f"the reducer {quoted(reducer)} cannot be replayed")


def _on(term: _Term) -> str:
    """The `on (...)` that matches by a term's labels."""
    return f"on ({', '.join(sorted(term.labels or ()))}) "


def _logical(sign: str, left: _Term, right: _Term, both: _Term, matches_on_labels: bool) -> _Term:
    """Translate `&&` or `||`. `both` has the series that the two sides pair up to."""
    if not (left.sources and right.sources):
        raise InputError("&& or || with a plain number cannot be replayed")
    if left.sources == right.sources:
        both = replace(both, value=left.present or left.value)
        return _truth(both, f"({left.true}) {sign} ({right.true})", both.may_be_nan)
    sides = []
    for term in (left, right):  # only series that pair up count
        on = _on(term) if matches_on_labels else ""
        sides.append(f"(({both.value}) and {on}({term.true}))")
    return _truth(both, f" {sign} ".join(sides), both.may_be_nan)


def _truth(of: _Term, true: str, may_be_nan: bool = False) -> _Term:
    """A term that is 1 for the series in `true`, and 0 for the other series of `of`."""
    present = of.present or of.value
    one = f"({true}) * 0 + 1" if may_be_nan else f"({true}) ^ 0"
    return _Term(
        f"{one} or {enclosed(present)} ^ 0 - 1", true, of.labels, of.sources, may_be_nan, present
    )


def _or_nan(true: str, term: _Term) -> str:
    """Add a term's NaN series to `true`: in Grafana a comparison with NaN breaches."""
    value = enclosed(term.value)
    return f"{true} or {value} != {value}" if term.may_be_nan else true


def _passing(value: str, evaluator: GrafanaEvaluator) -> str:
    """PromQL for the series of `value` that pass a limit."""
    numbers = list(map(format_number, evaluator.numbers))
    if evaluator.kind in _SIGNS and numbers:
        return f"{enclosed(value)} {_SIGNS[evaluator.kind]} {numbers[0]}"
    if evaluator.kind in _RANGES and len(numbers) > 1:
        low, high = sorted(evaluator.numbers[:2])
        template = _RANGES[evaluator.kind]
        return template.format(format_number(low), format_number(high), v=enclosed(value))
    raise InputError(f"the condition {quoted(evaluator.kind)} cannot be replayed")


def _filled(query: GrafanaNode) -> str:
    """A query's PromQL, with Grafana's built-in variables filled in."""
    values = {
        "__interval_ms": str(query.step),
        "__interval": format_duration(query.step),
        "__range_ms": str(query.lookback),
        "__range_s": str(query.lookback // SECOND),
        "__range": format_duration(query.lookback),
        "__rate_interval": format_duration(
            max(query.step + query.scrape, _SCRAPES_PER_RATE * query.scrape)
        ),
    }
    expr = re.sub(r"\$\{(__\w+)\}|\$(__\w+)", lambda m: values.get(m[1] or m[2], m[0]), query.text)
    expr = without_comments(expr)  # one at the end would swallow what is appended
    # Within quotes, Grafana sends a dollar as it is.
    code = "".join('""' if token.kind == "string" else token.text for token in tokenize(expr))
    if variable := re.search(r"\$\{?[a-zA-Z_]\w*", code):
        raise InputError(f"its query has the variable {variable[0]}, whose value is not known")
    return expr.strip()


def _label_names(expr: str) -> frozenset[str] | None:
    """The label names of an expression's result, or None if its text does not show them.

    It does for an aggregation by named labels, also one that is then scaled by a number.
    """
    node = try_parse(expr)
    while node is not None:
        node = unwrap(node)
        if not isinstance(node, promql.BinaryExpr):
            break
        sides = [side for side in (node.lhs, node.rhs) if constant(side) is None]
        node = sides[0] if len(sides) == 1 else None
    if not isinstance(node, promql.AggregateExpr) or node.param is not None:
        return None
    if node.modifier is None:
        return frozenset()
    if node.modifier.type == promql.AggModifierType.By:
        return frozenset(node.modifier.labels)
    return None


def _parsed(text: str) -> promql.Expr:
    """Parse a math expression, by respelling it as PromQL.

    A reference `$A` becomes the selector `x{n="A"}`, and `!` becomes a call of `sgn`.
    """
    spelt = re.sub(r"\$\{([^}\"\\]*)\}|\$(\w+)", lambda m: f'x{{n="{m[1] or m[2]}"}}', text)
    for word in re.findall(r"\b[A-Za-z_]\w*", re.sub(r'x\{n="[^"]*"\}', "", spelt)):
        if word not in _MATH_FUNCTIONS:
            raise InputError(f"{word}() in a math expression cannot be replayed")
    spelt = re.sub(r"!\s*\(", "sgn(", spelt)
    spelt = re.sub(r'!(?!=)\s*(x\{n="[^"]*"\})', r"sgn(\1)", spelt)
    for grafana, prometheus in _MATH_SPELLINGS.items():
        spelt = spelt.replace(grafana, prometheus)
    if (tree := try_parse(spelt)) is None:
        raise InputError(f"the math expression {quoted(text)} cannot be replayed")
    return tree
