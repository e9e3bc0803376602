"""Alerts as Alertmanager sends them. Times are minutes after T0."""

from tests.support.data import at


def send(app, name, start, end=None, host="pi", link=""):
    body = {"labels": {"alertname": name, "instance": f"{host}:9100"}, "startsAt": at(start)}
    body |= {"status": "resolved", "endsAt": at(end)} if end else {"status": "firing"}
    app.send("/webhooks/alertmanager", {"alerts": [body | {"generatorURL": link}]})
