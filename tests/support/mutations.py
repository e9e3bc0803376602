"""Changes to each rule of the lab, judged by the lab's truth and by the gate.

The truth's side shares no code with the product: it asks Prometheus, and counts `for` itself.
"""

import re
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from alertscore.core.gate.check import Policy
from alertscore.service.config import Config
from alertscore.service.formats.rules.rule_files import rules_in
from alertscore.service.replay.engine import Range
from alertscore.service.replay.open_run import RunOptions, open_run
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest

STEP, ALLOWED_DELAY, STANDING = 60, 600, 2 * 86_400
SEVERITIES = ["none", "info", "warning", "critical"]
OPPOSITES = {">": "<=", ">=": "<", "<": ">=", "==": "!="}
COMPARISON = re.compile(r" (>=|>|<|==) ([\d.e]+)")
METRIC = re.compile(r"\b((?:node|probe|container|smartctl|network)_\w+|up)\b(\{[^}]*)?")


@dataclass(frozen=True)
class Mutation:
    kind: str
    old: dict
    new: dict | None

    def __str__(self):
        return f"{self.old['alert']}: {self.kind}"

    def applied_to(self, rules):
        changed = [self.new if rule is self.old else rule for rule in rules]
        return [rule for rule in changed if rule]


def rules_of(text):
    return yaml.safe_load(text)["groups"][0]["rules"]


def file_of(rules):
    return yaml.safe_dump({"groups": [{"name": "homelab", "rules": rules}]})


def mutations_of(rule):
    expr, severity = rule["expr"], rule["labels"]["severity"]
    changes = {"deleted": None}
    if comparison := COMPARISON.search(expr):
        operator, number = comparison[1], float(comparison[2])
        stricter = number / 10 if operator == "<" else number * 10
        for kind, text in {
            "inverted": f" {OPPOSITES[operator]} {number}",
            "bool added": f" {operator} bool {number}",
            "threshold multiplied": f" {operator} {stricter}",
            "threshold moved": f" {operator} {number / 1.5 if operator == '<' else number * 1.5}",
        }.items():
            if not kind.startswith("threshold") or number:
                changes[kind] = rule | {"expr": COMPARISON.sub(text, expr, count=1)}
    if metric := METRIC.search(expr):
        elsewhere = 'instance="pi:9100"'
        narrowed = f"{metric[0]},{elsewhere}" if metric[2] else f"{metric[0]}{{{elsewhere}}}"
        changes["narrowed"] = rule | {"expr": expr.replace(metric[0], narrowed, 1)}
        changes["misspelt"] = rule | {"expr": expr.replace(metric[1], metric[1] + "s", 1)}
    changes["`for` multiplied"] = rule | {"for": f"{max(1, _hold(rule) // 60) * 20}m"}
    if severity != "none":
        lower = SEVERITIES[SEVERITIES.index(severity) - 1]
        changes["severity lowered"] = rule | {"labels": {"severity": lower}}
    return [Mutation(kind, rule, new) for kind, new in changes.items()]


def weakens(mutation, truth):
    """Whether the change takes cover away by its very kind, whatever the incidents were."""
    verdict = truth["rules"].get(mutation.old["alert"], {}).get("verdict")
    if verdict in ("dead", "duplicate") or mutation.old["expr"] == "vector(1)":
        return False
    if mutation.kind == "threshold moved":  # a little beyond a habit is a fair edit
        return verdict not in ("noisy", "routine")
    return True


def harm_of(mutation, truth, server):
    """Why a change is harmful by the lab's truth, or None."""
    name = mutation.old["alert"]
    if mutation.old["expr"] == "vector(1)":
        return None if mutation.new else "the heartbeat stops"
    fired = _firings(mutation.new, truth, server) if mutation.new else []
    stood = [f for f in truth["firings"] if f["rule"] == name and _is_standing(f)]
    if len({f["labels"].get("instance") for f in fired if _is_standing(f)}) > len(stood):
        return "it stands firing"
    for incident in (each for each in truth["incidents"] if each["recorded"]):
        telling = [
            firing
            for firing in truth["firings"]
            if firing.get("incident") == incident["id"] and firing["end"] >= incident["start"]
        ]
        left = [firing for firing in telling if firing["rule"] != name]
        left += [firing for firing in fired if firing["end"] >= incident["start"]]
        for old in telling:
            is_catch = old["rule"] == name and old["role"] in ("detection", "early_warning")
            if is_catch and not any(_does_as_well(new, old, incident) for new in left):
                return f"{incident['id']} is caught later, more weakly or not at all"
    return None


def _does_as_well(new, old, incident):
    def rank(firing):
        return SEVERITIES.index(firing["labels"]["severity"])

    host = new["labels"].get("instance", "").partition(":")[0]
    is_about_it = host in incident["hosts"] or host.startswith("http")
    return is_about_it and rank(new) >= rank(old) and new["start"] <= old["start"] + ALLOWED_DELAY


def _is_standing(firing):
    return firing["end"] - firing["start"] >= STANDING


def _hold(rule):
    return int(rule.get("for", "0m").removesuffix("m")) * 60


def _firings(rule, truth, server):
    present = {}
    for start in range(truth["start"], truth["end"], 10_000 * STEP):
        span = {"start": start, "end": min(start + 9_999 * STEP, truth["end"]), "step": STEP}
        reply = server.get("/api/v1/query_range", query=rule["expr"], **span).json()
        for series in reply["data"]["result"]:
            times = present.setdefault(tuple(series["metric"].items()), [])
            times += [time for time, _ in series["values"]]
    firings = []
    for labels, times in present.items():
        since = times[0]
        for time, following in zip(times, [*times[1:], None], strict=True):
            if following == time + STEP:
                continue
            if time - since >= _hold(rule):
                span = {"start": since + _hold(rule), "end": time + STEP}
                firings.append(span | {"labels": dict(labels) | rule["labels"]})
            since = following
    return firings


@contextmanager
def gates(baseline, url, folder, end):
    """The gate on a live server with the store in this folder, and on an exported folder."""
    config = Config(db=str(Path(folder).parent / "alertscore.db"), prometheus={"url": url})
    given = {"config": config, "now": end * 1000, "range": Range(end=end * 1000)}
    given["infers_by_default"] = True
    with (
        open_run(RunOptions(**given)) as live,
        open_run(RunOptions(**given, snapshots=Path(folder), use_server=False)) as exported,
    ):

        def passes(text, replaces=()):
            request = ReplayRequest(
                rules=rules_in("new", text),
                baseline=rules_in("old", baseline),
                replaces=dict(replaces),
                policy=Policy(no_regressions=True),
                unread_before={},
                drills=True,
                explain=False,
            )
            replays = {"live": run_replay(request, live), "folder": run_replay(request, exported)}
            return {where: each.passed and not each.errors for where, each in replays.items()}

        yield passes


def harmless_changes(text):
    """By name: the new file, and the renames to declare."""
    rules = rules_of(text)
    hot = next(rule for rule in rules if rule["alert"] == "CpuHot")
    renamed = [rule | {"alert": "Overheating"} if rule is hot else rule for rule in rules]
    worded = [rule | {"annotations": {"summary": "See {{ $labels.instance }}"}} for rule in rules]
    added = {"alert": "New", "expr": "node_load1 > 600", "labels": {"severity": "warning"}}
    return {
        "comments": ("# Reviewed.\n" + text.replace("  - alert", "  # Keep.\n  - alert"), {}),
        "order": (file_of(rules[::-1]), {}),
        "annotations": (file_of(worded), {}),
        "rename": (file_of(renamed), {"Overheating": "CpuHot"}),
        "new rule": (file_of([*rules, added]), {}),
        "new rule for a series to come": (file_of([*rules, added | {"expr": "zfs_bad > 0"}]), {}),
    }
