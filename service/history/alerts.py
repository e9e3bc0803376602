"""What really fired, from the raw samples of `ALERTS`. Only these give exact times."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Floats, Ints
from alertscore.core.labels import LabelKey, Labels, label_key, without
from alertscore.core.record.episodes import Episode, evaluation_interval, extend, query_offset
from alertscore.core.times import DAY, MINUTE, Millis
from alertscore.service.history.http import TooLargeError
from alertscore.service.history.prometheus import PrometheusHistory, Raw

CHUNK = DAY // 4
_TEMPLATE = re.compile(r"\$labels|\$value|\$external|\.Labels|\.Value|\.External")


@dataclass(frozen=True, slots=True)
class Reading:
    episodes: dict[LabelKey, list[Episode]]  # by series, in the time that the samples carry
    query_offsets: dict[str, Millis]  # of the rules whose samples show one, which may be zero


def series_key(rule: str, labels: Labels) -> LabelKey:
    # Where a label's template gives nothing, Prometheus 2 writes the template itself to ALERTS.
    own = {n: v for n, v in labels.items() if not ("{{" in v and "}}" in v and _TEMPLATE.search(v))}
    return label_key({**without(own, ["__name__", "alertstate"]), "alertname": rule})


def read_episodes(
    server: PrometheusHistory,
    start: Millis,
    end: Millis,
    intervals: Mapping[str, Millis],
    latest: Mapping[LabelKey, Episode],
    rule: str | None = None,
) -> Reading:
    """The episodes that samples in `[start, end]` begin or prolong."""
    named = f"alertname={json.dumps(rule, ensure_ascii=False)}" if rule else 'alertname!=""'
    firing = _raw(server, f'ALERTS{{{named}, alertstate="firing"}}', start, end)
    states = _raw(server, f"ALERTS_FOR_STATE{{{named}}}", start, end)
    offsets: dict[str, Millis] = {}
    for labels, stamps, activations in states:
        if (offset := query_offset(stamps, activations, start)) is not None:
            offsets[labels["alertname"]] = max(offset, offsets.get(labels["alertname"], 0))
    state_of = {series_key(labels["alertname"], labels): rest for labels, *rest in states}
    by_rule: dict[str, list[tuple[LabelKey, Ints, Floats]]] = {}
    for labels, times, _ in firing:
        key = series_key(labels["alertname"], labels)
        active_at = np.full(len(times), np.nan)
        if key in state_of and len(state_of[key][0]):
            state_times, values = state_of[key]
            nearest = np.minimum(state_times.searchsorted(times), len(state_times) - 1)
            active_at = np.where(state_times[nearest] == times, values[nearest], np.nan)
        by_rule.setdefault(labels["alertname"], []).append((key, times, active_at))

    found = {}
    for name, series in by_rule.items():
        earlier = next((latest[key].interval for key, _, _ in series if key in latest), MINUTE)
        interval = evaluation_interval([each[1:] for each in series], intervals.get(name, earlier))
        for key, times, active_at in series:
            own = without(dict(key), ["alertname"])
            if episodes := extend(latest.get(key), name, own, times, active_at, interval):
                found[key] = episodes
    return Reading(found, offsets)


def read_range(
    server: PrometheusHistory, start: Millis, end: Millis, rule: str, interval: Millis
) -> list[Episode]:
    latest: dict[LabelKey, Episode] = {}
    episodes: dict[tuple[LabelKey, Millis], Episode] = {}
    for first in range(start, end + 1, CHUNK):
        found = read_episodes(
            server, first, min(first + CHUNK, end), {rule: interval}, latest, rule
        )
        for key, series in found.episodes.items():
            latest[key] = series[-1]
            episodes |= {(key, episode.start): episode for episode in series}
    return list(episodes.values())


def _raw(server: PrometheusHistory, selector: str, start: Millis, end: Millis) -> Raw:
    try:
        found = server.instant(f"{selector}[{end - start + 1}ms]", end)
        # VictoriaMetrics returns staleness markers as samples of NaN.
        return [(labels, times[~np.isnan(v)], v[~np.isnan(v)]) for labels, times, v in found]
    except TooLargeError:
        if end - start < MINUTE:
            raise
    middle, joined = (start + end) // 2, {}
    for labels, times, values in _raw(server, selector, start, middle):
        joined[label_key(labels)] = labels, times, values
    for labels, times, values in _raw(server, selector, middle, end):
        _, early, earlier = joined.get(label_key(labels), (labels, times[:0], values[:0]))
        new = times > early.max(initial=-1)
        joined[label_key(labels)] = (
            labels,
            np.append(early, times[new]),
            np.append(earlier, values[new]),
        )
    return list(joined.values())
