"""The parts of a running service, which its routes and jobs share."""

import math
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
)

from alertscore.core.record.snapshots import Samples
from alertscore.core.times import seconds
from alertscore.service.clock import Clock, now
from alertscore.service.config import Config
from alertscore.service.formats.text import Json
from alertscore.service.scores.metrics import Exposition
from alertscore.service.scores.scoreboard import Scoreboard
from alertscore.service.sources.registry import RECEIVERS, configured
from alertscore.service.store.database import Database


class Health:
    """The service's metrics about itself."""

    def __init__(self, sources: Iterable[str]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        disable_created_metrics()  # type: ignore[no-untyped-call]

        def metric(kind: Any, name: str, text: str, *labels: str) -> Any:
            return kind(f"alertscore_{name}", text, labels, registry=registry)

        self.taken = metric(
            Counter, "events_taken_total", "Reports accepted, repeats included.", "source"
        )
        self.refused = metric(
            Counter, "events_refused_total", "Requests turned away whole.", "source"
        )
        self.mishaps = metric(
            Gauge, "mishaps", "Reports ever cut to fit, or set aside.", "source", "kind"
        )
        self.last_event = metric(
            Gauge, "last_event_timestamp_seconds", "When a source last reported.", "source"
        )
        # `task`, since Prometheus has its own use for the label `job`.
        self.job_failures = metric(
            Counter, "job_failures_total", "Background jobs that failed.", "task"
        )
        self.job_success = metric(
            Gauge, "job_success_timestamp_seconds", "When a job last succeeded.", "task"
        )
        self.last_scoring = metric(
            Gauge, "last_scoring_timestamp_seconds", "The time up to which the scores count."
        )
        self.snapshots = metric(Gauge, "snapshots", "Snapshots in the store.")
        self.snapshot_bytes = metric(Gauge, "snapshot_bytes", "Their size.")
        self.snapshot_limit = metric(Gauge, "snapshot_limit_bytes", "The limit on that.")
        self.store_up = metric(Gauge, "store_up", "Whether the database can be read and written.")
        self.leader = metric(Gauge, "leader", "Whether this replica runs the polls and replays.")
        metric(Gauge, "build_info", "The running version.", "version").labels(
            version("alertscore")
        ).set(1)
        for source in sources:
            self.taken.labels(source)
            self.refused.labels(source)

    def took(self, source: str, events: int, at: int) -> None:
        """Count the reports that a source gave."""
        self.taken.labels(source).inc(events)
        if events:
            self.last_event.labels(source).set(seconds(at))


class Service:
    def __init__(
        self, config: Config, db: Database, clock: Clock = now, samples: Sequence[Samples] = ()
    ) -> None:
        """`samples` stand in for a Prometheus, in the demo."""
        self.config = config
        self.db = db
        self.clock = clock
        self.samples = samples
        self.scoreboard = Scoreboard(db, config, clock)
        self.exposition = Exposition()
        self.health = Health(["api", *RECEIVERS, *configured(config)])
        self.health.store_up.set_function(lambda: self.problem is None)
        self.read_error: str | None = "starting"
        self.flooded_at = -math.inf  # by `time.monotonic`: when senders last queued up
        self.job_errors: dict[str, str] = {}
        self.last_chart: tuple[object, Json | None] | None = None  # and what it was drawn for

    @property
    def problem(self) -> str | None:
        """Why the service is not ready, if it is not."""
        return self.read_error or self.db.write_error

    @property
    def has_history(self) -> bool:
        return bool(self.samples or self.config.prometheus.url)
