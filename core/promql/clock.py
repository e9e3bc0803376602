"""The functions by which an expression reads the clock, and setting that clock back."""

import re
from functools import lru_cache

from alertscore.core.promql.syntax import called_functions, spliced, tokenize
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK, Millis

MONTH = 31 * DAY
_YEAR = 12 * MONTH
# For each function of the calendar: how often its value changes, and after what time it repeats.
_CALENDAR = {
    "minute": (15 * MINUTE, DAY),  # a quarter of an hour is fine enough to find a window
    "hour": (HOUR, DAY),
    "day_of_week": (DAY, WEEK),
    "day_of_month": (DAY, MONTH),
    "days_in_month": (DAY, MONTH),
    "day_of_year": (WEEK, _YEAR),
    "month": (WEEK, _YEAR),
    "year": (MONTH, _YEAR),
}
_REMAINDER_OF_TIME = re.compile(r"\btime\s*\(\s*\)[^%]{0,20}%\s*(604800)?")


@lru_cache(maxsize=1024)
def calendar_cycles(expr: str) -> dict[Millis, Millis]:
    """The periods after which an expression's calendar repeats, each with its finest step."""
    called = set(called_functions(expr))
    for remainder in _REMAINDER_OF_TIME.finditer(expr):
        called |= {"day_of_week", "hour"} if remainder[1] else {"minute"}
    cycles: dict[Millis, Millis] = {}
    for step, period in (_CALENDAR[name] for name in called & _CALENDAR.keys()):
        cycles[period] = min(step, cycles.get(period, step))
    if DAY in cycles and WEEK in cycles:  # some hours of some days
        cycles[WEEK] = max(cycles.pop(DAY), HOUR)
    return cycles


def with_clock_set_back(expr: str, seconds: str) -> str:
    """The expression as it would be evaluated earlier, by the value of a scalar expression."""
    tokens = tokenize(expr)
    words = [token.text for token in tokens]
    now = f"time() - {seconds}"
    insertions: list[tuple[int, str]] = []
    for at, token in enumerate(tokens):
        if words[at + 1 : at + 2] != ["("]:
            continue
        if token.text in ("time", "timestamp"):
            closing = tokens[_closing(words, at + 1)]
            insertions += [(token.start, "("), (closing.end, f" - {seconds})")]
        elif token.text in _CALENDAR and words[at + 2 : at + 3] == [")"]:
            insertions.append((tokens[at + 1].end, f"vector({now})"))
    return spliced(expr, [(position, position, text) for position, text in insertions])


def _closing(words: list[str], opening: int) -> int:
    """The position of the bracket that closes the one at `opening`."""
    depth = 0
    for at in range(opening, len(words)):
        depth += {"(": 1, ")": -1}.get(words[at], 0)
        if depth == 0:
            return at
    return len(words) - 1
