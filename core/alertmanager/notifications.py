"""Counts of Alertmanager's messages, and who was told of each incident."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import NONE, Flags, Ints, ints
from alertscore.core.record.events import Incident
from alertscore.core.rules.routing import WAITING, Paging
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.matching import AlertOutcome, Judgement
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.wall_clock import wall_clock
from alertscore.core.times import DAY, WEEK, Millis

if TYPE_CHECKING:
    from alertscore.core.alertmanager.simulation import Simulation

_WARM_UP = WEEK  # alerts that ended longer before a window leave no trace in it


class JudgedFirings(Struct, frozen=True):
    """One rule's alerts, with which are false alarms and which belong to an incident."""

    alerts: AlertTable
    # None if the rule is not counted, and is only there to inhibit others.
    false: Flags | None = None
    is_judged: bool = True  # False if it has unjudged alerts, and no false one
    # Pairs of an alert's row and an incident that the alert is about.
    catching: Sequence[tuple[int, Incident]] = ()

    @classmethod
    def of(cls, judgement: Judgement) -> "JudgedFirings":
        """Take from a judgement which alerts are false, and which tell of an incident."""
        outcome = judgement.alert_outcome
        if judgement.attribution:
            rows, incidents = judgement.attribution.links
        else:
            rows = np.flatnonzero(outcome <= AlertOutcome.COLLATERAL)
            incidents = judgement.alert_incident[rows]
        caught = np.flatnonzero(judgement.first_alert >= 0)
        pairs = zip(
            np.append(rows, judgement.first_alert[caught]).tolist(),
            np.append(incidents, caught).tolist(),
            strict=True,
        )
        false = outcome == AlertOutcome.FALSE
        is_judged = bool(false.any() or not judgement.is_unjudged.any())
        counts = judgement.outside_maintenance
        catching = [(row, judgement.incident(n)) for row, n in sorted(set(pairs)) if counts[n]]
        return cls(judgement.alerts, false, is_judged, catching)


class MessageCounts(Struct, frozen=True):
    firing: int = 0  # messages that hold a firing alert
    resolved: int = 0  # all the others
    at_night: int = 0
    only_false: int | None = 0  # None while nobody has judged the alerts

    @property
    def messages(self) -> int:
        return self.firing + self.resolved


class Notifications(Struct, frozen=True):
    receivers: Mapping[str, MessageCounts] = {}
    is_judged: bool = True

    @property
    def total(self) -> MessageCounts:
        """The sum over all receivers."""
        tallies = self.receivers.values()
        only_false = sum(tally.only_false or 0 for tally in tallies)
        return MessageCounts(
            firing=sum(tally.firing for tally in tallies),
            resolved=sum(tally.resolved for tally in tallies),
            at_night=sum(tally.at_night for tally in tallies),
            only_false=only_false if self.is_judged else None,
        )


class IncidentNotification(Struct, frozen=True):
    """Whether and when anyone was told of an incident that some rule caught."""

    incident: Incident
    at: Millis | None = None  # the first message
    receiver: str | None = None
    reasons: Mapping[str, str] = {}  # if there was none: by rule
    reached: frozenset[str] = frozenset()  # every receiver that heard of it

    @property
    def is_untold(self) -> bool:
        """Whether nobody was told, and no message is still to come."""
        return self.at is None and WAITING not in self.reasons.values()


class NotificationReport(Struct, frozen=True):
    origin: str
    assumption: str | None  # which the counts rest on
    overall: Notifications  # a message with alerts of several rules counts once here
    rules: Mapping[str, Notifications]
    told: Mapping[str, IncidentNotification]  # by the incident's id

    @property
    def untold(self) -> list[IncidentNotification]:
        return [told for told in self.told.values() if told.is_untold]

    def no_longer_told(self, before: "NotificationReport") -> list[IncidentNotification]:
        """The incidents that somebody was told of in `before`, and nobody is now."""
        told_before = {key for key, told in before.told.items() if told.at is not None}
        return [told for told in self.untold if told.incident.id in told_before]


def notified(
    paging: Paging,
    rules: Sequence[JudgedFirings],
    windows: Sequence[Window],
    zone: tzinfo,
    night: tuple[Millis, Millis],
) -> list[NotificationReport]:
    """Simulate Alertmanager on the rules' alerts, and count its messages in each window.

    `night` is two times of day.
    """
    from alertscore.core.alertmanager.simulation import Simulation  # most replays have no routes

    assert paging.routing is not None
    since = min(window.start for window in windows) - _WARM_UP
    until = max(window.end for window in windows)
    simulated = [(rule.alerts.end >= since) & (rule.alerts.start <= until) for rule in rules]
    tables = [rule.alerts.take(rows) for rule, rows in zip(rules, simulated, strict=True)]
    unheard = {rule.alerts.rule for rule in rules if rule.false is None}
    run = Simulation(paging, tables, until, unheard)

    is_false = _false_alerts(rules, simulated)
    only_false = np.ones(len(run.time), dtype=bool)
    only_false[run.message[~is_false[run.row]]] = False
    by_rule = list(zip(rules, _messages_by_rule(run, tables), strict=True))
    is_unjudged = np.zeros(len(run.time), dtype=bool)
    for rule, (messages, _) in by_rule:
        is_unjudged[messages] |= not rule.is_judged
    dusk, dawn = night
    at_night = (wall_clock(run.time, zone) - dusk) % DAY < (dawn - dusk) % DAY

    def counted(messages: Ints, firing: Flags, window: Window, is_judged: bool) -> Notifications:
        inside = window.holds(run.time[messages])

        def by_receiver(flags: Flags) -> list[int]:
            receivers = run.receiver[messages[inside & flags]]
            return list(np.bincount(receivers, minlength=len(run.receivers)).tolist())

        firing_counts = by_receiver(firing)
        resolved_counts = by_receiver(~firing)
        night_counts = by_receiver(at_night[messages])
        false_counts = by_receiver(only_false[messages])
        unjudged_counts = by_receiver(is_unjudged[messages])
        tallies = {
            name: MessageCounts(
                firing_counts[number],
                resolved_counts[number],
                night_counts[number],
                false_counts[number] or (0 if is_judged and not unjudged_counts[number] else None),
            )
            for number, name in enumerate(run.receivers)
            if firing_counts[number] or resolved_counts[number]
        }
        return Notifications(tallies, is_judged)

    heard_rules = [
        (rule, messages, firing) for rule, (messages, firing) in by_rule if rule.false is not None
    ]
    heard = np.unique(np.concatenate([ints(), *(messages for _, messages, _ in heard_rules)]))
    is_judged = all(rule.is_judged for rule in rules) or bool(is_false.any())
    all_told = _told(run, rules, simulated)
    return [
        NotificationReport(
            origin=paging.routing.origin,
            assumption=paging.assumption,
            overall=counted(heard, run.firing[heard] > 0, window, is_judged),
            rules={
                rule.alerts.rule: counted(messages, firing, window, rule.is_judged)
                for rule, messages, firing in heard_rules
            },
            told={
                key: told
                for key, told in all_told.items()
                if window.start <= told.incident.start <= window.end
            },
        )
        for window in windows
    ]


def _false_alerts(rules: Sequence[JudgedFirings], simulated: Sequence[Flags]) -> Flags:
    """Whether each alert of the simulation is a false alarm."""
    parts = [np.empty(0, dtype=bool)]
    for rule, rows in zip(rules, simulated, strict=True):
        parts.append(np.zeros(rows.sum(), dtype=bool) if rule.false is None else rule.false[rows])
    return np.concatenate(parts)


def _messages_by_rule(run: "Simulation", tables: Sequence[AlertTable]) -> list[tuple[Ints, Flags]]:
    """For each rule, the messages that hold it, and whether any alert of it is firing in each."""
    rule_of_entry = np.repeat(np.arange(len(tables)), [len(table) for table in tables])[run.row]
    # One number sorts by rule, then by message, and then by its lowest bit: firing before resolved.
    codes = np.unique((rule_of_entry * len(run.time) + run.message) * 2 + ~run.is_firing)
    codes = codes[np.diff(codes // 2, prepend=-1) > 0]  # the first for each rule and message
    rule, message = divmod(codes // 2, max(1, len(run.time)))
    edges = rule.searchsorted(np.arange(len(tables) + 1))
    return [(message[low:high], codes[low:high] % 2 == 0) for low, high in pairwise(edges)]


def _told(
    run: "Simulation", rules: Sequence[JudgedFirings], simulated: Sequence[Flags]
) -> dict[str, IncidentNotification]:
    """For each incident that some alert is about, its first message or why there was none."""
    alert_count = sum(rows.sum() for rows in simulated)
    entries = np.flatnonzero(run.is_firing)
    entries = entries[np.argsort(-run.time[run.message[entries]], kind="stable")]
    first_message = np.full(alert_count, NONE)
    first_message[run.row[entries]] = run.message[entries]  # the earliest is written last
    reaches = np.zeros((alert_count, len(run.receivers)), dtype=bool)
    reaches[run.row[entries], run.receiver[run.message[entries]]] = True

    results = []
    for incident, alerts in _alerts_by_incident(rules, simulated):
        rows = [row for _, row in alerts]
        sent = [int(first_message[row]) for row in rows if first_message[row] >= 0]
        if sent:
            first = min(sent, key=lambda message: (run.time[message], message))
            receivers = np.flatnonzero(reaches[rows].any(axis=0)).tolist()
            reached = frozenset(run.receivers[number] for number in receivers)
            receiver = run.receivers[run.receiver[first]]
            results.append(
                IncidentNotification(incident, int(run.time[first]), receiver, reached=reached)
            )
        else:
            # In reverse, so that each rule's first alert gives its reason.
            reasons = {rule: run.why_unsent(row) for rule, row in sorted(alerts, reverse=True)}
            results.append(IncidentNotification(incident, reasons=dict(sorted(reasons.items()))))
    results.sort(key=lambda told: told.incident.start)
    return {told.incident.id: told for told in results}


def _alerts_by_incident(
    rules: Sequence[JudgedFirings], simulated: Sequence[Flags]
) -> list[tuple[Incident, list[tuple[str, int]]]]:
    """Each incident with the alerts that are about it, as rule and number in the simulation."""
    by_id: dict[str, tuple[Incident, list[tuple[str, int]]]] = {}
    offset = 0
    for rule, is_simulated in zip(rules, simulated, strict=True):
        numbers = np.cumsum(is_simulated) - 1 + offset
        offset += int(is_simulated.sum())
        for row, incident in rule.catching:
            if is_simulated[row]:
                _, alerts = by_id.setdefault(incident.id, (incident, []))
                alerts.append((rule.alerts.rule, int(numbers[row])))
    return list(by_id.values())
