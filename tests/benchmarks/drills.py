"""Drills on the generated homelab, and on a generated cluster with a chart's rules."""

import json
from statistics import mean

from tests.benchmarks.measure import run, show
from tests.support import cluster, lab, servers
from tests.support.data import ROOT

CHART = ROOT.parent / "shared/data/kube-prometheus-stack"


def drill(folder):
    def measure(title, rules, routes, server, least, seconds, megabytes=None):
        given = [f"--prometheus={server.url}", f"--alertmanager={routes}", f"--end={lab.END}"]
        elapsed, memory = run(
            [*servers.ALERTSCORE, "drill", rules, *given, "--format=json"], folder
        )
        result = json.loads((folder / "out").read_text())
        show(title, elapsed, "s", at_most=seconds)
        show("  peak memory, less the throwaway Prometheus", memory, "MB", at_most=megabytes)
        print("  " + "\n  ".join([result["headline"], *result["notes"]]))
        alive = [each for each in result["rules"] if each["outcome"] != "dead"]
        share = 100 * mean(each["outcome"] == "fired" for each in alive)
        show(f"  made to fire, of the {len(alive)} whose metrics exist", share, "%", at_least=least)
        for each in (each for each in alive if each["outcome"] != "fired"):
            print(f"    {each['rule']}: {each['detail']}")

    world, _ = lab.generate(folder / "lab", 1)
    with servers.prometheus(world) as server:
        measure("drill, the lab", world / "rules.yml", world / "alertmanager.yml", server, 100, 15)
    if not CHART.exists():
        print(f"  skipped the cluster: there is no {CHART}")
        return
    with servers.prometheus(folder / "p", flags=["--web.enable-remote-write-receiver"]) as server:
        end = lab.END * 1000
        count = cluster.fill(server.url, cluster.series_of(20, 800), end - 4_200_000, end)
        title = f"drill, the chart's rules on {count:,} series"
        measure(title, CHART / "rules.yaml", CHART / "alertmanager.yml", server, 80, 120, 1024)
