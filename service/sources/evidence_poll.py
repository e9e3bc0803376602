"""Gathering what inference needs of the metrics, one query at a time and once for each incident."""

from collections.abc import Iterator

import sqlalchemy as sa
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid
from alertscore.core.inference.heuristics import SHORTEST_STUCK
from alertscore.core.record.evidence import IncidentEvidence, RuleEvidence
from alertscore.core.record.sightings import ALERTS_SERIES
from alertscore.core.rules.versions import KnownRule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.inputs import record_of
from alertscore.core.times import DAY, HOUR, MINUTE, Millis
from alertscore.service.config import Config
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.history import SCRAPE_LAG, History
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.sources.incident_evidence import NearMissSearch
from alertscore.service.sources.rule_evidence import RuleSurvey
from alertscore.service.store import checkpoints, event_rows, evidence, rules
from alertscore.service.store.database import Database
from alertscore.service.store.schema import events

SOURCE = "evidence"
_RULES_PER_POLL = 500
_SEARCHES_PER_POLL = 2000  # rules times incidents
_CHECKS_PER_AGE = 10


def poll(db: Database, config: Config, now: Millis) -> Iterator[int]:
    """Gather evidence from the configured server, once its alerts have been read."""
    with PrometheusHistory(config.prometheus.model_copy(update={"concurrency": 1})) as server:
        # What has fired decides what is asked, so the first reading of the alerts comes first.
        checkpoint = checkpoints.get(db, f"{ALERTS_SERIES} {server.name}")
        if checkpoint is None or checkpoint["until"] < now - HOUR:
            return
        yield from gather(db, config, now, server)


def gather(db: Database, config: Config, now: Millis, history: History) -> Iterator[int]:
    """Survey the rules that are due, then search the incidents that have not been, newest first.

    Yields after each stored piece; stopping there loses nothing.
    """
    with db.read() as connection:
        known_rules = rules.known(connection)
        surveyed = evidence.changed(connection, RuleEvidence)
        searched = evidence.changed(connection, IncidentEvidence)
        record = record_of(event_rows.incidents(connection))
    loaded = {
        name: rule
        for name, rule in known_rules.items()
        if rule.loaded and rule.current and name not in config.exclude_rules
    }
    due = [rule for name, rule in loaded.items() if _is_due(surveyed.get(name), rule, now)]
    yield from _survey(
        db, RuleSurvey(history, config.backfill_from(now), now), due[:_RULES_PER_POLL], now
    )

    ends = record.incidents.ends(config.scoring.open_incident_limit).tolist()
    wanted = [
        (incident.id, incident.start, end)
        for incident, end in zip(record.incidents.events, ends, strict=True)
        if end + SCRAPE_LAG <= now
        and not _is_searched(searched.get(incident.id), incident.start, end)
    ]
    if not (wanted and loaded):
        return
    extent = history.extent(None, Grid.within(config.backfill_from(now), now, MINUTE))
    retained = Window(extent.time(extent.first) if extent else now, now)
    searcher = NearMissSearch(history, record, retained, config.scoring.lead)
    spent = 0
    for incident_id, start, end in reversed(wanted):
        result = searcher.search(loaded, start, end)
        if result.searched and not result.near_misses and searcher.was_server_down(start, end):
            result = replace(result, searched=False)
        old = searched.get(incident_id)
        metrics_are_gone = not result.searched
        if metrics_are_gone and old and old.searched and start < old.end and old.start < end:
            result = replace(old, start=start, end=end)  # keep what was found for the old times
        with db.write() as tx:
            evidence.save(tx, incident_id, result)
        yield 1
        spent += len(loaded) if result.searched else 1
        if spent >= _SEARCHES_PER_POLL:
            return


def _is_searched(stored: IncidentEvidence | None, start: Millis, end: Millis) -> bool:
    return stored is not None and (stored.start, stored.end) == (start, end)


def _is_due(stored: RuleEvidence | None, known_rule: KnownRule, now: Millis) -> bool:
    """Whether to survey a rule: it is new or changed, or its evidence is old.

    A dead rule is looked at hourly, so that a repair shows soon. While the rule is new to us it is
    looked at more often, since a server that has just started lacks many metrics.
    """
    if stored is None or stored.exprs != tuple(rule.expr for rule in known_rule.current):
        return True
    age = now - (known_rule.since or 0)
    wait = min(max(age // _CHECKS_PER_AGE, MINUTE), HOUR) if stored.dead else DAY
    return not 0 <= now - stored.at < wait


def _survey(db: Database, surveyor: RuleSurvey, due: list[KnownRule], now: Millis) -> Iterator[int]:
    if not due:
        return
    column = events.c
    long = sa.func.coalesce(column.end, now) - column.start > SHORTEST_STUCK
    with db.read() as connection:
        long_firing = set(
            connection.execute(sa.select(column.rule).where(long).distinct()).scalars()
        )
    for known_rule in due:
        try:
            result = surveyor.survey(known_rule, known_rule.rule in long_firing)
        except UnreachableError:
            raise
        except (InputError, SourceError):  # nothing is known then, and it is asked again tomorrow
            result = RuleEvidence(now, tuple(rule.expr for rule in known_rule.current))
        with db.write() as tx:
            evidence.save(tx, known_rule.rule, result)
        yield 1
