"""Grafana's webhook contact point."""

from alertscore.core.labels import Labels
from alertscore.service.formats.fields import FieldError
from alertscore.service.record.intake import Intake
from alertscore.service.sources.alertmanager import AlertmanagerBody, notified
from alertscore.service.sources.delivery import Delivery

_NOT_THE_RULE = ("DatasourceNoData", "DatasourceError")


def receive(delivery: Delivery) -> Intake:
    """Check a notification's signature, and read the alerts that are a rule's own."""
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
