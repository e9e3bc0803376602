"""Filling in the template of the rule that would notice a failure, and recognising such a rule."""

import re
from collections.abc import Sequence

from alertscore.core.labels import Labels
from alertscore.core.promql.selector import Matcher, any_of, format_matchers, selector_parts
from alertscore.core.promql.syntax import same_expression, selectors

_PLACEHOLDER_MATCHER = re.compile(r'(\w+)(=~|=)"\$(\w+)"')


def drafted_expression(template: str, subjects: Sequence[Labels]) -> str:
    """Fill in each `$name` of a rule template for these subjects.

    A `=~` matcher gets all their values. With `=`, the expression is repeated for each subject.
    """

    def for_subject(subject: Labels) -> str:
        def matcher(match: re.Match[str]) -> str:
            label, operator, name = match.groups()
            among = subjects if operator == "=~" else [subject]
            values = sorted({labels.get(name, "") for labels in among})
            if "" in values:  # a subject without the label cannot be picked out by it
                return ""
            chosen = Matcher(label, values[0]) if len(values) == 1 else any_of(label, values)
            return format_matchers([chosen])

        filled = _PLACEHOLDER_MATCHER.sub(matcher, template.strip())
        filled = re.sub(r'\{__name__="([\w:]+)"', r"\1{", filled)
        return re.sub(r",\s*(?=\})|(?<=\{),\s*", "", filled).replace("{}", "")

    return "\nor ".join(dict.fromkeys(map(for_subject, subjects)))


def drafted_for(template: str, expr: str) -> list[Labels] | None:
    """The subjects for which a template gives this expression. None if it is no such draft."""
    subjects: list[Labels] = []
    for label, _, name in _PLACEHOLDER_MATCHER.findall(template):
        for selector in selectors(expr) or ():
            for matcher in (m for m in selector_parts(selector)[1] if m.name == label):
                values = matcher.value.split("|") if matcher.regex else [matcher.value]
                subjects += [{name: re.sub(r"\\(.)", r"\1", value)} for value in values]
    is_draft = subjects and same_expression(drafted_expression(template, subjects), expr)
    return subjects if is_draft else None
