"""Gathering what inference needs of the metrics, one query at a time and once for each incident."""

from collections.abc import Iterator
from dataclasses import replace

import sqlalchemy as sa

from alertscore.core.errors import InputError
from alertscore.core.record.evidence import IncidentEvidence, RuleEvidence
from alertscore.core.record.sightings import ALERTS_SERIES
from alertscore.core.replay.grid import Grid
from alertscore.core.rules.known import KnownRule
from alertscore.core.scoring.inputs import record_of
from alertscore.core.scoring.windows import Window
from alertscore.core.times import DAY, HOUR, MINUTE, Millis
from alertscore.service.config import Config
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.history import History
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.sources.incident_evidence import Searcher
from alertscore.service.sources.rule_evidence import Surveyor
from alertscore.service.store import checkpoints, event_rows, evidence, rules
from alertscore.service.store.database import Database
from alertscore.service.store.schema import events

SOURCE = "evidence"
_RULES_PER_POLL = 500
_SEARCHES_PER_POLL = 2000  # rules times incidents
_LAG = MINUTE  # lets the last scrapes of an incident land


def poll(db: Database, config: Config, now: Millis) -> Iterator[int]:
    with PrometheusHistory(config.prometheus.model_copy(update={"concurrency": 1})) as server:
        # What has fired decides what is asked, so the first reading of the alerts comes first.
        place = checkpoints.get(db, f"{ALERTS_SERIES} {server.name}")
        if place is None or place["until"] < now - HOUR:
            return
        yield from gather(db, config, now, server)


def gather(db: Database, config: Config, now: Millis, history: History) -> Iterator[int]:
    """Yields after each stored piece; stopping there loses nothing."""
    with db.read() as connection:
        known = rules.known(connection)
        surveyed = evidence.changed(connection, RuleEvidence)
        searched = evidence.changed(connection, IncidentEvidence)
        stored = connection.execute(event_rows.SELECT_EVENTS.where(events.c.type == "incident"))
        record = record_of([event_rows.to_event(row) for row in stored])
    loaded = {
        name: rule
        for name, rule in known.items()
        if rule.loaded and rule.current and name not in config.exclude_rules
    }
    due = [rule for name, rule in loaded.items() if _is_due(surveyed.get(name), rule, now)]
    yield from _survey(
        db, Surveyor(history, config.backfill_from(now), now), due[:_RULES_PER_POLL], now
    )

    ends = record.incidents.ends(config.scoring.open_incident_limit).tolist()
    wanted = [
        (incident.id, incident.start, end)
        for incident, end in zip(record.incidents.events, ends, strict=True)
        if end + _LAG <= now and not _is_searched(searched.get(incident.id), incident.start, end)
    ]
    if not (wanted and loaded):
        return
    extent = history.extent(None, Grid.within(config.backfill_from(now), now, MINUTE))
    kept = Window(extent.time(extent.first) if extent else now, now)
    searcher, spent = Searcher(history, loaded, record, kept, config.scoring.lead), 0
    for incident_id, start, end in reversed(wanted):
        found = searcher.search(start, end)
        if (old := searched.get(incident_id)) and old.searched and not found.searched:
            # The metrics are gone, so what they showed of the span as it was must do.
            found = (
                replace(old, start=start, end=end) if start < old.end and old.start < end else found
            )
        with db.write() as tx:
            evidence.save(tx, incident_id, found)
        yield 1
        if (spent := spent + (len(loaded) if found.searched else 1)) >= _SEARCHES_PER_POLL:
            return


def _is_searched(found: IncidentEvidence | None, start: Millis, end: Millis) -> bool:
    return found is not None and (found.start, found.end) == (start, end)


def _is_due(found: RuleEvidence | None, known: KnownRule, now: Millis) -> bool:
    if found is None or found.exprs != tuple(rule.expr for rule in known.current):
        return True
    return not 0 <= now - found.at < (HOUR if found.dead else DAY)


def _survey(db: Database, surveyor: Surveyor, due: list[KnownRule], now: Millis) -> Iterator[int]:
    if not due:
        return
    column = events.c
    long = sa.func.coalesce(column.end, now) - column.start > 6 * HOUR
    with db.read() as connection:
        stood = set(connection.execute(sa.select(column.rule).where(long).distinct()).scalars())
    for known in due:
        try:
            found = surveyor.survey(known, known.rule in stood)
        except UnreachableError:
            raise
        except (InputError, SourceError):  # nothing is known then, and it is asked again tomorrow
            found = RuleEvidence(now, tuple(rule.expr for rule in known.current))
        with db.write() as tx:
            evidence.save(tx, known.rule, found)
        yield 1
