"""The service at rest, and holding a large team's year."""

import itertools
import random
import threading
import time
from statistics import median, quantiles

from alertscore.core.record.events import Event, identity
from alertscore.core.times import MINUTE, YEAR, format_time
from alertscore.service.config import Config
from alertscore.service.scores.report import ReportRequest, build_report
from alertscore.service.scores.scorer import Scorer
from alertscore.service.store import event_rows
from alertscore.service.store import rules as names
from alertscore.service.store.database import Database
from alertscore.service.store.mirror import Mirror
from tests.benchmarks.measure import cpu_seconds, megabytes, seconds, show
from tests.support import servers


def fill(folder, alerts, incidents, rules):
    """No rule has `covers` and no incident names a rule, which is the most work to score."""
    chance, now = random.Random(0), round(time.time() * 1000)
    hosts = [{"instance": f"h{n}:9100", "job": "node", "severity": "page"} for n in range(100)]

    def event(kind, **fields):
        start, labels = now - chance.randrange(2 * 60 * MINUTE, YEAR), chance.choice(hosts)
        key = identity(kind, fields.get("rule", ""), labels, start)
        return Event(
            id=key,
            key=key,
            type=kind,
            start=start,
            end=start + chance.randrange(60 * MINUTE),
            labels=labels,
            **fields,
        )

    folder.mkdir(exist_ok=True)
    with Database.open(str(folder / "alertscore.db")) as db, db.write() as tx:
        tx.connection.exec_driver_sql("PRAGMA cache_size = -1000000")
        names.admit(tx, (f"Rule{n}" for n in range(rules)))
        event_rows.save(tx, (event("incident", title="Generated") for _ in range(incidents)))
        for first in range(0, alerts, 10_000):
            event_rows.save(
                tx, (event("alert", rule=f"Rule{n % rules}") for n in range(first, first + 10_000))
            )


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def start(folder):
    show("python, doing nothing", seconds([servers.ALERTSCORE[0], "-c", ""], folder, 11), "s")
    show(
        "alertscore --help", seconds([*servers.ALERTSCORE, "--help"], folder, 11), "s", at_most=0.3
    )


def idle(folder):
    fill(folder, 10_000, 100, 50)
    with servers.alertmanager(folder / "am") as peer, servers.service(folder) as service:
        time.sleep(5)
        before = cpu_seconds(service.process)
        for _ in range(6):
            time.sleep(15)
            service.get("/metrics")
        show("Alertmanager, empty", megabytes(peer.process), "MB")
        show(
            "10,000 alerts of 50 rules, scraped every 15s",
            megabytes(service.process),
            "MB",
            at_most=120,
        )
        show("  of a core", (cpu_seconds(service.process) - before) / 90 * 100, "%", at_most=1)


def large(folder):
    fill(folder, 1_000_000, 10_000, 500)
    (folder / "alertscore.yml").write_text("scoring: {infer: on}")
    service, stop = servers.service(folder), threading.Event()
    show(
        "1,000,000 alerts, 10,000 incidents, 500 rules: ready",
        timed(service.start),
        "s",
        at_most=15,
    )

    def ingest():
        for n in itertools.takewhile(lambda _: not stop.wait(0.1), range(0, 10**5, 5)):
            labels = (
                {
                    "alertname": f"Rule{k % 500}",
                    "instance": f"h{k // 500 % 100}:9100",
                    "job": "node",
                    "severity": "page",
                }
                for k in range(n, n + 5)
            )
            moment = format_time(round(time.time() * 1000) - 1)
            assert service.post(
                "/api/v2/alerts",
                [{"labels": each, "startsAt": moment, "endsAt": moment} for each in labels],
            ).is_success

    def fetch(path):
        assert servers.http.get(service.url + path).is_success

    def visible(line, action):
        def current():
            text = service.get("/metrics").content
            return text[(at := text.index(line)) : text.index(b"\n", at)]

        old = current()
        return timed(lambda: (action(), servers.until(lambda: current() != old)))

    def label(rule):
        start = format_time(round(time.time() * 1000) - 86_400_000)
        (found,) = service.get(
            "/api/v1/events", rule=rule, limit=1, end=start, type="alert"
        ).json()["events"]
        line = f'alertscore_alerts{{outcome="left_out",rule="{rule}",window="90d"}}'.encode()
        return visible(line, lambda: service.post("/api/v1/events", found | {"verdict": "ignore"}))

    def add_incident(n):
        line = b'alertscore_confusion_events{cell="fn",rule="Rule99",window="90d"}'
        about = {"labels": {"instance": "new"}, "rules": ["Rule99"]}
        return visible(
            line,
            lambda: service.post(
                "/api/v1/events",
                {"start": f"{n + 2}h ago", "end": "2h ago", **about},
            ),
        )

    with service:
        (sender := threading.Thread(target=ingest)).start()
        try:
            scrapes = [
                timed(lambda: fetch("/metrics")) + (time.sleep(0.1) or 0) for _ in range(300)
            ]
            show(
                "  under 50 new alerts a second: scrape p99",
                quantiles(scrapes, n=100)[98] * 1000,
                "ms",
                at_most=100,
            )
            show(
                "  a label visible, worst of 10",
                max(label(f"Rule{n}") for n in range(10)),
                "s",
                at_most=2,
            )
            for path in ("/", "/rule?name=Rule7", "/review", "/incidents"):
                times = [
                    timed(lambda path=path: fetch(path)) + (time.sleep(0.2) or 0) for _ in range(21)
                ]
                show(f"  page {path}, median", median(times) * 1000, "ms", at_most=300)
                show("    worst of 21", max(times) * 1000, "ms")
            show("  /api/v1/report", timed(lambda: fetch("/api/v1/report")), "s", at_most=3)
            show(
                "  an incident visible, worst of 3",
                max(map(add_incident, range(3))),
                "s",
                at_most=2,
            )
            just_after = timed(lambda: fetch("/api/v1/report"))
            show("  /api/v1/report, right after those incidents", just_after, "s", at_most=3)
        finally:
            stop.set()
            sender.join()
        show("  peak memory", megabytes(service.process, "VmHWM"), "MB", at_most=500)


def growth(folder):
    def report(db):
        scorer = Scorer(Config(), Mirror(db).sync(), round(time.time() * 1000))
        return build_report(ReportRequest(YEAR), scorer)

    times = []
    for alerts in (50_000, 500_000):
        fill(folder / str(alerts), alerts, alerts // 100, 50)
        with Database.open(str(folder / str(alerts) / "alertscore.db")) as db:
            times.append(median(timed(lambda db=db: report(db)) for _ in range(5)))
        show(
            f"reading and scoring {alerts:,} alerts and {alerts // 100:,} incidents", times[-1], "s"
        )
    show("  ten times the data", times[1] / times[0], "x", at_most=12)
