"""Firings read from the `ALERTS` series: all that is retained, then whatever is new."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import asdict

from alertscore.core.firing.grid import Grid
from alertscore.core.labels import LabelKey
from alertscore.core.record.episodes import Episode
from alertscore.core.record.sightings import ALERTS_SERIES, Sighting
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.unread import LONGEST_READING_LAG, MissingSamples
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK, Millis
from alertscore.service.config import Config
from alertscore.service.errors import SourceError
from alertscore.service.formats.rules.firing_rules import FiringRule
from alertscore.service.history.alerts import (
    CHUNK,
    LONGEST_UNKNOWN_OFFSET,
    read_episodes,
    series_key,
)
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.record import intake
from alertscore.service.record.intake import Intake, cuts, sighting
from alertscore.service.sources import loaded_rules, missing_samples, routing_poll
from alertscore.service.store import checkpoints
from alertscore.service.store.database import Database

log = logging.getLogger(__name__)

# A sample is written a while after the time it carries, so the newest are read twice.
_OVERLAP = 10 * MINUTE
_MISSED_EVALUATIONS = 3  # after so many, and a grace period, a firing is taken to be over
_REMEMBERED = 2 * HOUR  # how long an episode that is over stays in the checkpoint
_ANY_SERIES = '{__name__=~".+"}'
_RESTART = 5 * MINUTE  # how long a server may be away and still resume the same firing


def poll(db: Database, config: Config, now: Millis) -> Iterator[int]:
    """Store the server's rules, and its firings since the last poll.

    Yields the number of firings after each stored chunk; stopping there loses nothing.
    """
    with PrometheusHistory(config.prometheus) as server:
        checkpoint = checkpoints.PROMETHEUS_READING + server.name
        state = checkpoints.get(db, checkpoint)
        offsets = dict((state or {}).get("offsets", {}))
        loaded, firing = server.loaded_and_firing_rules(offsets)
        rules = [rule for rule in loaded if not rule.records]
        if state is None:
            if others := servers_read(db, now):
                log.warning(mixing_remark([*others, server.name]))
            grid = Grid.within(config.backfill_from(now), now, MINUTE)
            extent = server.extent(["ALERTS"], grid)
            start = (extent.first - 1) * MINUTE if extent else now - MINUTE
            state = {"from": start, "until": start, "episodes": []}
            _mark_reading(db, [server.name])
        elif expired := _expired_since(server, state["until"], now):
            state["expired"] = [*state.get("expired", []), expired]
            state["until"] = expired[1]
        loaded_rules.save(db, loaded, now, known_since=state["from"])
        # First, since it shows which of the firings a sender has reported with other labels.
        routing_poll.save_sending(db, config, server.ruler())
        yield from _AlertsReader(db, config, server, rules, checkpoint, state).read(firing, now)
        if state["offsets"] != offsets and any((*offsets.values(), *state["offsets"].values())):
            loaded_rules.save(db, server.rules(state["offsets"]), now, known_since=state["from"])
        if checkpoints.get(db, checkpoints.READING_HISTORY):
            _mark_reading(db, [])


def _expired_since(
    server: PrometheusHistory, last_read: Millis, now: Millis
) -> tuple[Millis, Millis] | None:
    """The time since the last reading whose samples the server has deleted, if there is any.

    A server that was merely down still has earlier samples, and then nothing did fire. `ALERTS`
    cannot show that alone, since it has no samples while nothing fires.
    """
    if now <= last_read + LONGEST_READING_LAG:
        return None
    grid = Grid.within(last_read - WEEK, now, MINUTE)
    if server.series_extent("up", grid):
        extent = server.extent(["ALERTS"], grid)
    else:
        extent = _extent_of_pushed(server, grid, last_read)
    oldest = (extent.first - 1) * MINUTE if extent else last_read
    return (last_read, oldest) if oldest > last_read else None


def _extent_of_pushed(server: PrometheusHistory, grid: Grid, last_read: Millis) -> Grid | None:
    """The part of a grid in which a server without `up` has any samples, or None if unknown."""
    try:
        if server.instant(f"count({_ANY_SERIES})", last_read):  # which spares the search
            return grid
        return server.series_extent(_ANY_SERIES, grid)
    except SourceError as error:  # these queries may be too large, which must not stop the reading
        log.warning(f"cannot tell whether samples expired since the last poll: {error}")
        return None


def _mark_reading(db: Database, servers: list[str]) -> None:
    """Note whose history is being read, so that no rule is called quiet in the meantime."""
    with db.write() as tx:
        checkpoints.put(tx, checkpoints.READING_HISTORY, servers)
        tx.announce()


def servers_read(db: Database, now: Millis) -> list[str]:
    """The servers whose firings of the last month are in the record."""
    prefix = checkpoints.PROMETHEUS_READING
    with db.read() as connection:
        states = checkpoints.beginning_with(connection, prefix)
    recent = (name for name, state in states.items() if state["until"] > now - 30 * DAY)
    return sorted(name.removeprefix(prefix) for name in recent)


def mixing_remark(servers: Sequence[str]) -> str:
    """The warning that one database holds the alerts of several servers."""
    return (
        f"this record holds the alerts of {' and '.join(servers)}, and scores rules of the same "
        "name as one; unless those are one server or its replicas, give each a `--db` of its own"
    )


class _AlertsReader:
    """Reads one server's `ALERTS` from its checkpoint on."""

    def __init__(
        self,
        db: Database,
        config: Config,
        server: PrometheusHistory,
        rules: Sequence[Rule],
        checkpoint: str,
        state: dict[str, Any],
    ) -> None:
        self._db = db
        self._config = config
        self._server = server
        self._checkpoint = checkpoint
        self._state = state
        self._offsets: dict[str, Millis] = state.setdefault("offsets", {})
        self._rules = rules
        self._intervals: dict[str, Millis] = {}
        self._holds: dict[str, Millis] = {}
        for rule in rules:
            self._intervals[rule.name] = max(rule.interval, self._intervals.get(rule.name, 0))
            self._holds[rule.name] = max(rule.hold, self._holds.get(rule.name, 0))
        self._trusts_markers = cache(server.writes_stale_markers)
        self._active = cache(self._active_series)

    def read(self, firing: Sequence[FiringRule], now: Millis) -> Iterator[int]:
        """Read and store chunk after chunk, up to now, each with the checkpoint that follows it."""
        episodes = (Episode(**fields) for fields in self._state["episodes"])
        latest = {series_key(episode.rule, episode.labels): episode for episode in episodes}
        until = min(self._state["until"], now)  # the clock may have been set back
        while True:
            lag = max([self._server.ruler().query_offset, *self._offsets.values()])
            start = until - _OVERLAP - max(lag, LONGEST_UNKNOWN_OFFSET)
            end = min(until + CHUNK, now)
            reading = read_episodes(self._server, start, end, self._intervals, latest)
            new_episodes = reading.episodes
            self._offsets |= reading.query_offsets
            seen = list(self._sightings(latest, new_episodes, until - lag, end))
            latest |= {key: series[-1] for key, series in new_episodes.items()}
            forgotten = end - _REMEMBERED - lag
            latest = {
                key: episode for key, episode in latest.items() if not episode.is_over(forgotten)
            }
            has_changed = self._note_missing(
                new_episodes, latest, firing if end >= now else (), now
            )
            mishaps = [
                cut for first, *_ in new_episodes.values() for cut in cuts(first.rule, first.labels)
            ]
            with self._db.write() as tx:
                intake.put(tx, self._config, [(ALERTS_SERIES, Intake(seen, mishaps=mishaps))], now)
                place = {"until": end, "episodes": [asdict(episode) for episode in latest.values()]}
                checkpoints.put_reading(tx, self._checkpoint, self._state | place)
                if has_changed:
                    tx.announce()
            yield len(seen)
            if end >= now:
                return
            until = end

    def _note_missing(
        self,
        new_episodes: Mapping[LabelKey, list[Episode]],
        latest: Mapping[LabelKey, Episode],
        firing: Sequence[FiringRule],
        now: Millis,
    ) -> bool:
        """Bring the missing samples in the checkpoint up to date, and say if they changed."""
        known = msgspec.convert(self._state.get("missing", []), list[MissingSamples])
        first_samples: dict[str, Millis] = {}
        for first, *_ in new_episodes.values():
            start = first.start + self._offsets.get(first.rule, 0)
            first_samples[first.rule] = min(start, first_samples.get(first.rule, start))
        missing = missing_samples.with_ended(known, first_samples, self._rules, now)
        sampled = {episode.rule for episode in latest.values()}
        missing = missing_samples.with_found(missing, firing, self._rules, sampled, now)
        self._state["missing"] = msgspec.to_builtins(missing)
        return missing != known

    def _sightings(
        self,
        latest: Mapping[LabelKey, Episode],
        new_episodes: Mapping[LabelKey, list[Episode]],
        since: Millis,
        end: Millis,
    ) -> Iterator[Sighting]:
        """A sighting for each new episode, and for each earlier one that may since have ended."""
        waiting = {
            key: [episode]
            for key, episode in latest.items()
            if key not in new_episodes and not episode.is_over(since)
        }
        for key, series in {**waiting, **new_episodes}.items():
            for episode, following in zip(series, [*series[1:], None], strict=True):
                shift = self._offsets.get(episode.rule, 0)
                over = following is not None or episode.is_over(end - shift)
                interrupted = over and self._was_interrupted(key, episode, following)
                grace = _RESTART + self._holds.get(episode.rule, 0) if interrupted else _OVERLAP
                timeout = _MISSED_EVALUATIONS * episode.interval + grace
                yield sighting(
                    self._config.replica_labels,
                    ALERTS_SERIES,
                    {**episode.labels, "alertname": episode.rule},
                    episode.start + shift,
                    episode.end + shift if over and not interrupted else None,
                    seen=episode.last + shift,
                    expires=episode.last + shift + timeout,
                    interrupted=interrupted,
                )

    def _was_interrupted(self, key: LabelKey, episode: Episode, following: Episode | None) -> bool:
        """Whether an episode ended because the server stopped, and not because it resolved.

        A resolve marks the alert's series stale at once. A restart leaves them standing.
        """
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
        states = self._server.instant("ALERTS_FOR_STATE", time)
        return {series_key(labels.get("alertname", ""), labels) for labels, _, _ in states}
