"""What really fired, from the raw samples of `ALERTS`. Only these give exact times."""

import json
import re
from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Floats, Ints
from alertscore.core.labels import LabelKey, Labels, label_key, without
from alertscore.core.promql.selector import Matcher, format_selector
from alertscore.core.record.episodes import Episode, evaluation_interval, extend, query_offset
from alertscore.core.record.snapshots import Samples
from alertscore.core.times import DAY, HOUR, MINUTE, SECOND, Millis
from alertscore.service.history.prometheus import PrometheusHistory, Raw
from alertscore.service.history.raw import whole_series
from alertscore.service.history.remote import TooLargeError

CHUNK = DAY // 4
# The samples of a group with `query_offset` carry a time that long ago, and no API tells of it.
LONGEST_UNKNOWN_OFFSET = HOUR
_TEMPLATE = re.compile(r"\$labels|\$value|\$external|\.Labels|\.Value|\.External")


class AlertsRead(Struct, frozen=True):
    episodes: dict[LabelKey, list[Episode]]  # by series, in the time that the samples carry
    query_offsets: dict[str, Millis]  # of the rules whose samples show one, which may be zero


def series_key(rule: str, labels: Labels) -> LabelKey:
    """A key that is equal for an alert's series in `ALERTS` and in `ALERTS_FOR_STATE`."""
    # Where a label's template gives nothing, Prometheus 2 writes the template itself to ALERTS.
    expanded = {name: value for name, value in labels.items() if not _is_template(value)}
    return label_key({**without(expanded, ["__name__", "alertstate"]), "alertname": rule})


def _is_template(value: str) -> bool:
    return "{{" in value and "}}" in value and bool(_TEMPLATE.search(value))


def read_episodes(
    server: PrometheusHistory,
    start: Millis,
    end: Millis,
    intervals: Mapping[str, Millis],
    latest: Mapping[LabelKey, Episode],
    rule: str | None = None,
) -> AlertsRead:
    """The episodes that samples in `[start, end]` begin or prolong."""
    named = f"alertname={json.dumps(rule, ensure_ascii=False)}" if rule else 'alertname!=""'
    firing = _raw(server, f'ALERTS{{{named}, alertstate="firing"}}', start, end)
    states = _raw(server, f"ALERTS_FOR_STATE{{{named}}}", start, end)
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

    by_series = {}
    for name, series in by_rule.items():
        earlier = next((latest[key].interval for key, _, _ in series if key in latest), MINUTE)
        samples = [(times, active_at) for _, times, active_at in series]
        interval = evaluation_interval(samples, intervals.get(name, earlier))
        for key, times, active_at in series:
            alert_labels = without(dict(key), ["alertname"])
            if episodes := extend(latest.get(key), name, alert_labels, times, active_at, interval):
                by_series[key] = episodes
    return AlertsRead(by_series, _offsets_in(states, start))


def latest_offsets(server: PrometheusHistory, start: Millis, end: Millis) -> dict[str, Millis]:
    """The query offset of each rule that became active between two times, as it last did."""

    def read(activation: tuple[str, Millis]) -> dict[str, Millis]:
        rule, at = activation
        since = at - 2 * LONGEST_UNKNOWN_OFFSET
        selector = format_selector([Matcher("alertname", rule)], "ALERTS_FOR_STATE")
        return _offsets_in(_raw(server, selector, since, at + SECOND), since)

    query = f"max by (alertname) (last_over_time(ALERTS_FOR_STATE[{end - start}ms]))"
    activations = [
        (labels["alertname"], round(values[0] * SECOND))
        for labels, _, values in server.instant(query, end)
        if "alertname" in labels and start <= values[0] * SECOND <= end
    ]
    return {rule: n for found in server.map(read, activations) for rule, n in found.items()}


def _offsets_in(states: Raw, start: Millis) -> dict[str, Millis]:
    """The query offsets that samples of `ALERTS_FOR_STATE` since `start` show, by rule."""
    offsets: dict[str, Millis] = {}
    for labels, stamps, activations in states:
        if (offset := query_offset(stamps, activations, start)) is not None:
            offsets[labels["alertname"]] = max(offset, offsets.get(labels["alertname"], 0))
    return offsets


def read_range(
    server: PrometheusHistory, start: Millis, end: Millis, rule: str, interval: Millis
) -> list[Episode]:
    """All of one rule's episodes between two times, read a chunk at a time."""
    latest: dict[LabelKey, Episode] = {}
    episodes: dict[tuple[LabelKey, Millis], Episode] = {}
    for first in range(start, end + 1, CHUNK):
        reading = read_episodes(
            server, first, min(first + CHUNK, end), {rule: interval}, latest, rule
        )
        for key, series in reading.episodes.items():
            latest[key] = series[-1]
            episodes |= {(key, episode.start): episode for episode in series}
    return list(episodes.values())


def _raw(server: PrometheusHistory, selector: str, start: Millis, end: Millis) -> Raw:
    """A selector's raw samples. A range that is too large for the server is read in halves."""
    try:
        result = server.instant(f"{selector}[{end - start + 1}ms]", end)
        # VictoriaMetrics returns staleness markers as samples of NaN.
        return [
            (labels, times[~np.isnan(values)], values[~np.isnan(values)])
            for labels, times, values in result
        ]
    except TooLargeError:
        if end - start < MINUTE:
            raise
    middle = (start + end) // 2
    halves = [*_raw(server, selector, start, middle), *_raw(server, selector, middle + 1, end)]
    whole = whole_series([Samples(*piece) for piece in halves], start, end)
    return [(dict(series.labels), series.times, series.values) for series in whole]
