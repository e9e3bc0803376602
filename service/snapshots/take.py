"""Taking snapshots of incidents, of a range, or of a calm stretch."""

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid
from alertscore.core.record.snapshots import Snapshot
from alertscore.core.scoring.counts import Window
from alertscore.core.times import DAY, MINUTE, Millis, format_time
from alertscore.service.config import Config
from alertscore.service.errors import SourceError, StoreError
from alertscore.service.history import History
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.simulation.calm_stretch import calm_window
from alertscore.service.scores.questions import suggested_incidents
from alertscore.service.scores.scorer import Scorer, stored_scorer
from alertscore.service.snapshots.capture import SnapshotCapture
from alertscore.service.snapshots.due import (
    SnapshotRequest,
    incidents_to_keep,
    missing,
    title_of_range,
    wanted_for,
)
from alertscore.service.snapshots.folder_export import exportable
from alertscore.service.sources.registry import poll_once
from alertscore.service.store.database import Database
from alertscore.service.store.snapshots import StoredSnapshots


def kept_since(history: History, config: Config, now: Millis) -> Millis:
    """Where the server's samples begin, or 0 if that is not known."""
    grid = Grid.within(max(0, now - max(config.prometheus.backfill, DAY)), now, MINUTE)
    extent = history.extent(None, grid)
    return extent.time(extent.first) if extent and extent.first > grid.first else 0


class SnapshotsTaken(Struct, frozen=True):
    snapshots: list[Snapshot] = []
    gone: list[str] = []  # what the server had no samples for


def take_missing(db: Database, config: Config, now: Millis, progress: Progress) -> SnapshotsTaken:
    """Take the snapshots that incidents lack, and a calm stretch if none could be exported."""
    poll_once(db, config, now)  # what fired says which incidents to suggest, and who answers
    scorer = stored_scorer(db, config, now)
    taken = take_incidents(db, scorer, progress)
    if exportable(StoredSnapshots(db).snapshots, scorer):
        return taken
    calm = _take_calm(db, scorer, progress)
    return replace(taken, snapshots=[*taken.snapshots, *calm.snapshots])


def take_range(
    db: Database, config: Config, now: Millis, window: Window, progress: Progress
) -> SnapshotsTaken:
    """Take a snapshot of a range that the user named."""
    scorer = stored_scorer(db, config, now)
    end = min(window.end, now)
    if end <= window.start:
        raise InputError("--start must be before --end, and in the past")
    title = title_of_range(Window(window.start, end))
    wanted = SnapshotRequest(title, window.start, end, window.start, by_hand=True)
    with PrometheusHistory(scorer.config.prometheus) as server:
        if snapshot := SnapshotCapture(db, server, scorer).take(wanted, progress):
            return SnapshotsTaken([snapshot])
    span = f"{format_time(window.start)} to {format_time(end)}"
    raise InputError(f"{server.name} has no samples from {span}; check --start and --end")


def _take_calm(db: Database, scorer: Scorer, progress: Progress) -> SnapshotsTaken:
    """Take a calm stretch, for drills to copy where there is no snapshot of an incident."""
    with PrometheusHistory(scorer.config.prometheus) as server:
        window = calm_window(server, scorer.inputs.record, scorer.at)
        title = "A calm stretch, for drills"
        wanted = SnapshotRequest(title, window.start, window.end, window.start, by_hand=True)
        snapshot = SnapshotCapture(db, server, scorer).take(wanted, progress)
    return SnapshotsTaken([snapshot] if snapshot else [])


def keep_incidents(scorer: Scorer, progress: Progress) -> SnapshotsTaken:
    """Take snapshots after a run, if the store has incidents and room for snapshots.

    A failure is only a warning, since the run itself is done.
    """
    config = scorer.config
    if not (len(scorer.inputs.record.incidents) and config.limits.snapshot_bytes):
        return SnapshotsTaken()
    try:
        with Database.open(config.db, config.limits.rules) as db:
            return take_incidents(db, scorer, progress)
    except (InputError, SourceError, StoreError) as error:
        scorer.warn(f"no snapshots of your incidents were saved: {error}")
        return SnapshotsTaken()


def take_incidents(db: Database, scorer: Scorer, progress: Progress) -> SnapshotsTaken:
    """Take or widen a snapshot for each recorded or suggested incident that lacks one."""
    to_keep = incidents_to_keep(scorer, suggested_incidents(scorer))
    now = scorer.at
    due = missing(to_keep, StoredSnapshots(db).snapshots, 0, now)
    taken = {}
    gone = []
    with PrometheusHistory(scorer.config.prometheus) as server:
        capture = SnapshotCapture(db, server, scorer, to_keep)
        since = kept_since(server, scorer.config, now)
        for done, incident in enumerate(due):
            if (incident.end or now) <= since:
                gone.append(incident.name)
            elif missing([incident], capture.stored, 0, now):  # or a neighbour's took it in
                wanted = wanted_for(incident, scorer.inputs, now)
                if snapshot := capture.take(wanted, share_of(progress, done, len(due))):
                    taken[snapshot.id] = snapshot
                else:
                    gone.append(incident.name)
    return SnapshotsTaken(sorted(taken.values(), key=lambda snapshot: snapshot.start), gone)
