"""Firings read from the `ALERTS` series: all that is retained, then whatever is new."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

from alertscore.core.labels import LabelKey
from alertscore.core.record.episodes import Episode
from alertscore.core.record.sightings import ALERTS_SERIES, Sighting
from alertscore.core.replay.grid import Grid
from alertscore.core.rules.rule import Rule
from alertscore.core.times import HOUR, MINUTE, Millis
from alertscore.service.config import Config
from alertscore.service.history.alerts import CHUNK, read_episodes, series_key
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.record import intake
from alertscore.service.record.intake import Intake, cuts, sighting
from alertscore.service.sources import loaded_rules
from alertscore.service.store import checkpoints
from alertscore.service.store.database import Database

# A sample is written a while after the time it carries, so the newest are read twice.
_OVERLAP = 10 * MINUTE
_RESTART = 5 * MINUTE  # how long a server may be away and still resume the same firing


def poll(db: Database, config: Config, now: Millis) -> Iterator[int]:
    """Yields the number of firings after each stored chunk; stopping there loses nothing."""
    with PrometheusHistory(config.prometheus) as server:
        loaded = server.rules()
        rules = [rule for rule in loaded if not rule.records]
        checkpoint = f"{ALERTS_SERIES} {server.name}"
        if (state := checkpoints.get(db, checkpoint)) is None:
            grid = Grid.within(config.backfill_from(now), now, MINUTE)
            extent = server.extent(["ALERTS"], grid)
            start = (extent.first - 1) * MINUTE if extent else now - MINUTE
            state = {"from": start, "until": start, "episodes": []}
        loaded_rules.save(db, loaded, now, known_since=state["from"])
        yield from _Reader(db, config, server, rules, checkpoint, state).read(now)


class _Reader:
    def __init__(
        self,
        db: Database,
        config: Config,
        server: PrometheusHistory,
        rules: Sequence[Rule],
        checkpoint: str,
        state: dict[str, Any],
    ) -> None:
        self._db, self._config, self._server, self._checkpoint = db, config, server, checkpoint
        self._state = state
        self._offsets: dict[str, Millis] = state.setdefault("offsets", {})
        self._intervals: dict[str, Millis] = {}
        self._holds: dict[str, Millis] = {}
        for rule in rules:
            self._intervals[rule.name] = max(rule.interval, self._intervals.get(rule.name, 0))
            self._holds[rule.name] = max(rule.hold, self._holds.get(rule.name, 0))
        self._trusts_markers = cache(server.writes_stale_markers)
        self._active = cache(self._active_series)

    def read(self, now: Millis) -> Iterator[int]:
        episodes = (Episode(**fields) for fields in self._state["episodes"])
        latest = {series_key(episode.rule, episode.labels): episode for episode in episodes}
        until = min(self._state["until"], now)  # the clock may have been set back
        while True:
            lag = max([self._server.ruler().query_offset, *self._offsets.values()])
            start, end = until - _OVERLAP - lag, min(until + CHUNK, now)
            reading = read_episodes(self._server, start, end, self._intervals, latest)
            found = reading.episodes
            self._offsets |= reading.query_offsets
            seen = list(self._sightings(latest, found, until - lag, end))
            latest |= {key: series[-1] for key, series in found.items()}
            latest = {key: e for key, e in latest.items() if not e.is_over(end - HOUR - lag)}
            mishaps = [cut for e, *_ in found.values() for cut in cuts(e.rule, e.labels)]
            with self._db.write() as tx:
                intake.put(tx, self._config, [(ALERTS_SERIES, Intake(seen, mishaps=mishaps))], now)
                place = {"until": end, "episodes": [asdict(episode) for episode in latest.values()]}
                checkpoints.put(tx, self._checkpoint, self._state | place)
            yield len(seen)
            if (until := end) >= now:
                return

    def _sightings(
        self,
        latest: Mapping[LabelKey, Episode],
        found: Mapping[LabelKey, list[Episode]],
        since: Millis,
        end: Millis,
    ) -> Iterator[Sighting]:
        waiting = {
            key: [e] for key, e in latest.items() if key not in found and not e.is_over(since)
        }
        for key, series in {**waiting, **found}.items():
            for episode, following in zip(series, [*series[1:], None], strict=True):
                shift = self._offsets.get(episode.rule, 0)
                over = following is not None or episode.is_over(end - shift)
                interrupted = over and self._was_interrupted(key, episode, following)
                patience = _RESTART + self._holds.get(episode.rule, 0) if interrupted else _OVERLAP
                yield sighting(
                    self._config,
                    ALERTS_SERIES,
                    {**episode.labels, "alertname": episode.rule},
                    episode.start + shift,
                    episode.end + shift if over and not interrupted else None,
                    seen=episode.last + shift,
                    expires=episode.last + shift + 3 * episode.interval + patience,
                    interrupted=interrupted,
                )

    def _was_interrupted(self, key: LabelKey, episode: Episode, following: Episode | None) -> bool:
        """A resolve marks the alert's series stale at once. A restart leaves them standing."""
        if episode.active_at is None or not self._trusts_markers():
            return False
        time = episode.end + episode.interval // 2
        if key not in self._active(min(time, following.start - 1) if following else time):
            self._state["has_markers"] = True
            return False
        # Backfilled history has no markers at all. There, only a pause in scraping shows a restart.
        scraped = f"count(count_over_time(up[{episode.interval}ms]))"
        return self._state.get("has_markers") or not self._server.instant(scraped, time)

    def _active_series(self, time: Millis) -> set[LabelKey]:
        found = self._server.instant("ALERTS_FOR_STATE", time)
        return {series_key(labels.get("alertname", ""), labels) for labels, _, _ in found}
