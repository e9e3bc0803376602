"""Outages outlive the server that saw them."""

import shutil
import subprocess
from pathlib import Path

from alertscore.service import clock
from tests.support import lab, servers
from tests.support.data import by_rule, rule, rule_file


def test_every_incident_replays_once_the_server_is_gone(tmp_path, cli, write, monkeypatch):
    folder, truth = lab.copy(tmp_path, 1)
    monkeypatch.setattr(clock, "now", lambda: (lab.END + 3700) * 1000)
    text = (folder / "rules.yml").read_text()
    cli("import", folder / "incidents.csv")
    with servers.prometheus(folder, rules=text) as server:
        taken = cli("snapshot", "take", prometheus=server.url, format="json").json
        assert cli("snapshot", "take", prometheus=server.url, format="json").json["snapshots"] == []
        live = by_rule(cli("replay", prometheus=server.url, end=lab.END, format="json").json)
    shutil.rmtree(folder / "data")
    assert len(taken["snapshots"]) == len(truth["incidents"])  # the forgotten ones too

    def belonging(entry):
        roles = ("detection", "early_warning", "blast_radius")
        return [
            (a["incident"], a["start"], a["labels"]) for a in entry["alerts"] if a["role"] in roles
        ]

    kept = by_rule(cli("replay", format="json").json)
    assert {name: belonging(entry) for name, entry in kept.items()} == {
        name: belonging(entry) for name, entry in live.items()
    }
    assert all(entry["events"]["precision"] is None for entry in kept.values())

    rules = write("rules.yml", text)
    exported = cli("snapshot", "export", "kept", promtool=rules, format="json").json
    Path("alertscore.db").unlink()
    cable = write("cable.yml", rule_file(rule("node_network_speed_bytes < 1e8", "SlowLink", "5m")))
    (found,) = cli("replay", cable, snapshots="kept", format="json").json["rules"]
    assert [i["title"] for i in found["incidents"] if i["outcome"] == "caught"] == [
        "File copies crawling, turned out to be a bad cable"
    ]

    def promtool():
        return subprocess.run(
            ["promtool", "test", "rules", *exported["tests"]], capture_output=True
        )

    assert len(exported["tests"]) == 8 and promtool().returncode == 0
    write("rules.yml", text.replace("celsius > 85", "celsius > 185"))
    assert promtool().returncode == 1
