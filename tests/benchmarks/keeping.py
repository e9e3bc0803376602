"""Snapshots of a generated fleet of exporters, and a year of messages."""

import json
import time
from datetime import UTC

import numpy as np

from alertscore.core.alertmanager.notifications import JudgedFirings, notified
from alertscore.core.promql.selector import Matcher
from alertscore.core.rules.routing import Paging, Silence
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import HOUR, MINUTE, YEAR
from alertscore.service.formats.routing.routing_files import read_routing
from alertscore.service.formats.text import Document
from tests.benchmarks.measure import run, show
from tests.support import servers
from tests.support.data import T0, at

STEPS = 6 * 240


class Fleet:
    """Ten hosts of 500 series: half stand still, and the rest are counters and gauges."""

    def items(self):
        random = np.random.default_rng(0)
        for metric in range(500):
            for host in range(10):
                jitter = np.random.default_rng(host).choice([0, 0, 0, 0.004, 0.011], STEPS)
                times = (T0 / 1000 + 15 * np.arange(STEPS) + host + jitter).round(3)
                values = [
                    (random.gamma(2, 2, STEPS).cumsum() + 1e5).round(2),  # seconds of CPU
                    random.integers(0, 10**6, STEPS).cumsum(),  # bytes sent
                    random.poisson(3, STEPS).cumsum(),
                    4096 * (10**6 + random.integers(-300, 300, STEPS).cumsum()),  # memory
                    random.random(STEPS) if metric % 20 == 4 else random.integers(0, 9, STEPS),
                    *[np.full(STEPS, metric * 1024)] * 5,
                ][metric % 10]
                name = f'exporter_metric_{metric}{{instance="host{host}:9100",job="node"}}'
                yield name, zip(times.tolist(), values.tolist(), strict=True)


def snapshot(folder):
    with servers.prometheus(folder / "p", Fleet()) as server:
        command = [*servers.ALERTSCORE, "snapshot", "take", f"--prometheus={server.url}"]
        elapsed, memory = run(
            [*command, f"--start={at(60)}", f"--end={at(360)}", "--format=json"], folder
        )
    (taken,) = json.loads((folder / "out").read_text())["snapshots"]
    show(f"snapshot of {taken['series']:,} series, six hours at 15s", elapsed, "s", at_most=30)
    show("  its size", taken["bytes"] / 1e6, "MB", at_most=20)
    show("  peak memory", memory, "MB")


ROUTES = """
route:
  receiver: chat
  group_by: [alertname]
  routes:
  - {matchers: [severity=critical], receiver: phone, group_by: [instance], continue: true}
  - {matchers: ['instance=~"h1.*"'], mute_time_intervals: [nights]}
receivers: [{name: chat, slack_configs: [{}]}, {name: phone, pushover_configs: [{}]}]
inhibit_rules:
- {source_matchers: [severity=critical], target_matchers: [severity=warning], equal: [instance]}
time_intervals:
- {name: nights, time_intervals: [{times: [{start_time: '00:00', end_time: '06:00'}]}]}
"""


def notifications(_):
    random, routing = np.random.default_rng(0), read_routing(Document("routes", ROUTES))
    for years in (1, 10):
        rules, length = [], years * YEAR
        for number in range(50):
            severity = "warning" if number % 5 else "critical"
            hosts = LabelSets([{"instance": f"h{n}", "severity": severity} for n in range(100)])
            start = T0 + random.integers(0, length, 2000)
            end = start + random.exponential(30 * MINUTE, 2000).astype(int)
            table = AlertTable.build(f"R{number}", hosts, random.integers(0, 100, 2000), start, end)
            rules.append(JudgedFirings(table, random.random(2000) < 0.8))
        silences = {
            str(n): Silence(
                first := T0 + n * length // 500,
                first + 2 * HOUR,
                (Matcher("instance", f"h{n % 100}"),),
            )
            for n in range(500)
        }
        began, paging = time.perf_counter(), Paging(routing=routing, silences=silences)
        (sent,) = notified(paging, rules, [Window(T0, T0 + length)], UTC, (23 * HOUR, 7 * HOUR))
        what = f"100,000 alerts over {years}y, in {sent.overall.total.messages:,} messages"
        show(what, time.perf_counter() - began, "s", at_most=5)
