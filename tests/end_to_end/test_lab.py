"""A whole rule set with known truth, through a real Prometheus and with no configuration."""

import random
from datetime import datetime

import pytest

from alertscore.service import clock
from tests.support import lab, servers
from tests.support.data import by_rule, cells

END = lab.END


@pytest.mark.parametrize("seed", [1, 2])
def test_the_verdicts_on_a_generated_homelab(tmp_path, cli, write, monkeypatch, seed):
    folder, truth = lab.copy(tmp_path, seed)
    monkeypatch.setattr(clock, "now", lambda: (END + 3700) * 1000)

    def report(**flags):
        return cli("report", alerts=True, format="json", **flags).json

    def is_real(suggestion):
        start = datetime.fromisoformat(suggestion["start"]).timestamp()
        end = datetime.fromisoformat(suggestion["end"]).timestamp()
        return [i for i in truth["incidents"] if i["start"] <= end and start <= i["end"] + 1200]

    with servers.prometheus(folder, rules=(folder / "rules.yml").read_text()) as server:
        cli("import", folder / "incidents.csv", db="log-alone.db")
        assert "nothing caught" not in cli("incident", "list", db="log-alone.db").out
        cli("poll", prometheus=server.url)
        for name in ("empty.db", "shuffled.db"):
            cli("backup", name)
        cli("import", folder / "incidents.csv")
        polls = [cli("poll", prometheus=server.url, format="json").json for _ in range(2)]
        assert [each["read"]["evidence"] for each in polls] == [11, 0]
        slower = write(
            "new.yml",
            (folder / "rules.yml").read_text().replace("> 85\n    for: 5m", "> 85\n    for: 30m"),
        )
        flags = {"prometheus": server.url, "format": "json", "baseline": "loaded", "end": END}
        replayed = by_rule(cli("replay", slower, "--rule=HighCpu", "--rule=SiteSlow", **flags).json)
        # The old rule may also have met another outage on its own host, which is then a miss.
        met = {
            incident["id"]
            for incident in replayed["HighCpu"]["baseline"]["incidents"]
            if incident["outcome"] == "caught"
        }
        assert cells(replayed["HighCpu"]) == (1, 0, len(met) - 1)
        assert cells(replayed["SiteSlow"]) == (0, 0, 2)

    agreement = lab.compare(found := report(), truth)
    assert len(found["rules"]) == 34 and not agreement.wrong_findings
    assert len(agreement.wrong_side) <= 0.02 * agreement.firings and agreement.questions <= 15
    suggestions = cli("incident", "suggest", format="json").json["suggestions"]
    suggested = {i["id"] for each in suggestions for i in is_real(each)}
    assert len(suggestions) <= 5
    assert suggested >= {i["id"] for i in truth["incidents"] if not i["recorded"]}

    # With no log, answering truthfully settles nine in ten.
    answers = 0
    while (
        asked := cli("incident", "suggest", db="empty.db", format="json").json
    ) and answers <= 25:
        if asked["suggestions"]:
            first = asked["suggestions"][0]
            cli("confirm" if is_real(first) else "reject", first["id"], db="empty.db")
        elif asked["rules"]:
            name = asked["rules"][0]["rule"]
            is_noise = truth["rules"][name]["verdict"] in ("noisy", "routine", "stuck")
            cli(
                "confirm" if is_noise else "reject",
                rule=name,
                finding=asked["rules"][0]["finding"],
                db="empty.db",
            )
        else:
            break
        answers += 1
    settled = lab.compare(report(db="empty.db"), truth)
    assert answers <= 25 and len(settled.wrong_side) + settled.questions <= 0.1 * settled.firings

    # Incidents at random times leave almost no links.
    chance, length = random.Random(seed), truth["end"] - truth["start"] - 30_000
    moved = [
        {
            "start": (start := truth["start"] + chance.randrange(length)),
            "end": start + i["end"] - i["start"],
        }
        | {"labels": {"host": i["hosts"][0]}}
        for i in truth["incidents"]
    ]
    cli("import", write("moved.json", moved), db="shuffled.db")
    assert report(db="shuffled.db")["overall"]["coverage"]["matched"] <= 2
