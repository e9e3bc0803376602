"""A store that only receives alerts knows nothing of the time before it was connected."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from tests.support.data import T0, alert, at, by_rule
from tests.support.inferring import DAY_, WEEKS, outage

CONNECTED = 14 * DAY_


def send(app, name, start, end=None, host="pi"):
    body = {"labels": {"alertname": name, "instance": f"{host}:9100"}, "startsAt": at(start)}
    body |= {"status": "resolved", "endsAt": at(end)} if end else {"status": "firing"}
    app.send("/webhooks/alertmanager", {"alerts": [body]})


@pytest.fixture
def app(make_app, monkeypatch):
    """A week of webhooks with 12 false alarms. Two alerts had begun long before the first."""
    app = make_app(scoring={"infer": "on"})
    monkeypatch.setattr(clock, "now", lambda: app.now)
    app.now = T0 + CONNECTED * MINUTE
    send(app, "Watchdog", 0)
    app.now = T0 + WEEKS * MINUTE
    send(app, "Long", CONNECTED - 3 * DAY_, CONNECTED + 60)
    for start in range(CONNECTED + DAY_, WEEKS, 770):
        send(app, "R", start, start + 5)
    app.post(outage(3000, 3060), outage(20_500, 20_560))
    return app


def test_an_older_outage_is_not_called_uncaught(app, cli):
    assert app.metric("incidents", outcome="uncaught", window="30d") == 1
    text = " ".join(cli("report", "--infer", db=app.config.db).out.split())
    assert "left out: it began before the scored history" in text
    assert "cannot tell which rule missed an incident" in text


def test_rates_are_over_the_time_that_was_heard(app, cli):
    entries = app.report()
    assert entries["R"]["false_alarms_per_week"] == pytest.approx(12)
    assert sum(entries["Long"]["time"].values()) == 10 * 86400  # it is known to have fired
    tried = cli("what-if", "--infer", rule="R", extra_for="1m", db=app.config.db, format="json")
    assert tried.json["rules"][0]["false_alarms_per_week"] == pytest.approx(12)


def test_no_miss_is_claimed_where_none_could_be_seen(app):
    send(app, "Down", 28_000, 28_060, "nas")
    app.post(
        alert(CONNECTED - 3 * DAY_, rule="Long", labels={"instance": "pi:9100"}, verdict="noise")
    )
    app.post(outage(28_000, 28_060))
    assert app.metric("average_partial", window="7d") == 1
    assert "recall ~1.00" in app.client.get("/?window=7d").text
    app.patch("i20500", rules=["Down"])
    assert app.metric("average_partial", window="7d") == 0
    assert "recall 0.50" in app.client.get("/?window=7d").text


def test_an_export_says_when_the_first_alert_was_heard(app, cli):
    cli("export", "export.jsonl", db=app.config.db)
    cli("import", "export.jsonl", db="restored.db")
    entries = by_rule(cli("report", "--infer", db="restored.db", format="json").json)
    assert entries["R"]["false_alarms_per_week"] == pytest.approx(12)
