"""Drills, as text and as JSON. Wherever they appear, they are called simulated."""

import json
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence

from alertscore.core.drills.alerting_faults import (
    AlertingFault,
    BroadInhibition,
    NoHeartbeat,
    UnreachableRoute,
    UnusedReceiver,
)
from alertscore.core.drills.failures import OWN_BREACH
from alertscore.core.drills.holes import Hole, id_of_fault
from alertscore.core.drills.results import UNWATCHED_CAUSES, DrillResult, DrillResults, Proof
from alertscore.core.promql.rewrite import on_one_line
from alertscore.core.promql.selector import format_matchers
from alertscore.core.wording import counted, either, some
from alertscore.service.drills.drill import DrillReport
from alertscore.service.drills.hole_rules import HoleRule
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Code, Heading, Table, Text
from alertscore.service.formats.numbers import span_json
from alertscore.service.formats.rules.rule_text import rule_item
from alertscore.service.formats.text import Json
from alertscore.service.replay.simulation.drill_text import (
    cause_text,
    drill_json,
    hours_text,
    outcome_word,
    subject_text,
)

_HEARTBEAT = """\
# Among your rules:
- alert: Watchdog
  expr: vector(1)
  labels:
    severity: none
"""
_HEARTBEAT_ROUTE = """\
# In Alertmanager, first under `routes:`, or second if the first is alertscore's
- matchers: ['alertname="{name}"']
  receiver: heartbeat
  group_interval: 1m
  repeat_interval: 1m
# and under `receivers:`
- name: heartbeat
  webhook_configs:
    - url: https://example.com/ping  # a service that tells you when the calls stop
      send_resolved: false
"""

_HOLES_SHOWN = 12
_DEAD_SHOWN = 5
_RULES_NAMED = 20


def fault_json(fault: AlertingFault) -> Json:
    summary, remedy = _summary_and_remedy(fault)
    return {"id": id_of_fault(fault), "summary": summary, "remedy": remedy, "yaml": _yaml(fault)}


def fault_blocks(faults: Sequence[AlertingFault]) -> Iterator[Block]:
    """One line for each fault."""
    if faults:
        yield Heading("Problems in the alerting setup")
    for fault in faults:
        yield Text(f"{' '.join(_summary_and_remedy(fault))} [{id_of_fault(fault)}]", marked=True)


def heartbeat_blocks(faults: Sequence[AlertingFault]) -> Iterator[Block]:
    """Show the YAML for a heartbeat. It is not in the patch, since it needs the user's URL."""
    for text in filter(None, map(_yaml, faults)):
        yield Heading("A heartbeat to add to your configuration, with your own URL")
        yield Code(text, "yaml")


def _summary_and_remedy(fault: AlertingFault) -> tuple[str, str]:
    """Return two sentences on a fault: what is wrong, and what to do."""
    match fault:
        case NoHeartbeat(unrouted=None):
            return (
                "If Prometheus, Alertmanager or their host dies, nobody is told, since there is "
                "no heartbeat.",
                "Add a rule that always fires, and route it to a service that notifies you when "
                "it stops.",
            )
        case NoHeartbeat(unrouted=name):
            return (
                "If Prometheus, Alertmanager or their host dies, nobody is told, since the "
                f"heartbeat {name} is routed to nobody.",
                "Route it to a service that notifies you when it stops.",
            )
        case UnreachableRoute():
            route = f"`{{{format_matchers(fault.matchers)}}}`"
            return (
                f"No rule's alerts can take the route {route} to {some(fault.receivers, 3)}.",
                "An earlier route takes them all; move it up, or give that one `continue: true`."
                if fault.is_shadowed
                else "Check its spelling against your rules' labels.",
            )
        case UnusedReceiver():
            return f"No route leads to the receiver {fault.name}.", "Add one, or remove it."
        case BroadInhibition():
            return (
                f"For {fault.share:.0%} of the history, {fault.source} would have inhibited "
                f"{some(fault.hidden, 3)}, so nobody would have been told if {fault.failure}.",
                "Narrow that inhibit rule to the alerts that it is meant for.",
            )
    return (
        "Nobody receives anything: every alert is routed to a receiver that sends nowhere.",
        "Give Alertmanager a receiver, and set it on the top-level route.",
    )


def _yaml(fault: AlertingFault) -> str | None:
    if not isinstance(fault, NoHeartbeat):
        return None
    name = json.dumps(fault.unrouted or "Watchdog")[1:-1].replace("'", "''")
    route = _HEARTBEAT_ROUTE.format(name=name)
    return route if fault.unrouted else _HEARTBEAT + route


def drills_json(report: DrillReport) -> Json:
    drilled = report.drilled
    return {
        "simulated": True,
        "headline": headline(report),
        "calm": span_json(*drilled.calm),
        "total": len(drilled.results),
        "noticed": drilled.noticed,
        "told": drilled.told,
        "alerting": list(map(fault_json, report.faults)),
        "holes": holes_json(report.holes, report.hole_rules),
        "rejected": [*map(fault_json, report.intended_faults), *holes_json(report.intended)],
        "rules": list(map(proof_json, report.proofs)),
        "drills": [
            drill_json(each, [*report.holes, *report.intended]) for each in _listed(drilled)
        ],
        "notes": list(_notes(drilled)),
    }


def _listed(drilled: DrillResults) -> list[DrillResult]:
    """Return each failure's drill, plus its repeats at hours when nobody would be notified."""
    worse = (result for result in drilled.at_other_hours if result.cause)
    return [*drilled.results, *(result for result in worse if result.drill.failure != OWN_BREACH)]


def holes_json(holes: Sequence[Hole], hole_rules: Mapping[str, HoleRule] = {}) -> list[Json]:
    """List holes. Those that one remedy would close have the first one's id as their `group`."""
    groups = {hole.id: group[0].id for group in by_cause(holes) for hole in group}
    return [_hole_json(hole, groups[hole.id], hole_rules.get(hole.id)) for hole in holes]


def in_groups(holes: Sequence[Json]) -> list[list[Json]]:
    """Group what `holes_json` gave, as `by_cause` does. An older stored run has no groups."""
    groups: dict[str, list[Json]] = {}
    for hole in holes:
        groups.setdefault(hole.get("group") or hole["id"], []).append(hole)
    return list(groups.values())


def _hole_json(hole: Hole, group: str, hole_rule: HoleRule | None) -> Json:
    return {
        "id": hole.id,
        "group": group,
        "failure": hole.first.drill.failure,
        "cause": hole.first.cause,
        "summary": consequence([hole]),
        "reason": cause_text(hole.first.cause, hole.concerned),
        "subjects": [result.drill.subject for result in hole.results],
        "where": _subjects([hole]),
        "blind": hole.blind,
        "closed_by": hole_rule and rule_item(hole_rule.rule),
    }


def proof_json(proof: Proof) -> Json:
    return {"rule": proof.rule.name, "outcome": proof.outcome, "detail": _detail(proof)}


def headline(report: DrillReport) -> str:
    drilled, sentences = report.drilled, []
    if drilled.results:
        text = f"Of {counted(len(drilled.results), 'simulated failure')}, "
        text += f"{drilled.noticed} would be noticed"
        if drilled.told is not None:
            text += f" and {drilled.told} would reach a receiver"
        if unknown := sum(result.is_unknown for result in drilled.results):
            text += f"; {unknown} could not be judged"
        sentences.append(text + ".")
    if report.proofs:
        sentences.append(made_to_fire(report.proofs))
    return " ".join(sentences)


def made_to_fire(proofs: Sequence[Proof]) -> str:
    fired = sum(proof.outcome == "fired" for proof in proofs)
    return f"Of {counted(len(proofs), 'rule')}, {fired} fired in a simulation."


def drill_blocks(report: DrillReport, only: Collection[str]) -> list[Block]:
    """Render a drill report as text. If `only` names failures, every drill is listed."""
    drilled = report.drilled
    blocks: list[Block] = [Heading(headline(report))]
    if not only:
        blocks += fault_blocks(report.faults)
    blocks += _hole_blocks(report, only)
    blocks += unproven_blocks(report.proofs)
    slow = [result for result in drilled.results if result.is_slow]
    if listed := _listed(drilled) if only else slow:
        blocks += [
            Heading("All simulated failures" if only else "Noticed, but slowly"),
            _table(listed),
        ]
    if OWN_BREACH in only:
        rows = [[each.rule.name, each.detail] for each in report.proofs if each.outcome == "fired"]
        blocks += [Heading("Rules that fired in a simulation"), Table(["Rule", "Fires"], rows)]
    start, end = drilled.calm
    blocks += [
        Heading("About these drills"),
        Text(
            f"Each drill simulates one failure in a copy of your samples from {f.minute(start)} to "
            f"{f.minute(end)} UTC. Nothing real was broken or sent."
        ),
    ]
    if intended := len(report.intended) + len(report.intended_faults):
        blocks.append(Text(f"Not listed: {counted(intended, 'hole')} that you marked as intended."))
    blocks += [Text(f"Note: {note}.", marked=True) for note in _notes(drilled)]
    if report.holes:
        command = shlex.join(["alertscore", "reject", *(h.id for h in by_cause(report.holes)[0])])
        advice = (
            "`alertscore advise` proposes rules for these holes. To mark the first as intended, "
            f"run `{command}`"
        )
        blocks.append(Text(advice, marked=True))
    return blocks


def by_cause(holes: Sequence[Hole]) -> list[list[Hole]]:
    """Group the holes that one remedy would close, the worst group first."""
    groups: dict[object, list[Hole]] = {}
    for hole in holes:
        first, kind = hole.first, hole.first.drill.kind
        remedy = kind.rule.expr if kind and kind.rule else first.drill.failure
        key = remedy if first.cause in (*UNWATCHED_CAUSES, "invisible") else first.cause
        groups.setdefault((key, first.cause == "invisible", first.hours), []).append(hole)
    return list(groups.values())


def _hole_blocks(report: DrillReport, only: Collection[str]) -> Iterator[Block]:
    groups = by_cause(report.holes)
    most = len(groups) if only else _HOLES_SHOWN
    if groups:
        yield Heading("Holes: failures that nobody would be notified of")
    elif not (report.drilled.results or only):
        yield Text("No built-in failure applies to these metrics; --failures FILE adds your own.")
    elif report.drilled.results:
        is_all_tried = all(proof.outcome == "fired" for proof in report.proofs)
        is_all_tried &= not any(result.is_unknown for result in report.drilled.results)
        text = "No hole is open" if is_all_tried else "No hole was found in what could be simulated"
        yield Text(f"{text}.")
    for number, holes in enumerate(groups[:most], 1):
        concerned = sorted({name for hole in holes for name in hole.concerned})
        reason = cause_text(holes[0].first.cause, concerned)
        ids = some([hole.id for hole in holes], 3)
        yield Text(f"{number}. {consequence(holes)}", strong=True)
        yield Text(f"   Where: {_subjects(holes)}. Why: {reason}. [{ids}]")
        if all(hole.id in report.hole_rules for hole in holes):
            hole_rule = report.hole_rules[holes[0].id]
            muted = ", except during muted hours" if hole_rule.is_muted_at_times else ""
            yield Text(
                f"   To close this hole, alert on `{on_one_line(hole_rule.rule.expr)}`{muted}.",
                marked=True,
            )
    if len(groups) > most:
        more = counted(len(groups) - most, "more hole")
        yield Text(f"And {more}; --failure NAME or --format json lists them.")


def unproven_blocks(proofs: Sequence[Proof]) -> Iterator[Block]:
    """The rules that were not made to fire, a line for each reason."""
    by_reason: dict[str, list[str]] = {}
    dead = [proof for proof in proofs if proof.outcome == "dead"]
    for proof in sorted(proofs, key=lambda proof: proof.outcome == "dead"):
        if proof.outcome != "fired":
            is_one_of_many = proof.outcome == "dead" and len(dead) > _DEAD_SHOWN
            reason = (
                "the series that they select do not exist here"
                if is_one_of_many
                else _detail(proof)
            )
            by_reason.setdefault(reason, []).append(proof.rule.name)
    if by_reason:
        yield Heading("Rules that did not fire in any simulation")
    for reason, names in by_reason.items():
        yield Text(f"{some(list(dict.fromkeys(names)), _RULES_NAMED)}: {reason}.")


def _detail(proof: Proof) -> str:
    match proof.outcome:
        case "not_fired":
            return "no simple change to the series made it fire; check its numbers and its joins"
        case "unknown":
            return f"could not be tried, since {proof.detail}"
        case "fails":
            return f"it fails to evaluate: {proof.detail}"
    return proof.detail


def _table(results: list[DrillResult]) -> Table:
    rows = [
        [
            result.drill.title,
            subject_text(result.drill.subject)
            + (f", {hours_text(result.hours)}" if result.hours else ""),
            outcome_word(result),
            some(result.rules, 3) or f.DASH,
            f.length(result.after),
            some(result.receivers or []) or f.DASH,
        ]
        for result in results
    ]
    return Table(["Failure", "Subject", "Outcome", "Rules that fire", "After", "Receivers"], rows)


def consequence(holes: Sequence[Hole]) -> str:
    """Say in one sentence what happens in the failures of some holes with one cause."""
    first = holes[0].first
    titles = list(dict.fromkeys(result.drill.title for hole in holes for result in hole.results))
    outcome = "nobody is told" if first.is_noticed or first.stops_alerting else "nothing fires"
    if first.hours:
        what = "something fails" if len(titles) > 2 else either(titles, 2)
        return f"If {what} {hours_text(first.hours)}, {outcome} until that time is over."
    blind = list(dict.fromkeys(name for hole in holes for name in hole.blind))
    if blind and not first.is_noticed:
        outcome += f", and {some(blind, 2)} can no longer fire"
    return f"If {either(titles, 3)}, {outcome}."


def _subjects(holes: Sequence[Hole]) -> str:
    results = [result for hole in holes for result in hole.results]
    listed = some(list(dict.fromkeys(subject_text(result.drill.subject) for result in results)), 4)
    count = sum(hole.subjects for hole in holes)
    return f"{listed}, representing {count} similar ones" if count > len(results) else listed


def _notes(drilled: DrillResults) -> Iterator[str]:
    if drilled.told is None:
        yield "it is not known who would be notified; pass `--alertmanager FILE|URL`"
    failures_by_caveat: dict[str, dict[str, None]] = {}
    for drill in (result.drill for result in drilled.results if result.drill.caveat):
        failures_by_caveat.setdefault(drill.caveat, {})[drill.failure] = None
    for caveat, failures in failures_by_caveat.items():
        yield f"{caveat} (see the drills of {some(list(failures))})"
    by_reason: dict[str, list[str]] = {}
    for name, unjudged in drilled.unjudged.items():
        by_reason.setdefault(unjudged.reason, []).append(name)
    for name in drilled.without_subjects:
        yield f"{name} was not simulated, because its `subjects` query has no result"
    for reason, names in by_reason.items():
        yield f"{some(names, 3)} could not be simulated: {reason}"
