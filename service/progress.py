"""How far some work has come, from 0 to 1."""

from collections.abc import Callable

Progress = Callable[[float], None]


def share_of(progress: Progress, done: float, whole: float, size: float = 1) -> Progress:
    """The progress of one part of some work, which starts at `done` and has `size` of `whole`."""
    return lambda share: progress((done + share * size) / whole)
