"""The usual rule for a kind of failure, narrowed to the subjects that nothing watches."""

import json
import re
from collections.abc import Sequence

from alertscore.core.drills.failures import PLACEHOLDER
from alertscore.core.labels import Labels
from alertscore.core.promql.selector import escaped

_IN_QUOTES = re.compile(r'(=~|=)"([^"]*)"')


def drafted_expression(template: str, subjects: Sequence[Labels]) -> str:
    """Fill in `$name`: in a pattern with all the subjects' values, or else once for each."""

    def for_subject(subject: Labels) -> str:
        def matcher(found: re.Match[str]) -> str:
            operator, text = found.groups()
            among = subjects if operator == "=~" else [subject]
            values = sorted({each.get(text[1:], "") for each in among})
            if PLACEHOLDER.fullmatch(text) and len(values) == 1:
                return f'="{_quoted(values[0])}"'
            value = PLACEHOLDER.sub(lambda name: _values(name[1], among, operator), text)
            return f'{operator}"{value}"'

        return _IN_QUOTES.sub(matcher, template)

    return " or ".join(dict.fromkeys(map(for_subject, subjects)))


def _values(label: str, subjects: Sequence[Labels], operator: str) -> str:
    values = sorted({subject.get(label, "") for subject in subjects})
    return _quoted("|".join(map(escaped, values)) if operator == "=~" else values[0])


def _quoted(text: str) -> str:
    """The text as it stands between the quotes of a PromQL string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]
