"""In a large store scores lag behind new alerts, but a page never mixes old and new."""

import pytest
from msgspec.structs import replace

from alertscore.core.record.events import Event
from alertscore.core.times import HOUR, MINUTE
from alertscore.service.config import Config
from alertscore.service.review import waiting_alerts
from alertscore.service.scores import scoreboard, scorecards
from alertscore.service.store import event_rows
from alertscore.service.store.database import Database

NOW = 1_790_000_000_000


def alert(hours_ago):
    name, start = f"{hours_ago:016d}", NOW - hours_ago * HOUR
    span = {"start": start, "end": start + MINUTE}
    return Event(id=name, key=name, type="alert", rule="Load", labels={"host": name}, **span)


def save(db, *events):
    with db.write() as tx:
        event_rows.save(tx, events)


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr(scorecards, "_LARGE", 0)
    monkeypatch.setattr(scoreboard, "_SIDE_EFFECTS", 0)
    with Database.open(str(tmp_path / "large.db")) as db:
        save(db, alert(40), alert(30), alert(20))
        board = scoreboard.Scoreboard(db, Config(), lambda: NOW)
        board.refresh()
        yield db, board


def test_each_row_of_the_review_labels_the_alert_that_it_shows(large):
    db, board = large
    save(db, alert(35))
    card = board.refresh()
    assert card.rules["Load"].is_outdated
    rows = {"Load": waiting_alerts.waiting(card.rules["Load"], "unlabelled")}
    shown = waiting_alerts.review(Config(), card, rows, slice(0, 10))
    assert [[flaps.first.labels["host"]] for flaps in shown] == [flaps.ids for flaps in shown]
    assert len(shown) == 3


def test_a_deleted_alert_leaves_the_pages_at_once(large):
    db, board = large
    save(db, replace(alert(30), deleted=True), alert(10))
    assert alert(30).start not in board.for_page().rules["Load"].alerts.start
