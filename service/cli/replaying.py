"""The options that say which history and which incidents, for `replay` and `tune`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from alertscore.core.errors import InputError
from alertscore.service import clock
from alertscore.service.cli.common import (
    load,
    open_store,
    read_store,
    read_time,
    text_option,
    warn,
)

if TYPE_CHECKING:
    from alertscore.core.rules.rule import Rule
    from alertscore.service.config import Config
    from alertscore.service.history import History
    from alertscore.service.history.past import Past
    from alertscore.service.history.snapshots import SnapshotHistory
    from alertscore.service.replay.engine import Range
    from alertscore.service.scores.scorer import Scorer

_NO_HISTORY = "give one source of history: --prometheus URL, --metrics FILE or --snapshots DIR"

RulePaths = Annotated[
    list[Path] | None,
    Argument(
        metavar="[RULES]...", help="Rule files or folders; by default, the server's own rules."
    ),
]
Metrics = Annotated[
    Path | None, text_option("FILE", "History as CSV, or a saved query_range reply.")
]
Snapshots = Annotated[
    Path | None, text_option("DIR", "Exported snapshots and their incidents, with no database.")
]
Incidents = Annotated[Path | None, text_option("FILE", "Judge by these, and touch no database.")]
Start = Annotated[
    str | None, text_option("TIME", "By default 30d ago, or a week before the first incident.")
]
End = Annotated[str | None, text_option("TIME", "By default, now.")]
Step = Annotated[
    str | None, text_option("DURATION", "By default the group's interval, else the server's.")
]
Lookback = Annotated[
    str | None, text_option("DURATION", "How long a file's sample stands: 5m, or its rows' gap.")
]
CaFile = Annotated[
    Path | None, text_option("FILE", "The authority that signed the server's certificate.")
]
Tenant = Annotated[str | None, text_option("ID", "For Mimir or Thanos.")]
Html = Annotated[Path | None, text_option("FILE", "Also write a self-contained page.")]


def settings(
    config: Path | None,
    db: str | None,
    timezone: str | None,
    date_order: str | None,
    prometheus: str | None,
    ca_file: Path | None,
    tenant: str | None,
    alertmanager: str | None = None,
    grafana: str | None = None,
) -> "Config":
    server = {
        "prometheus__url": prometheus,
        "prometheus__ca_file": ca_file,
        "prometheus__tenant": tenant,
        "alertmanager": alertmanager,
        "grafana__url": grafana,
    }
    return load(config, db=db, timezone=timezone, date_order=date_order, **server)


@dataclass(frozen=True)
class Sources:
    config: "Config"
    prometheus: str | None
    metrics: Path | None
    incidents: Path | None
    start: str | None
    end: str | None
    step: str | None
    lookback: str | None
    snapshots: Path | None = None

    now: int = field(default_factory=lambda: clock.now())

    def range(self) -> "Range":
        from alertscore.service.formats.fields import period
        from alertscore.service.replay.engine import Range

        return Range(
            read_time(self.config, "--start", self.start, self.now),
            read_time(self.config, "--end", self.end, self.now),
            period("--step", self.step) if self.step else None,
        )

    @contextmanager
    def open(self) -> Iterator[tuple["Past", "Scorer"]]:
        from alertscore.service.history.past import Past

        with ExitStack() as stack:
            history, (kept, scorer) = self._history(stack), self._kept(stack)
            if not (history or kept):
                raise InputError(_NO_HISTORY)
            yield Past(history, kept and stack.enter_context(kept)), scorer

    def rules(
        self,
        paths: list[Path] | None,
        past: "Past",
        scorer: "Scorer",
        unread: dict[str, str] | None = None,
    ) -> list["Rule"]:
        """Without paths, those that the server has loaded, or had when it was last seen."""
        from alertscore.core.scoring.inputs import last_loaded
        from alertscore.service.formats.rule_files import read_rule_paths
        from alertscore.service.formats.snapshot_folder import SnapshotFolder

        def leave_out(name: str, text: str) -> None:
            warn(text)
            if unread is not None:
                unread[name] = text

        if paths:
            return [entry.rule for entry in read_rule_paths(paths, leave_out)]
        if past.history:
            return [*past.history.rules(), *self._of_grafana(leave_out)]
        known = SnapshotFolder(self.snapshots).index.loaded if self.snapshots else ()
        if rules := list(known) or last_loaded(scorer.inputs):
            return rules
        raise InputError("the loaded rules are not known; name rule files, also for --baseline")

    def _of_grafana(self, leave_out: Callable[[str, str], None]) -> list["Rule"]:
        from alertscore.service.errors import SourceError
        from alertscore.service.sources.grafana_history import fetch_rules

        try:
            return fetch_rules(self.config.grafana) if self.config.grafana.url else []
        except SourceError as error:
            leave_out("Grafana", f"Grafana's rules were not read, since {error}")
            return []

    def _kept(self, stack: ExitStack) -> tuple["SnapshotHistory | None", "Scorer"]:
        if self.snapshots:
            return self._exported(self.snapshots)
        if not (self.metrics or self.incidents):  # otherwise the store's code need not load
            from alertscore.service.replay.stored import stored_snapshots
            from alertscore.service.store.database import exists

            if exists(self.config.db):
                db = stack.enter_context(open_store(self.config))
                return stored_snapshots(db), self._scorer()
        if not (self.metrics or self.config.prometheus.url):
            raise InputError(_NO_HISTORY)
        return None, self._scorer()

    def _exported(self, path: Path) -> tuple["SnapshotHistory", "Scorer"]:
        from alertscore.service.formats.snapshot_folder import SnapshotFolder
        from alertscore.service.history.snapshots import SnapshotHistory
        from alertscore.service.replay.cases import folder_scorer

        if not (folder := SnapshotFolder(path)).snapshots:
            raise InputError(f"{path} holds no snapshots")
        if self.incidents:
            return SnapshotHistory(folder), self._scorer()
        scorer = folder_scorer(folder, self.config, self.now)
        return SnapshotHistory(folder, folder.index.cases, folder.index.kinds), scorer

    def _history(self, stack: ExitStack) -> "History | None":
        from alertscore.service.formats.fields import period
        from alertscore.service.formats.text import Document

        if self.metrics and self.prometheus:
            raise InputError("give one source of history: --prometheus URL or --metrics FILE")
        if not (
            self.metrics or (self.prometheus if self.snapshots else self.config.prometheus.url)
        ):
            return None
        if self.metrics:
            from alertscore.service.formats.metric_files import read_metrics
            from alertscore.service.history.file import FileHistory, fitting_lookback

            samples = read_metrics(Document.read(self.metrics), self.config.times(), warn)
            given = period("--lookback", self.lookback) if self.lookback else None
            return stack.enter_context(FileHistory(samples, fitting_lookback(samples, given, warn)))
        from alertscore.service.history.prometheus import PrometheusHistory

        return stack.enter_context(PrometheusHistory(self.config.prometheus))

    def _scorer(self) -> "Scorer":
        config = self.config
        if config.scoring.infer == "auto" and (self.incidents or self.metrics):
            config = config.inferring(False)
        if self.incidents:
            return _scorer_of_file(self.incidents, config, self.now)
        return _scorer_of_store(config, self.now)


def _scorer_of_store(config: "Config", now: int) -> "Scorer":
    from alertscore.service.replay.stored import scorer_for_replays
    from alertscore.service.scores.scorer import Scorer
    from alertscore.service.store import sightings
    from alertscore.service.store.database import exists

    if not exists(config.db):
        return Scorer(config, read_store(config, now), now, warn)
    with open_store(config) as db:
        sightings.expire(db, now)
        return scorer_for_replays(db, config, now, warn)


def _scorer_of_file(path: Path, config: "Config", now: int) -> "Scorer":
    from alertscore.core.scoring.inputs import ScoringInputs
    from alertscore.service.formats.event_files import read_events
    from alertscore.service.formats.reports import reported
    from alertscore.service.scores.scorer import Scorer

    file = read_events(path, config.times())
    for text in file.warnings():
        warn(text)
    if file.reports and all(report.type == "alert" for report in file.reports):
        warn(f"{file.name} holds only alerts: to assign incidents, call the column `rules`")
    config = config.model_copy(update={"retention": None})  # it is about the store
    reports = (reported(report, "import") for report in file.reports)
    return Scorer(config, ScoringInputs.of(reports, file.rules), now, warn)


def write_page(path: Path, kind: str, result: dict[str, Any]) -> None:
    from alertscore.service.formats.atomic import write_text
    from alertscore.service.web.rendering import standalone_page

    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} exists and is no page; give --html a name that ends in .html")
    write_text(path, [standalone_page(kind, result)])
