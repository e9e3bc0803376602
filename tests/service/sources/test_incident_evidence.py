"""Searching the metrics around an incident."""

import numpy as np
import pytest

from alertscore.core.inference.near_misses import pending_reason
from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import Samples
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.versions import KnownRule, Version
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import Record
from alertscore.core.times import DAY, MINUTE
from alertscore.service.history.local import FileHistory
from alertscore.service.sources.incident_evidence import NearMissSearch
from tests.support import servers
from tests.support.data import T0, incident, rule, rule_file, samples

OUTAGE = Incident(id="i", start=T0 + 5000 * MINUTE, end=T0 + 5120 * MINUTE)


def test_an_outage_that_took_the_server_down_is_not_called_a_gap(tmp_path, make_app):
    scraped = [sample for minute, sample in enumerate(samples([1] * 700)) if not 400 < minute < 460]
    series = {'up{instance="nas"}': scraped}
    with servers.prometheus(tmp_path / "p", series, rules=rule_file(rule("up > 5"))) as server:
        app = make_app(prometheus={"url": server.url})
        app.now = T0 + 690 * MINUTE
        app.post(incident(200, 260, id="seen"), incident(400, 460, id="dark"))
        app.run("alerts-series", "scoring", "evidence")
    seen, dark = (app.send(f"/api/v1/timelines/{name}", None, "GET") for name in ("seen", "dark"))
    assert (seen["status"], dark["status"]) == ("gap", "uncaught")
    assert "none came near" in seen["summary"] and "none came near" not in dark["summary"]


@pytest.mark.parametrize(("every", "is_near_miss"), [(100, True), (34, False)])
def test_a_usual_breach_is_a_share_of_calm_time_only(every, is_near_miss):
    """Incidents fill half of the days, which must not halve the share of 3% to under 2%."""
    minutes = np.arange(4 * 1440)
    values = np.where(minutes % every == 0, 9, 1)
    values[5000:5120] = np.where(minutes[:120] % 4, 9, 1)
    record = Record([Incident(id="long", start=T0, end=T0 + 2 * DAY), OUTAGE])
    series = Samples({"__name__": "x"}, T0 + minutes * MINUTE, values.astype(float))
    slow = (Rule(name="R", expr="x > 5", hold=30 * MINUTE),)
    known = {"R": KnownRule(rule="R", loaded=True, since=T0, versions=(Version(T0, slow, ()),))}
    with FileHistory([series]) as history:
        search = NearMissSearch(history, record, Window(T0, T0 + 4 * DAY), 15 * MINUTE)
        found = search.search(known, OUTAGE.start, OUTAGE.end)
    assert any("broke off" in miss.reason for miss in found.near_misses) == is_near_miss


@pytest.mark.parametrize(
    ("held", "length", "is_miss"), [(0, 5 * MINUTE, True), (0, DAY, False), (2 * MINUTE, DAY, True)]
)
def test_one_failed_scrape_in_a_whole_day_is_no_miss(held, length, is_miss):
    down = Rule(name="R", expr="up == 0", hold=3 * MINUTE)
    assert bool(pending_reason(held, down, 1, 7 * DAY, length)) == is_miss
