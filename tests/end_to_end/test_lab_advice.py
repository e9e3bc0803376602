"""The goal of the product: a patch made in one world must hold in another."""

from alertscore.service import clock
from tests.support import lab, servers


def test_a_patch_removes_three_quarters_of_the_noise_and_loses_no_incident(
    tmp_path, cli, write, monkeypatch
):
    (first, truth), (second, other) = lab.copy(tmp_path, 1), lab.copy(tmp_path, 2)
    monkeypatch.setattr(clock, "now", lambda: (lab.END + 3700) * 1000)
    old = first / "rules.yml"
    new = write("new.yml", "# Mine.\n" + old.read_text())
    cli("import", first / "incidents.csv")
    with servers.prometheus(first) as server:
        advice = cli("advise", new, "--write", prometheus=server.url, format="json").json
        flags = {"prometheus": server.url, "format": "json"}
        replayed = cli("replay", new, "--infer", baseline=old, **flags).json["rules"]
        assert sum(r["events"]["fp"] or 0 for r in replayed) == advice["false_alarms"]["after"]
        for incident in (i for i in truth["incidents"] if i["telltale"]):
            found = cli("explain", incident["title"], **flags).json["series"]
            assert set(incident["telltale"]) & {each["metric"] for each in found[:3]}
    touched = {truth["rules"].get(each["rule"], {}).get("verdict") for each in advice["changes"]}
    assert touched.isdisjoint({"good", "quiet", "reminder", "duplicate", "stuck"})
    assert new.read_text().startswith("# Mine.\n")

    everything = [
        {"start": i["start"], "end": i["end"], "labels": {"host": ", ".join(i["hosts"])}}
        for i in other["incidents"]
    ]
    with servers.prometheus(second) as server:
        flags = {
            "prometheus": server.url,
            "incidents": write("all.json", everything),
            "format": "json",
        }
        result = cli(
            "replay", new, "--no-regressions", "--infer", baseline=old, max_delay="15m", **flags
        ).json
    before = sum(firing["role"] in lab.FALSE_ROLES for firing in other["firings"])
    assert sum(entry["events"]["fp"] or 0 for entry in result["rules"]) <= before / 4
    assert result["regressions"]["gained"]
