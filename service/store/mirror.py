"""The stored events as scoring wants them, kept current by reading only what changed."""

from array import array
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa
from msgspec.structs import replace

from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.promql.syntax import graphed_exprs
from alertscore.core.record.events import Event
from alertscore.core.record.evidence import IncidentEvidence, RuleEvidence
from alertscore.core.record.sightings import ALERTS_SERIES, DIRECT, SENDERS
from alertscore.core.rules.routing import Paging, Stage
from alertscore.core.scoring.inputs import ScoringInputs, record_of
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.sources import Origin
from alertscore.core.scoring.tables import OPEN, VERDICTS, AlertTable
from alertscore.service.store import answers, checkpoints, event_rows, evidence, listening, rules
from alertscore.service.store.database import Database, is_among
from alertscore.service.store.schema import counters, events

_DELETED = -1
_VERDICT_CODES = {verdict: code for code, verdict in enumerate(VERDICTS)}
_ROWS_AT_ONCE = 10_000
_column = events.c
_ALERTS = sa.select(
    _column.rule,
    _column.id,
    _column.labels,
    _column.start,
    _column.end,
    _column.verdict,
    _column.deleted,
)
_SOURCES = sa.select(_column.id, _column.rule, _column.source, _column.link).where(
    is_among(_column.id, "values")
)
_SERVERS = (*SENDERS, ALERTS_SERIES)
_COUNTERS = sa.select(counters.c.revision, counters.c.generation)
# Hides the column from the planner, which would otherwise prefer its index to the revision's.
_TYPE = _column.type.concat("")
_LABEL_SOURCES = (
    sa.select(_column.rule, _column.labels, _column.source)
    .where(_column.revision > sa.bindparam("after"), _TYPE == "alert")
    .distinct()
)
_STAGES = dict.fromkeys(SENDERS, Stage.ROUTED) | {DIRECT: Stage.SENT}


class Mirror:
    """A copy in memory of what scoring reads.

    It is not safe to share between threads without a lock; its results are.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._reset()

    def _reset(self) -> None:
        self._revision = self._generation = -1
        self._inputs = ScoringInputs()
        self._others: dict[str, Event] = {}
        self._series: dict[str, dict[str, int]] = {}  # per rule: labels as stored, and their number
        self._labels: dict[str, Labels] = {}  # rules on the same hosts share these

    def sync(self) -> ScoringInputs:
        """Read what changed since the last call, and return the inputs as they now are."""
        with self._db.read() as connection:
            # Read first: rows newer than it are then read again next time, which is harmless.
            revision, generation = connection.execute(_COUNTERS).one()
            if generation != self._generation or revision < self._revision:
                self._reset()
            if revision != self._revision:
                try:
                    self._inputs = self._read_changes(connection)
                except BaseException:
                    self._reset()
                    raise
            self._revision = revision
            self._generation = generation
        return self._inputs

    def _read_changes(self, connection: sa.Connection) -> ScoringInputs:
        old = self._inputs
        if self._revision < 0:
            alerts = _ALERTS.where(_TYPE == "alert", ~_column.deleted)
            others = event_rows.SELECT_EVENTS.where(_column.type.in_(["incident", "maintenance"]))
        else:
            alerts = _ALERTS.where(_column.revision > self._revision, _TYPE == "alert")
            others = event_rows.SELECT_EVENTS.where(
                _column.revision > self._revision, _TYPE != "alert"
            )
        changed = {
            event.id: event for event in map(event_rows.to_event, connection.execute(others))
        }
        self._others |= changed
        changed_rules = rules.known(connection, self._revision)
        result = connection.execute(alerts.execution_options(yield_per=_ROWS_AT_ONCE))
        tables = self._tables(row for part in result.partitions() for row in part)
        return ScoringInputs(
            old.alerts | tables,
            record_of(list(self._others.values())) if changed else old.record,
            old.rules | changed_rules,
            old.answers | answers.changed(connection, self._revision),
            old.rule_evidence | evidence.changed(connection, RuleEvidence, self._revision),
            old.incident_evidence | evidence.changed(connection, IncidentEvidence, self._revision),
            self._paging(connection),
            bool(checkpoints.read(connection, checkpoints.READING_HISTORY)),
            checkpoints.times_read(connection),
            old.origins | _origins(connection, tables),
            listening.reception(connection),
        )

    def _paging(self, connection: sa.Connection) -> Paging:
        """The stored paging, with the stages that keep it from relabeling an alert twice."""
        old = self._inputs.paging
        paging = evidence.paging(connection, self._revision) or old
        if not paging.steps:
            return paging
        changed: dict[LabelKey, Stage] = {}
        after = self._revision if old.steps else -1
        for rule, labels, source in connection.execute(_LABEL_SOURCES, {"after": after}):
            key = label_key({**self._parsed(labels), "alertname": rule})
            stage = _STAGES.get(source, Stage.FIRED)
            if stage < changed.get(key, old.stages.get(key, len(Stage))):
                changed[key] = stage
        if paging is old and not changed:
            return old
        return replace(paging, stages={**old.stages, **changed})

    def _tables(self, changes: Iterable[Any]) -> dict[str, AlertTable]:
        """The new table of each rule that has changed alert rows."""
        columns: dict[str, tuple[array[int], array[int], dict[str, int]]] = {}
        for rule, event_id, labels, start, end, verdict, deleted in changes:
            if rule not in columns:
                columns[rule] = array("Q"), array("q"), self._series.setdefault(rule, {})
            ids, values, series = columns[rule]
            ids.append(int(event_id, 16))
            code = _DELETED if deleted else _VERDICT_CODES[verdict]
            number = series.setdefault(labels, len(series))
            values.extend((number, start, OPEN if end is None else end, code))
        tables = {}
        for rule in list(columns):
            ids, values, _ = columns.pop(rule)  # so that each rule's memory is freed in turn
            tables[rule] = self._updated(rule, ids, values)
        return tables

    def _updated(self, rule: str, changed_ids: "array[int]", values: "array[int]") -> AlertTable:
        """A rule's table with changed rows.

        `values` has four for each: series, start, end, verdict.
        """
        old = self._inputs.alerts_of(rule)
        ids = np.array(changed_ids, dtype=np.uint64)
        new = np.array(values).reshape(-1, 4)
        unchanged = old.take(~np.isin(old.ids, ids))
        undeleted = new[:, 3] != _DELETED
        series, start, end, verdict = new[undeleted].T
        label_sets = old.label_sets
        if added := list(self._series[rule])[len(label_sets) :]:
            label_sets = label_sets.extended([self._parsed(text) for text in added])
        table = AlertTable.build(
            rule,
            label_sets,
            np.concatenate((unchanged.series, series)),
            np.concatenate((unchanged.start, start)),
            np.concatenate((unchanged.end, end)),
            np.concatenate((unchanged.verdict, verdict.astype(np.int8))),
            np.concatenate((unchanged.ids, ids[undeleted])),
        )
        return table if undeleted.all() else self._without_unused_series(table)

    def _without_unused_series(self, table: AlertTable) -> AlertTable:
        """Forget the labels that only deleted alerts had, since hosts are learned from labels."""
        used, series = np.unique(table.series, return_inverse=True)
        if len(used) == len(table.label_sets):
            return table
        texts = list(self._series[table.rule])
        kept = [texts[number] for number in used.tolist()]
        self._series[table.rule] = {text: number for number, text in enumerate(kept)}
        label_sets = LabelSets([self._parsed(text) for text in kept], table.rule)
        return replace(table, label_sets=label_sets, series=series)

    def _parsed(self, text: str) -> Labels:
        if text not in self._labels:
            self._labels[text] = msgspec.json.decode(text)
        return self._labels[text]


def _origins(connection: sa.Connection, tables: dict[str, AlertTable]) -> dict[str, Origin]:
    """Where each rule's alerts came from. Asking only for its first and last spares a scan."""
    ids = [table.id(row) for table in tables.values() if len(table) for row in (0, -1)]
    row_by_id = {row.id: row for row in connection.execute(_SOURCES, {"values": ids})}
    rows: dict[str, list[Any]] = {rule: [] for rule in tables}
    for row in filter(None, map(row_by_id.get, ids)):  # one may just have been purged
        rows[row.rule].append(row)
    return {rule: _origin(own) for rule, own in rows.items()}


def _origin(rows: list[Any]) -> Origin:
    """What the sources and links of these alerts show. The oldest is first."""
    sent = [row for row in rows if row.source in SENDERS]
    return Origin(
        sender=sent[-1].source if sent else None,
        exprs=tuple(expr for row in sent for expr in graphed_exprs(row.link)),
        is_supplied=bool(rows) and all(row.source not in _SERVERS for row in rows),
    )
