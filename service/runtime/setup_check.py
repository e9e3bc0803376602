"""The checks of `alertscore check`, which find what would make scores wrong or misleading."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct

from alertscore.core.drills.alerting_faults import AlertingFault, routing_faults
from alertscore.core.drills.holes import id_of_fault
from alertscore.core.errors import InputError
from alertscore.core.labels import comparable, names_host
from alertscore.core.record.answers import rejected_holes
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import by_name
from alertscore.core.rules.versions import KnownRule, annotated
from alertscore.core.scoring.inputs import ScoringInputs, last_loaded
from alertscore.core.scoring.tables import OPEN
from alertscore.core.times import Millis, describe_duration
from alertscore.core.wording import counted, megabytes, some
from alertscore.service.config import Config
from alertscore.service.drills.drill_report import fault_json
from alertscore.service.errors import SourceError
from alertscore.service.formats.rules.rule_files import read_rule_paths
from alertscore.service.formats.text import Json
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.runtime.recurring import DRILLS
from alertscore.service.scores.live_notes import unread_notes
from alertscore.service.scores.rule_result import NO_COVERS, NO_RECORD, assumed_ends, circular_notes
from alertscore.service.scores.scorer import Scorer
from alertscore.service.sources import grafana_annotations
from alertscore.service.sources.routing import is_configured, offer, read_paging, sent_by
from alertscore.service.store import mishaps, snapshots
from alertscore.service.store.database import Database, exists

_NEARLY_FULL = 0.9  # of the limit on snapshots, past which the user is warned


class Checkup(Struct, frozen=True):
    status: Literal["ok", "warning", "error"]
    subject: str
    message: str


def check_setup(
    config: Config, file: Path | None, inputs: ScoringInputs, now: Millis
) -> list[Checkup]:
    """Run every check. Faults in the alerting itself come first, each once."""
    found = [*map(fault_json, _check_alerting(config, inputs)), *_stored_faults(config, inputs)]
    faults = {fault["id"]: f"{fault['summary']} {fault['remedy']}" for fault in found}
    return [
        *(Checkup("warning", "alerting", text) for text in faults.values()),
        *_check_sources(config, file, now),
        *_check_record(Scorer(config, inputs, now)),
        *_check_intake(config, now),
    ]


def _check_sources(config: Config, file: Path | None, now: Millis) -> Iterator[Checkup]:
    """Try each configured server and file once."""
    yield Checkup("ok", "config", f"{file} is valid" if file else "no configuration file was read")
    if not (config.prometheus.url or config.grafana.url):
        yield Checkup("ok", "sources", "no server was tested; pass --prometheus URL to test one")
    trials = {
        "prometheus": (config.prometheus.url or config.signals or config.shadow.files, _prometheus),
        "alertmanager": (is_configured(config), _alertmanager),
        "grafana": (config.grafana.url, _grafana),
        "shadow rules": (config.shadow.files, _shadow),
    }
    for subject, (wanted, trial) in trials.items():
        if not wanted:
            continue
        try:
            yield from trial(config, now)
        except (InputError, SourceError) as error:
            yield Checkup("error", subject, str(error))


def _prometheus(config: Config, now: Millis) -> Iterator[Checkup]:
    if not config.prometheus.url:
        raise InputError("signals and shadow rules need prometheus.url")
    with PrometheusHistory(config.prometheus) as server:
        loaded = by_name(server.rules())
        firing = server.instant('ALERTS{alertstate="firing"}', now)
        yield Checkup(
            "ok",
            "prometheus",
            f"{server.name}: {counted(len(loaded), 'rule')} loaded, "
            f"{counted(len(firing), 'alert')} firing",
        )
        for name, rules in loaded.items():
            problems: list[str] = []
            annotated(KnownRule(rule=name), rules, problems.append)
            yield from (
                Checkup("warning", name, text) for text in problems + circular_notes(config, rules)
            )
        for signal in config.signals:
            try:
                holding = len(server.instant(signal.expr, now))
                yield Checkup("ok", f"signal {signal.name}", f"holds for {holding} series now")
            except SourceError as error:
                yield Checkup("error", f"signal {signal.name}", str(error))


def _alertmanager(config: Config, _: Millis) -> Iterator[Checkup]:
    paging = read_paging(config, Paging())
    routing = paging.routing
    if routing:
        counts = f"{len(list(routing.root.walk()))} routes, {len(paging.silences)} silences"
        yield Checkup("ok", "alertmanager", f"{routing.origin}: {counts}")


def _grafana(config: Config, _: Millis) -> Iterator[Checkup]:
    count = len(grafana_annotations.fetch(config.grafana))
    yield Checkup("ok", "grafana", f"{count} annotations are tagged {config.grafana.tag}")


def _shadow(config: Config, _: Millis) -> Iterator[Checkup]:
    rules = by_name([entry.rule for entry in read_rule_paths(config.shadow.files)])
    yield Checkup("ok", "shadow rules", f"{len(rules)} read")


def _check_alerting(config: Config, inputs: ScoringInputs) -> Iterator[AlertingFault]:
    """Find faults in the rules and routes, except those that the user marked as intended."""
    rules, paging = last_loaded(inputs), inputs.paging
    with suppress(InputError, SourceError):  # `_check_sources` tells of that
        if config.prometheus.url:
            with PrometheusHistory(config.prometheus) as server:
                rules = server.rules() or rules
                paging = sent_by(server.ruler(), paging, config)
        paging = read_paging(config, paging) if is_configured(config) else paging
    rejected = rejected_holes(inputs.answers)
    return (fault for fault in routing_faults(rules, paging) if id_of_fault(fault) not in rejected)


def _stored_faults(config: Config, inputs: ScoringInputs) -> list[Json]:
    """What the service's drills of today's rules found wrong with the alerting itself."""
    if not exists(config.db):
        return []
    with Database.open(config.db) as db:
        latest = DRILLS.stored(db, inputs)
    return list(latest["result"]["alerting"]) if latest["current"] and latest["result"] else []


def _check_intake(config: Config, now: Millis) -> Iterator[Checkup]:
    """Check the database, if there is one, for reports that did not fit and for snapshots."""
    if exists(config.db):
        with Database.open(config.db) as db:
            yield from (
                Checkup("warning", tally.source, str(tally)) for tally in mishaps.recent(db, now)
            )
            count, size = snapshots.usage(db)
            limit = config.limits.snapshot_bytes
            message = f"{count} stored, using {megabytes(size)} of the {megabytes(limit)} allowed"
            if limit > 0 and size > _NEARLY_FULL * limit:
                yield Checkup("warning", "snapshots", f"{message}; raise limits.snapshot_bytes")
            elif count and not shutil.which("prometheus"):
                yield Checkup(
                    "warning", "snapshots", f"{message}; to replay them, install prometheus"
                )
            else:
                yield Checkup("ok", "snapshots", message)


def _check_record(scorer: Scorer) -> Iterator[Checkup]:
    """Check that the incidents can be matched with the alerts."""
    inputs = scorer.inputs
    incidents = inputs.record.incidents
    names = scorer.rule_names()
    alerts = sum(map(len, inputs.alerts.values()))
    stored = f"{counted(alerts, 'alert')} of {counted(len(names), 'scored rule')}"
    yield Checkup("ok", "database", f"{stored}, {counted(len(incidents), 'incident')}")
    for note in unread_notes(scorer, scorer.window(max(scorer.config.window_lengths.values()))):
        yield Checkup("warning", "database", note)
    if text := offer(inputs.paging):
        yield Checkup("ok", "alertmanager", text)
    if not len(incidents):
        yield Checkup("warning", "incidents", NO_RECORD)
        return
    if names and not scorer.infers():
        yield from _check_matching(scorer, names)
    yield from _check_incidents(scorer, names)


def _check_matching(scorer: Scorer, names: list[str]) -> Iterator[Checkup]:
    """Warn of alerts and incidents that match badly while inference is off."""
    inputs = scorer.inputs
    incidents = scorer.inputs.record.incidents
    agreed = np.zeros(len(incidents), dtype=bool)
    unscoped = []
    for name in names:
        judgement = scorer.judge(name)
        if judgement.settings.covers is None and inputs.record.unassigned.any():
            unscoped.append(name)
        agreed[[row for row, _ in judgement.agreeing.partners() if row < len(agreed)]] = True
    if unscoped:
        yield Checkup("warning", some(unscoped), NO_COVERS)
    if inputs.alerts and not agreed.all():
        strays = [incidents.events[row] for row in np.flatnonzero(~agreed).tolist()]
        ignored = scorer.settings().ignore_labels
        labels = [
            f"{label}={value}"
            for incident in strays
            for label, value in comparable(incident.labels).items()
            if label not in ignored
        ]
        message = (
            f"{len(strays)} have labels that agree with no alert's, so nothing can catch them "
            f"({some(list(dict.fromkeys(labels)))}); correct them, or add to ignore_labels"
        )
        yield Checkup("warning", "incidents", message)
    yield from _unshared_labels(scorer, names)


def _check_incidents(scorer: Scorer, names: list[str]) -> Iterator[Checkup]:
    inputs = scorer.inputs
    incidents = scorer.inputs.record.incidents
    now = scorer.at
    settings = scorer.settings()
    limit = settings.open_incident_limit
    is_older = incidents.start < (settings.since or 0)
    if older := int((is_older | (incidents.ends(limit) < settings.history_start)).sum()):
        text = f"left out as older than the alerts on record: {counted(older, 'incident')}"
        yield Checkup("ok", "incidents", text)
    yield from (Checkup("warning", "incidents", note) for note in assumed_ends(incidents.events))
    forgotten = np.flatnonzero((incidents.end == OPEN) & (incidents.start + limit < now)).tolist()
    if forgotten:
        ids = some([incidents.events[row].id for row in forgotten])
        message = (
            f"left open for over {describe_duration(limit)}, and cut to that; close them: {ids}"
        )
        yield Checkup("warning", "incidents", message)
    seen = {*inputs.alerts, *inputs.rules}
    if unseen := [name for name in names if name not in seen]:
        message = "is named by an incident or the config, but never fired or loaded; misspelt?"
        yield Checkup("warning", some(unseen), message)


def _unshared_labels(scorer: Scorer, names: list[str]) -> Iterator[Checkup]:
    """Warn of a `covers` that fits no incident, and of incidents' labels that no alert has."""
    inputs = scorer.inputs
    carried = {
        label
        for table in inputs.alerts.values()
        for shape in table.label_sets.by_names
        for label in shape
    }
    logged = inputs.record.incidents.label_sets
    meant = {"monitor_name", "monitor_group", "signal", *scorer.settings().ignore_labels}
    for name in names:
        if scorer.settings(name).host_map.slots:  # every label for a host is then compared
            carried.update(filter(names_host, set().union(*logged.by_names)))
        if covers := scorer.settings(name).covers:
            meant |= {matcher.name for matcher in covers.matchers}
            if not inputs.record.responsible([], covers).any():
                yield Checkup(
                    "warning", name, f"its `covers` selector, {covers.text}, matches no incident"
                )
    shapes = [set(shape) - meant for shape in logged.by_names]
    unshared = sorted({label for shape in shapes if not shape & carried for label in shape})
    if carried and unshared:
        message = (
            f"no alert has the label {some(unshared)}, so any alert matches those incidents; "
            f"alerts have {some(sorted(carried - meant))}"
        )
        yield Checkup("warning", "incidents", message)
