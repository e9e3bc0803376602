"""The Go templates in a rule's labels: text, `if`, `with`, pipelines and the usual functions."""

import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import Labels
from alertscore.core.promql.selector import compile_pattern

_MAX_WORDS = 300  # which also bounds the nesting
_MAX_RESULT = 100_000
_ACTION = re.compile(r'\{\{(-\s)?((?:"(?:[^"\\]|\\.)*+"|`[^`]*+`|[^"`])*?)(\s-)?\}\}', re.DOTALL)
_WORD = re.compile(r'"(?:[^"\\]|\\.)*+"|`[^`]*+`|[()|]|[^\s()|]+')
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")
_LONE_LABEL = re.compile(r"(\$labels|\.Labels)\.\w+")
_VALUE = ("$value", ".Value")
_COMPARISONS = {name: getattr(operator, name) for name in ("ne", "lt", "le", "gt", "ge")}


def _replace_all(pattern: str, replacement: str, text: str) -> str:
    """Go's `reReplaceAll`, whose replacement refers to groups as `$1` or `${name}`."""

    def fill(match: Any) -> str:
        groups = {
            str(number): group for number, group in enumerate((match.group(), *match.groups()))
        }
        groups |= match.groupdict()
        return re.sub(
            r"\$(?:(\$)|\{(\w+)\}|(\w+))",
            lambda ref: ref[1] or groups.get(ref[2] or ref[3]) or "",
            replacement,
        )

    return str(compile_pattern(pattern).sub(fill, text))


def _printf(form: str, *texts: str) -> str:
    if re.search(r"%[^sv]", form):
        raise InputError("only %s and %v can be replayed in printf")
    return form.replace("%v", "%s") % texts


def _strip_domain(address: str) -> str:
    is_ip = re.fullmatch(r"[\d.]+(:\d+)?|\[.*|.*:.*:.*", address)
    return address if is_ip else re.sub(r"\.[^:]*", "", address)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_COMPARISONS,
    "eq": lambda first, *others: first in others,
    "and": lambda *values: next((v for v in values if not v), values[-1]),
    "or": lambda *values: next((v for v in values if v), values[-1]),
    "not": operator.not_,
    "index": lambda labels, name: labels.get(name, ""),
    "len": len,
    "printf": _printf,
    "match": lambda pattern, text: bool(compile_pattern(pattern).search(text)),
    "reReplaceAll": _replace_all,
    "toUpper": str.upper,
    "toLower": str.lower,
    "title": lambda text: re.sub(r"\b\w", lambda letter: letter[0].upper(), text),
    "stripPort": lambda text: re.sub(r"^(?:\[(.*)\]|([^:]*)):[^:]*$", r"\1\2", text),
    "stripDomain": _strip_domain,
}

Pipeline = list[list["str | Pipeline"]]  # commands, each of words and bracketed pipelines


class _Conditional(Struct, frozen=True):
    keyword: str
    condition: Pipeline
    then: list["_Node"]
    otherwise: list["_Node"]


_Node = str | Pipeline | _Conditional


def expand(
    template: str,
    labels: Labels,
    external: Labels | None = None,
    value: float = 0,
    missing: str = "",
) -> str:
    """Render a label's template for one series. A label that it lacks is printed as `missing`."""
    if "{{" not in template:
        return template
    scope = {"Labels": labels, "ExternalLabels": external or {}, "Value": value, "missing": missing}
    try:
        return _render(_parse(template), scope, scope)
    except InputError:
        raise
    except (TypeError, AttributeError, IndexError, ValueError):
        raise InputError(f"the template {quoted(template)} is not valid") from None


def value_limits(template: str) -> list[float]:
    """The numbers that `$value` may be compared with. Between two, the result stays the same."""
    words = [word for action in _ACTION.finditer(template) for word in _WORD.findall(action[2])]
    if not any(word in _VALUE for word in words):
        return []
    return [float(word) for word in words if _NUMBER.fullmatch(word)]


@lru_cache(maxsize=1024)
def _parse(template: str) -> list[_Node]:
    if template.count("{{") > template.count("}}"):
        raise InputError(f"the template {quoted(template)} has a {{{{ that is never closed")
    nodes, closer = _block(iter(_split(template)))
    if closer:
        raise ValueError(closer)
    return nodes


def _split(template: str) -> list[str | list[str]]:
    """Cut a template into literal texts and the words of each action, leaving out comments."""
    too_long = f"the template {quoted(template)} has more than {_MAX_WORDS} words"
    word_count = template.count("{{")
    if word_count > _MAX_WORDS:
        raise InputError(too_long)
    pieces: list[str | list[str]] = []
    position = 0
    trims_next = False
    for action in _ACTION.finditer(template):
        dash_before, code, dash_after = action.groups()
        literal = template[position : action.start()]
        if trims_next:
            literal = literal.lstrip()
        pieces.append(literal.rstrip() if dash_before else literal)
        if not code.lstrip().startswith("/*"):
            words = _WORD.findall(code)
            pieces.append(words)
            word_count += len(words)
        position = action.end()
        trims_next = bool(dash_after)
    if word_count > _MAX_WORDS:
        raise InputError(too_long)
    pieces.append(template[position:].lstrip() if trims_next else template[position:])
    return pieces


def _block(pieces: Iterator[str | list[str]]) -> tuple[list[_Node], list[str]]:
    """Parse up to an `else` or `end`. Returns the nodes, and the words of that closing action."""
    nodes: list[_Node] = []
    for piece in pieces:
        if isinstance(piece, str):
            nodes.append(piece)
        elif piece[0] in ("else", "end"):
            return nodes, piece
        elif piece[0] in ("if", "with"):
            nodes.append(_branch(piece, pieces))
        else:
            nodes.append(_pipeline(iter(piece)))
    return nodes, []


def _branch(words: list[str], pieces: Iterator[str | list[str]]) -> _Conditional:
    """Parse an `if` or `with`, whose opening action has these words, to its `end`."""
    keyword = words[0]
    condition = _pipeline(iter(words[1:]))
    then, closer = _block(pieces)
    if len(closer) > 1:  # `else if`
        return _Conditional(keyword, condition, then, [_branch(closer[1:], pieces)])
    otherwise: list[_Node] = []
    if closer == ["else"]:
        otherwise, closer = _block(pieces)
    if closer != ["end"]:
        raise ValueError(closer)
    return _Conditional(keyword, condition, then, otherwise)


def _pipeline(words: Iterator[str]) -> Pipeline:
    """Parse words up to a closing bracket, refusing those that cannot be replayed."""
    commands: Pipeline = [[]]
    for word in words:
        if word == ")":
            break
        if word == "|":
            commands.append([])
            continue
        function = commands[-1][0] if commands[-1] else ""
        if word in _VALUE and function not in ("eq", *_COMPARISONS):
            raise InputError(
                "$value in a label makes a new alert whenever the value changes; "
                "move it to an annotation"
            )
        if not (
            word in (*_FUNCTIONS, *_VALUE, "(", ".", "true", "false")
            or re.match(r'["`]|(\$|\$?\.)(external)?labels\b', word, re.IGNORECASE)
            or _NUMBER.fullmatch(word)
        ):
            raise InputError(
                f"{quoted(word)} in a template cannot be replayed; "
                f"only labels, if, with and {', '.join(_FUNCTIONS)} can"
            )
        commands[-1].append(_pipeline(words) if word == "(" else word)
    return commands


def _render(nodes: list[_Node], scope: Mapping[str, Any], dot: Any) -> str:
    parts = []
    for node in nodes:
        if isinstance(node, str):
            parts.append(node)
        elif not isinstance(node, _Conditional):
            result = _run(node, scope, dot)
            if result == "" and len(node) == 1 and _LONE_LABEL.fullmatch(str(node[0][0])):
                result = scope["missing"]
            parts.append(str(result).lower() if isinstance(result, bool) else str(result))
        elif condition := _run(node.condition, scope, dot):
            parts.append(_render(node.then, scope, condition if node.keyword == "with" else dot))
        else:
            parts.append(_render(node.otherwise, scope, dot))
    return "".join(parts)


def _run(pipeline: Pipeline, scope: Mapping[str, Any], dot: Any) -> Any:
    """Evaluate a pipeline. Each command's result is the last argument of the next."""
    piped: list[Any] = []
    for first, *rest in pipeline:
        if isinstance(first, str) and first in _FUNCTIONS:
            piped = [_FUNCTIONS[first](*(_operand(w, scope, dot) for w in rest), *piped)]
        else:
            piped = [_operand(first, scope, dot)]
        if isinstance(piped[0], str) and len(piped[0]) > _MAX_RESULT:
            raise InputError(f"a template gives more than {_MAX_RESULT:,} characters")
    return piped[0]


def _operand(word: "str | Pipeline", scope: Mapping[str, Any], dot: Any) -> Any:
    if not isinstance(word, str):
        return _run(word, scope, dot)
    if word == ".":
        return dot
    if word[0] == "`":
        return word[1:-1]
    if word[0] not in "$.":
        return float(word) if _NUMBER.fullmatch(word) else json.loads(word)
    name, _, label = word.lstrip("$.").partition(".")
    field: Any = scope.get(name[0].upper() + name[1:])
    return field.get(label, "") if label else field
