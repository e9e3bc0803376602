"""Mistakes in a label's or annotation's Go template, for which Prometheus refuses the file."""

import re

_ACTION = re.compile(
    r"""\{\{-?\s*((?:/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\])+'|`[^`]*`|[^"'`{}])*?)\s*-?\}\}""",
    re.DOTALL,
)
_LITERAL = re.compile(r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])+'|`[^`]*`""", re.DOTALL)
_WORD = re.compile(r"(?<![\w.$])[A-Za-z_]\w*")
_DECLARED = re.compile(r"(\$\w+)\s*(?:,\s*(\$\w+)\s*)?:=")
_BLOCKS = frozenset({"if", "range", "with", "define", "block"})
_VARIABLES = frozenset({"$labels", "$value", "$externalLabels", "$externalURL"})
_GO_WORDS = """
    else end template break continue true false nil and or not call html js index slice len print
    printf println urlquery eq ne lt le gt ge
"""
_PROMETHEUS_FUNCTIONS = """
    query first label value strvalue args reReplaceAll safeHtml match title toUpper toLower
    graphLink tableLink sortByLabel stripPort stripDomain humanize humanize1024 humanizeDuration
    humanizePercentage humanizeTimestamp toTime toDuration now pathPrefix externalURL parseDuration
    urlQueryEscape tmpl
"""
_WORDS = _BLOCKS | {*_GO_WORDS.split(), *_PROMETHEUS_FUNCTIONS.split()}


def template_mistake(text: str) -> str | None:
    """What is wrong with a template's braces, blocks, functions or variables, if anything."""
    variables = set(_VARIABLES)
    depth = position = 0
    while (position := text.find("{{", position)) >= 0:
        action = _ACTION.match(text, position)
        if action is None:
            return "a {{ is not closed by }}"
        position = action.end()
        if not action[1]:
            return "there is nothing between {{ and }}"
        code = _LITERAL.sub(" ", action[1])
        variables.update(*_DECLARED.findall(code))
        words = _WORD.findall(code)
        if unknown := [word for word in words if word not in _WORDS]:
            return f"there is no function {unknown[0]}"
        if unknown := [name for name in re.findall(r"\$\w+", code) if name not in variables]:
            return f"there is no variable {unknown[0]}"
        if code.count("(") != code.count(")"):
            return "its brackets do not pair up"
        keyword = words[0] if words else ""
        if keyword in ("else", "end") and not depth:
            return f"an `{keyword}` has no `if`, `range` or `with`"
        if keyword in _BLOCKS:
            depth += 1
        elif keyword == "end":
            depth -= 1
    return "an `if`, `range` or `with` has no `end`" if depth else None
