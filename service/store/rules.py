"""The rule names in use, and what is known about the loaded ones."""

import json
from collections.abc import Iterable
from dataclasses import fields

import msgspec
import sqlalchemy as sa

from alertscore.core.errors import InputError, quoted
from alertscore.core.promql.selector import Selector
from alertscore.core.rules.known import KnownRule, Version
from alertscore.service.store.database import Transaction, batches, to_json
from alertscore.service.store.schema import rules

_PRESENT = sa.select(rules.c.name).where(rules.c.name.in_(sa.bindparam("names", expanding=True)))


def admit(tx: Transaction, names: Iterable[str], limit: int) -> None:
    """Each name becomes a set of metric series, so their number is limited."""
    new = set(names)
    for batch in batches(new):
        new -= set(tx.connection.execute(_PRESENT, {"names": batch}).scalars())
    if not new:
        return
    if (
        tx.connection.execute(sa.select(sa.func.count()).select_from(rules)).scalar_one() + len(new)
        > limit
    ):
        raise InputError(
            f"rule {quoted(min(new))} would pass the limit of {limit:,} distinct rules; "
            "keep hosts and values out of rule names, or raise limits.rules"
        )
    tx.upsert(rules, [{"name": name, "known": None, "revision": tx.revision} for name in new])


def known(connection: sa.Connection, after_revision: int = -1) -> dict[str, KnownRule]:
    query = sa.select(rules.c.name, rules.c.known).where(
        rules.c.known.is_not(None), rules.c.revision > after_revision
    )
    return {name: _decode(name, text) for name, text in connection.execute(query)}


def remember(tx: Transaction, changed: Iterable[KnownRule], limit: int) -> None:
    latest = {rule.rule: rule for rule in changed}
    admit(tx, latest, limit)
    tx.upsert(
        rules,
        [
            {"name": name, "known": _encode(rule), "revision": tx.revision}
            for name, rule in latest.items()
        ],
    )


def _encode(known: KnownRule) -> str:
    data = {each.name: getattr(known, each.name) for each in fields(known) if each.name != "rule"}
    return to_json(data | {"covers": known.covers and known.covers.text})


def _decode(name: str, text: str) -> KnownRule:
    data = json.loads(text)
    data["covers"] = data["covers"] and Selector.parse(data["covers"])
    data["versions"] = msgspec.convert(data["versions"], tuple[Version, ...])
    return KnownRule(rule=name, **data)
