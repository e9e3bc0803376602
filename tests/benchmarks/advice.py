"""Advice on the generated homelab: its cost, and how often chance fools it."""

import json
import random

from tests.benchmarks.measure import run, show
from tests.support import lab, servers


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
        for draw in map(random.Random, range(100)):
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
