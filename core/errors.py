"""The errors whose text is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave cannot be used. The message says where, and what to do."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown name: the nearest known one, or the choice."""
    names = sorted(known)
    lowered, word = {name.lower(): name for name in names}, word[:200].lower()
    swapped = [name for name in lowered if sorted(name) == sorted(word)]
    begun = [name for name in lowered if len(word) > 2 and name.startswith(word)]
    close = get_close_matches(word, lowered, n=1, cutoff=0.75 if len(word) > 3 else 0.66)
    if nearest := swapped or close or begun * (len(begun) == 1):
        return f"did you mean {lowered[nearest[0]]!r}?"
    if not names:
        return "there are none"
    return "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")


def quoted(value: object) -> str:
    """A user's value, short enough to repeat in a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
