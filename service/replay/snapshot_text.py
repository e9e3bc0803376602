"""What a rule did on the incidents that only snapshots hold."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from alertscore.core.wording import counted
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Heading, Table, Text
from alertscore.service.replay.result import RuleReplay
from alertscore.service.scores.score_tables import alert_table

if TYPE_CHECKING:
    from alertscore.service.replay.snapshot_replay import CaseResult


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
