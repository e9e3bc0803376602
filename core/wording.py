"""Counts and lists inside sentences."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 alert" or "1,200 alerts"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 6) -> str:
    """List the first `most` names, and say how many more there are."""
    shown = list(names[:most])
    if len(names) > most:
        shown.append(f"{len(names) - most} more")
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def either(clauses: Sequence[str], most: int) -> str:
    """List the first `most` alternatives, and say how many more there are."""
    shown = list(clauses[:most])
    if len(clauses) > most:
        shown.append(f"in {counted(len(clauses) - most, 'more case')}")
    *first, last = shown
    return f"{', '.join(first)} or {last}" if first else last


def megabytes(size: int) -> str:
    """A size in bytes as megabytes, or as kilobytes where that would round to 0.0."""
    return f"{size / 1e6:,.1f} MB" if size >= 50_000 else f"{size / 1e3:,.0f} kB"


def sentence(clause: str) -> str:
    """A clause with a capital letter, and a full stop unless it ends in one or in a question."""
    ending = "" if clause.endswith(("?", ".")) or not clause else "."
    return clause[:1].upper() + clause[1:] + ending
