"""Without inference, an alert on one host does not catch an incident on another."""

import pytest

from alertscore.service import clock
from tests.support.data import alert, by_rule, cells, incident

OUTAGE = 600, 660


def on(start, rule="R", **labels):
    return alert(start, start + 5, rule, labels=labels)


def scored(app):
    return tuple(
        app.metric("confusion_events", rule="R", window="7d", cell=cell)
        for cell in ("tp", "fp", "fn")
    )


@pytest.mark.parametrize(
    ("logged", "fired", "is_caught"),
    [
        ({"host": "nas"}, {"instance": "vps:9100"}, False),
        ({"hostname": "nas"}, {"instance": "nas-backup:9100"}, False),
        ({"instance": "nas"}, {"node": "vps"}, False),
        ({"host": "nas"}, {"instance": "nas.lan:9100"}, True),
        ({"host": "pi, vps"}, {"instance": "vps:9100"}, True),
        ({"host": "all"}, {"instance": "vps:9100"}, True),
        ({}, {"instance": "vps:9100"}, True),
        ({"host": "nas"}, {}, True),
        ({"host": "nas"}, {"instance": "10.0.0.5:9100"}, True),  # this may be its address
        ({"host": "ups"}, {"host": "ups", "instance": "pi:9199"}, True),
        ({"host": "nas", "instance": "pi"}, {"instance": "pi:9199"}, True),
        ({"host": "10.0.0.5"}, {"instance": "nas:9100"}, True),
        ({"host": "10.0.0.5"}, {"instance": "10.0.0.6:9100"}, False),
        ({"host": "nas"}, {"instance": "cadvisor:8080"}, True),  # an exporter may run anywhere
        ({"host": "nas"}, {"instance": "https://blog.example.com"}, True),
        ({"host": "media"}, {"instance": "home-media:9100"}, True),
        ({"host": "nas", "node": "pve"}, {"instance": "nas:9100"}, True),
        ({"host": "nas", "node": "pve"}, {"instance": "pve:9100"}, True),
        ({"host": "nas", "node": "pve"}, {"instance": "vps:9100"}, False),
        ({"service": "nas"}, {"instance": "vps:9100"}, True),  # a service may run anywhere
    ],
)
def test_hosts_are_compared_under_any_of_their_labels(make_app, logged, fired, is_caught):
    app = make_app()
    app.post(on(100, "Other", instance="nas:9100"), on(200, "Other", node="nas"))
    app.post(on(300, "Other", instance="10.0.0.9:9100"), on(400, "Other", instance="https://nas"))
    app.post(
        *(incident(100, 110, labels={"host": h}, rules=["Other"]) for h in ("nas", "10.0.0.9"))
    )
    app.post(incident(*OUTAGE, labels=logged), on(610, **fired))
    assert scored(app) == ((1, 0, 0) if is_caught else (0, 1, 1))


def test_scores_change_once_an_alert_shows_which_label_has_the_host(make_app, cli, monkeypatch):
    app = make_app()
    monkeypatch.setattr(clock, "now", lambda: app.now)
    app.post(incident(*OUTAGE, labels={"host": "nas"}), on(610, instance="vps:9100"))
    assert scored(app) == (1, 0, 0)
    app.post(on(100, "Other", instance="nas:9100"))
    assert scored(app) == (0, 1, 1)
    assert app.metric("incidents", outcome="uncaught", window="7d") == 1

    def counted(command, *flags, **options):
        result = cli(command, *flags, db=app.config.db, format="json", **options).json
        return cells(by_rule(result)["R"])

    assert counted("report") == counted("what-if", rule="R", extra_for="1m") == (0, 1, 1)
    assert counted("report", "--no-infer") == (1, 0, 0)


def test_each_of_many_hosts_catches_only_its_own_incidents(make_app):
    app = make_app()
    hosts = [f"web{number}" for number in range(6)]
    app.post(*(incident(*OUTAGE, labels={"host": host, "site": "a"}) for host in hosts[:4]))
    app.post(incident(*OUTAGE, labels={"host": hosts[4], "site": "b"}), incident(900, 960))
    app.post(*(on(610, instance=f"{host}:9100", site="a") for host in hosts[1:]))
    app.post(on(910, instance="web5:9100"))
    assert scored(app) == (4, 2, 2)


@pytest.mark.parametrize("ignored", ["host", "instance"])
def test_an_ignored_label_is_not_compared(make_app, ignored):
    app = make_app(scoring={"ignore_labels": [ignored]})
    app.post(on(100, "Other", instance="nas:9100"), on(610, instance="vps:9100"))
    app.post(incident(*OUTAGE, labels={"host": "nas"}))
    assert scored(app) == (1, 0, 0)
