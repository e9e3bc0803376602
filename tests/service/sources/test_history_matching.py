from alertscore.core.record.events import Event
from alertscore.core.times import DAY, MINUTE
from alertscore.service.formats.events.kuma_history import HISTORY
from alertscore.service.record.monitor_outages import matched_to_stored
from alertscore.service.store import event_rows
from alertscore.service.store.database import Database


def test_an_open_outage_in_an_old_history_is_not_taken_for_a_later_one(tmp_path):
    sent = Event(id="sent", key="site", type="incident", source="uptime-kuma", start=40 * DAY)

    def id_of(start):
        listed = Event(id="listed", key="site", type="incident", source=HISTORY, start=start)
        [(event, _)] = matched_to_stored(tx, [(listed, set())])
        return event.id

    with Database.open(str(tmp_path / "store.db")) as db, db.write() as tx:
        event_rows.save(tx, [sent])
        assert id_of(sent.start - MINUTE) == "sent"
        assert id_of(DAY) == "listed"
