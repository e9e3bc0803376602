"""A store that only receives alerts knows nothing of the time before it was connected."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from tests.support.data import T0, at
from tests.support.inferring import DAY_, WEEKS, outage

CONNECTED = 14 * DAY_


@pytest.fixture
def app(make_app, monkeypatch):
    """A week of webhooks, with two false alarms a day and a heartbeat that began long before."""
    app = make_app()
    app.now = T0 + WEEKS * MINUTE
    monkeypatch.setattr(clock, "now", lambda: app.now)
    labels = {"alertname": "R", "instance": "pi:9100"}
    alerts = [
        {"labels": labels, "status": "resolved", "startsAt": at(start), "endsAt": at(start + 5)}
        for start in range(CONNECTED, WEEKS, 770)
    ]
    heartbeat = {"labels": {"alertname": "Watchdog"}, "status": "firing", "startsAt": at(0)}
    app.send("/webhooks/alertmanager", {"alerts": [heartbeat, *alerts]})
    app.post(outage(3000, 3060), outage(25_000, 25_060))
    return app


def test_an_older_outage_is_not_called_uncaught(app, cli):
    assert app.metric("incidents", outcome="uncaught", window="30d") == 1
    text = " ".join(cli("report", db=app.config.db).out.split())
    assert "left out: it began before the scored history" in text
    assert "cannot tell which rule missed an incident" in text


def test_rates_are_over_the_time_that_was_heard(app, cli):
    assert app.report()["R"]["false_alarms_per_week"] == pytest.approx(14)
    tried = cli("what-if", rule="R", extra_for="1m", db=app.config.db, format="json").json
    assert tried["rules"][0]["false_alarms_per_week"] == pytest.approx(14)


def test_no_miss_is_claimed_where_none_could_be_seen(app):
    labels = {"alertname": "Down", "instance": "nas:9100"}
    caught = {"labels": labels, "status": "resolved", "startsAt": at(28_000), "endsAt": at(28_060)}
    app.send("/webhooks/alertmanager", {"alerts": [caught]})
    app.post(outage(28_000, 28_060))
    assert app.metric("average_partial", window="7d") == 1
    assert "recall ~1.00" in app.client.get("/?window=7d").text
    app.patch("i25000", rules=["Down"])
    assert app.metric("average_partial", window="7d") == 0
    assert "recall 0.50" in app.client.get("/?window=7d").text
