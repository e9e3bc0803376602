"""The holes that drills show, and the ids by which the user marks a hole as intended.

An id holds a short digest of each of its drills. So it keeps naming the same subjects of the same
failure even if the cause changes, and `reject` does not have to run any drill. It ends in check
characters, by which a mistyped id is refused.
"""

import re
from collections.abc import Collection, Sequence
from hashlib import blake2b
from typing import get_args

import numpy as np
from msgspec import Struct

from alertscore.core.drills.alerting_faults import AlertingFault, BroadInhibition
from alertscore.core.drills.failures import OWN_BREACH
from alertscore.core.drills.results import Cause, DrillResult, DrillResults
from alertscore.core.record.answers import HOLE

_DIGEST_LENGTH = 4
_CHECK_LENGTH = 2
_MOST_SUBJECTS = 40  # in one hole, since an id's length is limited
_MUTED = "muted"
_ID = re.compile(rf"{HOLE}(.+)-((?:[0-9A-Z]{{{_DIGEST_LENGTH}}})+)[0-9A-Z]{{{_CHECK_LENGTH}}}")


class Hole(Struct, frozen=True):
    """Drills of one failure that nobody would be told of, for one cause."""

    id: str
    results: Sequence[DrillResult]

    @property
    def first(self) -> DrillResult:
        return self.results[0]

    @property
    def subjects(self) -> int:
        return sum(result.drill.stands_for for result in self.results)

    @property
    def blind(self) -> list[str]:
        return list(dict.fromkeys(name for result in self.results for name in result.blind))

    @property
    def concerned(self) -> list[str]:
        return sorted({name for result in self.results for name in result.concerned})


def is_hole_id(text: str) -> bool:
    """Whether a text is a hole's id as it was printed, or in the form that older stores hold."""
    parsed = _ID.fullmatch(text)
    return text == _checked_id(parsed[1], parsed[2]) if parsed else text.endswith(get_args(Cause))


def id_of_fault(fault: AlertingFault) -> str:
    """The id by which the user marks a fault in the alerting setup as intended."""
    identity = fault.source if isinstance(fault, BroadInhibition) else repr(fault)
    return _checked_id("alerting", _digest(identity))


def open_holes(drilled: DrillResults, rejected: Collection[str] = ()) -> list[Hole]:
    """Group the failed drills into holes, leaving out those that the user has `rejected`.

    Holes at all hours come first. Then they go by kind of failure, by the number of rules blinded,
    and by the number of subjects.
    """
    grouped: dict[object, list[DrillResult]] = {}
    for result in _in_holes(drilled):
        drill = result.drill
        if not any(_is_named_by(hole_id, result) for hole_id in rejected):
            by_failure = drill.failure, drill.title, result.cause, result.hours
            key = result.hours if is_in_mute_interval(result) else by_failure
            grouped.setdefault(key, []).append(result)
    holes = []
    for results in grouped.values():
        size = len(results) if is_in_mute_interval(results[0]) else _MOST_SUBJECTS
        for first in range(0, len(results), size):
            holes.append(Hole(_id_of(results[first : first + size]), results[first : first + size]))
    kinds = list(dict.fromkeys(result.drill.failure for result in drilled.results))

    def mildness(hole: Hole) -> tuple[bool, int, int, int]:
        kind = kinds.index(hole.first.drill.failure)
        return hole.first.hours is not None, kind, -len(hole.blind), -hole.subjects

    return sorted(holes, key=mildness)


def intended_holes(drilled: DrillResults, rejected: Collection[str]) -> list[Hole]:
    """The holes that the user marked as intended, and that still exist."""
    results = _in_holes(drilled)
    holes = (Hole(key, [r for r in results if _is_named_by(key, r)]) for key in sorted(rejected))
    return [hole for hole in holes if hole.results]


def _in_holes(drilled: DrillResults) -> list[DrillResult]:
    results = (*drilled.results, *drilled.at_other_hours)
    return [result for result in results if result.cause and result.drill.failure != OWN_BREACH]


def is_in_mute_interval(result: DrillResult) -> bool:
    """Whether a drill reaches nobody only during a mute interval.

    All such drills make one hole, whatever their failure.
    """
    return result.cause == "muted" and result.hours is not None


def _id_of(results: Sequence[DrillResult]) -> str:
    first = results[0]
    if is_in_mute_interval(first):
        return _checked_id(_MUTED, _mute_digest(first))
    digests = sorted({_digest(_identity(result)) for result in results})
    return _checked_id(_slug(first.drill.failure), "".join(digests))


def _checked_id(name: str, digests: str) -> str:
    text = f"{HOLE}{name}-{digests}"
    return text + _digest(text)[:_CHECK_LENGTH]


def _is_named_by(hole_id: str, result: DrillResult) -> bool:
    drill, parsed = result.drill, _ID.fullmatch(hole_id)
    if parsed is None:  # stores hold answers that name a hole by its failure and cause
        parts = (drill.failure, *drill.group, result.cause)
        return hole_id == HOLE + _slug("-".join(filter(None, parts)))
    name, digests = parsed[1], set(re.findall("." * _DIGEST_LENGTH, parsed[2]))
    if name == _MUTED and is_in_mute_interval(result):
        return _mute_digest(result) in digests
    # Accepting a hole at all hours also accepts it at some hours.
    drill_digests = {_digest(drill.id), _digest(_identity(result))}
    return name == _slug(drill.failure) and not drill_digests.isdisjoint(digests)


def _identity(result: DrillResult) -> str:
    return f"{result.drill.id} at some hours" if result.hours else result.drill.id


def _mute_digest(result: DrillResult) -> str:
    assert result.hours is not None
    # Not by its start, which the change of clocks moves.
    return _digest(f"{result.hours.length} in {result.hours.period}")


def _digest(text: str) -> str:
    number = int.from_bytes(blake2b(text.encode(), digest_size=8).digest())
    return np.base_repr(number, 36)[-_DIGEST_LENGTH:]


def _slug(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text)
