"""What a rule did on the incidents that only snapshots hold."""

from collections.abc import Iterator, Sequence

from alertscore.core.times import format_time
from alertscore.core.wording import counted
from alertscore.service.formats.text import Json
from alertscore.service.present import figures as f
from alertscore.service.present.blocks import Block, Heading, Table, Text
from alertscore.service.present.report_json import alert_json, incident_json
from alertscore.service.present.report_text import alert_table
from alertscore.service.replay.cases import CaseResult, SnapshotReplay
from alertscore.service.replay.results import RuleReplay


def snapshot_replay_json(replay: RuleReplay) -> Json:
    sides = {"snapshots": replay.on_snapshots, "baseline_snapshots": replay.baseline_on_snapshots}
    return {name: _side_json(side) for name, side in sides.items() if side}


def _side_json(side: SnapshotReplay) -> Json:
    return {
        **{each: side.counted(each) for each in ("caught", "missed", "not_enough_data")},
        "incidents": [
            incident_json(case.incident)
            | {"outcome": case.outcome, "reason": case.reason}
            | {"first_alert": format_time(case.first_alert)}
            for case in side.cases
        ],
        "alerts": [alert_json(alert) for alert in side.listing.alerts()],
    }


def case_rows(replay: RuleReplay) -> list[list[object]]:
    """Each incident that bears on either version, with a cell for each."""
    sides = [s.cases for s in (replay.baseline_on_snapshots, replay.on_snapshots) if s]
    return [
        [own[0].incident.name, f.moment(own[0].incident.start), *map(_cell, own)]
        for own in zip(*sides, strict=True)
        if any(case.outcome != "not_responsible" for case in own)
    ]


def _cell(case: CaseResult) -> str:
    if case.outcome == "not_responsible":
        return f.DASH
    return f"{case.outcome.replace('_', ' ')}: {case.reason}"


def case_blocks(replays: Sequence[RuleReplay], detail: bool) -> Iterator[Block]:
    sides = [(replay, replay.on_snapshots) for replay in replays if replay.on_snapshots]
    if not (incidents := {case.incident.id for _, side in sides for case in side.cases}):
        return
    caught = {c.incident.id for _, side in sides for c in side.cases if c.outcome == "caught"}
    yield Heading(f"In snapshots: {len(caught)} of {counted(len(incidents), 'incident')} caught")
    rows, lacking = list[list[object]](), list[str]()
    for replay, side in sides:
        if side.counted("not_enough_data") == len(side.cases) and not replay.lost_on_snapshots:
            lacking.append(f"{replay.rule}: not enough data, since {side.cases[0].reason}.")
            continue
        for name, start, *cells in case_rows(replay):
            was = [f"(was {cells[0]})"] if cells[0] != cells[-1] else []
            rows.append([replay.rule, name, start, " ".join([str(cells[-1]), *was])])
    if rows:
        yield Table(["Rule", "Incident", "Start (UTC)", "Outcome"], rows)
    yield from map(Text, lacking)
    yield Text("Snapshots are no fair sample of quiet time, so no precision or rate includes them.")
    for replay, side in sides if detail else ():
        if table := alert_table(side.listing):
            yield from (Heading(f"{replay.rule}, in snapshots"), table)
