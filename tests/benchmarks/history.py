"""Replay and tuning on 100 series of 30 days at 1m, beside vmalert's replay."""

import json
from contextlib import contextmanager
from statistics import median

import numpy as np

from tests.benchmarks.measure import COMPARED_RELEASE, earlier_release, run, seconds, show
from tests.support import servers
from tests.support.data import at, incident, rule, rule_file, samples

MINUTES = 30 * 1440
HOLDS = ["0s", "2m", "5m", "10m", "15m"]
THRESHOLDS = range(70, 100, 3)


def load(folder):
    """Busy hosts that wander over 70 now and then; one incident in six stays too low to catch."""
    random, series, incidents = np.random.default_rng(0), {}, []
    for host in range(100):
        values = 45 + 10 * np.convolve(random.normal(size=MINUTES), np.ones(30) / 30**0.5, "same")
        if host < 60:
            first = 300 + host * 710
            values[first : first + 45] = random.uniform(90, 100, 45) if host % 6 else 65
            incidents.append(incident(first, first + 45, labels={"instance": f"h{host}"}))
        series[f'cpu{{instance="h{host}"}}'] = samples(values.round(2).tolist())
    (folder / "incidents.json").write_text(json.dumps(incidents))
    (folder / "one.yml").write_text(rule_file(rule("cpu > 80", hold="5m"), interval="1m"))
    return series


@contextmanager
def commands(folder):
    with (
        servers.prometheus(folder / "p", load(folder)) as source,
        servers.victoria_metrics(folder / "vm") as sink,
    ):

        def ours(command, *flags, minutes=MINUTES):
            given = (
                f"one.yml --prometheus={source.url} --incidents=incidents.json "
                f"--start={at(0)} --end={at(minutes - 1)}"
            )
            return [*servers.ALERTSCORE, command, *given.split(), *flags]

        def vmalert(file):
            flags = (
                f"-rule={file} -datasource.url={source.url} -remoteWrite.url={sink.url} "
                f"-replay.timeFrom={at(0)} -replay.timeTo={at(MINUTES - 1)} "
                "-datasource.queryStep=1m "
                "-replay.rulesDelay=0 -replay.maxDatapointsPerQuery=10800 "
                "-remoteWrite.maxQueueSize=5000000 -remoteWrite.maxBatchSize=10000"
            )
            return [servers.program("vmalert"), *flags.split()]

        yield ours, vmalert


def replay(folder):
    with commands(folder) as (ours, vmalert):
        # Each turn has its own ratio, since a shared machine's speed drifts within seconds.
        turns = [
            (run(vmalert("one.yml"), folder)[0], *run(ours("replay"), folder)) for _ in range(21)
        ]
        peer, own, memory = map(median, zip(*turns, strict=True))
        show("vmalert, one rule", peer, "s")
        show("replay, one rule", own, "s")
        ratio = median(of_ours / of_peer for of_peer, of_ours, _ in turns)
        show("  of vmalert's time", ratio, "x", at_most=1.5)
        show("  peak memory", memory, "MB")
        brief = ours("replay", minutes=2)
        show("replay of two samples, which is all start-up", seconds(brief, folder, 11), "s")
        if earlier := earlier_release(folder):
            before = [*earlier, *brief[len(servers.ALERTSCORE) :]]
            shares = [run(brief, folder)[0] / run(before, folder)[0] for _ in range(21)]
            show(f"  of {COMPARED_RELEASE}'s time", median(shares), "x", at_most=0.6)
        (folder / "one.yml").write_text(rule_file(rule("cpu > 0")))
        for days in (3, 30):
            elapsed, memory = run(ours("replay", minutes=days * 1440), folder)
            show(f"replay of a rule that returns every sample, {days} days", elapsed, "s")
            show("  peak memory", memory, "MB")


def tune(folder):
    with commands(folder) as (ours, vmalert):
        rules = [rule(f"cpu > {n}", f"R{n}_{hold}", hold) for n in THRESHOLDS for hold in HOLDS]
        (folder / "fifty.yml").write_text(rule_file(*rules, interval="1m"))
        fine = [round(70 + 0.6 * n, 1) for n in range(50)], [f"{n}m" for n in range(20)]
        fifty, thousand = (
            ours("tune", f"--thresholds={','.join(map(str, values))}", f"--for={','.join(holds)}")
            for values, holds in ((THRESHOLDS, HOLDS), fine)
        )
        # In turns, since a shared machine's speed drifts within a minute.
        turns = [
            (run(vmalert("fifty.yml"), folder)[0], seconds(fifty, folder), run(thousand, folder)[0])
            for _ in range(5)
        ]
        peer, few, many = map(median, zip(*turns, strict=True))
        show("tune, 50 candidates and 4 folds", few, "s")
        show("tune, 1,000 candidates", many, "s")
        show("  of the time for 50", many / few, "x", at_most=3)
        show("vmalert, the 50 as rules", peer, "s")
        show("  of tune's time", peer / few, "x", at_least=20)
