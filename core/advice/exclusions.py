"""Expressions that leave some hours or some series unwatched, and say which."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alertscore.core.arrays import Ints
from alertscore.core.attribution.suggestions import SUBJECT_LABELS, lasting_name
from alertscore.core.labels import Labels
from alertscore.core.promql.selector import Matcher, any_of, format_selector
from alertscore.core.promql.syntax import enclosed, selectors
from alertscore.core.promql.tokens import tokenize
from alertscore.core.rules.recording import uses
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK, Millis

_MARGIN = 15 * MINUTE
_LONGEST = {DAY: 8, WEEK: 24}  # hours; beyond that, an exception is most of the rule
_FIRST_SUNDAY = 3 * DAY
_DAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_MOST_VALUES = 5


@dataclass(frozen=True, slots=True)
class Hours:
    """In UTC, which is all that PromQL knows. Counted from midnight, or from Sunday's."""

    period: Millis
    first: int
    after: int

    @classmethod
    def around(cls, start: Ints, end: Ints, period: Millis) -> "Hours | None":
        """The fewest whole hours that hold all of these spans, with a margin."""
        size = period // HOUR
        taken = np.zeros(size, dtype=bool)
        for low, high in zip(
            start - _MARGIN - _FIRST_SUNDAY, end + _MARGIN - _FIRST_SUNDAY, strict=True
        ):
            taken[np.arange(low // HOUR, min(-(-high // HOUR), low // HOUR + size)) % size] = True
        hours = np.flatnonzero(taken)
        if not len(hours):
            return None
        widest = int(np.argmax(np.diff(hours, append=hours[0] + size)))
        first, last = int(hours[(widest + 1) % len(hours)]), int(hours[widest])
        return cls(period, first, last + 1) if (last - first) % size < _LONGEST[period] else None

    @property
    def condition(self) -> str:
        first, after, clock, day = self.first, self.after, "hour()", ""
        if self.period == WEEK and first // 24 == (after - 1) // 24:
            day, first, after = (
                f" and day_of_week() == {first // 24}",
                first % 24,
                (after - 1) % 24 + 1,
            )
        elif self.period == WEEK:
            clock = "day_of_week() * 24 + hour()"
        return f"({clock} >= {first} {'and' if first < after else 'or'} {clock} < {after}{day})"

    def __str__(self) -> str:
        day = "every day" if self.period == DAY else f"on {_DAYS[self.first // 24]}s"
        return f"{day} from {self.first % 24:02}:00 to {self.after % 24:02}:00 UTC"


def naming(chosen: Sequence[Labels], others: Sequence[Labels]) -> Matcher | None:
    """One matcher for some series that leaves others alone, by the most telling label."""
    shared = set.intersection(*(set(labels) for labels in chosen)) if chosen else set()
    for name in sorted(shared, key=lambda name: ((*SUBJECT_LABELS, name).index(name), name)):
        values = sorted({labels[name] for labels in chosen})
        lasts = all(lasting_name(name, value) == value for value in values)
        if lasts and len(values) <= _MOST_VALUES and any(o.get(name) not in values for o in others):
            return any_of(name, values) if values[1:] else Matcher(name, values[0])
    return None


def without_hours(expr: str, hours: Hours, series: Matcher | None) -> str:
    kept, read = _before_unless(expr), selectors(expr)
    if series is None or not read:
        return f"{kept} unless on () {hours.condition}"
    name = read[0].partition("{")[0]
    return (
        f"{kept} unless on ({series.name}) ({format_selector([series], name)} and on () "
        f"{hours.condition})"
    )


def without_series(expr: str, series: Matcher) -> str | None:
    """In the first selector. Whether that one carries the label shows when it is replayed."""
    read = selectors(expr)
    if not read or not (places := uses(expr, read[0].partition("{")[0])):
        return None
    tokens, text = tokenize(expr), format_selector([replace(series, negated=True)])
    end, following = tokens[places[0]].end, tokens[places[0] + 1 : places[0] + 2]
    if following and following[0].text == "{":
        return f"{expr[: following[0].end]}{text[1:-1]}, {expr[following[0].end :]}"
    return expr[:end] + text + expr[end:]


def with_selector(expr: str, old: str, new: str) -> str | None:
    """Wherever the expression has that selector, however it is spaced."""
    tokens, changed = tokenize(expr), expr
    for at in reversed(uses(expr, old.partition("{")[0])):
        last = at
        if [token.text for token in tokens[at + 1 : at + 2]] == ["{"]:
            last = next(n for n in range(at, len(tokens)) if tokens[n].text == "}")
        if selectors(expr[tokens[at].start : tokens[last].end]) == [old]:
            changed = changed[: tokens[at].start] + new + changed[tokens[last].end :]
    return changed if changed != expr else None


def _before_unless(expr: str) -> str:
    words = {token.text.lower() for token in tokenize(expr)}
    return enclosed(expr.strip()) if "or" in words or "#" in expr else expr.strip()
