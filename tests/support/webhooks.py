"""Alerts as Alertmanager sends them, and a service that waits. Times are minutes after T0."""

from alertscore.core.times import MINUTE
from tests.support.data import T0, at


def notified(name, start, end=None, host="pi", link=""):
    body = {"labels": {"alertname": name, "instance": f"{host}:9100"}, "startsAt": at(start)}
    body |= {"status": "resolved", "endsAt": at(end)} if end else {"status": "firing"}
    return body | {"generatorURL": link}


def deliver(app, *alerts, source="alertmanager", **options):
    app.send(f"/webhooks/{source}", {"alerts": alerts}, **options)


def send(app, name, start, end=None, host="pi", link="", source="alertmanager"):
    deliver(app, notified(name, start, end, host, link), source=source)


def listen(app, start, end):
    for minute in [*range(start, end, 50), end]:
        app.now = T0 + minute * MINUTE
        app.run("upkeep")
