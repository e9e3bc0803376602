"""The gate's verdict on what drills noticed before and after a change."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from tests.support.data import T0, rule_file
from tests.support.two_hosts import DOWN, LENGTH, SITE_DOWN, routes


@pytest.mark.parametrize("where", ["live", "folder"])
def test_the_gate_works_from_the_first_day(cli, write, server, where):
    flags = {"prometheus": server.url}
    if where == "folder":
        cli("snapshot", "take", **flags)
        cli("snapshot", "export", "kept", only=write("old.yml", rule_file(DOWN, SITE_DOWN)))
        flags = {"snapshots": "kept"}

    def gate(*rules, status=0, **more):
        files = write("new.yml", rule_file(*rules)), write("old.yml", rule_file(DOWN, SITE_DOWN))
        return cli(
            "replay",
            files[0],
            "--no-regressions",
            baseline=files[1],
            status=status,
            **flags,
            **more,
        ).out

    assert "10 of the 10 that were noticed before are no worse" in gate(
        DOWN | {"for": "4m"}, SITE_DOWN
    )
    assert "a probed service fails" in gate(DOWN, status=1)
    assert "noticed 2h58m later" in gate(DOWN | {"for": "3h"}, SITE_DOWN, status=1)
    assert "lower severity" in gate(DOWN | {"labels": {"severity": "none"}}, SITE_DOWN, status=1)
    assert "Accepted" in gate(DOWN, accept="SiteDown")
    by_day = SITE_DOWN | {"expr": "probe_success == 0 and on() hour() >= 6"}
    assert "between 00:00 and 06:00" in gate(DOWN, by_day, status=1)
    am = write("am.yml", routes({"receiver": "no", "match": {"to": "x"}}))
    assert "untold" in gate(DOWN, SITE_DOWN | {"labels": {"to": "x"}}, alertmanager=am, status=1)
    if where == "live":
        hourly = DOWN | {"expr": f"{DOWN['expr']} or up and on() minute() < 5"}
        assert "would fire more often" in gate(hourly, SITE_DOWN, status=1)


def test_a_snapshot_that_ends_without_scrapes_is_still_drilled(cli, write, server, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: T0 + (LENGTH + 19) * MINUTE)
    cli("snapshot", "take", prometheus=server.url, start="8h ago")
    cli("snapshot", "export", "kept")
    old, new = write("old.yml", rule_file(DOWN, SITE_DOWN)), write("new.yml", rule_file(DOWN))
    said = cli("replay", new, "--no-regressions", baseline=old, snapshots="kept", status=1).out
    assert "a probed service fails" in said
