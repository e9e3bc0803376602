"""The user's answers. One that is taken back keeps its row, so that readers see the change."""

import sqlalchemy as sa

from alertscore.core.record.answers import Answer, Answers
from alertscore.core.times import Millis
from alertscore.service.store import checkpoints
from alertscore.service.store.database import Database, Transaction
from alertscore.service.store.schema import answers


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
