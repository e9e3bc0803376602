"""The rules that Prometheus has loaded: so that silent ones are scored, and changes are dated."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from alertscore.core.labels import label_key
from alertscore.core.rules import recording
from alertscore.core.rules.known import KnownRule, Version, annotated
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.times import Millis
from alertscore.service.formats.rule_text import definition
from alertscore.service.store import rules as stored
from alertscore.service.store.database import Database

_warn_once = lru_cache(maxsize=1024)(logging.getLogger("alertscore").warning)


def save(
    db: Database, loaded: Sequence[Rule], now: Millis, known_since: Millis, of_grafana: bool = False
) -> None:
    """The rules of the first reading date from `known_since`, where their history begins."""
    with db.read() as connection:
        everything = stored.known(connection)
    # Each program speaks only for its own rules, and a name stays with the one that has it loaded.
    before = {
        n: k for n, k in everything.items() if any(r.grafana for r in k.current) == of_grafana
    }
    taken = {name for name, known in everything.items() if known.loaded} - before.keys()
    after = {name: _removed(known, now) for name, known in before.items()}
    for name, rules in by_name([rule for rule in loaded if rule.name not in taken]).items():
        old = before.get(name)
        version = Version(now, _essence(rules), _essence(recording.read_by(rules, loaded)))
        known = KnownRule(
            rule=name,
            loaded=True,
            since=old.since if old else now if before else known_since,
            interval=rules[0].interval,
            versions=_with(old.versions if old else (), version),
            absences=tuple((start, end or now) for start, end in (old.absences if old else ())),
        )
        after[name] = annotated(known, rules, _warn_once)
    if changed := [known for name, known in after.items() if known != before.get(name)]:
        with db.write() as tx:
            stored.remember(tx, changed, db.max_rules)


def _removed(known: KnownRule, now: Millis) -> KnownRule:
    noted = known.absences and known.absences[-1][1] is None
    absences = known.absences if noted else (*known.absences, (now, None))
    return replace(known, loaded=False, absences=absences)


def _essence(rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """What decides when they fire, in an order that moving them about does not change."""
    bare = (replace(r, expr=r.expr.strip(), annotations={}, inherits=frozenset()) for r in rules)
    return tuple(sorted(bare, key=lambda r: (r.name, r.expr, r.hold, label_key(r.labels))))


def _with(versions: tuple[Version, ...], new: Version) -> tuple[Version, ...]:
    if not versions:
        return (new,)
    last = versions[-1]
    if last.recordings is None:  # stored with less than is known now, which is no change
        same = definition(last.rules) == definition(new.rules)
    else:
        same = (last.rules, last.recordings) == (new.rules, new.recordings)
    return (*versions[:-1], replace(new, at=last.at)) if same else (*versions, new)
