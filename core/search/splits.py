"""Splitting the history into training and test parts."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.evaluate.splitters import Splitter, assign_folds, overlap
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Stretches
from alertscore.core.labels import comparable, format_labels
from alertscore.core.record.events import Incident
from alertscore.core.scoring import bootstrap
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.join import TIME_BITS, LabelSets
from alertscore.core.scoring.matching import IncidentOutcome
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import Millis, ceil_div

_MAX_BLOCKS = 60


class Part(Struct, frozen=True, eq=False, dict=True):
    """Some series over some time, scored as if there were nothing else."""

    window: Window
    expectations: Expectations
    series: Flags
    incidents: Ints  # rows of `LabelledHistory.incidents`
    groups: int | None = None
    starts_in_gap: bool = False  # it starts between two folds, and not with the history
    # A longer part in which its events have the same outcomes, so that one judgement serves both.
    prefix_of: "Part | None" = None

    @cached_property
    def share(self) -> float:
        return float(self.series.mean()) if len(self.series) else 1.0


class Fold(Struct, frozen=True):
    train: Part
    test: Part
    overlap: int
    blocks: Sequence[Part] = ()  # the test part's groups, where it is resampled by group


class LabelledHistory:
    """The incidents that the rule answers for in the range, and the series that each concerns."""

    def __init__(
        self, label_sets: LabelSets, expectations: Expectations, window: Window, name: str
    ) -> None:
        self.label_sets, self.expectations, self.window = label_sets, expectations, window
        # One alert per series, before the range, so that none counts and all are joined.
        count = len(label_sets)
        probe = AlertTable.build(name, label_sets, np.arange(count), *np.full((2, count), -1))
        judgement = expectations.judge(probe, window)
        self._reach = Spans.union(judgement.match_from - 1, judgement.match_until + 1)
        wanted = judgement.incident_outcome <= IncidentOutcome.PENDING
        rows = np.flatnonzero(wanted)
        rows = rows[np.argsort(judgement.incident_start[rows], kind="stable")]
        self.incidents: list[Incident] = [judgement.incident(row) for row in rows.tolist()]
        self.start, self.end = judgement.incident_start[rows], judgement.incident_end[rows]
        self.low = self.start - expectations.settings.lead
        self.high = self.end + expectations.settings.grace
        partners: dict[int, list[int]] = {row: [] for row in rows.tolist()}
        for row, alerts in judgement.agreeing.where(right=wanted).partners():
            partners[row] += probe.series[alerts].tolist()
        for row in (row for row in partners if row < judgement.recorded):
            concerned = expectations.linker.concerned(label_sets, judgement, row)
            partners[row] = partners[row] if concerned is None else concerned
        self.series_of = list(partners.values())
        self.whole = Part(window, expectations, np.ones(count, dtype=bool), np.arange(len(rows)))

    def during(self, start: int, end: int) -> Part:
        """All series, from one time to another."""
        window = Window(start, end, closed=True)
        is_prefix = start == self.window.start and self._is_settled_at(end)
        return replace(
            self.whole,
            window=window,
            incidents=np.flatnonzero(window.holds(self.start)),
            starts_in_gap=start > self.window.start,
            prefix_of=self.whole if is_prefix else None,
        )

    def _is_settled_at(self, time: Millis) -> bool:
        """Whether nothing after a time can change the outcome of an event before it.

        Inference learns from all of the history. Without it, only an incident reaches across.
        """
        return not self.expectations.linker.infers and not self._reach.within(time, time + 1)

    def among(self, series: Flags, incidents: Flags, groups: int) -> Part:
        """Some series and their incidents, over all the time."""
        others = {self.incidents[row].id for row in np.flatnonzero(~incidents).tolist()}
        record = self.expectations.record
        recorded = [incident for incident in record.incidents.events if incident.id not in others]
        implied = [incident for incident in self.expectations.implied if incident.id not in others]
        record = Record(recorded, record.planned)
        expectations = replace(self.expectations, record=record, implied=implied)
        return Part(self.window, expectations, series, np.flatnonzero(incidents), groups)

    def positive_stretches(self, grid: Grid) -> Stretches:
        """The ticks at which each series was in an incident."""
        rows = np.repeat(np.arange(len(self.series_of)), ints([len(s) for s in self.series_of]))
        keys = ints([series for listed in self.series_of for series in listed]) << TIME_BITS
        first = -((grid.phase - self.start[rows]) // grid.step)  # rounded up
        last = (self.end[rows] - grid.phase) // grid.step
        spans = Spans.union(keys + first, keys + last + 1)
        return Stretches.of_keyed(spans).within(grid)


def time_folds(history: LabelledHistory, folds: int) -> list[Fold]:
    """Build walk-forward folds, cut in the quiet between incidents. There may be fewer."""
    busy, window = Spans.union(history.low, history.high + 1), history.window
    settings, gaps = history.expectations.settings, []
    folds = min(folds, len(busy.start) - 1)
    for fold in range(1, folds + 1):
        after = fold * len(busy.start) // (folds + 1)
        quiet_from, quiet_to = int(busy.end[after - 1]), int(busy.start[after])
        width = max(1, min(settings.lead + settings.grace, (quiet_to - quiet_from) // 2))
        start = (quiet_from + quiet_to - width) // 2
        gaps.append((start, start + width))
    ends = [*(start for start, _ in gaps[1:]), window.end]
    result = []
    for (train_end, test_start), test_end in zip(gaps, ends, strict=False):
        train, test = history.during(window.start, train_end), history.during(test_start, test_end)
        touching = [
            np.flatnonzero((history.low <= part.window.end) & (history.high >= part.window.start))
            for part in (train, test)
        ]
        result.append(Fold(train, test, overlap(*touching)))
    return result


def group_folds(
    history: LabelledHistory, label: str, splitter: Splitter, folds: int | None
) -> list[Fold]:
    """Build folds that each test some values of a label, and train on the others."""
    unjoined_group, series_group, incident_group = _groups(history, label)
    count = len({*series_group.tolist(), *incident_group.tolist()})
    if count < (folds or 2):
        tied = [
            incident
            for incident, series in zip(history.incidents, history.series_of, strict=True)
            if len(set(unjoined_group[series])) > 1
        ]
        why = (
            f" Incidents such as {quoted(tied[0].name)} tie groups together: "
            f"give them a {label} label."
            if tied
            else ""
        )
        fewer = f"--folds {count}, " if count >= 2 else ""
        raise InputError(
            f"{label} gives {count} separate groups, too few for {folds or 2} folds; "
            f"use {fewer}another --group-by or --split time.{why}"
        )
    groups = np.concatenate((series_group, incident_group))
    fold_of = assign_folds(
        splitter, np.arange(len(groups)) >= len(series_group), groups, folds or min(5, count)
    )

    def part(members: Ints) -> Part:
        return history.among(
            np.isin(series_group, members), np.isin(incident_group, members), len(members)
        )

    def touched(side: Part) -> Ints:
        concerned = [series for row in side.incidents for series in history.series_of[row]]
        return unjoined_group[[*np.flatnonzero(side.series), *concerned]]

    result = []
    for fold in np.unique(fold_of):
        tested = np.unique(groups[fold_of == fold])
        train, test = part(np.unique(groups[fold_of != fold])), part(tested)
        blocks = np.array_split(tested, min(len(tested), max(1, _MAX_BLOCKS // (folds or 5))))
        result.append(
            Fold(train, test, overlap(touched(train), touched(test)), list(map(part, blocks)))
        )
    return result


def time_blocks(part: Part, folds: int) -> list[Window]:
    """Split one fold's test part into blocks for the bootstrap."""
    return bootstrap.time_blocks(part.window, least=ceil_div(12, folds), most=max(3, 120 // folds))


def _groups(history: LabelledHistory, label: str) -> tuple[Ints, Ints, Ints]:
    """Group series and incidents by a label, joining the groups that share an incident.

    Returns each series' group before joining, each series' after, and each incident's after.
    """
    for labels in history.label_sets.labels:
        if label not in labels:
            raise InputError(
                f"the series {format_labels(labels)} has no label {quoted(label)} to group by; "
                f"{suggest(label, labels)} Or use --split time."
            )
    values = [comparable(labels)[label] for labels in history.label_sets.labels]
    numbers = {value: number for number, value in enumerate(sorted(set(values)))}
    unjoined_group = ints([numbers[value] for value in values])
    # An incident that concerns no series is a miss for every candidate, in a group of its own.
    homes = [
        int(unjoined_group[series[0]])
        if series
        else numbers.setdefault(comparable(i.labels).get(label, f"\0{i.id}"), len(numbers))
        for i, series in zip(history.incidents, history.series_of, strict=True)
    ]
    root = np.arange(len(numbers))
    for series in history.series_of:
        if len(joined := np.unique(root[unjoined_group[series]])) > 1:
            root[np.isin(root, joined)] = joined[0]
    return unjoined_group, root[unjoined_group], root[ints(homes)]
