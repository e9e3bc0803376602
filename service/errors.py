"""Failures of the world outside. Their text is for the user and never holds a secret."""


class SourceError(Exception):
    """A server that we read from cannot be reached, or its reply cannot be trusted."""


class StoreError(Exception):
    """The database cannot be used right now. Nothing was stored."""


class NotFoundError(LookupError):
    """There is nothing under this id or name."""


class BusyError(Exception):
    """A queue is full. The same request may succeed later."""


class MissingProgramError(SourceError):
    """Only what needs that program fails."""
