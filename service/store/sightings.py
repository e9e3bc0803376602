"""Storing what senders saw, and keeping one alert per firing in step with it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from operator import itemgetter
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec.structs import asdict, replace

from alertscore.core.record.events import Event, identity
from alertscore.core.record.sightings import (
    ALERTS_SERIES,
    DIRECT,
    SENDERS,
    Firing,
    Sighting,
    adopt,
    combine,
    merge,
    tied_to,
)
from alertscore.core.record.updates import from_source
from alertscore.core.rules.routing import Paging
from alertscore.core.times import DAY, Millis
from alertscore.service.store import answers, event_rows, evidence, rules
from alertscore.service.store.database import Database, Transaction, batches, is_among, to_json
from alertscore.service.store.schema import sightings

IMPORTED = "import"
PUSHED = (*SENDERS, IMPORTED)

_EXPIRED_AT_ONCE = 20_000  # keeps the write short; the next turn takes the rest
# The column `until` only narrows searches, so it may be too late. It is in two indexes, and
# leaving it as it is halves the cost of renewing a lease.
_ROOM_TO_RENEW = DAY

Key = tuple[str, str]

_FIELDS = Sighting.__struct_fields__
_LABELS = _FIELDS.index("labels")
_column = sightings.c
_SELECT = sa.select(*(_column[name] for name in _FIELDS), _column.alert_id)
_NEAR = (_column.until >= sa.bindparam("low"), _column.start <= sa.bindparam("high"))
# Always true, but it lets the index be used on `until`.
_EITHER = _column.live.in_([sa.true(), sa.false()])
_BY_KEY = _SELECT.where(is_among(_column.key, "values"))
_BY_SERIES = _SELECT.where(is_among(_column.series, "values"), *_NEAR)
_OF_RULES = _column.rule.in_(sa.bindparam("rules", expanding=True))
_BY_SOURCE = _SELECT.where(
    _column.source.in_(sa.bindparam("values", expanding=True)), _EITHER, _OF_RULES, *_NEAR
)
_ALERT_IDS = sa.select(_column.key, _column.alert_id).where(is_among(_column.key, "values"))

# Extending a lease changes no alert if every sighting that it could come to overlap is live and
# already part of the same alert. SQL checks that, so it holds after another replica's write too.
_other = sightings.alias("other")
_LEASE = sa.bindparam("lease", type_=sa.BigInteger)
_RENEW = (
    sa.update(sightings)
    .where(
        is_among(_column.key, "keys"),
        _column.source.concat("") == DIRECT,  # hidden from the planner, which must go by the key
        _column.live,
        _column.expires <= _LEASE,
        _column.until >= _LEASE,
        ~sa.exists().where(
            _other.c.series == _column.series,
            _other.c.until >= _column.start,
            ~_other.c.live | (_other.c.alert_id != _column.alert_id),
        ),
    )
    .values(
        seen=sa.case(
            (_column.expires < _LEASE, sa.bindparam("new_seen", type_=sa.BigInteger)),
            else_=_column.seen,
        ),
        expires=_LEASE,
    )
)
_RENEW_AND_NAME = _RENEW.returning(_column.key)


def observe(tx: Transaction, reports: Iterable[Sighting]) -> set[str]:
    """Store senders' reports and update their alerts.

    Returns the rules past the limit, whose reports are not stored.
    """
    reports = _store_renewals(tx, list(reports))
    if not reports:
        return set()
    work = _Work(tx)
    work.load(_BY_KEY, {report.key for report in reports})
    unseen = (report.rule for report in reports if _key(report) not in work.current)
    refused = rules.admit_some(tx, unseen)
    new_sightings = []
    for report in reports:
        if report.rule in refused:
            continue
        old = work.current.get(_key(report))
        if old is None:
            new_sightings.append(report)
        work.change(combine(old, report) if old else report)
    work.match_sources(new_sightings)
    work.finish()
    return refused


def _store_renewals(tx: Transaction, reports: list[Sighting]) -> list[Sighting]:
    """Store the reports that only extend a lease, and return the others."""
    keys_by_lease: dict[tuple[Millis, Millis], list[str]] = {}
    reports_by_key = Counter(report.key for report in reports)
    for report in reports:
        # Several reports of one alert must be applied in their order.
        if report.live and report.source == DIRECT and reports_by_key[report.key] == 1:
            keys_by_lease.setdefault((report.seen, report.expires), []).append(report.key)
    renewed: set[tuple[str, Millis]] = set()
    for (seen, expires), keys in keys_by_lease.items():
        for batch in batches(keys):
            renewed.update((key, expires) for key in _renew(tx, batch, seen, expires))
    if not renewed:
        return reports
    tx.wrote = True
    return [
        report
        for report in reports
        if not (report.live and report.source == DIRECT and (report.key, report.expires) in renewed)
    ]


def _renew(tx: Transaction, keys: list[str], seen: Millis, expires: Millis) -> Sequence[str]:
    """Extend `expires` on the sightings where that changes no alert, and return their keys."""
    given = {"keys": keys, "new_seen": seen, "lease": expires}
    count = tx.connection.execute(_RENEW, given).rowcount
    # Mostly it is all or none. Returning rows is slow, and renewing again changes nothing.
    if count in (0, len(keys)):
        return keys[:count]
    return tx.connection.execute(_RENEW_AND_NAME, given).scalars().all()


def expire(db: Database, now: Millis) -> None:
    """Close the alerts whose resolve never came."""
    due = _SELECT.where(
        _column.source.in_([*PUSHED, ALERTS_SERIES]),
        _column.live == sa.true(),
        _column.expires < now,
        _column.start < now,
    )
    with db.read() as connection:
        if connection.execute(due.limit(1)).first() is None:
            return
    with db.write() as tx:
        work = _Work(tx)
        for sighting in work.load(due.limit(_EXPIRED_AT_ONCE)):
            work.change(replace(sighting, live=False))
        work.finish()


def alert_ids(connection: sa.Connection, keys: Iterable[str]) -> dict[str, str]:
    """The alert that each of these sightings is part of."""
    results = (connection.execute(_ALERT_IDS, {"values": batch}) for batch in batches(keys))
    return {key: alert_id for result in results for key, alert_id in result}


def of_alerts(connection: sa.Connection, ids: Collection[str]) -> dict[Key, Millis]:
    """When each sighting of these alerts was last seen. This reads the whole table."""
    query = sa.select(_column.key, _column.source, _column.seen)
    rows = connection.execute(query.where(is_among(_column.alert_id, "ids")), {"ids": list(ids)})
    return {(key, source): seen for key, source, seen in rows}


def absent(connection: sa.Connection, wanted: Collection[Key]) -> set[Key]:
    """Those of these sightings that are not stored."""
    stored = connection.execute(_BY_KEY, {"values": [key for key, _ in wanted]})
    return set(wanted) - {row[:2] for row in stored}


def remove(tx: Transaction, unwanted: Collection[Key]) -> None:
    """Remove sightings, and leave their alerts as they are."""
    for source in {source for _, source in unwanted}:
        query = sa.delete(sightings).where(_column.source == source, is_among(_column.key, "keys"))
        tx.connection.execute(
            query, {"keys": [key for key, its_source in unwanted if its_source == source]}
        )


def restore(tx: Transaction, alerts: Iterable[tuple[Sighting, str]]) -> None:
    """Give imported alerts a sighting each, so that later reports find them. Nothing is merged."""
    tx.upsert(sightings, [_row(*alert) for alert in alerts])


def to_sighting(row: Any) -> Sighting:
    """The sighting in a row that has its fields, followed by `alert_id`."""
    values = list(row[:-1])
    values[_LABELS] = msgspec.json.decode(values[_LABELS])
    return Sighting(*values)


def _row(sighting: Sighting, alert_id: str) -> dict[str, Any]:
    row = asdict(sighting)
    until = sighting.until + (_ROOM_TO_RENEW if sighting.live and sighting.source == DIRECT else 0)
    row.update(labels=to_json(sighting.labels), until=until, alert_id=alert_id)
    return row


def _new_alert(firing: Firing) -> Event:
    """The alert of a firing that only one sighting knows of, and that is not yet stored."""
    (only,) = firing.sightings
    return Event(
        id=only.key,
        key=only.key,
        type="alert",
        rule=only.rule,
        labels=only.labels,
        start=only.start,
        end=None if firing.end is None else max(firing.end, only.start),
        end_assumed=firing.end_assumed,
        source=only.source,
        link=only.link,
    )


def _key(sighting: Sighting) -> Key:
    return sighting.key, sighting.source


class _Work:
    """The sightings that one transaction has read and changed."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self.current: dict[Key, Sighting] = {}
        self._stored: dict[Key, tuple[Sighting, str]] = {}
        self._spans: dict[str, tuple[Millis, Millis]] = {}  # per series, the time to merge again

    def load(
        self, query: sa.Select[Any], values: Iterable[str] = ("",), **given: Any
    ) -> list[Sighting]:
        """Run a query, remember its rows, and return the sightings as this work now has them."""
        loaded = []
        for batch in batches(values):
            result: Sequence[Any] = self._tx.connection.execute(
                query, {"values": batch, **given}
            ).all()
            for row in result:
                key = row[:2]
                if key not in self._stored:
                    self._stored[key] = to_sighting(row), row[-1]
                loaded.append(self.current.setdefault(key, self._stored[key][0]))
        return loaded

    def change(self, sighting: Sighting) -> None:
        """Put a sighting in place of its earlier state, and mark its time for merging again."""
        old = self.current.get(_key(sighting))
        if sighting is not old and sighting != old:
            self.current[_key(sighting)] = sighting
            self._widen(sighting)
            if old is not None:
                self._widen(old)

    def match_sources(self, new_sightings: Sequence[Sighting]) -> None:
        """Pair new `ALERTS` sightings with senders' ones, or the other way round."""
        if not new_sightings:
            return
        names = list({sighting.rule for sighting in new_sightings})
        near = {
            "rules": names,
            "low": min(s.start for s in new_sightings),
            "high": max(s.until for s in new_sightings),
        }
        polled = [sighting for sighting in new_sightings if sighting.source == ALERTS_SERIES]
        pushed = [sighting for sighting in new_sightings if sighting.source != ALERTS_SERIES]
        stored = self.load(_BY_SOURCE, [ALERTS_SERIES], **near) if pushed else []
        if not (polled or stored):
            return
        forms = (evidence.paging(self._tx.connection) or Paging()).label_forms
        # Only the stored sightings that fit a new pushed one need pairing again.
        polled += [self.current[_key(fitting)] for fitting in adopt(stored, pushed, forms)]
        if polled:
            for moved in adopt(polled, [*pushed, *self.load(_BY_SOURCE, PUSHED, **near)], forms):
                self.change(moved)

    def finish(self) -> None:
        """Merge the series that changed, and write the sightings and alerts that differ."""
        if not self._spans:
            return
        firings = [firing for series in self._neighbours().values() for firing in merge(series)]
        saved = []
        ids = {sighting.key for firing in firings for sighting in firing.sightings}
        stored_alerts = {event.id: event for event in event_rows.load(self._tx.connection, ids)}
        events: dict[str, Event] = {}
        for firing in firings:
            alert = self._reconcile(firing, stored_alerts, events)
            for sighting in firing.sightings:
                if self._stored.get(_key(sighting)) != (sighting, alert.id):
                    saved.append(_row(sighting, alert.id))
        self._tx.upsert(sightings, sorted(saved, key=itemgetter("key")))  # as the index is
        changed = [event for event in events.values() if event != stored_alerts.get(event.id)]
        event_rows.save(self._tx, changed)
        answers.end_suggested(self._tx, changed)

    def _widen(self, sighting: Sighting) -> None:
        start, until = sighting.start, sighting.until
        if known := self._spans.get(sighting.series):
            start, until = min(start, known[0]), max(until, known[1])
        self._spans[sighting.series] = start, until

    def _neighbours(self) -> dict[str, list[Sighting]]:
        """Every sighting that a chain of overlaps ties to a changed one, by series."""
        near: dict[str, list[Sighting]] = {}
        growing = set(self._spans)
        margin = 0
        while growing:
            low = min(self._spans[series][0] for series in growing) - margin
            high = max(self._spans[series][1] for series in growing) + margin
            self.load(_BY_SERIES, growing, low=low, high=high)
            loaded: dict[str, list[Sighting]] = {}
            for sighting in self.current.values():
                if sighting.series in growing:
                    loaded.setdefault(sighting.series, []).append(sighting)
            for series, members in loaded.items():
                first = members[0]
                if len(members) == 1 and self._spans[series] == (first.start, first.until):
                    near[series] = members  # as for nearly every new alert
                    continue
                near[series] = tied_to(*self._spans[series], members)
                for sighting in near[series]:
                    self._widen(sighting)
            growing = {s for s in loaded if self._spans[s][0] < low or self._spans[s][1] > high}
            margin = high - low  # so a long chain takes few rounds
        return {series: members for series, members in near.items() if members}

    @staticmethod
    def _reconcile(
        firing: Firing, stored_alerts: dict[str, Event], events: dict[str, Event]
    ) -> Event:
        """Merge one firing's stored alerts into one, and add it and the merged ones to `events`.

        An alert's id is the key of one of its sightings, and stays while that one does.
        """
        main = firing.main
        start = firing.sightings[0].start
        if len(firing.sightings) == 1 and main.key not in stored_alerts:
            events[main.key] = _new_alert(firing)
            return events[main.key]
        candidates = [
            stored_alerts[key]
            for key in dict.fromkeys(s.key for s in firing.sightings)
            if key in stored_alerts
        ]
        unmerged = [event for event in candidates if event.merged_into is None]
        labelled = [event for event in unmerged if event.verdict and not event.deleted]
        if labelled:
            # The others keep their verdicts in their own rows, and have them again if they part.
            latest = max(labelled, key=lambda event: event.verdict_revision)
            if unmerged[0].deleted or unmerged[0].verdict not in (None, latest.verdict):
                unmerged.sort(key=lambda event: event is not latest)
            alert = replace(
                unmerged[0], verdict=latest.verdict, verdict_revision=latest.verdict_revision
            )
        elif unmerged:
            alert = replace(unmerged[0], deleted=any(event.deleted for event in unmerged))
        elif candidates:  # it was merged into another alert, and is now separate again
            alert = replace(candidates[0], merged_into=None, deleted=False)
        else:
            key = firing.sightings[0].key
            alert = Event(id=key, key=key, type="alert", rule=main.rule, start=start)
        for other in unmerged[1:]:
            events[other.id] = replace(other, merged_into=alert.id, deleted=True)
        changes: dict[str, Any] = {"start": start, "labels": main.labels, "link": main.link}
        # An end that a user posted stands, unless a sender saw the alert resolve.
        posted_end = alert.source not in (*SENDERS, ALERTS_SERIES) and alert.end is not None
        if not posted_end or alert.end_assumed or (firing.end and not firing.end_assumed):
            changes |= {"end": firing.end, "end_assumed": firing.end_assumed, "source": main.source}
        alert = from_source(alert, **changes)
        if len(firing.sightings) > 1 or alert.corrected or alert.key != main.key:
            alert = replace(
                alert, key=identity("alert", str(alert.rule), alert.labels, alert.start)
            )
        events[alert.id] = alert
        return alert
