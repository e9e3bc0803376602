"""Filling a temporary store with the generated month, and saying what to look at."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import OPEN
from alertscore.core.times import DAY, Millis, format_time
from alertscore.service.config import Config, Shadow
from alertscore.service.demo import homelab
from alertscore.service.demo.homelab import CANDIDATE, EARLIER, ROUTES, RULES
from alertscore.service.formats.blocks import Block, Code, Heading, Table, Text
from alertscore.service.formats.events.reports import parse_report
from alertscore.service.formats.routing.routing_files import read_routing
from alertscore.service.formats.rules.rule_files import rules_in
from alertscore.service.formats.text import Document, Json
from alertscore.service.history.local import FileHistory
from alertscore.service.record import event_edits
from alertscore.service.replay.engine import Engine, Range
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.replay_json import replay_json
from alertscore.service.replay.replay_text import conclusion_of, score_table
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.result import Replay
from alertscore.service.replay.run import Run
from alertscore.service.runtime.service import Service
from alertscore.service.scores.report import Report, ReportRequest, build_report
from alertscore.service.scores.report_text import report_blocks, report_json
from alertscore.service.sources import evidence_poll, loaded_rules
from alertscore.service.store.database import Database
from alertscore.service.store.evidence import save as save_evidence

_ACCESS = ("listen", "token", "protect_metrics", "allow_unauthenticated", "allowed_hosts")


class Tour(Struct, frozen=True):
    report: Report
    replay: Replay


def build(given: Config, folder: Path, now: Millis) -> Service:
    """Make the demo's service. Only the settings about access carry over from the user's own."""
    candidates = folder / "candidates.yml"
    candidates.write_text(CANDIDATE)
    config = Config(db=str(folder / "demo.db"), shadow=Shadow(files=[candidates]))
    config = config.model_copy(update={name: getattr(given, name) for name in _ACCESS})
    lab, rules = homelab.generate(now), rules_in("demo", RULES)
    engine = Engine(FileHistory(lab.samples), config.limits, Range(end=now))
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
    db = Database.open(config.db, config.limits.rules)
    with db.write() as tx:
        event_edits.add(tx, [parse_report(event, "demo") for event in lab.events], "api")
    _load_with_changes(db, rules, engine.window)
    for _ in evidence_poll.gather(db, config, now, engine.history):
        pass
    with db.write() as tx:
        save_evidence(tx, "", Paging(routing=read_routing(Document("a generated config", ROUTES))))
    return Service(config, db, samples=lab.samples)


def _load_with_changes(db: Database, rules: list[Rule], window: Window) -> None:
    """Store the rules as they were at first, and again after each change."""
    times = [window.start, *(window.end - days * DAY for days, _, _ in EARLIER)]
    for done, at in enumerate(times):
        earlier = {name: expr for _, name, expr in EARLIER[done:]}
        loaded = [replace(rule, expr=earlier.get(rule.name, rule.expr)) for rule in rules]
        loaded_rules.save(db, loaded, at, window.start)


def results(service: Service) -> Tour:
    scorer = service.scoreboard.scorer()
    new, old = (rules_in("demo", text) for text in (CANDIDATE, RULES))
    request = ReplayRequest(rules=new, only=["CpuHigh"], baseline=old)
    replay = run_replay(request, Run(scorer, FileHistory(service.samples)))
    return Tour(build_report(ReportRequest(30 * DAY), scorer), replay)


def as_json(result: Tour) -> Json:
    report = report_json(result.report)
    return {
        "report": {k: list(v) if isinstance(v, Iterator) else v for k, v in report.items()},
        "replay": replay_json(result.replay),
    }


def blocks(result: Tour, url: str) -> list[Block]:
    places = [
        [f"{url}/", "which rule to fix first, and why"],
        [f"{url}/drills", "which simulated failures nobody would be told of"],
        [f"{url}/review", "two outages that the log forgot"],
        [f"{url}/replay", "try a rule of your own on this month, or tune one"],
        [f"{url}/metrics", "what Prometheus would scrape"],
        [f"{url}/api/v1/report?rule=CpuHigh", "every event behind the counts"],
    ]
    return [
        Text("A generated month of homelab history, in a temporary database."),
        *report_blocks(result.report),
        Heading("A better CpuHigh, replayed on the same month"),
        Code(CANDIDATE, "yaml"),
        score_table(result.replay.rules),
        Text(conclusion_of(result.replay.change.rules["CpuHigh"])),
        Heading("Where to look next"),
        Table(["Open", "To see"], places),
        Text("For your own rules: alertscore serve --prometheus http://localhost:9090"),
        Text("Ctrl-C stops the demo and removes its database."),
    ]
