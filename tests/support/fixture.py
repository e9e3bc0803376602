"""Writes a generated database in the current format to tests/fixtures, for migrations to open."""

import json
import tempfile

import numpy as np

from alertscore.core.promql.selector import Matcher
from alertscore.core.record.evidence import IncidentEvidence, NearMiss, RuleEvidence
from alertscore.core.record.snapshots import SampleBlock, Samples, Snapshot, digest_of
from alertscore.core.rules.routing import Paging, Silence
from alertscore.core.rules.rule import Rule
from alertscore.core.times import MINUTE
from alertscore.service.demo.homelab import CANDIDATE
from alertscore.service.formats.routing.routing_files import read_routing
from alertscore.service.formats.samples.sample_blocks import encode
from alertscore.service.formats.text import Document
from alertscore.service.record.file_export import export_items
from alertscore.service.sources import loaded_rules
from alertscore.service.store import evidence, runs, schema, snapshots, upkeep
from tests.support.data import ROOT, T0, alert, at, cells, event, incident
from tests.support.harness import Harness

target = ROOT / f"tests/fixtures/format-{schema.HEAD}.sqlite"
with tempfile.TemporaryDirectory() as folder:
    app = Harness(f"{folder}/db")
    first, second, third, _, early, gone, *_ = app.post(
        incident(100, 130, title="Generated outage", labels={"kind": "disk"}, rules=["Disk"]),
        incident(120, 150, id="second"),
        incident(400, 410),
        event("maintenance", 800, 900, labels={"instance": "nas"}),
        alert(50, 140, "Disk", labels={"instance": "nas:9100"}),
        alert(600, 610, "Disk"),
        alert(850, 860, "Disk", labels={"instance": "nas:9100"}),
        *(
            alert(n * 100, n * 100 + 5, "Cpu", verdict=v)
            for n, v in enumerate(("real", "noise", "ignore", None), 6)
        ),
    )
    app.patch(second, merged_into=first)
    app.patch(third, dismissed=True)
    app.patch(early, start=at(60))
    app.client.delete(f"/api/v1/events/{gone}")
    sent = [
        {"labels": {"alertname": "Cpu", "replica": r}, "startsAt": at(s), "endsAt": at(1010)}
        for r, s in (("a", 1000), ("b", 1001))
    ]
    app.send("/api/v2/alerts", sent)
    app.send("/webhooks/monitor", {"name": "blog", "status": "down", "time": at(1200)})
    app.send("/webhooks/monitor", {"name": "blog", "status": "up", "time": at(1210)})
    for number in (1, 2):
        disk = Rule(
            name="Disk", expr=f"x > {number}", annotations={"covers": '{kind="disk"}', "lead": "1h"}
        )
        loaded_rules.save(app.db, [disk], T0 + number * 3_600_000, T0)
    app.post(event("maintenance", 240, 300, every="1w", timezone="Europe/Vienna", notes="Scrub"))
    app.send("/api/v1/answers", {"answer": "confirm", "rule": "Cpu", "finding": "noisy"})
    with app.db.write() as tx:
        seen = NearMiss("Disk", {"instance": "nas"}, "it nearly fired", 2.0, (1.5, None))
        evidence.save(
            tx, first, IncidentEvidence(T0 + 100 * MINUTE, T0 + 150 * MINUTE, True, (seen,))
        )
        evidence.save(tx, "Disk", RuleEvidence(app.now, ("x > 2",), ("x",)))
        silence = Silence(T0, T0 + MINUTE, (Matcher("instance", "n.*", regex=True),))
        routes = Document(
            "routes", "{route: {receiver: r}, receivers: [{name: r, email_configs: [{}]}]}"
        )
        evidence.save(tx, "", Paging(routing=read_routing(routes), silences={"1": silence}))
        times, values = T0 + MINUTE * np.arange(200), np.where(np.arange(200) // 20 == 5, 2.5, 1)
        data = encode([Samples({"__name__": "x", "instance": "nas:9100"}, times, values)])
        span = {"start": T0 + 60 * MINUTE, "end": int(times[-1])}
        block = SampleBlock(digest_of(data), T0, span["end"], len(data), ("x",))
        snapshots.save_block(tx, "generated", block, data, app.now)
        about = {"id": "generated", "title": "Generated outage", "series": 1, "size": len(data)}
        snapshots.save(tx, Snapshot(**about, **span, taken=app.now, first_sample=T0))
    runs.add(app.db, "replay", {"rules": CANDIDATE}, app.now)
    counts = {name: cells(entry) for name, entry in app.report(infer=False).items()}
    upkeep.backup(app.db, target)
    expected = {"at": at(1440), "counts": counts, "export": list(export_items(app.db))}
    target.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")
    app.close()
