"""The one search. `tune` and `advise` differ in their candidates, their goal and their policy."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def search(
    candidates: Iterable[T],
    goal: Callable[[T], tuple[float, ...]],
    is_allowed: Callable[[T], bool] = lambda _: True,
) -> T | None:
    """The allowed candidate that is highest by the goal. Ties go to the earlier one.

    The policy is asked from the best down, since it may cost a query.
    """
    return next(filter(is_allowed, sorted(candidates, key=goal, reverse=True)), None)
