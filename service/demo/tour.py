"""Filling a temporary store with the generated month, and saying what to look at."""

from pathlib import Path

from alertscore.core.replay.rules import Rule
from alertscore.core.scoring.tables import OPEN
from alertscore.core.scoring.windows import Window
from alertscore.core.times import DAY, Millis, format_time
from alertscore.service.config import Config, Shadow
from alertscore.service.demo import homelab
from alertscore.service.events import parse_report
from alertscore.service.files.rules import read_rules
from alertscore.service.files.text import Document
from alertscore.service.history.file import FileHistory
from alertscore.service.replay.basis import Basis
from alertscore.service.replay.engine import Engine, Range
from alertscore.service.replay.replay import Replay, run_replay
from alertscore.service.report import build_report
from alertscore.service.shapes import Json
from alertscore.service.snapshot import Snapshot
from alertscore.service.sources import loaded_rules
from alertscore.service.state import Service
from alertscore.service.store import events
from alertscore.service.store.database import Database
from alertscore.service.views.blocks import Block, Code, Heading, Table, Text
from alertscore.service.views.replay import conclusion, replay_blocks
from alertscore.service.views.report import report_blocks

_ACCESS = ("listen", "token", "protect_metrics", "allow_unauthenticated", "allowed_hosts")


def _rules(text: str) -> list[Rule]:
    return [entry.rule for entry in read_rules(Document("demo", text))]


def build(given: Config, folder: Path, now: Millis) -> Service:
    """Only the settings about access carry over, so the user's own store is never touched."""
    candidates = folder / "candidates.yml"
    candidates.write_text(homelab.CANDIDATE)
    config = Config(db=str(folder / "demo.db"), shadow=Shadow(files=[candidates]))
    config = config.model_copy(update={name: getattr(given, name) for name in _ACCESS})
    lab, rules = homelab.generate(now), _rules(homelab.RULES)
    engine = Engine(FileHistory(lab.samples), Basis(config, Snapshot(), now), Range(end=now))
    for rule in rules:
        alerts = engine.fire(rule, engine.window).alerts
        lab.events += [
            {
                "rule": rule.name,
                "labels": alerts.labels(row),
                "start": format_time(start),
                "end": None if end == OPEN else format_time(end),
                "source": "generated",
            }
            for row, (start, end) in enumerate(
                zip(alerts.start.tolist(), alerts.end.tolist(), strict=True)
            )
        ]
    db = Database.open(config.db)
    with db.write() as tx:
        events.put(tx, [parse_report(event, "demo") for event in lab.events], "api", db.max_rules)
    loaded_rules.save(db, rules, engine.window.start, engine.window.start)
    return Service(config, db, samples=lab.samples)


def results(service: Service) -> Json:
    snapshot, now = service.scoreboard.snapshot(), service.clock()
    basis = Basis(service.config, snapshot, now)
    replay = Replay(
        rules=_rules(homelab.CANDIDATE), only=["CpuHigh"], baseline=_rules(homelab.RULES)
    )
    return {
        "report": build_report(snapshot, service.config, Window.ending(now, 30 * DAY)),
        "replay": run_replay(replay, Engine(FileHistory(service.samples), basis, Range()), basis),
    }


def blocks(result: Json, url: str) -> list[Block]:
    places = [
        [f"{url}/", "which rule to fix first, and why"],
        [f"{url}/replay", "try a rule of your own on this month, or tune one"],
        [f"{url}/metrics", "what Prometheus would scrape"],
        [f"{url}/api/v1/report?rule=CpuHigh", "every event behind the counts"],
    ]
    return [
        Text("A generated month of homelab history, in a temporary database."),
        *report_blocks(result["report"]),
        Heading("A better CpuHigh, replayed on the same month"),
        Code(homelab.CANDIDATE, "yaml"),
        replay_blocks(result["replay"])[1],
        Text(conclusion(result["replay"]["rules"][0])),
        Heading("Where to look next"),
        Table(["Open", "To see"], places),
        Text("For your own rules: alertscore serve --prometheus http://localhost:9090"),
        Text("Ctrl-C stops the demo and removes its database."),
    ]
