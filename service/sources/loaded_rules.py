"""The rules that Prometheus has loaded: so that silent ones are scored, and changes are dated."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from alertscore.core.labels import label_key
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.rules.versions import KnownRule, Version, annotated, as_compared
from alertscore.core.times import Millis
from alertscore.service.formats.rules.rule_text import definition
from alertscore.service.store import rules as stored
from alertscore.service.store.database import Database

_warn_once = lru_cache(maxsize=1024)(logging.getLogger("alertscore").warning)


def save(
    db: Database, loaded: Sequence[Rule], now: Millis, known_since: Millis, of_grafana: bool = False
) -> None:
    """Store the rules that a server has loaded, and mark those that it no longer has.

    The rules of the first reading date from `known_since`, where their history begins.
    """
    with db.read() as connection:
        everything = stored.known(connection)
    # Prometheus and Grafana each update only their own rules. The first to load a name keeps it.
    before = {
        name: known_rule
        for name, known_rule in everything.items()
        if known_rule.is_grafanas == of_grafana
    }
    taken = {name for name, known_rule in everything.items() if known_rule.loaded} - before.keys()
    after = {name: _removed(known_rule, now) for name, known_rule in before.items()}
    first_seen = now if before else known_since
    for name, rules in by_name([rule for rule in loaded if rule.name not in taken]).items():
        old = before.get(name)
        absences = old.absences if old else ()
        version = Version(now, _normalised(rules), _normalised(recording.read_by(rules, loaded)))
        known_rule = KnownRule(
            rule=name,
            loaded=True,
            since=old.since if old else first_seen,
            interval=rules[0].interval,
            versions=_with_version(old.versions if old else (), version),
            absences=tuple((start, end or now) for start, end in absences),
        )
        after[name] = annotated(known_rule, rules, _warn_once)
    changed = [known_rule for name, known_rule in after.items() if known_rule != before.get(name)]
    if changed:
        with db.write() as tx:
            stored.remember(tx, changed)


def _removed(rule: KnownRule, now: Millis) -> KnownRule:
    """A rule marked as not loaded, with an absence that begins now unless one is open."""
    noted = rule.absences and rule.absences[-1][1] is None
    absences = rule.absences if noted else (*rule.absences, (now, None))
    return replace(rule, loaded=False, absences=absences)


def _normalised(rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """The rules stripped and sorted, so that moving them about in their file is no change."""
    bare = (replace(rule, expr=rule.expr.strip(), inherits=frozenset()) for rule in rules)
    return tuple(
        sorted(bare, key=lambda rule: (rule.name, rule.expr, rule.hold, label_key(rule.labels)))
    )


def _with_version(versions: tuple[Version, ...], new: Version) -> tuple[Version, ...]:
    """The versions with a newly seen one added, unless it is the same as the last."""
    if not versions:
        return (new,)
    last = versions[-1]
    if last.recordings is None:  # stored without recordings; learning them is no change
        same = definition(last.rules) == definition(new.rules)
    else:
        same = as_compared(last) == as_compared(new)
    return (*versions[:-1], replace(new, at=last.at)) if same else (*versions, new)
