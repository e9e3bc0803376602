"""The rule names in use, and what is known about the loaded ones."""

import json
from collections.abc import Iterable

import msgspec
import sqlalchemy as sa
from msgspec.structs import asdict

from alertscore.core.errors import InputError, quoted
from alertscore.core.promql.selector import Selector
from alertscore.core.rules.versions import KnownRule, Version
from alertscore.service.store.database import Transaction, batches, to_json
from alertscore.service.store.schema import events, rules

_PRESENT = sa.select(rules.c.name).where(rules.c.name.in_(sa.bindparam("names", expanding=True)))


def admit(tx: Transaction, names: Iterable[str]) -> None:
    """Register rule names, or raise if that would pass the limit."""
    if refused := admit_some(tx, names):
        raise InputError(past_the_limit(min(refused), tx.max_rules))


def past_the_limit(name: str, limit: int) -> str:
    """The message for a rule name that there is no room for."""
    return (
        f"rule {quoted(name)} would exceed the limit of {limit:,} distinct rules; "
        "keep hosts and values out of rule names, or raise limits.rules"
    )


def admit_some(tx: Transaction, names: Iterable[str]) -> set[str]:
    """Register as many rule names as fit under the limit, and return the rest.

    Each name becomes a set of metric series, which is why their number is limited.
    """
    new = wanted = set(names)
    for batch in batches(wanted):
        new = new - set(tx.connection.execute(_PRESENT, {"names": batch}).scalars())
    if not new:
        return set()
    taken = tx.connection.execute(sa.select(sa.func.count()).select_from(rules)).scalar_one()
    room = tx.max_rules - taken
    if len(new) > room:
        room += _free(tx, wanted)
    fitting = sorted(new)[: max(0, room)]
    tx.upsert(rules, [{"name": name, "known": None, "revision": tx.revision} for name in fitting])
    return new.difference(fitting)


def _free(tx: Transaction, wanted: set[str]) -> int:
    """Count the names that nothing uses any more, and drop those that nothing is known of."""
    used = set(wanted)
    execute = tx.connection.execute
    for rule, named in execute(
        sa.select(events.c.rule, events.c.rules).where(~events.c.deleted).distinct()
    ):
        used |= {rule, *json.loads(named)}
    used |= {name for name, rule in known(tx.connection).items() if rule.loaded}
    unused = set(execute(sa.select(rules.c.name)).scalars()) - used
    for batch in batches(unused):
        execute(sa.delete(rules).where(rules.c.name.in_(batch), rules.c.known.is_(None)))
    return len(unused)


def known(connection: sa.Connection, after_revision: int = -1) -> dict[str, KnownRule]:
    """What is known of each rule that a server has had loaded, if stored after a revision."""
    query = sa.select(rules.c.name, rules.c.known).where(
        rules.c.known.is_not(None), rules.c.revision > after_revision
    )
    return {name: _decode(name, text) for name, text in connection.execute(query)}


def remember(tx: Transaction, changed: Iterable[KnownRule]) -> None:
    """Store what is known of these rules."""
    latest = {rule.rule: rule for rule in changed}
    admit(tx, latest)
    tx.upsert(
        rules,
        [
            {"name": name, "known": _encode(rule), "revision": tx.revision}
            for name, rule in latest.items()
        ],
    )


def _encode(rule: KnownRule) -> str:
    data = asdict(rule) | {"covers": rule.covers and rule.covers.text}
    del data["rule"]  # it has a column
    return to_json(data)


def _decode(name: str, text: str) -> KnownRule:
    data = json.loads(text)
    data["covers"] = data["covers"] and Selector.parse(data["covers"])
    data["versions"] = msgspec.convert(data["versions"], tuple[Version, ...])
    # The migration from format 0001 leaves this key out.
    data["absences"] = tuple(map(tuple, data.get("absences", ())))
    return KnownRule(rule=name, **data)
