"""Which series a snapshot holds, how far back, and in which pieces they are read."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.labels import Labels
from alertscore.core.promql.reach import Reading, readings
from alertscore.core.promql.selector import Matcher, any_of, format_selector
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.subjects import SAME, Subjects
from alertscore.core.times import MINUTE, SECOND, Millis
from alertscore.service.formats.samples.remote_read import RawQuery
from alertscore.service.history import History
from alertscore.service.history.remote import TooLargeError

_NAMES_AT_ONCE = 100
_SERIES_AT_ONCE = 400
_BLOCK = 500_000 * 15 * SECOND  # series × time, at the usual pace of scrapes
_MAX_SUBJECT_LABELS = 50


class Contents(Struct, frozen=True):
    whole: dict[str, int]  # metrics, with the number of their series
    partial: dict[str, int]  # the same, counting the subject's alone
    about_subject: list[Matcher]
    left_out: list[str]
    selected: dict[Reading, int]  # what rules select of those, with the number of its series

    @property
    def series(self) -> int:
        return sum([*self.whole.values(), *self.partial.values(), *self.selected.values()])


def reach_of(rules: Sequence[Rule], metrics: Sequence[str], lookback: Millis) -> dict[str, Millis]:
    """For each metric that the rules read, how far back its samples can affect an alert."""
    recordings = by_name(rules, records=True)
    reach: dict[str, Millis] = {}

    def follow(rule: Rule, before: Millis, through: tuple[str, ...]) -> None:
        before += rule.hold + rule.keep_firing_for + rule.query_offset + 2 * rule.interval
        for reading in readings(rule.expr, lookback) or ():
            names = [reading.metric] if reading.metric else filter(reading.reads, metrics)
            for name in names:
                if before + reading.back <= reach.get(name, -1):
                    continue
                reach[name] = before + reading.back
                if name not in through:  # a recording rule may read itself
                    for definition in recordings.get(name, ()):
                        follow(definition, reach[name], (*through, name))

    for rule in rules:
        if not rule.records:
            follow(rule, 0, ())
    return reach


def choose_contents(
    history: History,
    metrics: Sequence[str],
    window: Window,
    read: Mapping[str, object],
    subjects: Subjects,
    budget: int,
    rules: Sequence[Rule] = (),
) -> Contents:
    """Choose up to `budget` series for a snapshot.

    First come the metrics that rules `read`, then the subject's series, then the other metrics, and
    within each the smallest first. What the `rules` select is held whatever the budget.
    """
    sizes, subject_sizes, subject_labels = _census(history, metrics, window, subjects)
    smallest_first = sorted(sizes, key=lambda name: (sizes[name], name))
    whole: dict[str, int] = {}
    partial: dict[str, int] = {}

    for name in smallest_first:
        if name in read and sizes[name] <= budget:
            whole[name] = sizes[name]
            budget -= sizes[name]
    if len(subject_labels) <= _MAX_SUBJECT_LABELS:
        for name in smallest_first:
            if name not in whole and 0 < subject_sizes[name] <= budget:
                partial[name] = subject_sizes[name]
                budget -= subject_sizes[name]
    for name in smallest_first:
        cost = sizes[name] - partial.get(name, 0)
        if name not in whole and cost <= budget:
            partial.pop(name, None)
            whole[name] = sizes[name]
            budget -= cost

    values: dict[str, list[str]] = {}
    for label, value in subject_labels:
        values.setdefault(label, []).append(value)
    left_out = sorted(sizes.keys() - whole.keys())
    return Contents(
        whole=whole,
        partial=partial,
        about_subject=[any_of(label, listed) for label, listed in values.items()],
        left_out=left_out,
        selected=_selected(history, rules, [name for name in left_out if name in read], window),
    )


def _selected(
    history: History, rules: Sequence[Rule], metrics: Sequence[str], window: Window
) -> dict[Reading, int]:
    """The rules' selectors on these metrics, and how many series each finds."""
    selectors = {
        replace(reading, back=0, ahead=0)
        for rule in rules
        for reading in readings(rule.expr, 0) or ()
        if any(map(reading.reads, metrics))
    }
    return {
        reading: len(history.series(reading.selector, window.start, window.end))
        for reading in sorted(selectors, key=lambda reading: reading.selector)
    }


def _census(
    history: History, metrics: Sequence[str], window: Window, subjects: Subjects
) -> tuple[Counter[str], Counter[str], list[tuple[str, str]]]:
    """Count each metric's series, and those about the subject; and list the labels that name it."""
    names_subject = cache(lambda name, value: subjects.relations({name: value})[0] == SAME)
    sizes = Counter[str]()
    subject_sizes = Counter[str]()
    subject_labels: dict[tuple[str, str], None] = {}  # an ordered set
    for first in range(0, len(metrics), _NAMES_AT_ONCE):
        for labels in _series(history, metrics[first : first + _NAMES_AT_ONCE], window, sizes):
            metric = labels.get("__name__", "")
            sizes[metric] += 1
            naming = [
                (name, value)
                for name, value in labels.items()
                if name != "__name__" and names_subject(name, value)
            ]
            if naming:
                subject_sizes[metric] += 1
                subject_labels |= dict.fromkeys(naming)
    return sizes, subject_sizes, list(subject_labels)


def _series(
    history: History, metrics: Sequence[str], window: Window, sizes: Counter[str]
) -> list[Labels]:
    """List the metrics' series, splitting the request until the server accepts it.

    A single metric that is too large gets a huge entry in `sizes`, so that it is left out.
    """
    try:
        selector = format_selector([any_of("__name__", metrics)])
        return history.series(selector, window.start, window.end)
    except TooLargeError:
        if len(metrics) == 1:
            sizes[metrics[0]] = sys.maxsize
            return []
    halves = metrics[: len(metrics) // 2], metrics[len(metrics) // 2 :]
    return [labels for half in halves for labels in _series(history, half, window, sizes)]


def batches_of(sizes: Mapping[str, int], most: int) -> list[list[str]]:
    """Group metrics into batches of up to `most` series. One that has more stands alone."""
    batches: list[list[str]] = []
    in_batch = 0
    for name in sorted(sizes):
        if not batches or in_batch + sizes[name] > most or len(batches[-1]) >= _NAMES_AT_ONCE:
            batches.append([])
            in_batch = 0
        batches[-1].append(name)
        in_batch += sizes[name]
    return batches


def pieces(sizes: Mapping[str, int], start: Millis, end: Millis) -> Iterator[RawQuery]:
    """Cut the reading of some metrics into queries of about one block each."""
    for names in batches_of(sizes, _SERIES_AT_ONCE):
        length = max(_BLOCK // sum(sizes[name] for name in names), MINUTE)
        for first in range(start, end + 1, length):
            yield RawQuery([any_of("__name__", names)], first, min(first + length - 1, end))
