"""The figures across all rules, and which rules to fix first."""

from collections.abc import Iterable, Mapping, Sequence
from math import fsum

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints
from alertscore.core.scoring.counts import (
    Score,
    Window,
)
from alertscore.core.scoring.figures import (
    EventMatrix,
    Figure,
    Figures,
    ratio,
)
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import Record

FIGURES = ("precision", "recall", "f1")

_MOST_OF_THE_NOISE = 0.8


class Overall(Struct, frozen=True):
    macro: dict[str, float | None]
    micro: EventMatrix
    figures: Figures  # of the micro average
    matched: int
    uncaught: Ints  # rows of the record's incidents
    # Those younger than `settle` are in neither, so that waiting does not flatter the coverage.
    just_matched: int = 0
    waiting: int = 0
    # Every incident is on record only because alerts fired, so none could show a gap.
    is_circular: bool = False
    # Some rules' alerts were not read at the time of an uncaught incident.
    may_have_caught_more: bool = False

    @property
    def incidents(self) -> int:
        return self.matched + len(self.uncaught)

    @property
    def coverage(self) -> float | None:
        return None if self.is_circular else ratio(self.matched, self.incidents)


def incidents_in(record: Record, window: Window) -> Flags:
    """Flag the recorded incidents that start in a window, and not during maintenance."""
    return window.holds(record.incidents.start) & ~record.incidents_in_maintenance


def matched_incidents(judgement: Judgement) -> Flags:
    """The recorded incidents that the rule's alerts match, its responsibility or not."""
    return judgement.first_alert[: judgement.recorded] >= 0


def accounted_for_by(judgement: Judgement) -> Flags:
    """The recorded incidents that the rule's alerts match, or that its `covers` takes on."""
    matched, covers = matched_incidents(judgement), judgement.settings.covers
    return matched | judgement.record.responsible([], covers) if covers else matched


def macro_average(ratios: Sequence[Mapping[str, float | None]]) -> dict[str, float | None]:
    """Each figure's mean, over the rules or classes for which it is known."""
    averages: dict[str, float | None] = {}
    for name in FIGURES:
        known = [value for figures in ratios if (value := figures[name]) is not None]
        averages[name] = fsum(known) / len(known) if known else None
    return averages


def overall(
    scores: Sequence[Score],
    matches: Iterable[Flags],
    inputs: ScoringInputs,
    settings: Settings,
    window: Window,
) -> Overall:
    """Sum up all rules' scores, and count the incidents that any rule matched.

    With no rule and no alert at all, no incident is known to be uncaught, so none is counted.
    """
    record = inputs.record
    matrices = [score.events for score in scores]
    micro = EventMatrix(
        sum(matrix.tp for matrix in matrices),
        sum(matrix.fp for matrix in matrices),
        sum(matrix.fn for matrix in matrices),
        all(matrix.sees_misses for matrix in matrices),
        any(matrix.may_hide_misses for matrix in matrices),
    )
    start, end = record.incidents.start, record.incidents.ends(settings.open_incident_limit)
    matched = np.zeros(len(start), dtype=bool)
    for match in matches:
        matched |= match
    counted = incidents_in(record, window) & (inputs.has_alerts or bool(scores))
    counted &= start >= (settings.since or 0)
    counted &= matched | ~settings.is_unread(start, end)
    is_circular = bool(counted.any() and (record.suggested & matched)[counted].all())
    young = counted & (start + settings.settle > window.end)
    counted &= ~young
    uncaught = counted & ~matched
    by_rule = [score.figures for score in scores]
    false_alarms = Figure.total([figures.fp for figures in by_rule])
    false_pages = Figure.total([figures.false_pages for figures in by_rule])
    total = Figures.of(micro, false_alarms, false_pages)
    macro = macro_average(
        [{name: getattr(rule, name).value for name in FIGURES} for rule in by_rule]
    )
    if total.precision.value is None:
        macro["precision"] = None
    if total.f1.value is None:
        macro["f1"] = None
    return Overall(
        macro,
        micro,
        total,
        int((counted & matched).sum()),
        np.flatnonzero(uncaught),
        int((young & matched).sum()),
        int((young & ~matched).sum()),
        is_circular,
        bool((uncaught & settings.is_unread(start, end, partly=True)).any()),
    )


def noise_makers(
    false_pages: Mapping[str, float], scores: Sequence[Score]
) -> tuple[list[str], float | None]:
    """The fewest rules that make four fifths of the noise, and their share of it.

    There are none while the unreviewed alerts outnumber the false ones, since those would decide.
    """
    if sum(score.unreviewed - score.events.fp for score in scores) > 0:
        return [], None
    total = sum(false_pages.values())
    names: list[str] = []
    reached = 0.0
    for name in sorted(false_pages, key=lambda name: -false_pages[name]):
        if reached < _MOST_OF_THE_NOISE * total:
            names.append(name)
            reached += false_pages[name]
    return names, ratio(reached, total)


def worst_first(score: Score) -> tuple[float, int]:
    """A sort key that puts first the rule to fix first. Each false page and miss counts one."""
    return -(score.false_pages + score.events.fn), -score.alerts
