"""Grafana's webhook contact point."""

from alertscore.core.labels import Labels
from alertscore.service.formats.fields import FieldError
from alertscore.service.record.intake import Intake
from alertscore.service.sources.alertmanager import Notification, notified
from alertscore.service.sources.delivery import Delivery

_NOT_THE_RULE = ("DatasourceNoData", "DatasourceError")


def receive(delivery: Delivery) -> Intake:
    header = delivery.webhook.timestamp_header
    prefix = f"{delivery.headers.get(header.lower(), '')}:" if header else ""
    delivery.check_signature(
        [delivery.headers.get("x-grafana-alerting-signature", "")], prefix.encode()
    )
    return notified(
        delivery,
        (
            a
            for a in delivery.parse(Notification).alerts
            if isinstance(a, FieldError) or is_firing_of_rule(a.labels)
        ),
    )


def is_firing_of_rule(labels: Labels) -> bool:
    name = labels.get("alertname")
    is_test = name == "TestAlert" and labels.get("instance") == "Grafana"
    return not is_test and name not in _NOT_THE_RULE
