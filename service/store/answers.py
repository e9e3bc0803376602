"""The user's answers. One that is taken back keeps its row, so that readers see the change."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from alertscore.core.record.answers import SUGGESTED, Answer, Answers, about_incident
from alertscore.core.record.events import Event
from alertscore.core.record.updates import from_source
from alertscore.core.times import Millis
from alertscore.service.store import checkpoints, event_rows
from alertscore.service.store.database import Database, Transaction
from alertscore.service.store.schema import answers, events


def put(db: Database, rule: str, about: str, yes: bool | None, at: Millis) -> None:
    """Store one answer in a transaction of its own. None takes it back."""
    with db.write() as tx:
        save(tx, rule, about, yes, at)


def save(
    tx: Transaction, rule: str, about: str, yes: bool | None, at: Millis, unless_later: bool = False
) -> None:
    """Store one answer. With `unless_later`, one given at or after `at` stays."""
    given = sa.select(answers.c.at).where(answers.c.rule == rule, answers.c.about == about)
    if unless_later and (tx.connection.execute(given).scalar() or 0) >= at:
        return
    row = {"rule": rule, "about": about, "yes": yes, "at": at, "revision": tx.revision}
    tx.upsert(answers, [row])


def changed(connection: sa.Connection, after_revision: int = -1) -> dict[str, Answers]:
    """All the answers of each rule that has a newer one."""
    rules = sa.select(answers.c.rule).where(answers.c.revision > after_revision)
    by_rule: dict[str, dict[str, Answer]] = {}
    for row in connection.execute(sa.select(answers).where(answers.c.rule.in_(rules))):
        rule_answers = by_rule.setdefault(row.rule, {})
        if row.yes is not None:
            rule_answers[row.about] = Answer(row.yes, row.at)
    return dict(by_rule)


def of_suggestion(db: Database, name: str) -> tuple[bool, list[str]] | None:
    """The answer to a suggested incident and the alerts that it labelled, or None."""
    stored = checkpoints.get(db, name.replace("\0", " "))
    return (stored[0], stored[1]) if stored else None


def end_suggested(tx: Transaction, changed_events: Iterable[Event]) -> None:
    """End each incident that was confirmed while its alerts fired, once they have all ended."""
    if not any(event.verdict == "real" and event.end is not None for event in changed_events):
        return
    column = events.c
    query = event_rows.SELECT_EVENTS.where(
        column.type == "incident", column.end.is_(None), column.id.startswith(SUGGESTED)
    )
    for incident in map(event_rows.to_event, tx.connection.execute(query).all()):
        _, alert_ids = checkpoints.read(tx.connection, incident.id) or (None, [])
        alerts = event_rows.load(tx.connection, alert_ids)
        ends = [alert.end for alert in alerts if not alert.deleted]
        if ends and None not in ends:
            event_rows.save(tx, [from_source(incident, end=max(end or 0 for end in ends))])


def about_incidents(connection: sa.Connection, ids: Iterable[str]) -> dict[tuple[str, str], Answer]:
    """The answers on whether rules should catch these incidents, by rule and key."""
    abouts = set(map(about_incident, ids))
    return {
        (rule, about): answer
        for rule, rule_answers in changed(connection).items()
        for about, answer in rule_answers.items()
        if about in abouts
    }


def withdraw_refusals(tx: Transaction, rules: Collection[str], incident_id: str) -> None:
    """Take back the answer that a rule need not catch an incident, now that it is assigned it."""
    for (rule, about), answer in about_incidents(tx.connection, [incident_id]).items():
        if rule in rules and not answer.yes:
            save(tx, rule, about, None, answer.at)
