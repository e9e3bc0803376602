"""The rules that Prometheus has loaded: so that silent ones are scored, and changes are dated."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from alertscore.core.replay.rules import Rule, by_name
from alertscore.core.times import Millis
from alertscore.service.rules import KnownRule, Version, annotated, definition
from alertscore.service.store import rules as stored
from alertscore.service.store.database import Database

_warn_once = lru_cache(maxsize=1024)(logging.getLogger("alertscore").warning)


def save(db: Database, loaded: Sequence[Rule], now: Millis, known_since: Millis) -> None:
    """The rules of the first reading date from `known_since`, where their history begins."""
    with db.read() as connection:
        before = stored.known(connection)
    after = {name: known.model_copy(update={"loaded": False}) for name, known in before.items()}
    for name, rules in by_name(loaded).items():
        old = before.get(name)
        versions, text = old.versions if old else [], definition(rules)
        if not versions or versions[-1].definition != text:
            versions = [*versions, Version.model_construct(at=now, definition=text)]
        since = old.since if old else now if before else known_since
        known = KnownRule.model_construct(
            rule=name, loaded=True, since=since, interval=rules[0].interval, versions=versions
        )
        after[name] = annotated(known, rules, _warn_once)
    changed = [
        k
        for name, k in after.items()
        if name not in before or k.as_json() != before[name].as_json()
    ]
    if changed:
        with db.write() as tx:
            stored.remember(tx, changed, db.max_rules)
