"""Checks that the story came true in what Prometheus recorded."""

from __future__ import annotations

from collections import Counter

from config import RULES
from hosts import HOSTS, SITES
from model import (
    CATCHES,
    DAY,
    Outcome,
    World,
    require,
)


def check_incidents(world: World, outcome: Outcome) -> None:
    for incident in world.incidents:
        own = [f for f in outcome.firings if f.cause.incident == incident.id]
        caught = {f.episode.rule.name for f in own if f.role in CATCHES}
        echoed = {f.episode.rule.name for f in own if f.role not in CATCHES}
        require(caught == set(incident.caught_by), f"{incident.id} was caught by {caught}")
        require(echoed == set(incident.echoed_by), f"{incident.id} was echoed by {echoed}")
        require(caught or incident.telltale, f"{incident.id} needs a telltale")
        for name in incident.should_have:
            require(not outcome.of(name), f"{name} fired, and was meant to miss {incident.id}")
            if name in outcome.fixed:
                found = {f.cause.incident for f in outcome.fixed[name]}
                require(incident.id in found, f"the fix of {name} still misses {incident.id}")

    by_id = {incident.id: incident for incident in world.incidents}
    lead = by_id["full-disk"].start - outcome.of("DiskFillingUp")[0].episode.start
    require(100 <= lead <= 130, f"the disk warning came {lead} minutes early")
    for name in ("MemoryLow", "DrivePendingSectors"):
        require(outcome.of(name)[0].role == "early_warning", f"{name} gave no early warning")
    share = by_id["share-outage"]
    require(
        any(
            f.episode.labels["instance"] == "nas:9100"
            and share.start <= f.episode.start < share.end
            for f in outcome.of("HighIowait")
        ),
        "the backup's noise missed the share outage",
    )
    blast = {
        f.episode.labels["instance"] for f in outcome.firings if f.cause.incident == "router-outage"
    }
    require(len(blast) == len(HOSTS) + len(SITES), "the router outage spared something")
    require(sum(not i.recorded for i in world.incidents) == 2, "two incidents are forgotten")


def check_rules(outcome: Outcome) -> None:
    def subjects(name: str) -> set[tuple[str, str | None]]:
        return {(f.episode.labels["instance"], f.cause.incident) for f in outcome.of(name)}

    for rule in RULES:
        own = outcome.of(rule.name)
        roles = Counter(f.role for f in own)
        caught = {f.cause.incident for f in own if f.role in CATCHES}
        days = sum(f.episode.end - f.episode.start for f in own) / DAY
        match rule.verdict:
            case "good":
                holds = bool(own) and all(f.cause.incident for f in own) and len(caught) <= 2
            case "quiet" | "dead" | "blind":
                holds = not own
            case "noisy":
                holds = roles["noise"] >= max(15, len(own) - 1)
            case "routine":
                holds = roles["routine"] >= 4 and not caught and not roles["noise"]
            case "flapping":
                holds = roles["detection"] == len(own) >= 10 and len(caught) == 1
            case "stuck" | "reminder":
                holds = set(roles) == {rule.verdict} and days >= 3
            case "duplicate":
                holds = bool(own) and subjects(rule.name) == subjects(rule.of or "")
        require(holds, f"{rule.name} is not {rule.verdict}: {dict(roles)}")

    for name, incidents in {"HighLoad": [], "HighCpu": ["runaway"], "CpuHot": ["dead-fan"]}.items():
        found = [f.cause.incident for f in outcome.fixed[name]]
        require(found == incidents, f"the fix of {name} fires for {found}")
    require(200 <= len(outcome.firings) <= 300, f"{len(outcome.firings)} firings in all")
