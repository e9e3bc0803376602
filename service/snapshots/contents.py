"""Which series a snapshot holds, how far back, and in which pieces they are read."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from alertscore.core.attribution.subjects import SAME, Subjects
from alertscore.core.promql.reach import readings
from alertscore.core.promql.selector import Matcher, any_of, format_selector
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.windows import Window
from alertscore.core.times import MINUTE, SECOND, Millis
from alertscore.service.formats.remote_read import RawQuery
from alertscore.service.history import History

_NAMES_AT_ONCE = 100
_SERIES_AT_ONCE = 400
_BLOCK = 500_000 * 15 * SECOND  # series × time, at the usual pace of scrapes
_MAX_SUBJECT_LABELS = 50


@dataclass(frozen=True, slots=True)
class Contents:
    whole: dict[str, int]  # metrics, with the number of their series
    partial: dict[str, int]  # the same, counting the subject's alone
    about_subject: list[Matcher]
    left_out: list[str]


def reach_of(rules: Sequence[Rule], metrics: Sequence[str], lookback: Millis) -> dict[str, Millis]:
    """For each metric that the rules read, how long before an alert its samples bear on it."""
    recordings, reach = by_name(rules, records=True), dict[str, Millis]()

    def follow(rule: Rule, before: Millis, through: tuple[str, ...]) -> None:
        before += rule.hold + rule.keep_firing_for + rule.query_offset + 2 * rule.interval
        for reading in readings(rule.expr, lookback) or ():
            for name in [reading.metric] if reading.metric else filter(reading.reads, metrics):
                if before + reading.back > reach.get(name, -1):
                    reach[name] = before + reading.back
                    for definition in recordings.get(name, ()) if name not in through else ():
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
) -> Contents:
    """The rules' metrics, then the subject's series, then the other metrics, smallest first."""
    names_subject = cache(lambda name, value: subjects.relations({name: value})[0] == SAME)
    counts, own, pairs = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
    for first in range(0, len(metrics), _NAMES_AT_ONCE):
        selector = format_selector([any_of("__name__", metrics[first : first + _NAMES_AT_ONCE])])
        for labels in history.series(selector, window.start, window.end):
            counts[metric := labels.get("__name__", "")] += 1
            naming = [p for p in labels.items() if p[0] != "__name__" and names_subject(*p)]
            own[metric] += bool(naming)
            pairs.update(naming)

    whole, partial = dict[str, int](), dict[str, int]()
    smallest_first = sorted(counts, key=lambda name: (counts[name], name))
    for names, sizes, into in (
        ([name for name in smallest_first if name in read], counts, whole),
        (smallest_first if len(pairs) <= _MAX_SUBJECT_LABELS else [], own, partial),
        (smallest_first, counts, whole),
    ):
        for name in names:
            if name not in whole and (cost := sizes[name] - partial.get(name, 0)) <= budget:
                partial.pop(name, None)
                into[name], budget = sizes[name], budget - cost
    values: dict[str, list[str]] = {}
    for label, value in pairs:
        values.setdefault(label, []).append(value)
    return Contents(
        whole,
        {name: size for name, size in partial.items() if size},
        [any_of(label, listed) for label, listed in values.items()],
        sorted(counts.keys() - whole.keys()),
    )


def batches_of(sizes: Mapping[str, int], most: int) -> list[list[str]]:
    """Metrics with about so many series together. One that has more stands alone."""
    batches: list[list[str]] = []
    held = most
    for name in sorted(sizes):
        if not batches or held + sizes[name] > most or len(batches[-1]) >= _NAMES_AT_ONCE:
            batches.append([])
            held = 0
        batches[-1].append(name)
        held += sizes[name]
    return batches


def pieces(sizes: Mapping[str, int], start: Millis, end: Millis) -> Iterator[RawQuery]:
    """Each about one block's worth."""
    for names in batches_of(sizes, _SERIES_AT_ONCE):
        length = max(_BLOCK // sum(sizes[name] for name in names), MINUTE)
        for first in range(start, end + 1, length):
            yield RawQuery([any_of("__name__", names)], first, min(first + length - 1, end))
