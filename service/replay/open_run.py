"""Opening a run from a server, files, a folder of snapshots or the store.

The store's and the readers' modules are imported where they are needed, since loading them takes
longer than a short replay.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.record.snapshots import Samples
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.history import History
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.replay.engine import Range
from alertscore.service.replay.run import Run
from alertscore.service.scores.scorer import RouteOptions, Scorer, with_routes

if TYPE_CHECKING:
    from alertscore.service.formats.events.event_files import EventFile

_NO_HISTORY = "give one source of history, such as --prometheus URL; --help lists the others"


class RunOptions(Struct, frozen=True, kw_only=True):
    config: Config
    now: Millis
    range: Range = field(default_factory=Range)
    # The history: the config's server, unless one of these takes its place.
    metrics: Path | None = None
    lookback: Millis | None = None  # for that file
    samples: Sequence[Samples] = ()
    use_server: bool = True
    reuses_results: bool = False  # of earlier runs, and keeps its own for later ones
    # The incidents: the store's, unless one of these takes its place.
    incidents: Path | None = None
    snapshots: Path | None = None
    routes: RouteOptions | None = None  # None: those that the store knows
    infers_by_default: bool | None = None  # None: by where the incidents come from
    expects_store: bool = True  # so that a missing database is worth a warning
    warn: Callable[[str], None] = lambda _: None

    @property
    def is_on_store(self) -> bool:
        """Whether no file or folder takes the place of the store or of its server."""
        return not (self.incidents or self.metrics or self.snapshots)


@contextmanager
def open_run(options: RunOptions) -> Iterator[Run]:
    """Open everything that a run reads, and close it afterwards."""
    with ExitStack() as stack:
        incidents = _open_incidents(options)
        history = _open_history(options, incidents, stack)
        if history is None and not options.snapshots and options.incidents:
            raise InputError(_NO_HISTORY)
        run = _from_folder(options, options.snapshots, incidents) if options.snapshots else None
        run = run or _from_file_or_store(options, incidents, stack, has_history=history is not None)
        if history is None and run.snapshots is None:
            raise InputError(_NO_HISTORY)
        if run.snapshots:
            stack.enter_context(run.snapshots)
        stack.enter_context(run.resources)
        scorer, old_routing = with_routes(run.scorer, options.routes)
        yield replace(
            run, scorer=scorer, history=history, range=options.range, old_routing=old_routing
        )


def _open_history(
    options: RunOptions, incidents: "EventFile | None", stack: ExitStack
) -> History | None:
    if options.metrics or options.samples:
        from alertscore.service.history.local import FileHistory, fitting_lookback

        if options.metrics is None:
            return stack.enter_context(FileHistory(options.samples))
        samples = _read_samples(options, options.metrics, incidents)
        lookback = fitting_lookback(samples, options.lookback, options.warn)
        return stack.enter_context(FileHistory(samples, lookback))
    server = options.config.prometheus
    if not (options.use_server and server.url):
        return None
    if not options.reuses_results:
        return stack.enter_context(PrometheusHistory(server))
    from alertscore.service.history.cached_history import CachedHistory
    from alertscore.service.history.result_cache import ResultCache, default_path

    cache = stack.enter_context(closing(ResultCache(default_path(), options.now)))
    return stack.enter_context(CachedHistory(server, cache, options.now))


def _open_incidents(options: RunOptions) -> "EventFile | None":
    if options.incidents is None:
        return None
    from alertscore.service.formats.events.event_files import read_events

    # With a file of samples, `_read_samples` sees to it that the zone makes no difference.
    times = options.config.times() if options.metrics else options.config.typed_times()
    return read_events(options.incidents, times)


def _read_samples(options: RunOptions, path: Path, incidents: "EventFile | None") -> list[Samples]:
    """Read a file of samples, unless a time without a zone could shift it against the incidents.

    If neither names a zone, both are read in the same one, and it does not matter which is meant.
    """
    from alertscore.service.formats.samples.metric_files import read_metrics
    from alertscore.service.formats.text import Document

    read = partial(read_metrics, Document.read(path), warn=options.warn)
    times, strict = options.config.times(), options.config.typed_times()
    if not (strict.rival_zone and _has_incidents(options)):
        return read(times)
    if not (incidents and incidents.depends_on_the_zone()):
        return read(strict)
    try:
        read(strict)
    except InputError:
        return read(times)
    raise InputError(
        f"the times in {incidents.name} name no zone, but those in {path} do; they could be in "
        f"{strict.rival_zone}, as this machine is, or in UTC, so pass --timezone"
    )


def _has_incidents(options: RunOptions) -> bool:
    if options.incidents or options.snapshots:
        return True
    from alertscore.service.store.database import exists

    return exists(options.config.db)


def _from_folder(options: RunOptions, path: Path, incidents: "EventFile | None") -> Run:
    from alertscore.service.formats.samples.snapshot_folder import SnapshotFolder
    from alertscore.service.history.snapshots import SnapshotHistory

    folder = SnapshotFolder(path)
    if not folder.snapshots:
        raise InputError(f"{path} holds no snapshots")
    index = folder.index
    if incidents:
        scorer, snapshots = _file_scorer(options, incidents), SnapshotHistory(folder)
    else:
        scorer = _scorer_without_store(options, folder.inputs(), index.inferred)
        snapshots = SnapshotHistory(folder, index.cases, index.label_map)
    return Run(
        scorer,
        snapshots=snapshots,
        follows_live_scores=not options.incidents,
        exported_rules=index.loaded,
    )


def _from_file_or_store(
    options: RunOptions, incidents: "EventFile | None", stack: ExitStack, has_history: bool
) -> Run:
    if incidents:
        return Run(_file_scorer(options, incidents))
    from alertscore.service.history.snapshots import SnapshotHistory
    from alertscore.service.scores.scorer import stored_scorer
    from alertscore.service.store import sightings
    from alertscore.service.store.database import Database, exists, no_database
    from alertscore.service.store.snapshots import StoredSnapshots

    config, infers = options.config, options.infers_by_default
    if infers is None and options.metrics:  # the store's alerts are not about that file
        infers = False
    if not exists(config.db):
        if has_history and options.expects_store:
            options.warn(f"{no_database(config.db)}, so no outage is known; --db names another")
        return Run(Scorer(config, ScoringInputs(), options.now, options.warn, infers))
    db = stack.enter_context(Database.open(config.db, config.limits.rules))
    sightings.expire(db, options.now)
    scorer = stored_scorer(db, config, options.now, options.warn, infers)
    store = None if options.metrics else StoredSnapshots(db)
    return Run(
        scorer,
        snapshots=SnapshotHistory(store) if store and store.snapshots else None,
        follows_live_scores=bool(scorer.inputs.alerts) and not options.metrics,
    )


def _file_scorer(options: RunOptions, file: "EventFile") -> Scorer:
    from alertscore.service.formats.events.reports import reported

    for text in file.warnings():
        options.warn(text)
    if file.reports and all(report.type == "alert" for report in file.reports):
        options.warn(f"{file.name} holds only alerts: to assign incidents, call the column `rules`")
    inputs = ScoringInputs.of((reported(report, "import") for report in file.reports), file.rules)
    return _scorer_without_store(options, inputs, infers=False)


def _scorer_without_store(options: RunOptions, inputs: ScoringInputs, infers: bool) -> Scorer:
    if options.infers_by_default is not None:
        infers = options.infers_by_default
    return Scorer(options.config, inputs, options.now, options.warn, infers).without_retention()
