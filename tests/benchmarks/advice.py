"""Advice on the generated homelab: its cost, and how often chance fools it."""

import json
import random

from tests.benchmarks.measure import run, show
from tests.support import lab, servers
from tests.support.data import incident, samples


def advise(folder):
    world, _ = lab.generate(folder / "lab", 1)
    with servers.prometheus(world) as server:
        given = [
            world / "rules.yml",
            f"--prometheus={server.url}",
            f"--end={lab.END}",
            "--format=json",
        ]
        command = [*servers.ALERTSCORE, "advise", *given]
        elapsed, memory = run([*command, f"--incidents={world / 'incidents.csv'}"], folder)
        show("advise, 35 rules on 21 days", elapsed, "s", at_most=60)
        show("  peak memory", memory, "MB", at_most=400)


def explain(folder):
    """500 metrics of 200 hosts, every five minutes for eight hours."""
    calm, odd = (samples([5] * 300 + [value] * 45 + [5] * 135)[::5] for value in (5, 50))
    series = {
        f'metric_{metric}{{instance="h{host}:9100"}}': odd if (metric, host) == (444, 7) else calm
        for metric in range(500)
        for host in range(200)
    }
    series["up"] = calm
    (folder / "log.json").write_text(
        json.dumps([incident(300, 345, title="Generated", labels={"host": "h7"})])
    )
    with servers.prometheus(folder / "p", series) as server:
        given = ["Generated", f"--prometheus={server.url}", "--incidents=log.json", "--format=json"]
        elapsed, memory = run([*servers.ALERTSCORE, "explain", *given], folder)
    assert json.loads((folder / "out").read_text())["series"][0]["metric"] == "metric_444"
    show("explain, on a server with 100,000 series", elapsed, "s")
    show("  peak memory", memory, "MB")


def chance(folder):
    world, truth = lab.generate(folder / "lab", 1)
    claims, length = 0, truth["end"] - truth["start"] - 30_000
    with servers.prometheus(world) as server:
        given = [
            world / "rules.yml",
            f"--prometheus={server.url}",
            f"--end={lab.END}",
            "--format=json",
        ]
        for draw in map(random.Random, range(100, 200)):
            moved = [
                {
                    "start": (start := truth["start"] + draw.randrange(length)),
                    "end": start + i["end"] - i["start"],
                }
                | {"labels": {"host": i["hosts"][0]}}
                for i in truth["incidents"]
            ]
            (folder / "moved.json").write_text(json.dumps(moved))
            run([*servers.ALERTSCORE, "advise", *given, "--incidents=moved.json"], folder)
            claims += "more caught" in json.loads((folder / "out").read_text())["headline"]
    show("of 100 logs at random times, those said to catch more", claims, at_most=5)
