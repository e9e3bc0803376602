"""Searching the metrics around an incident."""

from alertscore.core.times import MINUTE
from tests.support import servers
from tests.support.data import T0, incident, rule, rule_file, samples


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
