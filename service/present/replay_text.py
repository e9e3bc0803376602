"""A replay's result."""

from collections.abc import Collection, Iterator, Sequence

from alertscore.core.replay.verify import Span
from alertscore.core.scoring.bootstrap import MIN_INCIDENTS
from alertscore.core.scoring.listing import Listing
from alertscore.core.scoring.windows import Score
from alertscore.core.wording import counted, some
from alertscore.service.present import figures as f
from alertscore.service.present.blocks import Block, Heading, Table, Text
from alertscore.service.present.cases import case_blocks
from alertscore.service.present.notifications import notification_blocks
from alertscore.service.present.regressions import regression_blocks
from alertscore.service.present.report_text import (
    SCORE_HEADER,
    behaviour_table,
    event_tables,
    footnotes,
    incident_table,
    score_cells,
)
from alertscore.service.replay.results import ReplayResult, RuleReplay

_FEW = 5  # misses shown for each rule, unless one rule was asked for
_DIFFERENCES = {
    "only_replayed": "only in the replay",
    "only_fired": "only in ALERTS",
    "timing": "at other times",
}


def replay_blocks(result: ReplayResult, detail: bool = False) -> list[Block]:
    replays, window = result.rules, result.window
    if result.regressions and not detail:
        return [*regression_blocks(result, result.regressions), *_gates(replays)]
    opening = regression_blocks(result, result.regressions) if result.regressions else []
    if any(replay.status == "snapshots_only" for replay in replays):
        found = list(case_blocks(replays, detail)) or [Text("The snapshots hold no incident.")]
        problems = [Text(f"{r.rule}: {r.message}.") for r in replays if r.message]
        return [*opening, *found, *problems, *_gates(replays)]
    blocks: list[Block] = [
        *opening,
        Heading(
            f"Replay from {f.moment(window.start)} to {f.moment(window.end)} UTC{_steps(replays)}"
        ),
        score_table(replays),
        *_gates(replays),
    ]
    scores = [side for replay in replays for side in _sides(replay)]
    if fired := [(name, score) for name, score in scores if score and score.alerts]:
        blocks.append(behaviour_table(fired))
    notes = [
        (r.rule, _sides(r)[-1][1], [*filter(None, [r.message]), *r.all_notes]) for r in replays
    ]
    blocks += footnotes(notes, result.notes)
    blocks += notification_blocks(result.notified, result.notified_before)
    blocks += case_blocks(replays, detail)
    same = [r.rule for r in replays if r.is_unchanged and len(replays) > 1 and not detail]
    if same:
        blocks.append(Text(f"No difference from the baseline: {some(same)}."))
    for replay in replays:
        if replay.rule in same and not replay.verification:
            continue
        parts = [*_comparison(replay), *_verification(replay), *_forecasts(replay)]
        if replay.candidate:
            listing = replay.candidate.listing
            kept = {c.incident.id for c in replay.on_snapshots.cases} if replay.on_snapshots else ()
            parts += event_tables(listing) if detail else _misses(listing, kept)
        if parts:
            blocks += [Heading(replay.rule), *parts]
    return blocks


def replay_summary(result: ReplayResult) -> tuple[bool, str]:
    """Whether every rule could be scored, and the result in a few words."""
    if failed := [
        replay for replay in result.rules if replay.lacks_metrics or not replay.candidate
    ]:
        return False, f"{failed[0].rule}: {failed[0].message}"[:200]
    counts = [replay.candidate.result.score.events for replay in result.rules if replay.candidate]
    tp, fp, fn = (sum(getattr(each, cell) for each in counts) for cell in ("tp", "fp", "fn"))
    return True, f"caught {tp} of {tp + fn}, with {counted(fp, 'false alarm')}"


def _steps(replays: Sequence[RuleReplay]) -> str:
    steps = sorted({replay.step for replay in replays if replay.step})
    return f", evaluated every {' or '.join(map(f.length, steps))}" if steps else ""


def score_table(replays: Sequence[RuleReplay]) -> Table:
    rows = [
        [name, score.alerts, *score_cells(score)]
        if score
        else [name, *f.DASH * (1 + len(SCORE_HEADER))]
        for replay in replays
        for name, score in _sides(replay)
    ]
    return Table(["Rule", "Alerts", *SCORE_HEADER], rows)


def conclusion(
    word: str, change: float | None, interval: Sequence[float] | None, incidents: int
) -> str:
    if word == "same":
        return (
            "No difference: both versions catch the same incidents and raise the same false alarms."
        )
    if change is None:
        return "Too little evidence to compare: F1 is undefined."
    text = f"F1 changes by {change:+.2f}"
    if interval:
        text += f" (95%: {interval[0]:+.2f} to {interval[1]:+.2f})"
    if word != "too little evidence":
        return f"{word.capitalize()}: {text}."
    few = incidents < MIN_INCIDENTS
    why = f"on only {counted(incidents, 'incident')}" if few else "which chance could explain"
    return f"Too little evidence to call it better or worse: {text}, {why}."


def conclusion_of(replay: RuleReplay) -> str:
    assert replay.comparison and replay.candidate
    c, events = replay.comparison, replay.candidate.result.score.events
    return conclusion(c.conclusion, c.f1_change, c.f1_interval, events.tp + events.fn)


def _sides(replay: RuleReplay) -> list[tuple[str, Score | None]]:
    score = replay.candidate.result.score if replay.candidate else None
    if replay.baseline is None:
        return [(replay.rule, score)]
    old = replay.baseline.result
    return [(f"{old.rule} (old)", old.score), (f"{replay.rule} (new)", score)]


def _gates(replays: Sequence[RuleReplay]) -> Iterator[Block]:
    gates = [(replay.rule, gate) for replay in replays for gate in replay.gates]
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
        yield Text(f"{len(rows)} of {counted(len(gates), 'gate')} failed.", strong=True)
        yield Table(["Rule", "Failed gate", "Limit", "Value"], rows)
    elif gates:
        yield Text(f"{counted(len(gates), 'gate')} passed, none failed.", strong=True)


def _comparison(replay: RuleReplay) -> Iterator[Block]:
    if (c := replay.comparison) is None or replay.candidate is None:
        return
    yield Text(conclusion_of(replay), strong=True)
    if c.conclusion != "same":
        yield Text(
            f"Incidents: {len(c.gained)} gained, {len(c.lost)} lost. "
            f"False alarms: {len(c.false_removed)} removed, {len(c.false_added)} added."
        )
    sides = (("lost", c.lost), ("gained", c.gained))
    rows = [[word, i.name, f.moment(i.start)] for word, side in sides for i in side]
    added = map(replay.candidate.listing.alert, c.false_added[:_FEW])
    rows += [["new false alarm", f.labels(a.labels), f.moment(a.start)] for a in added]
    if rows:
        yield Table(["Change", "What", "Start (UTC)"], rows)


def _verification(replay: RuleReplay) -> Iterator[Block]:
    def times(span: Span | None) -> str:
        return " to ".join(map(f.moment, span)) if span else f.DASH

    if check := replay.verification:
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
    for check in replay.forecasts:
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
    if len(missed) > _FEW:
        yield Text(f"The last {_FEW} of {len(missed)} misses; --rule lists every event.")
    if missed:
        yield incident_table(missed[-_FEW:])
    if outside := sum(incident.outcome == "outside_range" for incident in incidents):
        yield Text(f"Not counted: {counted(outside, 'incident')} outside the range.")
