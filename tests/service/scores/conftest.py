import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from tests.support.data import T0
from tests.support.webhooks import send


@pytest.fixture
def connected(make_app, monkeypatch):
    """Makes a service that hears its first alert at some minute, and whose clock commands share."""

    def make(minute, *db):
        app = make_app(*db)
        monkeypatch.setattr(clock, "now", lambda: app.now)
        app.now = T0 + minute * MINUTE
        send(app, "Watchdog", minute)
        return app

    return make
