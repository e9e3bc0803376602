"""The generated homelab, and how far a report on it agrees with its truth."""

import fcntl
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime

from alertscore.core.times import format_time
from tests.support.data import ROOT, by_rule, samples
from tests.support.servers import program, prometheus_generation

FALSE_ROLES = ("noise", "routine", "stuck")
# There the stories of these seeds do not come true, and the generator rejects them.
SEEDS_ON_PROMETHEUS_3 = {1: 3, 7: 4}


END = 1_774_137_600


def copy(tmp_path, seed):
    """A world of this test's own, with its truth. Each is generated once for all workers."""
    run = next(p for p in tmp_path.parents if re.fullmatch(r"pytest-\d+", p.name))
    with (run / f"lab-{seed}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        built, truth = generate(run / f"lab-{seed}", seed)
    return shutil.copytree(built, tmp_path / built.name), truth


def generate(folder, seed):
    program("prometheus")
    if prometheus_generation() >= 3:
        seed = SEEDS_ON_PROMETHEUS_3.get(seed, seed)
    if not (folder / "data").exists():
        script = [sys.executable, "-B", ROOT / "tests/lab/homelab.py", folder]
        subprocess.run([*script, f"--seed={seed}", f"--end={END}"], check=True, capture_output=True)
        (folder / "tsdb").rename(folder / "data")
    return folder, json.loads((folder / "truth.json").read_text())


@dataclass
class Agreement:
    wrong_findings: dict
    wrong_side: list
    questions: int
    firings: int


def compare(report, truth):
    found = by_rule(report)
    verdicts = {
        name: own["verdict"].replace("good", "healthy") for name, own in truth["rules"].items()
    }
    # A rule that fired only in outages which the log forgot cannot be known to be healthy.
    forgotten = {incident["id"] for incident in truth["incidents"] if not incident["recorded"]}
    for name, verdict in verdicts.items():
        incidents = {firing["incident"] for firing in truth["firings"] if firing["rule"] == name}
        if verdict == "healthy" and incidents and incidents <= forgotten:
            verdicts[name] = "too little evidence"
    findings = {
        name: (entry["finding"]["kind"], verdicts[name])
        for name, entry in found.items()
        if entry["finding"]["kind"] != verdicts[name]
    }
    firings, wrong, questions = [f for f in truth["firings"] if f["rule"] in found], [], 0
    for firing in firings:
        (stored,) = (
            alert
            for alert in found[firing["rule"]]["alerts"]
            if alert["labels"] == firing["labels"]
            and datetime.fromisoformat(alert["start"]).timestamp() == firing["start"]
        )
        questions += stored["role"] == "question"
        if (stored["outcome"] == "false") != (firing["role"] in FALSE_ROLES):
            wrong.append((firing["rule"], firing["role"], stored["reason"]))
    return Agreement(findings, wrong, questions, len(firings))


def alerts_in(replay):
    return [(entry["rule"], alert) for entry in replay["rules"] for alert in entry["alerts"]]


def still_fires(firing, alerts, within=None):
    """Whether an alert meets a true firing, and if that is asked, within so many seconds."""
    # A live server evaluates up to one step later or earlier than a replay.
    latest = format_time((firing["start"] + within + 60 if within else firing["end"]) * 1000)
    start, end = (format_time(firing[edge] * 1000) for edge in ("start", "end"))
    return any(
        (rule, alert["labels"]) == (firing["rule"], firing["labels"])
        and alert["start"] < min(end, latest)
        and (alert["end"] or end) > start
        for rule, alert in alerts
    )


def cron_pods(count, minutes):
    """One CronJob's pods, each of which lives for ten minutes and is busy for the first four."""
    series = {"up": samples([1] * minutes)[::5]}
    for number in range(count):
        pod = f'cpu{{namespace="n",job_name="report-{29_000_000 + number}"}}'
        series[pod] = samples([90] * 4 + [20] * 6, number * (minutes - 20) // count)
    return series
