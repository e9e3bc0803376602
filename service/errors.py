"""Failures of the world outside. Their text is for the user and never holds a secret."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from alertscore.core.errors import InputError


class SourceError(Exception):
    """A server that we read from cannot be reached, or its reply cannot be trusted."""


class StoreError(Exception):
    """The database cannot be used right now. Nothing was stored."""


class NotFoundError(LookupError):
    """There is nothing under this id or name."""


class BusyError(Exception):
    """A queue is full. The same request may succeed later."""


class MissingProgramError(SourceError):
    """A program such as `prometheus` is missing or did not start. Other work can go on."""


class InvalidQueryError(SourceError):
    """The server cannot parse an expression."""


class EvaluationError(SourceError):
    """An expression fails on the series that it reads, as when a join finds duplicates."""


class NoMetricsError(InputError):
    """The rule is fine, but there is no data to judge it on."""


class UnreachableError(SourceError):
    """No query at all will work, so there is no point in trying the next."""


@contextmanager
def noting(note: Callable[[str], object], opening: str = "") -> Iterator[None]:
    """Pass a failure of the work on one rule to `note`, so that the other rules go on.

    An unreachable server still stops everything.
    """
    try:
        yield
    except UnreachableError:
        raise
    except (InputError, SourceError) as error:
        note(f"{opening}{error}")


class NoCalmError(InputError):
    """There are no samples to run drills on."""
