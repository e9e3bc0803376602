"""Grafana's webhook contact point."""

from alertscore.service.formats.fields import FieldError
from alertscore.service.record.intake import Intake
from alertscore.service.sources.alertmanager import Notification, NotifiedAlert, notified
from alertscore.service.sources.delivery import Delivery

_NOT_THE_RULE = ("DatasourceNoData", "DatasourceError")


def receive(delivery: Delivery) -> Intake:
    header = delivery.webhook.timestamp_header
    prefix = f"{delivery.headers.get(header.lower(), '')}:" if header else ""
    delivery.check_signature(
        [delivery.headers.get("x-grafana-alerting-signature", "")], prefix.encode()
    )
    return notified(delivery, filter(_is_firing_of_rule, delivery.parse(Notification).alerts))


def _is_firing_of_rule(alert: NotifiedAlert) -> bool:
    if isinstance(alert, FieldError):
        return True
    name = alert.labels.get("alertname")
    is_test = name == "TestAlert" and alert.labels.get("instance") == "Grafana"
    return not is_test and name not in _NOT_THE_RULE
