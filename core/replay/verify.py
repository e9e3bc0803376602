"""Checking a replay against the alerts that really fired."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.record.episodes import Episode
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.windows import Window
from alertscore.core.times import Millis

Span = tuple[Millis, Millis]


@dataclass(frozen=True, slots=True)
class Difference:
    kind: Literal["only_replayed", "only_fired", "timing"]
    labels: Labels
    replayed: Span | None
    fired: Span | None


def verify(
    replayed: AlertTable, fired: Iterable[Episode], window: Window, step: Millis, warm_up: Millis
) -> tuple[int, list[Difference]]:
    """The number of alerts that agree within one step, and the rest.

    A replay starts with empty state, so for `warm_up` it cannot know what was already under way.
    """
    spans: dict[LabelKey, tuple[deque[Span], deque[Span]]] = {}
    for row in range(len(replayed)):
        span = int(replayed.start[row]), min(int(replayed.end[row]), window.end)
        spans.setdefault(label_key(replayed.labels(row)), (deque(), deque()))[0].append(span)
    for episode in sorted(fired, key=lambda episode: episode.start):
        span = episode.start, min(episode.end, window.end)
        spans.setdefault(label_key(episode.labels), (deque(), deque()))[1].append(span)

    settled = window.start + warm_up + step
    agreed, differences = 0, []
    for key, (ours, theirs) in spans.items():
        while ours or theirs:
            if (
                ours
                and theirs
                and max(ours[0][0], theirs[0][0]) < min(ours[0][1], theirs[0][1]) + step
            ):
                one, other = ours.popleft(), theirs.popleft()
                early = other[0] <= window.start + step and one[0] <= settled
                if (abs(one[0] - other[0]) <= step or early) and abs(one[1] - other[1]) <= step:
                    agreed += 1
                else:
                    differences.append(Difference("timing", dict(key), one, other))
            elif ours and (not theirs or ours[0] < theirs[0]):
                if (one := ours.popleft())[0] < window.end - step:
                    differences.append(Difference("only_replayed", dict(key), one, None))
            elif (other := theirs.popleft())[1] > settled and other[0] < window.end - step:
                differences.append(Difference("only_fired", dict(key), None, other))
    return agreed, sorted(differences, key=lambda d: d.replayed or d.fired or (0, 0))
