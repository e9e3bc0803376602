"""The messages that alerts send under Alertmanager's routes, and their counts as text and JSON."""

from collections.abc import Collection, Iterator, Sequence
from statistics import median

from msgspec.structs import asdict

from alertscore.core.alertmanager.notifications import (
    IncidentNotification,
    JudgedFirings,
    MessageCounts,
    NotificationReport,
    Notifications,
    notified,
)
from alertscore.core.rules.routing import Paging
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import format_time, seconds
from alertscore.core.wording import counted
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Heading, Table, Text
from alertscore.service.formats.text import Json
from alertscore.service.scores.scorer import Scorer

ESTIMATED = "pages are estimated from the alerts; --alertmanager FILE|URL counts the real messages"

_HEADER = ("Messages", "Firing", "Resolved", "At night", "Only false alarms")
_MOST = 15


def notify(
    scorer: Scorer,
    judged: Sequence[JudgedFirings],
    windows: Sequence[Window],
    paging: Paging | None = None,
    gone: Collection[str] = (),
) -> list[NotificationReport]:
    """Simulate the messages for these alerts, in each window.

    The stored alerts of all other rules, except those in `gone`, still inhibit and group.
    """
    named = {*gone, *(firings.alerts.rule for firings in judged)}
    others = [
        JudgedFirings(table) for rule, table in scorer.inputs.alerts.items() if rule not in named
    ]
    config, paging = scorer.config, paging or scorer.inputs.paging
    routed = [rule for rule in (*judged, *others) if not _is_from_grafana(rule.alerts, scorer)]
    return notified(paging, routed, windows, config.zone, config.night)


def _is_from_grafana(alerts: AlertTable, scorer: Scorer) -> bool:
    """Whether these alerts are Grafana's, which sends them through its own policies."""
    known = scorer.inputs.rules.get(alerts.rule)
    if known and any(rule.grafana for rule in known.current):
        return True
    return any("grafana_folder" in labels for labels in alerts.label_sets.labels[:1])


def notifications_json(sent: Notifications) -> Json:
    """Message counts by receiver, and their total."""
    receivers = {name: asdict(tally) for name, tally in sent.receivers.items()}
    return {"receivers": receivers, "total": asdict(sent.total)}


def notified_json(
    sent: NotificationReport | None, before: NotificationReport | None = None
) -> Json:
    """The `notifications` key of a result; with `before`, also the baseline and the change."""
    if sent is None:
        return {"notifications": None}
    data = {"notifications": _side_json(sent)}
    if before:
        data["baseline_notifications"] = _side_json(before)
        data["notifications"] |= {
            "saved": before.overall.total.messages - sent.overall.total.messages,
            "no_longer_told": [told.incident.id for told in sent.no_longer_told(before)],
        }
    return data


def _side_json(sent: NotificationReport) -> Json:
    incidents = [
        {
            "id": told.incident.id,
            "title": told.incident.title,
            "first_message": format_time(told.at),
            "delay_seconds": None if told.at is None else seconds(told.at - told.incident.start),
            "receiver": told.receiver,
            "untold": told.is_untold,
            "reasons": told.reasons,
        }
        for told in sent.told.values()
    ]
    return notifications_json(sent.overall) | {
        "config": sent.origin,
        "assumption": sent.assumption,
        "incidents": incidents,
    }


def who_was_told(told: IncidentNotification) -> str:
    """Who was told of an incident and when, or why nobody was, as a clause."""
    if told.at is None:
        reasons = "; ".join(f"{rule} was {reason}" for rule, reason in told.reasons.items())
        return f"{'nobody was told' if told.is_untold else 'no message yet'}: {reasons}"
    after = told.at - told.incident.start
    side = "after" if after >= 0 else "before"
    return f"{told.receiver} was told {f.length(abs(after))} {side} it began"


def notification_blocks(
    sent: NotificationReport | None, before: NotificationReport | None = None
) -> Iterator[Block]:
    """Tables of the messages by receiver and by rule. With `before`, cells show both sides."""
    if sent is None:
        return
    yield Heading(f"Messages, as {sent.origin} routes them")
    if sent.assumption:
        yield Text(sent.assumption)
    if before:
        saved = before.overall.total.messages - sent.overall.total.messages
        change = f"{counted(abs(saved), 'message')} {'fewer' if saved >= 0 else 'more'}"
        lost = counted(len(sent.no_longer_told(before)), "incident")
        yield Text(f"{change} than the baseline; {lost} would no longer reach anyone.", strong=True)
    sides = [before, sent] if before else [sent]
    receivers = dict.fromkeys(name for side in sides for name in side.overall.receivers)
    rows = [
        _row(name, [side.overall.receivers.get(name, MessageCounts()) for side in sides])
        for name in receivers
    ]
    rows.append(_row("total", [side.overall.total for side in sides]))
    yield Table(["Receiver", *_HEADER], rows)

    names = dict.fromkeys(name for side in sides for name in side.rules)
    tallies = {
        name: [side.rules.get(name, Notifications()).total for side in sides] for name in names
    }
    loudest = sorted(tallies, key=lambda name: -max(tally.messages for tally in tallies[name]))
    if before:
        shown = [name for name in loudest if tallies[name][0] != tallies[name][1]]
    else:
        shown = [name for name in loudest if tallies[name][0].messages]
    if shown:
        yield Table(["Rule", *_HEADER], [_row(name, tallies[name]) for name in shown[:_MOST]])
    if len(shown) > _MOST:
        yield Text(f"And {counted(len(shown) - _MOST, 'quieter rule')}, which the JSON lists.")
    delays = [told.at - told.incident.start for told in sent.told.values() if told.at is not None]
    if delays:
        yield Text(
            "Time from the start of an incident to its first message: median "
            f"{f.length(median(delays))}, "
            f"worst {f.length(max(delays))}, over {counted(len(delays), 'incident')}."
        )
    for told in sent.untold[-_MOST:]:
        yield Text(f'"{told.incident.name}" was caught, but {who_was_told(told)}.', strong=True)


def _row(name: str, tallies: list[MessageCounts]) -> list[object]:
    """A row of counts. One that differs between the sides shows as "before → after"."""

    def cell(field: str) -> str:
        values = (f.number(getattr(tally, field), 0) for tally in tallies)
        return " → ".join(dict.fromkeys(values))

    return [name, *map(cell, ("messages", "firing", "resolved", "at_night", "only_false"))]
