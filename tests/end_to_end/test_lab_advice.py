"""The goal of the product: a patch made in one world must hold in another."""

import re

from alertscore.service import clock
from tests.support import lab, servers


def test_a_patch_removes_three_quarters_of_the_noise_and_loses_no_incident(
    tmp_path, cli, write, monkeypatch
):
    (first, truth), (second, other) = lab.copy(tmp_path, 1), lab.copy(tmp_path, 2)
    monkeypatch.setattr(clock, "now", lambda: (lab.END + 3700) * 1000)
    old = first / "rules.yml"
    new = write("new.yml", "# Mine.\n" + old.read_text())
    unaided = write("unaided.yml", old.read_text())
    with servers.prometheus(first) as server:
        cli("advise", unaided, "--write", prometheus=server.url)
        cli("import", first / "incidents.csv")
        cli("backup", "log-alone.db")
        advice = cli("advise", new, "--write", prometheus=server.url, format="json").json
        flags = {"prometheus": server.url, "format": "json"}
        cli("replay", new, "--no-regressions", baseline=old, db="log-alone.db", **flags)
        again = cli("advise", new, **flags).json
        assert len(cli("snapshot", "list", format="json").json["snapshots"]) >= 10
        replayed = cli("replay", new, "--infer", baseline=old, **flags).json["rules"]
        assert sum(r["events"]["fp"] or 0 for r in replayed) == advice["false_alarms"]["after"]
        for incident in (i for i in truth["incidents"] if i["telltale"]):
            found = cli("explain", incident["title"], **flags).json["series"]
            assert set(incident["telltale"]) & {each["metric"] for each in found[:3]}
    noticed = re.search(r"your rules notice (\d+) today", " ".join(advice["evidence"]))[1]
    assert f"still notice the {noticed} simulated failures" in advice["headline"]
    offers = {each["rule"]: each["offer"] for each in advice["changes"]}
    assert "possible outage" not in offers["HighCpu"]  # the outage that it delays is on record
    touched = {truth["rules"].get(each["rule"], {}).get("verdict") for each in advice["changes"]}
    assert touched.isdisjoint({"good", "quiet", "reminder", "duplicate", "stuck"})
    assert new.read_text().startswith("# Mine.\n")

    assert not again["changes"]

    with servers.prometheus(second) as server:
        with_log, without = (fired(cli, rules, server) for rules in (new, unaided))
    false = [firing for firing in other["firings"] if firing["role"] in lab.FALSE_ROLES]
    assert sum(lab.still_fires(firing, with_log) for firing in false) <= len(false) / 4
    assert len(without) <= len(other["firings"]) / 2
    for firing in (f for f in other["firings"] if f["role"] in ("detection", "early_warning")):
        assert lab.still_fires(firing, with_log, within=600), firing
        assert lab.still_fires(firing, without, within=600), firing


def fired(cli, rules, server):
    return lab.alerts_in(
        cli("replay", rules, "--no-infer", prometheus=server.url, format="json").json
    )
