"""The part of Prometheus's templates that depends on a series' labels alone."""

import re
from collections.abc import Callable

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import Labels

_ACTION = re.compile(r"\{\{(-\s)?(.*?)(\s-)?\}\}", re.DOTALL)
_LABEL = re.compile(r'(?:\$labels|\.Labels)\.(\w+)|index\s+(?:\$labels|\.Labels)\s+"([^"\\]+)"')
_FUNCTIONS: dict[str, Callable[[str], str]] = {
    "toUpper": str.upper,
    "toLower": str.lower,
    "stripPort": lambda text: re.sub(r"^(?:\[(.*)\]|([^:]*)):[^:]*$", r"\1\2", text),
}


def expand(template: str, labels: Labels) -> str:
    if "{{" not in template:
        return template
    if template.count("{{") > template.count("}}") or template.count("{{") > 100:
        raise InputError(f"the template {quoted(template)} has a {{{{ that is never closed")
    result, position, trim = "", 0, None
    for action in _ACTION.finditer(template):
        literal = template[position : action.start()]
        literal = literal.lstrip() if trim else literal
        result += (literal.rstrip() if action[1] else literal) + _evaluate(action[2], labels)
        position, trim = action.end(), action[3]
    return result + (template[position:].lstrip() if trim else template[position:])


def _evaluate(action: str, labels: Labels) -> str:
    if "$value" in action or ".Value" in action:
        raise InputError(
            "$value in a label makes a new alert whenever the value changes; "
            "move it to an annotation"
        )
    source, *functions = (part.strip() for part in action.split("|"))
    found = _LABEL.fullmatch(source)
    if not found or not set(functions) <= _FUNCTIONS.keys():
        raise InputError(
            f"the template {quoted(action.strip())} cannot be replayed; "
            f"only $labels.NAME and {', '.join(_FUNCTIONS)} can"
        )
    value = labels.get(found[1] or found[2], "")
    for function in functions:
        value = _FUNCTIONS[function](value)
    return value
