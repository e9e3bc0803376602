"""The messages that alerts send under Alertmanager's routes."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.alertmanager.notifications import (
    JudgedFirings,
    NotificationReport,
    notified,
)
from alertscore.core.rules.routing import Paging, Routing
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import AlertTable
from alertscore.service.config import Alertmanager
from alertscore.service.config_sources import file_or_url
from alertscore.service.formats.fields import checked
from alertscore.service.formats.timestamps import zone_of
from alertscore.service.scores.scorer import Scorer

ESTIMATED = "pages are estimated from the alerts; --alertmanager FILE|URL counts the real messages"


class RouteOptions(Struct, frozen=True):
    is_fresh: bool = False  # ask the configured Alertmanager, even if the store knows its routes
    old: str | None = None  # a file or an address with the routes to compare with


def with_routes(scorer: Scorer, options: RouteOptions | None) -> tuple[Scorer, Routing | None]:
    """The scorer with today's routes, and the old routes if any were named."""
    config = scorer.config
    if options is None or not (options.old or config.alertmanager.file or config.alertmanager.url):
        return scorer, None
    from alertscore.service.sources.routing import read_paging  # most runs have no routes to read

    paging, old_routing = scorer.inputs.paging, None
    if old := options.old:
        place = checked(lambda: Alertmanager.model_validate(file_or_url(old)), "")
        if place.url == config.alertmanager.url and not place.file:  # it has the credentials
            place = config.alertmanager.model_copy(update={"file": None})
        old_paging = read_paging(config.model_copy(update={"alertmanager": place}), paging)
        old_routing = old_paging.routing
        paging = replace(old_paging, routing=paging.routing)  # its silences hold for both
    if options.is_fresh or config.alertmanager.file or not paging.routing:
        paging = read_paging(config, paging)
    return replace(scorer, inputs=replace(scorer.inputs, paging=paging)), old_routing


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
    return notified(paging, routed, windows, zone_of(config.local_timezone), config.night)


def _is_from_grafana(alerts: AlertTable, scorer: Scorer) -> bool:
    """Whether these alerts are Grafana's, which sends them through its own policies."""
    known = scorer.inputs.rules.get(alerts.rule)
    if known and any(rule.grafana for rule in known.current):
        return True
    return any("grafana_folder" in labels for labels in alerts.label_sets.labels[:1])
