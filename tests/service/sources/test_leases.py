"""The quick way to store a renewed lease gives what the general way gives."""

import json
from unittest.mock import patch

import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from alertscore.core.record.sightings import DIRECT
from alertscore.core.times import MINUTE
from alertscore.service.config import Config
from alertscore.service.record.intake import store
from alertscore.service.sources import prometheus
from alertscore.service.sources.delivery import Delivery
from alertscore.service.sources.registry import RECEIVERS
from alertscore.service.store import schema, sightings
from alertscore.service.store.database import Database
from tests.support.data import T0, at

REPORTS = st.tuples(
    st.integers(0, 6),  # minutes since the one before
    st.sampled_from([DIRECT, DIRECT, DIRECT, "alertmanager"]),
    st.sampled_from("ab"),  # the replica
    st.sampled_from([0, 0, 2, 9]),  # its start
    st.sampled_from([4, 4, 4, 0.5, 0]),  # its lease; 0 resolves it
)


def body_of(source, replica, start, now, lease):
    labels = {"alertname": "R", "replica": replica}
    alert = {"labels": labels, "startsAt": at(start), "endsAt": at(max(start, now + lease))}
    if source == DIRECT:
        return json.dumps([alert]).encode()
    return json.dumps({"alerts": [alert | {"status": "firing" if lease else "resolved"}]}).encode()


def stored_after(reports, path):
    config, now = Config(), 0
    with Database.open(str(path)) as db:
        for wait, source, replica, start, lease in reports:
            now += wait
            time = T0 + now * MINUTE
            delivery = Delivery(source, body_of(source, replica, start, now, lease), config, time)
            store(db, config, [(source, RECEIVERS[source].receive(delivery))], time)
            if wait % 2:
                sightings.expire(db, time)
        with db.read() as connection:
            return [
                set(connection.execute(sa.select(*(c for c in table.c if c.name != for_searches))))
                for table, for_searches in (
                    (schema.events, "revision"),
                    (schema.sightings, "until"),
                )
            ]


@given(reports=st.lists(REPORTS, max_size=12))
def test_both_ways_store_the_same(tmp_path_factory, reports):
    folder = tmp_path_factory.mktemp("leases")
    quick = stored_after(reports, folder / "quick.db")
    with (
        patch.object(sightings, "_store_renewals", lambda _, reports: reports),
        patch.object(prometheus, "_read_quickly", side_effect=ValueError),
    ):
        assert stored_after(reports, folder / "general.db") == quick


def test_a_renewal_takes_the_quick_way(app):
    app.now = T0
    app.client.post("/api/v2/alerts", content=body_of(DIRECT, "a", 0, 0, 4))
    with patch.object(sightings, "_Work", side_effect=AssertionError):
        assert app.client.post("/api/v2/alerts", content=body_of(DIRECT, "a", 0, 1, 4)).is_success
    app.now = T0 + 10 * MINUTE
    app.run("upkeep")
    assert app.events()[0]["end"] == at(5)


def test_reports_of_one_alert_in_one_batch_are_applied_in_their_order(tmp_path):
    def intake(now, lease):
        delivery = Delivery(
            DIRECT, body_of(DIRECT, "a", 0, now, lease), Config(), T0 + now * MINUTE
        )
        return DIRECT, RECEIVERS[DIRECT].receive(delivery)

    def stored(name, *batches):
        with Database.open(str(tmp_path / name)) as db:
            for batch in batches:
                store(db, Config(), batch, T0)
            with db.read() as connection:
                return connection.execute(sa.select(schema.events.c.end)).all()

    first, resolve, renewal = intake(0, 4), intake(3, 0.03), intake(3, 4)
    assert stored("one.db", [first], [resolve, renewal]) == stored(
        "two.db", [first], [resolve], [renewal]
    )
