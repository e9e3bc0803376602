"""A replay as text."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from alertscore.core.gate.check import Check
from alertscore.core.gate.compare import RuleChange
from alertscore.core.scoring.bootstrap import MIN_INCIDENTS
from alertscore.core.scoring.counts import Score, count
from alertscore.core.scoring.figures import Figure
from alertscore.core.scoring.reasons import JudgedIncident, Listing
from alertscore.core.wording import counted, some
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Heading, Table, Text
from alertscore.service.replay.result import Replay, RuleReplay
from alertscore.service.scores.rule_result import INFERRED
from alertscore.service.scores.score_tables import (
    SCORE_HEADER,
    alert_table,
    behaviour_table,
    event_tables,
    footnotes,
    incident_table,
    score_cells,
)

if TYPE_CHECKING:
    from alertscore.core.firing.verification import Span
    from alertscore.service.replay.snapshot_replay import CaseResult

_FEW = 5  # names or alerts that stand for a longer list
MISSES_SHOWN = 5  # for each rule, unless one rule was asked for
_DIFFERENCES = {
    "only_replayed": "only in the replay",
    "only_fired": "only in ALERTS",
    "timing": "at other times",
}


def replay_blocks(replay: Replay, detail: bool = False) -> list[Block]:
    rules, window = replay.rules, replay.window
    opening: list[Block] = []
    if replay.check.policy.no_regressions:
        from alertscore.service.replay.gate_text import regression_blocks  # which loads drills

        opening = regression_blocks(replay)
    if opening and not detail:
        return [*opening, *_gates(replay.check)]
    if not replay.has_range:
        cases = list(case_blocks(rules, detail)) or [Text("The snapshots hold no incident.")]
        problems = [Text(f"{rule.name}: {rule.message}.") for rule in rules if rule.message]
        problems += [Text(f"Note: {note}.") for note in replay.notes if note != INFERRED]
        return [*opening, *cases, *problems, *_gates(replay.check)]
    title = f"Replay from {f.moment(window.start)} to {f.moment(window.end)} UTC{_steps(rules)}"
    same = [rule.name for rule in rules if _is_same(rule) and len(rules) > 1 and not detail]
    if len(same) < len(rules):  # the unchanged rules would bury the few that the user asked about
        rules = [rule for rule in rules if rule.name not in same]
    blocks: list[Block] = [*opening, Heading(title), score_table(rules), *_gates(replay.check)]
    scores = [side for rule in rules for side in _sides(rule)]
    fired = [(name, score) for name, score in scores if score and score.alerts]
    staying = [rule for rule in rules if detail or not rule.is_removed]
    blocks += _caught_together(replay)
    blocks += _caught_and_missed(staying)
    blocks += () if detail else _removals(replay)
    if fired and detail:
        blocks.append(behaviour_table(fired))
    notes = [
        (rule.name, _sides(rule)[-1][1], [*filter(None, [rule.message]), *rule.all_notes])
        for rule in rules
    ]
    blocks += footnotes(notes, list(replay.notes))
    if replay.notified:
        from alertscore.service.scores.messages import notification_blocks

        blocks += notification_blocks(replay.notified, replay.notified_before)
    blocks += case_blocks(replay.rules, detail)
    if same:
        blocks.append(Text(f"No difference from the baseline: {some(same)}."))
    for rule in staying:
        if rule.name not in same:
            blocks += _rule_blocks(rule, replay.change.rules[rule.name], detail)
    return blocks


def _is_same(rule: RuleReplay) -> bool:
    """Whether a rule fires as its baseline does, and has nothing else to report."""
    return rule.fires_as_before and not (rule.is_removed or rule.diagnostics.verification)


def _caught_together(replay: Replay) -> Iterator[Block]:
    """With inference, how many incidents any rule catches, which says more than their recall."""
    change = replay.change
    is_known = not change.unjudged and all(rule.status != "error" for rule in replay.rules)
    if INFERRED in replay.notes and len(replay.rules) > 1 and change.incidents and is_known:
        before, after = change.caught
        total = counted(change.incidents, "incident")
        has_baseline = any(rule.baseline for rule in replay.rules)
        of_baseline = f" The baseline catches {before}." if has_baseline else ""
        yield Text(f"Together, these rules catch {after} of {total}.{of_baseline}")


def _caught_and_missed(rules: Sequence[RuleReplay]) -> Iterator[Block]:
    """A line for each rule that answers for any incident, with the incidents' names."""
    for rule in rules:
        side = rule.candidate.in_range
        incidents = list(side.listing.incidents()) if side else []
        clauses = [
            f"{outcome} {some(names, _FEW)}"
            for outcome in ("caught", "missed")
            if (names := [f'"{i.incident.name}"' for i in incidents if i.outcome == outcome])
        ]
        if clauses:
            yield Text(f"{rule.name} {'; '.join(clauses)}.")


def _removals(replay: Replay) -> Iterator[Block]:
    """Count the rules that only the baseline has, and list the incidents that they caught."""
    removed = [rule.name for rule in replay.rules if rule.is_removed]
    if len(removed) > 1:
        yield Text(
            f"Your files lack {counted(len(removed), 'rule')} of the baseline, so this replay "
            "removes them. To compare one rule alone, pass --rule NAME."
        )
    rows = [
        [name, incident.name, f.moment(incident.start)]
        for name in removed
        for incident in replay.change.rules[name].lost
    ]
    if rows:
        yield Table(["Removed rule", "Incident that it caught", "Start (UTC)"], rows)


def _rule_blocks(rule: RuleReplay, change: RuleChange, detail: bool) -> list[Block]:
    blocks = [*_comparison(change), *_verification(rule), *_forecasts(rule)]
    side = rule.candidate
    if side.in_range and detail:
        blocks += event_tables(side.in_range.listing)
    elif side.in_range:
        cases = side.on_snapshots.cases if side.on_snapshots else ()
        blocks += _misses(side.in_range.listing, {case.incident.id for case in cases})
    return [Heading(rule.name), *blocks] if blocks else []


def replay_summary(replay: Replay) -> tuple[bool, str]:
    """Whether every rule could be scored, and the result in a few words."""
    for rule in replay.rules:
        side = rule.candidate
        if rule.lacks_metrics or not (side.in_range or side.on_snapshots):
            return False, f"{rule.name}: {rule.message}"[:200]
    sides = [rule.candidate for rule in replay.rules]
    scores = [side.in_range.result.score for side in sides if side.in_range]
    parts = []
    if scores:
        listings = [side.in_range.listing for side in sides if side.in_range]
        caught, missed = _caught_and_missed_ids(i for each in listings for i in each.incidents())
        false = Figure.total([score.figures.fp for score in scores])
        false_alarms = "alerts that nobody has judged"
        if false.value is not None:
            at_least = "at least " if false.is_partial else ""
            false_alarms = at_least + counted(round(false.value), "false alarm")
        parts.append(f"caught {len(caught)} of {len(caught) + len(missed)}, with {false_alarms}")
    if cases := [case for side in sides if side.on_snapshots for case in side.on_snapshots.cases]:
        caught, missed = _caught_and_missed_ids(cases)
        parts.append(f"in snapshots caught {len(caught)} and missed {len(missed)}")
    return True, "; ".join(parts)


def _caught_and_missed_ids(
    results: "Iterable[JudgedIncident | CaseResult]",
) -> tuple[set[str], set[str]]:
    """The ids of the incidents that some rule caught, and of the others that some rule missed."""
    outcomes = [(result.incident.id, result.outcome) for result in results]
    caught = {incident for incident, outcome in outcomes if outcome == "caught"}
    return caught, {incident for incident, outcome in outcomes if outcome == "missed"} - caught


def _steps(replays: Sequence[RuleReplay]) -> str:
    steps = sorted({replay.step for replay in replays if replay.step})
    return f", evaluated every {' or '.join(map(f.length, steps))}" if steps else ""


def score_table(replays: Sequence[RuleReplay]) -> Table:
    """Each rule's scores. Those that differ from their baseline come first, in two rows."""
    sides = sorted(map(_sides, replays), key=len, reverse=True)
    rows = [
        [name, score.alerts, *score_cells(score), f.amount(score.figures.false_alarms_per_week, 1)]
        if score
        else [name, f.DASH, *(f.DASH for _ in SCORE_HEADER), f.DASH]
        for name, score in chain.from_iterable(sides)
    ]
    return Table(["Rule", "Alerts", *SCORE_HEADER, "FP/week"], rows)


def conclusion(
    word: str, change: float | None, interval: Sequence[float] | None, incidents: int
) -> str:
    if word == "same":
        return (
            "No difference: both versions catch the same incidents and raise the same false alarms."
        )
    if change is None:
        return "F1 is unknown for at least one version, so it cannot be compared."
    if not incidents:
        return "This rule has no incident, so F1 cannot be compared."
    text = f"F1 changes by {change:+.2f}"
    if interval:
        text += f" (95%: {interval[0]:+.2f} to {interval[1]:+.2f})"
    if word != "too little evidence":
        return f"{word.capitalize()}: {text}."
    why = "which chance could explain"
    if incidents < MIN_INCIDENTS:
        why = f"on only {counted(incidents, 'incident')}"
    return f"Too little evidence to call it better or worse: {text}, {why}."


def conclusion_of(change: RuleChange) -> str:
    scores, listing = change.scores, change.after.in_range
    assert scores and listing
    events = count(listing.judgement, listing.window).events
    return conclusion(scores.conclusion, scores.f1_change, scores.f1_interval, events.incidents)


def _sides(rule: RuleReplay) -> list[tuple[str, Score | None]]:
    """A name and a score for each version that has a row in the tables."""
    score = rule.candidate.in_range.result.score if rule.candidate.in_range else None
    old = rule.baseline.in_range.result if rule.baseline and rule.baseline.in_range else None
    if rule.is_removed:
        return [(f"{rule.name} (old, removed)", old.score if old else None)]
    if old is None or rule.fires_as_before:
        return [(rule.name, score)]
    return [(f"{old.rule} (old)", old.score), (f"{rule.name} (new)", score)]


def _gates(check: Check) -> Iterator[Block]:
    gates = [(rule, gate) for rule, results in check.gates.items() for gate in results]
    rows = [
        [
            rule,
            "--" + gate.gate.replace("_", "-"),
            f.significant(gate.limit),
            gate.reason or "undefined" if gate.value is None else f.significant(gate.value),
        ]
        for rule, gate in gates
        if not gate.passed
    ]
    if rows:
        yield Text(f"{len(rows)} of {counted(len(gates), 'check')} failed.", strong=True)
        yield Table(["Rule", "Failed check", "Limit", "Value"], rows)
    elif gates:
        yield Text(f"{counted(len(gates), 'check')} passed, none failed.", strong=True)


def _comparison(change: RuleChange) -> Iterator[Block]:
    scores, listing = change.scores, change.after.in_range
    if scores is None or listing is None:
        return
    yield Text(conclusion_of(change), strong=True)
    before = change.before.in_range if change.before else None
    if before and not listing.judgement.sees_misses:
        old, new = (len(side.judgement.alerts) for side in (before, listing))
        yield Text(
            f"Alerts go from {old} to {new}. No incident is recorded, so it is not known whether "
            "an outage would now be missed."
        )
    elif scores.conclusion != "same":
        yield Text(
            f"Incidents: {len(change.gained)} gained, {len(change.lost)} lost. "
            f"False alarms: {len(scores.false_removed)} removed, {len(scores.false_added)} added."
        )
    if lost := change.possible_outages_lost:
        yield Text(
            f"It no longer raises {counted(lost, 'alert')} that may have been real. Record those "
            "outages first; `alertscore incident suggest` lists the possible ones.",
            strong=True,
        )
    rows = [["lost", incident.name, f.moment(incident.start)] for incident in change.lost]
    rows += [["gained", incident.name, f.moment(incident.start)] for incident in change.gained]
    for alert in map(listing.alert, scores.false_added[:_FEW]):
        rows.append(["new false alarm", f.labels(alert.labels), f.moment(alert.start)])
    if rows:
        yield Table(["Change", "What", "Start (UTC)"], rows)


def _verification(replay: RuleReplay) -> Iterator[Block]:
    def times(span: "Span | None") -> str:
        return " to ".join(map(f.moment, span)) if span else f.DASH

    if check := replay.diagnostics.verification:
        yield Text(
            f"ALERTS holds {counted(check.fired, 'firing')}; {check.agreed} agree with the "
            f"replay within one step, with {counted(len(check.differences), 'difference')}."
        )
        rows = [
            [_DIFFERENCES[d.kind], f.labels(d.labels), times(d.replayed), times(d.fired)]
            for d in check.differences
        ]
        if rows:
            yield Table(["Difference", "Labels", "Replayed", "Fired"], rows)


def _forecasts(replay: RuleReplay) -> Iterator[Block]:
    for check in replay.diagnostics.forecasts:
        yield Text(
            f"{check.forecast.expr} against the value {f.length(check.forecast.horizon)} later, "
            f"at {counted(check.samples, 'point')}:"
        )
        rows = [
            ["predict_linear", *f.error_cells(check.errors)],
            ["the value stays as it is", *f.error_cells(check.unchanged)],
        ]
        yield Table(["Forecast", *f.ERROR_HEADER], rows)


def _misses(listing: Listing, in_snapshots: Collection[str]) -> Iterator[Block]:
    incidents = [each for each in listing.incidents() if each.incident.id not in in_snapshots]
    missed = [incident for incident in incidents if incident.outcome == "missed"]
    if len(missed) > MISSES_SHOWN:
        yield Text(f"The last {MISSES_SHOWN} of {len(missed)} misses; --rule lists every event.")
    if missed:
        yield incident_table(missed[-MISSES_SHOWN:])
    if outside := sum(incident.outcome == "outside_range" for incident in incidents):
        yield Text(f"Not counted: {counted(outside, 'incident')} outside the range.")


def case_rows(replay: RuleReplay) -> list[list[object]]:
    """Return a row for each incident that concerns either version, with both outcomes."""
    sides = [side for side in (replay.baseline, replay.candidate) if side]
    columns = [side.on_snapshots.cases for side in sides if side.on_snapshots]
    return [
        [cases[0].incident.name, f.moment(cases[0].incident.start), *map(_cell, cases)]
        for cases in zip(*columns, strict=True)
        if any(case.outcome != "not_responsible" for case in cases)
    ]


def _cell(case: "CaseResult") -> str:
    if case.outcome == "not_responsible":
        return f.DASH
    return f"{case.outcome.replace('_', ' ')}: {case.reason}"


def case_blocks(replays: Sequence[RuleReplay], detail: bool) -> Iterator[Block]:
    sides = [(r, r.candidate.on_snapshots) for r in replays if r.candidate.on_snapshots]
    incidents = {case.incident.id for _, side in sides for case in side.cases}
    if not incidents:
        return
    caught = {catch.incident.id for _, side in sides for catch in side.outcome.catches}
    cases = [case for _, side in sides for case in side.cases]
    missed = {case.incident.id for case in cases if case.outcome == "missed"} - caught
    yield Heading(
        f"In snapshots of {counted(len(incidents), 'incident')}: {len(caught)} caught, and "
        f"{len(missed)} missed by a rule that should have caught them"
    )
    rows: list[list[object]] = []
    lacking = []
    for replay, side in sides:
        before = replay.baseline.on_snapshots if replay.baseline else None
        if side.counted("not_enough_data") == len(side.cases) and not (
            before and before.outcome.catches
        ):
            lacking.append(f"{replay.name}: not enough data, since {side.cases[0].reason}.")
            continue
        for name, start, *cells in case_rows(replay):
            old, new = cells[0], cells[-1]
            rows.append([replay.name, name, start, new if old == new else f"{new} (was {old})"])
    if rows:
        yield Table(["Rule", "Incident", "Start (UTC)", "Outcome"], rows)
    yield from map(Text, lacking)
    yield Text("Snapshots hold little quiet time, so they are left out of precision and rates.")
    for replay, side in sides:
        if detail and (table := alert_table(side.listing)):
            yield Heading(f"{replay.name}, in snapshots")
            yield table
