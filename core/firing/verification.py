"""Checking a replay against the alerts that really fired."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.record.episodes import Episode
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import Millis

Span = tuple[Millis, Millis]


class Difference(Struct, frozen=True):
    kind: Literal["only_replayed", "only_fired", "timing"]
    labels: Labels
    replayed: Span | None
    fired: Span | None


def verify(
    replayed: AlertTable, fired: Iterable[Episode], window: Window, step: Millis, warm_up: Millis
) -> tuple[int, list[Difference]]:
    """Compare replayed alerts with real ones. Returns how many agree within a step, and the rest.

    A replay starts with empty state, so for `warm_up` it cannot know what was already under way.
    """
    replayed_spans: dict[LabelKey, deque[Span]] = defaultdict(deque)
    for row in range(len(replayed)):
        span = (int(replayed.start[row]), min(int(replayed.end[row]), window.end))
        replayed_spans[label_key(replayed.labels(row))].append(span)
    fired_spans: dict[LabelKey, deque[Span]] = defaultdict(deque)
    for episode in sorted(fired, key=lambda episode: episode.start):
        fired_spans[label_key(episode.labels)].append((episode.start, min(episode.end, window.end)))

    settled = window.start + warm_up + step
    last_step = window.end - step  # what starts later may show on one side only
    agreed = 0
    differences = []
    for key in dict.fromkeys([*replayed_spans, *fired_spans]):
        for ours, theirs in _paired(replayed_spans[key], fired_spans[key], step):
            if ours and theirs:
                our_start, our_end = ours
                their_start, their_end = theirs
                was_under_way = their_start <= window.start + step and our_start <= settled
                starts_agree = abs(our_start - their_start) <= step or was_under_way
                if starts_agree and abs(our_end - their_end) <= step:
                    agreed += 1
                else:
                    differences.append(Difference("timing", dict(key), ours, theirs))
            elif ours:
                our_start, _ = ours
                if our_start < last_step:
                    differences.append(Difference("only_replayed", dict(key), ours, None))
            elif theirs:
                their_start, their_end = theirs
                if their_end > settled and their_start < last_step:
                    differences.append(Difference("only_fired", dict(key), None, theirs))
    differences.sort(key=lambda difference: difference.replayed or difference.fired or (0, 0))
    return agreed, differences


def _paired(
    ours: deque[Span], theirs: deque[Span], step: Millis
) -> Iterator[tuple[Span | None, Span | None]]:
    """Empty two sorted queues together, pairing the spans that meet and giving the rest alone."""
    while ours or theirs:
        if ours and theirs and _meet(ours[0], theirs[0], step):
            yield ours.popleft(), theirs.popleft()
        elif ours and (not theirs or ours[0] < theirs[0]):
            yield ours.popleft(), None
        else:
            yield None, theirs.popleft()


def _meet(one: Span, other: Span, step: Millis) -> bool:
    """Whether two spans overlap, or are less than a step apart."""
    return max(one[0], other[0]) < min(one[1], other[1]) + step
