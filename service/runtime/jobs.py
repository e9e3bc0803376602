"""The work that happens without a request."""

import logging
import math
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from alertscore.core.errors import InputError
from alertscore.core.record.sightings import ALERTS_SERIES
from alertscore.core.times import DAY, MINUTE, SECOND, Millis, seconds
from alertscore.service.errors import SourceError, StoreError
from alertscore.service.runtime import run_queue, shadow
from alertscore.service.runtime.digest_delivery import send_when_due
from alertscore.service.runtime.leadership import Leadership
from alertscore.service.runtime.recurring import (
    ADVICE,
    DRILLS,
    WATCH,
    latest_changes,
    latest_drills,
)
from alertscore.service.runtime.service import Service
from alertscore.service.runtime.snapshot_job import SnapshotJob
from alertscore.service.snapshots.retention import settle_cases
from alertscore.service.sources import evidence_poll
from alertscore.service.sources.registry import configured
from alertscore.service.store import listening, mishaps, runs, sightings, snapshots, upkeep

log = logging.getLogger("alertscore")

_TICK = 3 * SECOND // 4
_LONGEST_YIELD = 5 * SECOND  # how long scoring may pause during a flood of alerts
# These do not run at start-up, but one interval later, when the sources have been read.
_RECURRING = {"advice": ADVICE, "drills": DRILLS, "watch": WATCH}


class Every(BaseTrigger):  # type: ignore[misc]
    """A trigger that fires one interval from now.

    APScheduler's own lists every turn that a jump of the clock skipped, which never ends on a
    machine that boots in 1970.
    """

    def __init__(self, interval: Millis) -> None:
        self._interval = timedelta(milliseconds=interval)

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        """One interval from now, whenever the last turn was."""
        return now + self._interval


class Jobs:
    """The background jobs. Every replica scores; only the leader does what must happen once."""

    def __init__(self, service: Service) -> None:
        self._service = service
        config = service.config
        self._leadership = Leadership(service.db)
        self._stopping = threading.Event()
        self._scored_at = -math.inf
        self.schedule: dict[str, tuple[Millis, Callable[[], None]]] = {
            "scoring": (_TICK, self._score),
            "notifications": (10 * SECOND, self._notify),
            "upkeep": (2 * SECOND, self._upkeep),
        }
        self._leader_jobs: dict[str, tuple[Millis, Callable[[], None]]] = {
            name: (server.poll_interval, partial(self._poll, name))
            for name, (_, server) in configured(config).items()
        }
        if service.has_history:
            self._leader_jobs["runs"] = (
                SECOND,
                lambda: run_queue.run_queued(service, self._should_stop),
            )
            for name, work in _RECURRING.items():
                self._leader_jobs[name] = (
                    15 * SECOND,
                    partial(work.refresh, service, self._should_stop),
                )
        if service.has_history and config.shadow.files:
            self._leader_jobs["shadow"] = (
                config.shadow.interval,
                lambda: shadow.replay(service, self._should_stop),
            )
        if config.prometheus.url and config.limits.snapshot_bytes:
            job = SnapshotJob(service, self._should_stop)
            self._leader_jobs["snapshots"] = config.prometheus.poll_interval, job
        if config.digest.to:
            self._leader_jobs["digest"] = 10 * MINUTE, partial(send_when_due, service)
        if config.retention:
            self._leader_jobs["retention"] = min(config.retention, DAY), self._prune
        self.schedule |= self._leader_jobs
        for name in self.schedule:
            service.health.job_failures.labels(name)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(len(self.schedule))},
            job_defaults={"misfire_grace_time": None},
        )

    def start(self) -> None:
        """Start the jobs, after one turn of scoring so that the first scrape finds scores."""
        # It warns of each turn that a long job skips.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self.run("upkeep")
        self.run("scoring")
        for name, (every, _) in self.schedule.items():
            self._scheduler.add_job(self.run, Every(every), [name], id=name)
        self._scheduler.start()
        self._run_soon(*self._leader_jobs.keys() - _RECURRING.keys())

    def stop(self) -> None:
        """Tell the jobs to stop, without waiting for them, and give up the leadership."""
        self._stopping.set()
        if self._scheduler.running:
            self._scheduler.shutdown(wait=False)
        self._leadership.release()

    def run(self, name: str) -> None:
        """One turn of one job. A failure is counted, logged once, and tried again next turn."""
        service = self._service
        if self._stopping.is_set() or (name in self._leader_jobs and not self._leadership.held):
            return
        _, job = self.schedule[name]
        try:
            job()
        except Exception as error:
            service.health.job_failures.labels(name).inc()
            if service.job_errors.get(name) != str(error) and not self._stopping.is_set():
                expected = isinstance(error, InputError | SourceError | StoreError)
                log.warning("%s failed: %s", name, error, exc_info=not expected)
            service.job_errors[name] = str(error)
        else:
            service.health.job_success.labels(name).set(seconds(service.clock()))
            if service.job_errors.pop(name, None):
                log.info("%s works again", name)

    def check_clock(self) -> None:
        """Run at once any job that is due later than its interval allows.

        The scheduler goes by the time of day, so setting that back would stall every job.
        """
        for job in self._scheduler.get_jobs():
            ahead = (job.next_run_time - datetime.now(UTC)).total_seconds()
            interval, _ = self.schedule[job.id]
            if ahead > interval / SECOND + 1:
                self._run_soon(job.id)

    def _run_soon(self, *names: str) -> None:
        if not self._scheduler.running:
            return
        for name in names:
            self._scheduler.modify_job(name, next_run_time=datetime.now(UTC))

    def _should_stop(self) -> bool:
        return self._stopping.is_set() or not self._leadership.held

    def _score(self) -> None:
        service, began = self._service, time.monotonic()
        # Senders wait for their replies, and drop alerts if those are slow. Scores can wait.
        is_flooded = began - service.flooded_at < _TICK / SECOND
        if is_flooded and began - self._scored_at < _LONGEST_YIELD / SECOND:
            return
        try:
            card = service.scoreboard.refresh()
            # After a slow turn, an incident that came meanwhile should not wait for the next.
            is_slow = time.monotonic() - began > _TICK / SECOND / 2
            if is_slow and service.scoreboard.inputs().record is not card.inputs.record:
                card = service.scoreboard.refresh()
            candidates = shadow.results(service)
        except StoreError as error:
            service.read_error = str(error)
            raise
        limit = service.config.scoring.open_incident_limit
        service.exposition.update(card, candidates, service.scoreboard.notify(), limit)
        self._scored_at = time.monotonic()
        known_until = card.scorer(service.config, card.at).known_until
        service.health.last_scoring.set(seconds(known_until))
        service.read_error = None

    def _notify(self) -> None:
        service = self._service
        service.scoreboard.notify(patient=True)
        drills = latest_drills(service)
        service.exposition.update_drills(drills and drills["result"])
        service.exposition.update_changes(latest_changes(service))

    def _upkeep(self) -> None:
        service = self._service
        was_leader = self._leadership.held
        service.health.leader.set(self._leadership.renew())
        if service.db.write_error:
            upkeep.probe(service.db)
        count, size = snapshots.usage(service.db)
        service.health.snapshots.set(count)
        service.health.snapshot_bytes.set(size)
        service.health.snapshot_limit.set(service.config.limits.snapshot_bytes)
        for tally in mishaps.tallies(service.db):
            for kind in ("cut", "set_aside"):
                service.health.mishaps.labels(tally.source, kind).set(getattr(tally, kind))
        if self._leadership.held:
            if not was_leader:
                self._run_soon(*self._leader_jobs.keys() - _RECURRING.keys())
            listening.note_listening(service.db, service.clock())
            sightings.expire(service.db, service.clock())
            if not service.has_history:  # otherwise the job that runs them does this
                runs.fail_abandoned(service.db)

    def _poll(self, name: str) -> None:
        service = self._service
        poller, _ = configured(service.config)[name]
        for events in poller.poll(service.db, service.config, service.clock()):
            service.health.took(name, events, service.clock())
            if self._should_stop():
                return
        if name == ALERTS_SERIES and evidence_poll.SOURCE in self.schedule:
            self._run_soon(evidence_poll.SOURCE)

    def _prune(self) -> None:
        service = self._service
        if not upkeep.believes_clock(service.db, service.clock()):
            log.warning("the clock is far ahead of the record, so retention waits for a week")
            return
        settle_cases(service.db, service.scoreboard.scorer())
        if removed := upkeep.prune(service.db, service.config.kept_since(service.clock())):
            log.info("retention removed %d events", removed)
