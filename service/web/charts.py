"""The geometry of charts, in a box 1000 wide and 100 high. Templates draw it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Ints, ints
from alertscore.core.record.evidence import NearMiss
from alertscore.core.scoring.spans import Spans
from alertscore.core.times import SECOND, Millis, parse_time
from alertscore.service.formats.text import Json

WIDTH = 1000
HEIGHT = 100
_MIN_MARK = 3
_AXIS_PARTS = 4
_HEAT_THRESHOLDS = 30
_HEAT_HOLDS = 14

# The colour of each outcome; those drawn last are on top.
TONES = {
    "left_out": "other",
    "outside_range": "other",
    "collateral": "other",
    "unreviewed": "other",
    "pending": "other",
    "repeat": "repeat",
    "false": "fp",
    "hit": "tp",
    "caught": "tp",
    "missed": "fn",
}


class Lane(Struct, frozen=True):
    name: str
    marks: list[tuple[str, int, int]]  # tone, x, width


class Axis(Struct, frozen=True):
    start: Millis
    end: Millis

    @classmethod
    def of(cls, result: Json) -> "Axis":
        """The axis for a result's `start` and `end`."""
        return cls(parse_time(result["start"]), parse_time(result["end"]))

    @property
    def ticks(self) -> list[Millis]:
        length = self.end - self.start
        return [self.start + length * part // _AXIS_PARTS for part in range(_AXIS_PARTS + 1)]

    def x(self, times: Ints) -> Ints:
        """Where times lie in the box. Those outside the axis lie on its edge."""
        return ints(((times - self.start) / max(1, self.end - self.start)).clip(0, 1) * WIDTH)

    def lane(self, name: str, start: Ints, end: Ints, outcomes: Sequence[str] | np.ndarray) -> Lane:
        """A row of events, coloured by outcome.

        Marks that touch are drawn as one, so a lane's size does not grow with its events.
        """
        marks = []
        kinds = np.asarray(outcomes, dtype=str)
        visible = (end >= self.start) & (start <= self.end)
        for outcome, tone in TONES.items():
            chosen = visible & (kinds == outcome)
            left = np.minimum(self.x(start[chosen]), WIDTH - _MIN_MARK)
            spans = Spans.union(left, np.maximum(self.x(end[chosen]), left + _MIN_MARK))
            marks += [
                (tone, int(a), int(b - a)) for a, b in zip(spans.start, spans.end, strict=True)
            ]
        return Lane(name, marks)

    def bars(self, spans: Iterable[tuple[Millis, Millis]]) -> list[tuple[int, int]]:
        """Each span's x and width."""
        edges = self.x(ints(list(spans)).reshape(-1, 2)).tolist()
        return [(min(a, WIDTH - _MIN_MARK), max(b - a, _MIN_MARK)) for a, b in edges]

    def lane_of(self, name: str, events: Sequence[Json]) -> Lane:
        """A lane of events as a result's JSON lists them."""
        start = ints([parse_time(event["start"]) for event in events])
        end = ints([parse_time(event["end"]) if event["end"] else self.end for event in events])
        return self.lane(name, start, end, [event["outcome"] for event in events])


def path(points: Iterable[tuple[float, float | None]], low: float = 0, high: float = 1) -> str:
    """An SVG path through points of x and value. An undefined value leaves a gap in the line."""
    parts = []
    joined = False
    for x, value in points:
        if value is not None:
            point = f"{x:.0f} {height(value, low, high):.1f}"
            parts.append(f"L{point}" if joined else f"M{point}h0.1")
        joined = value is not None
    return "".join(parts)


def height(value: float, low: float, high: float) -> float:
    """The y of a value, on a scale with `low` at the bottom and `high` at the top."""
    return HEIGHT * (1 - (value - low) / ((high - low) or 1))


def value_chart(chart: Json, axis: Axis) -> Json:
    """The lines of a rule's series, and the height of its threshold, on one scale."""
    values = [
        value for series in chart["series"] for value in series["values"] if value is not None
    ]
    low = min([*values, chart["threshold"]])
    high = max([*values, chart["threshold"]])
    count = max((len(series["values"]) for series in chart["series"]), default=0)
    xs = axis.x(
        ints(parse_time(chart["start"]) + np.arange(count) * chart["step_seconds"] * SECOND)
    ).tolist()
    return {
        "low": low,
        "high": high,
        "threshold": height(chart["threshold"], low, high),
        "lines": [
            (series["name"], path(zip(xs, series["values"], strict=True), low, high))
            for series in chart["series"]
        ],
    }


def near_miss(miss: NearMiss, axis: Axis, start: Millis, end: Millis) -> Json:
    """The line of a near miss's values across the incident, and the height of its threshold."""
    seen = [miss.threshold or 0, *(value for value in miss.values if value is not None)]
    xs = axis.x(ints(np.linspace(start, end, len(miss.values)))).tolist()
    line = path(zip(xs, miss.values, strict=True), min(seen), max(seen))
    return {"line": line, "threshold": height(seen[0], min(seen), max(seen))}


def telltale(series: Json) -> Json:
    """The line of a series that tells of an incident, and the edges of its calm range."""
    values = series["values"]
    seen = [*series["calm"], *(value for value in values if value is not None)]
    low = min(seen)
    high = max(seen)
    xs = np.linspace(0, WIDTH, len(values)).tolist()
    return {
        "line": path(zip(xs, values, strict=True), low, high),
        "calm": "".join(f"M0 {height(edge, low, high):.1f}H{WIDTH}" for edge in series["calm"]),
    }


def curve(points: Iterable[Sequence[float]]) -> str:
    """The path of a curve whose points lie between 0 and 1 on both axes."""
    return path((x * WIDTH, y) for x, y in points)


def heat_map(result: Json) -> Json:
    """Lay out scores by threshold and `for`, at the best candidate's `keep_firing_for`.

    A large grid is thinned.
    """
    best = result["best"]
    cells = {
        (candidate["threshold"], candidate["for_seconds"]): candidate["score"]
        for candidate in result["candidates"]
        if candidate["keep_firing_for_seconds"] == best["keep_firing_for_seconds"]
        and candidate.get("shape") == best.get("shape")
    }

    def thinned(side: int, most: int, key: str) -> list[float]:
        values = sorted({cell[side] for cell in cells}, key=lambda value: value or 0)
        shown = {*values[:: math.ceil(len(values) / most)], best[key], result["current"][key]}
        return [value for value in values if value in shown]

    scores = [score for score in cells.values() if score is not None]
    low = min(scores, default=0)
    high = max(scores, default=0)
    if result["objective"].startswith("cost"):
        low, high = high, low
    return {
        "thresholds": thinned(0, _HEAT_THRESHOLDS, "threshold"),
        "holds": thinned(1, _HEAT_HOLDS, "for_seconds"),
        "cells": {
            key: (score, round(100 * (score - low) / (high - low)) if high != low else 50)
            for key, score in cells.items()
            if score is not None
        },
    }


def change_picture(picture: Json) -> Json:
    """The lines, limits and marks of one change of the advice."""
    axis = Axis.of(picture)
    lines = {name: picture[name] for name in ("value", "average") if picture[name]}
    limits = {name: picture[name] for name in ("old_limit", "new_limit") if picture[name]}
    seen = [value for line in lines.values() for value in line["values"] if value is not None]
    seen += [limit["value"] for limit in limits.values()]
    low, high = min(seen, default=0), max(seen, default=1)

    def drawn(line: Json) -> str:
        xs = axis.x(ints(line["start"] + np.arange(len(line["values"])) * line["step"]))
        return path(zip(xs.tolist(), line["values"], strict=True), low, high)

    return {
        "axis": axis,
        "lines": {name: drawn(line) for name, line in lines.items()},
        "limits": {name: height(limit["value"], low, high) for name, limit in limits.items()},
        "quiet": axis.bars(span for span in picture["quiet"] if axis.start < span[0] < axis.end),
        "incidents": axis.bars(incident["span"] for incident in picture["incidents"]),
        "firings": {
            kind: axis.bars(firings["spans"]) for kind, firings in picture["firings"].items()
        },
    }
