"""The errors whose text is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST_COMPARED = 200  # characters; difflib is slow on long input
_SHORTEST_PREFIX = 3
_MOST_CHOICES = 30
_LONGEST_QUOTE = 60
# How alike a word and a name must be. One wrong letter is a third of a very short word.
_SIMILARITY = 0.75
_SHORT_WORD = 3
_SHORT_WORD_SIMILARITY = 0.66


class InputError(ValueError):
    """Something the user gave cannot be used. The message says where, and what to do."""


class DuplicateLabelsError(InputError):
    """Two series give one alert's labels at once, which fails the rule in Prometheus too."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: "did you mean ...?", or the valid names."""
    names = sorted(set(known))
    if not names:
        return "there are none"
    by_lower_case = {name.lower(): name for name in names}
    nearest = _nearest(word[:_LONGEST_COMPARED].lower(), list(by_lower_case))
    if nearest is not None:
        return f"did you mean {by_lower_case[nearest]!r}?"
    more = ", ..." if len(names) > _MOST_CHOICES else ""
    return "choose from " + ", ".join(names[:_MOST_CHOICES]) + more


def _nearest(word: str, names: list[str]) -> str | None:
    """The name that was probably meant: with the same letters, a similar one, or a completion."""
    for name in names:
        if sorted(name) == sorted(word):
            return name
    cutoff = _SIMILARITY if len(word) > _SHORT_WORD else _SHORT_WORD_SIMILARITY
    similar = get_close_matches(word, names, n=1, cutoff=cutoff)
    if similar:
        return similar[0]
    completions = [name for name in names if name.startswith(word)]
    if len(word) >= _SHORTEST_PREFIX and len(completions) == 1:
        return completions[0]
    return None


def quoted(value: object) -> str:
    """A user's value, short enough to repeat in a message."""
    text = str(value)
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - len("...")] + "..."
    return repr(text)
