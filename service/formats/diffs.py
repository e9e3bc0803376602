"""Showing an edit as a diff, without the secrets that a file may hold beside it."""

import difflib
import re

from alertscore.service.formats.text import Document

_CONTEXT_LINES = 3
_KINDS_OF_RULES = ("PrometheusRule", "VMRule")
_SECRET = re.compile(
    r"""(passw\w*|secret|token|key|credentials|(?<!runbook_)(?<!dashboard_)url)\\?["']?\s*:""",
    re.IGNORECASE,
)


def diff(document: Document, text: str) -> str:
    """A unified diff. Only a file that holds nothing but rules gets lines of context."""
    old, new = document.text.splitlines(keepends=True), text.splitlines(keepends=True)
    is_plain = all(map(_is_only_rules, document.yaml_values()))
    context = _CONTEXT_LINES if is_plain else 0
    if not is_plain:  # or a last line would be shown only because it gained its end
        old, new = ([line.removesuffix("\n") + "\n" for line in lines] for lines in (old, new))
    lines = list(difflib.unified_diff(old, new, document.name, document.name, n=context))
    if not is_plain and any(line.startswith("-") and _SECRET.search(line) for line in lines[2:]):
        return f"# {document.name}: the change is not shown, since its line may hold a secret\n"
    return "".join(
        line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines
    )


def _is_only_rules(value: object) -> bool:
    if not isinstance(value, dict):
        return value is None
    return value.keys() <= {"groups", "apiVersion", "namespace"} or (
        value.get("kind") in _KINDS_OF_RULES
    )
