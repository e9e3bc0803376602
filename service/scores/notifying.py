"""The messages for live or replayed alerts, where Alertmanager's routes are known."""

from collections.abc import Collection, Sequence

from alertscore.core.notify.notifications import JudgedFirings, Notified, notified
from alertscore.core.rules.routing import Paging
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.windows import Window
from alertscore.service.scores.scorer import Scorer

ESTIMATED = "pages are estimated from the alerts; --alertmanager FILE|URL counts the real messages"


def notify(
    scorer: Scorer,
    judged: Sequence[JudgedFirings],
    windows: Sequence[Window],
    paging: Paging | None = None,
    gone: Collection[str] = (),
) -> list[Notified]:
    """Simulate the messages for these alerts, in each window.

    The stored alerts of all other rules, but for those `gone`, still inhibit and group.
    """
    named = {*gone, *(firings.alerts.rule for firings in judged)}
    others = [
        JudgedFirings(table) for rule, table in scorer.inputs.alerts.items() if rule not in named
    ]
    config, paging = scorer.config, paging or scorer.inputs.paging
    routed = [each for each in (*judged, *others) if not _is_grafanas(each.alerts, scorer)]
    return notified(paging, routed, windows, config.zone, config.night)


def _is_grafanas(alerts: AlertTable, scorer: Scorer) -> bool:
    """Grafana sends its alerts through policies of its own."""
    known = scorer.inputs.rules.get(alerts.rule)
    if known and any(rule.grafana for rule in known.current):
        return True
    return any("grafana_folder" in labels for labels in alerts.label_sets.labels[:1])
