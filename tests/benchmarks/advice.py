"""Advice on the generated homelab: its cost, and how often chance fools it."""

import json
import random
import shutil
from statistics import mean, median

import yaml

from alertscore.core.times import DAY
from alertscore.service.formats.rules.rule_files import rules_in
from tests.benchmarks.drills import CHART
from tests.benchmarks.measure import COMPARED_RELEASE, cpu_seconds, earlier_release, run, show
from tests.support import cluster, lab, servers
from tests.support.data import at, incident, rule, rule_file, samples


def advise(folder):
    world, _ = lab.generate(folder / "lab", 1)
    with servers.prometheus(world) as server:
        given = [
            world / "rules.yml",
            f"--prometheus={server.url}",
            f"--end={lab.END}",
            "--format=json",
        ]
        given.append(f"--incidents={world / 'incidents.csv'}")
        earlier, ours, theirs = earlier_release(folder), [], []
        # In turns, since the machine's speed drifts, and each time with an empty cache.
        for turn in range(5):
            cache = f"XDG_CACHE_HOME={folder / f'cache{turn}'}"
            command = ["env", cache, *servers.ALERTSCORE, "advise", *given]
            ours.append(run(command, folder))
            if earlier:
                shutil.rmtree(folder / "earlier/cache", ignore_errors=True)
                theirs.append(run([*earlier, "advise", *given], folder)[0])
        times, peaks = zip(*ours, strict=True)
        show("advise, 35 rules on 21 days", median(times), "s")
        if earlier:
            ratio = median(times) / median(theirs)
            show(f"  of the time of {COMPARED_RELEASE}", ratio, "x", at_most=0.5)
        show("  peak memory", max(peaks), "MB", at_most=400)
        show("  the same again", run(command, folder)[0], "s")


def noise(folder):
    """A patch made with no log in one world, judged in that one and in another."""
    worlds = [lab.generate(folder / f"lab{seed}", seed) for seed in (7, 2)]
    patched = shutil.copy(worlds[0][0] / "rules.yml", folder / "patched.yml")
    for (world, truth), which in zip(worlds, ("its own world", "another world"), strict=True):
        with servers.prometheus(world) as server:
            given = [patched, f"--prometheus={server.url}", f"--end={lab.END}", "--format=json"]
            if which == "its own world":
                run([*servers.ALERTSCORE, "advise", *given, "--write"], folder)
            run([*servers.ALERTSCORE, "replay", *given, "--no-infer"], folder)
        alerts = lab.alerts_in(json.loads((folder / "out").read_text()))
        false, real = (
            [lab.still_fires(each, alerts) for each in truth["firings"] if each["role"] in roles]
            for roles in (lab.FALSE_ROLES, ("detection", "early_warning"))
        )
        show(f"false firings removed in {which}", 100 * (1 - mean(false)), "%", at_least=75)
        show("  firings for outages that were lost", real.count(False), at_most=0)


def short_lived_pods(folder):
    """A CronJob's pods of ten minutes each, over 30 days. All of them pass the rule's limit."""
    (folder / "pods.yml").write_text(rule_file(rule("cpu > 80", hold="2m"), interval="1m"))
    for count in (2000, 4000):
        series = lab.cron_pods(count, 30 * 1440)
        with servers.prometheus(folder / str(count), series) as server:
            given = [f"--prometheus={server.url}", f"--end={at(30 * 1440)}", "--format=json"]
            elapsed, memory = run([*servers.ALERTSCORE, "advise", "pods.yml", *given], folder)
        firings = json.loads((folder / "out").read_text())["firings"]
        show(f"advise, {count:,} pods", elapsed, "s")
        show("  peak memory", memory, "MB", at_most=400)
        show("  firings removed", firings["before"] - firings["after"], at_least=count // 2)


def on_a_cluster(folder):
    """The chart's rules on 3 nodes and 90 pods: 15 days at 30s, generated in 10 minutes."""
    if not CHART.exists():
        print(f"  skipped: there is no {CHART}")
        return
    text, end = (CHART / "rules.yaml").read_text(), lab.END * 1000
    flags = ["--web.enable-remote-write-receiver"]
    series = list(cluster.series_of(3, 30))
    with servers.prometheus(folder / "short", flags=flags) as server:
        series += cluster.recorded(server.url, rules_in("chart", text), series, end)
    with servers.prometheus(folder / "p", flags=flags) as server:
        cluster.fill(server.url, series, end - 16 * DAY, end)
    show("series, recorded ones included", len(series))
    show("samples in 15 days", len(series) * 15 * 2880 / 1e6, "million")
    for each in filter(None, yaml.safe_load_all(text)):
        file = folder / f"p/monitoring-{each['metadata']['name']}-1a2b.yaml"
        file.write_text(json.dumps(each["spec"]))
    log = folder / "queries.log"
    config = {
        "global": {"evaluation_interval": "30s", "query_log_file": str(log)},
        "rule_files": ["monitoring-*.yaml"],
    }
    with servers.prometheus(folder / "p", config=config) as server:
        command = [*servers.ALERTSCORE, "advise", f"--prometheus={server.url}"]
        times = []
        for title, last in (("advise", lab.END - 86_400), ("  a day later", lab.END)):
            logged, used = log.stat().st_size, cpu_seconds(server.process)
            elapsed, memory = run([*command, f"--end={last}"], folder)
            show(title, elapsed, "s")
            times.append(elapsed)
            show("  peak memory", memory, "MB", at_most=500)
            show("  Prometheus's processor time", cpu_seconds(server.process) - used, "s")
            show("  samples that it read", _samples_read(log, logged) / 1e6, "million")
        if earlier := earlier_release(folder):
            given = [f"--prometheus={server.url}", f"--end={lab.END - 86_400}"]
            before, _ = run([*earlier, "advise", *given], folder)
            show(f"the first, of the time of {COMPARED_RELEASE}", times[0] / before, "x", at_most=1)


def _samples_read(log, since):
    queries = map(json.loads, log.read_bytes()[since:].splitlines())
    asked = (query for query in queries if "httpRequest" in query)
    return sum(query["stats"]["samples"]["totalQueryableSamples"] for query in asked)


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
            claims += "more incident" in json.loads((folder / "out").read_text())["headline"]
    show("of 100 logs at random times, those said to catch more", claims, at_most=5)
