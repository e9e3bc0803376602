"""Three generated weeks, judged with inference and no database."""

import json
import random

from msgspec.structs import replace

from alertscore.core.record.answers import Answer
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.rules.versions import KnownRule, Version
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.times import DAY, MINUTE
from alertscore.service.config_sources import parse_config
from alertscore.service.formats.events.reports import parse_report, reported
from alertscore.service.formats.json_stream import json_chunks
from alertscore.service.scores.report import ReportRequest, build_report
from alertscore.service.scores.report_text import report_json
from alertscore.service.scores.scorer import Scorer
from tests.support.data import T0, alert, by_rule, incident

DAY_, WEEKS = 1440, 21 * 1440


def judged(*events, rules=(), answers=None, evidence=None, config=None, history=(0, WEEKS)):
    """Each rule's entry in the report, and under "" the report itself."""
    since, now = (T0 + minute * MINUTE for minute in history)
    reports = [reported(parse_report(each, ""), "test") for each in events]
    known = [
        KnownRule(rule=name, loaded=True, since=since, versions=(Version(since, tuple(own)),))
        for name, own in by_name([Rule(name="Unused", expr="x"), *rules]).items()
    ]
    said = {
        name: {about: Answer(yes, now) for about, yes in own.items()}
        for name, own in (answers or {}).items()
    }
    inputs = replace(
        ScoringInputs.of(reports, known), answers=said, incident_evidence=evidence or {}
    )
    scorer = Scorer(parse_config(config or {}), inputs, now)
    request = ReportRequest(max(30 * DAY, now - since), events=True)
    chunks = json_chunks(report_json(build_report(request, scorer)))
    report = json.loads(b"".join(chunks))
    return by_rule(report) | {"": report}


def roles(entry):
    return [each["role"] for each in entry["alerts"]]


def on(host, start, end, rule="R", **fields):
    return alert(start, end, rule, labels={"instance": f"{host}:9100"}, **fields)


def outage(start, end, host="nas", **fields):
    return incident(start, end, id=f"i{start}", labels={"host": host}, **fields)


def chatter(count=40, length=5, host="nas", rule="R", seed=0):
    chance = random.Random(seed)
    starts = sorted(chance.sample(range(2000, WEEKS - 200), count))
    return [on(host, start, start + length, rule) for start in starts]
