"""Every source, by the name that its events and metrics carry."""

from collections.abc import Callable, Iterator

from msgspec import Struct
from pydantic import BaseModel

from alertscore.core.record.sightings import ALERTS_SERIES, DIRECT
from alertscore.core.times import Millis
from alertscore.service.config import Config, Server
from alertscore.service.record.intake import Intake
from alertscore.service.sources import (
    alertmanager,
    alerts_series,
    evidence_poll,
    grafana,
    grafana_annotations,
    monitor,
    pagerduty,
    prometheus,
    routing,
    routing_poll,
    signals,
    uptime_kuma,
)
from alertscore.service.sources.delivery import Delivery, ImplausibleError
from alertscore.service.store.database import Database
from alertscore.service.store.mishaps import Mishap
from alertscore.service.store.sightings import expire


class Receiver(Struct, frozen=True):
    """A source that sends to a route of ours."""

    path: str
    summary: str
    body: type[BaseModel]
    read: Callable[[Delivery], Intake]

    def receive(self, delivery: Delivery) -> Intake:
        """Read one request. One with an implausible time is set aside, not refused."""
        try:
            return self.read(delivery)
        except ImplausibleError as error:
            return Intake(mishaps=[Mishap("set_aside", str(error))])


class Poller(Struct, frozen=True):
    """A source that we ask. `server` gives the settings of what it asks, or None if it is off."""

    server: Callable[[Config], Server | None]
    poll: Callable[[Database, Config, Millis], Iterator[int]]


RECEIVERS = {
    "alertmanager": Receiver(
        "/webhooks/alertmanager",
        "Alerts from Alertmanager",
        alertmanager.AlertmanagerBody,
        alertmanager.receive,
    ),
    DIRECT: Receiver(
        "/api/v2/alerts", "Alerts straight from Prometheus", prometheus.Posted, prometheus.receive
    ),
    "grafana": Receiver(
        "/webhooks/grafana", "Alerts from Grafana", alertmanager.AlertmanagerBody, grafana.receive
    ),
    "uptime-kuma": Receiver(
        "/webhooks/uptime-kuma",
        "Incidents from Uptime Kuma",
        uptime_kuma.KumaBody,
        uptime_kuma.receive,
    ),
    "pagerduty": Receiver(
        "/webhooks/pagerduty",
        "Incidents from PagerDuty",
        pagerduty.PagerDutyBody,
        pagerduty.receive,
    ),
    "monitor": Receiver(
        "/webhooks/monitor", "Incidents from any monitor", monitor.MonitorBody, monitor.receive
    ),
}

POLLERS = {
    ALERTS_SERIES: Poller(lambda config: config.prometheus, alerts_series.poll),
    signals.SOURCE: Poller(
        lambda config: config.prometheus if config.signals else None, signals.poll
    ),
    grafana_annotations.SOURCE: Poller(lambda config: config.grafana, grafana_annotations.poll),
    grafana.SOURCE: Poller(lambda config: config.grafana, grafana.poll),
    routing_poll.SOURCE: Poller(
        lambda config: config.alertmanager if routing.is_configured(config) else config.prometheus,
        routing_poll.poll,
    ),
    # Last, so that one `poll` finds the rules and incidents that the others have just read.
    evidence_poll.SOURCE: Poller(
        lambda config: None if config.scoring.infer == "off" else config.prometheus,
        evidence_poll.poll,
    ),
}


def configured(config: Config) -> dict[str, tuple[Poller, Server]]:
    """The pollers that the config turns on, each with its server."""
    servers = {name: poller.server(config) for name, poller in POLLERS.items()}
    return {
        name: (POLLERS[name], server)
        for name, server in servers.items()
        if server and (server.url or getattr(server, "file", None))
    }


def poll_once(db: Database, config: Config, now: Millis) -> dict[str, int]:
    """Run every configured poller to its end, and return how many reports each gave."""
    read = {
        name: sum(poller.poll(db, config, now)) for name, (poller, _) in configured(config).items()
    }
    expire(db, now)
    return read
