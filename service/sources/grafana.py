"""Grafana's alerts: from its webhook, and from its rules and state history."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import lru_cache, partial
from itertools import islice

import msgspec
from msgspec.structs import replace

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.record.sightings import GRAFANA
from alertscore.core.rules.rule import Rule
from alertscore.core.times import MINUTE, Millis, parse_duration
from alertscore.service.config import Config, Grafana
from alertscore.service.errors import SourceError
from alertscore.service.formats.fields import FieldError
from alertscore.service.formats.rules.grafana_rules import sources_with_rate_interval
from alertscore.service.formats.rules.rule_files import RuleEntry, read_rules
from alertscore.service.formats.text import Document, ScrapeIntervals
from alertscore.service.history.remote import ForbiddenError, Remote
from alertscore.service.record import intake
from alertscore.service.record.intake import Intake, sighting
from alertscore.service.sources import loaded_rules
from alertscore.service.sources.alertmanager import AlertmanagerBody, notified
from alertscore.service.sources.delivery import Delivery
from alertscore.service.sources.grafana_annotations import Annotation, annotations
from alertscore.service.store import checkpoints
from alertscore.service.store.database import Database

_NOT_THE_RULE = ("DatasourceNoData", "DatasourceError")

SOURCE = checkpoints.GRAFANA_READING
_EXPORT = "/api/v1/provisioning/alert-rules/export"
_OVERLAP = 10 * MINUTE  # Grafana writes its history in the background
_FIRING = ("Alerting", "Recovering")
_LABELS = re.compile(r"\{((?:[^\s=,{}]+=.*)?)\}(?: - .*)?", re.DOTALL)
_MOST_BRACES = 10
_warn_once = lru_cache(16)(logging.getLogger("alertscore").warning)


class _DataSource(msgspec.Struct, rename="camel"):
    uid: str
    json_data: dict[str, object] | None = None

    @property
    def scrape_interval(self) -> Millis:
        try:
            return parse_duration(str((self.json_data or {})["timeInterval"]).lstrip(">"))
        except (InputError, KeyError):
            return 0


def receive(delivery: Delivery) -> Intake:
    """Check a notification's signature, and read its alerts, except tests and source errors."""
    header = delivery.webhook.timestamp_header
    prefix = f"{delivery.headers.get(header.lower(), '')}:" if header else ""
    delivery.check_signature(
        [delivery.headers.get("x-grafana-alerting-signature", "")], prefix.encode()
    )
    alerts = delivery.parse(AlertmanagerBody).alerts
    return notified(
        delivery,
        (
            alert
            for alert in alerts
            if isinstance(alert, FieldError) or is_firing_of_rule(alert.labels)
        ),
    )


def is_firing_of_rule(labels: Labels) -> bool:
    """Whether an alert is a rule's, and not a test or a report about the data source."""
    name = labels.get("alertname")
    is_test = name == "TestAlert" and labels.get("instance") == "Grafana"
    return not is_test and name not in _NOT_THE_RULE


def fetch_rules(grafana: Grafana) -> list[Rule]:
    """The rules that Grafana manages, translated to PromQL."""
    with closing(Remote(grafana)) as remote:
        status, body = remote.request(_EXPORT, {"format": "json"})
        if status == 404 and not body.strip():  # no rules; the 404 for an unknown route has a body
            return []
        if status != 200:
            raise remote.refusal(status)
    entries = read_rules(Document.decode(remote.name + _EXPORT, body))
    return [entry.rule for entry in with_scrape_intervals(entries, grafana, _warn_once)]


def with_scrape_intervals(
    entries: list[RuleEntry], grafana: Grafana, warn: Callable[[str], None]
) -> list[RuleEntry]:
    """Read rules again with their data sources' scrape intervals, if they depend on those."""
    needed = {uid for entry in entries for uid in sources_with_rate_interval(entry.mapping)}
    intervals = _fetch_scrape_intervals(grafana) if needed and grafana.url else ()
    if unknown := sorted(needed - dict(intervals).keys()):
        advice = "Grafana does not list it for this token" if grafana.url else "pass --grafana URL"
        warn(
            "$__rate_interval is worked out for the default scrape interval of 15s, since that of "
            f"the data source {quoted(unknown[0])} is not known; {advice}"
        )
    if not intervals:
        return entries
    documents = dict.fromkeys(entry.document for entry in entries)
    return [e for each in documents for e in read_rules(replace(each, scrape_intervals=intervals))]


def _fetch_scrape_intervals(grafana: Grafana) -> ScrapeIntervals:
    """The scrape interval of each data source, or 0 if it has none. Empty if they are hidden."""
    with closing(Remote(grafana)) as remote:
        status, body = remote.optional("/api/datasources")
    if status in (403, 404):
        return ()
    if status != 200:
        raise remote.refusal(status)
    try:
        sources = msgspec.json.decode(body, type=list[_DataSource])
    except (ValueError, RecursionError):
        raise SourceError(f"{remote.name} did not answer with Grafana's data sources") from None
    return tuple((source.uid, source.scrape_interval) for source in sources)


def poll(db: Database, config: Config, now: Millis) -> Iterator[int]:
    """Store Grafana's rules, and its firings since the last poll. Yields how many firings."""
    state = checkpoints.get(db, SOURCE) or {"until": config.backfill_from(now), "open": []}
    settled = max(state["until"], now - _OVERLAP)
    history = annotations(config.grafana, {"type": "alert"}, state["until"] + 1, now + MINUTE)
    changes = sorted(
        (change for change in history if change.new_state and change.time > state["until"]),
        key=lambda change: (change.time, change.id),
    )
    firing = {label_key(labels): start for labels, start in state["open"]}
    ended = _follow(firing, (change for change in changes if change.time <= settled))
    firing_when_settled = dict(firing)  # the next poll reads again from `settled`
    ended += _follow(firing, (change for change in changes if change.time > settled))
    rules = _rules_if_allowed(config.grafana)
    if rules is not None:  # Grafana writes no history when a rule is deleted
        titles = {rule.name for rule in rules}
        for key in [key for key in firing if dict(key)["alertname"] not in titles]:
            ended.append((key, firing.pop(key), now))
            firing_when_settled.pop(key, None)
    sight = partial(sighting, config.replica_labels, GRAFANA)
    seen = [sight(dict(key), start, end, seen=end, expires=end) for key, start, end in ended]
    seen += [
        sight(dict(key), start, None, seen=now, expires=now + config.stale_after)
        for key, start in firing.items()
    ]
    # A first reading must cover some time, or the time after it would not count as unread.
    state.setdefault("from", min([settled - MINUTE, *(change.time for change in changes)]))
    with db.write() as tx:
        intake.put(tx, config, [(SOURCE, Intake(seen))], now)
        still_open = [(dict(key), start) for key, start in firing_when_settled.items()]
        checkpoints.put_reading(tx, SOURCE, state | {"until": settled, "open": still_open})
    if rules is not None:
        loaded_rules.save(db, rules, now, state["from"], of_grafana=True)
    yield len(seen)


def _follow(
    firing: dict[LabelKey, Millis], changes: Iterable[Annotation]
) -> list[tuple[LabelKey, Millis, Millis]]:
    """Apply changes of state to `firing`, the start of each open alert. Returns those that end."""
    ended = []
    for change in changes:
        labels = _labels(change.text)
        if not labels or not is_firing_of_rule(labels):
            continue
        key = label_key(labels)
        if change.new_state.startswith(_FIRING):
            firing.setdefault(key, change.time)
        elif key in firing:
            ended.append((key, firing.pop(key), change.time))
    return ended


def _rules_if_allowed(grafana: Grafana) -> list[Rule] | None:
    """Grafana's rules, or None with a warning, since the token may only read annotations."""
    try:
        return fetch_rules(grafana)
    except (SourceError, InputError) as error:
        is_forbidden = isinstance(error, ForbiddenError)
        role = "; its role must be able to read alert rules" if is_forbidden else ""
        _warn_once(f"Grafana's rules were not read, since {error}{role}")
        return None


def _labels(text: str) -> dict[str, str]:
    """Read the labels in a text like `Title {a=b, c=d} - A=1`, in which nothing is escaped."""
    readings = [
        (text[: brace.start()], labels[1])
        for brace in islice(re.finditer(r" (?=\{)", text), _MOST_BRACES)
        if (labels := _LABELS.fullmatch(text, brace.end()))
    ]
    if not readings:
        return {}
    # A title may hold braces too. Where the labels repeat it, that settles where it ends.
    title, listed = next((r for r in readings if f"alertname={r[0]}," in f"{r[1]},"), readings[0])
    pairs = (part.partition("=") for part in re.split(r", (?=[^\s=,]+=)", listed))
    return {"alertname": title} | {name: value for name, _, value in pairs if value}
