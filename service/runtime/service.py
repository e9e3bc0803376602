"""The parts of a running service, which its routes and jobs share."""

from collections.abc import Sequence

from alertscore.core.record.samples import Samples
from alertscore.service.clock import Clock, now
from alertscore.service.config import Config
from alertscore.service.formats.text import Json
from alertscore.service.present.metrics import Exposition
from alertscore.service.runtime.health import Health
from alertscore.service.scores.scoreboard import Scoreboard
from alertscore.service.sources.registry import RECEIVERS, configured
from alertscore.service.store.database import Database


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
        self.job_errors: dict[str, str] = {}
        self.last_chart: tuple[object, Json | None] | None = None  # and what it was drawn for

    @property
    def problem(self) -> str | None:
        """Why the service is not ready, if it is not."""
        return self.read_error or self.db.write_error

    @property
    def has_history(self) -> bool:
        return bool(self.samples or self.config.prometheus.url)
