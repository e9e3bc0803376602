"""Advice, as JSON and as a pull request's description."""

import shlex
from collections.abc import Iterator

from alertscore.core.times import format_time
from alertscore.core.wording import counted
from alertscore.service.advice.results import Advice, Effect, Proposal
from alertscore.service.formats.rule_edits import diff
from alertscore.service.formats.rule_text import rule_item
from alertscore.service.formats.text import Json
from alertscore.service.present import figures as f
from alertscore.service.present.blocks import Block, Code, Heading, Table, Text
from alertscore.service.present.notifications import notified_json
from alertscore.service.present.regressions import (
    incident_changes,
    regressions_json,
)
from alertscore.service.present.report_json import span_json


def advice_json(advice: Advice) -> Json:
    return {
        **span_json(advice.window.start, advice.window.end),
        "held_out_from": format_time(advice.later.start),
        "headline": headline(advice),
        "evidence": list(_evidence(advice)),
        **_effect_json(advice.total),
        "changes": [_proposal_json(p) | _effect_json(advice.effects[p.rule]) for p in advice.patch],
        "not_applied": list(map(_proposal_json, advice.others)),
        "regressions": regressions_json(advice.replay.change, advice.replay.check),
        **notified_json(advice.replay.notified, advice.replay.notified_before),
        "diff": _diff(advice),
        "notes": advice.notes,
    }


def _proposal_json(proposal: Proposal) -> Json:
    return {
        **{
            name: getattr(proposal, name)
            for name in ("rule", "finding", "summary", "remarks", "caveat")
        },
        "old": list(map(rule_item, proposal.old)),
        "new": list(map(rule_item, proposal.new)),
    }


def _effect_json(effect: Effect) -> Json:
    pairs = {
        "false_alarms": effect.false_alarms,
        "held_out_false_alarms": effect.unseen_false_alarms,
        "caught": effect.caught,
    }
    return {name: {"before": before, "after": after} for name, (before, after) in pairs.items()}


def headline(advice: Advice) -> str:
    if not advice.patch:
        return "No change is recommended"
    (before, after), found = advice.total.unseen_false_alarms, advice.replay.change
    parts = [f"{100 * (before - after) // before}% fewer false alarms"] if after < before else []
    if lost := len(found.lost) + len(found.unproven):
        parts.append(f"{counted(lost, 'incident')} lost")
    else:
        parts.append("no incident lost" if found.incidents else "no incident to check them on")
    parts += [f"{advice.proven_gains} more caught"] if advice.proven_gains else []
    return f"{counted(len(advice.patch), 'change')}: {', '.join(parts)}"


def _evidence(advice: Advice) -> Iterator[str]:
    if not advice.patch:
        return
    window, later, total, found = advice.window, advice.later, advice.total, advice.replay.change
    yield (
        "Changes against noise were chosen on the first "
        f"{f.length(later.start - window.start)}. In "
        f"the last {f.length(later.end - later.start)}, which played no part in that, false alarms "
        f"go from {_pair(total.unseen_false_alarms, ' to ')}; in all, from "
        f"{_pair(total.false_alarms, ' to ')}."
    )
    if found.incidents:
        delay = max((moved.delay for moved in found.moved), default=0)
        slower = f"none more than {f.length(delay)} later" if delay > 0 else "none later"
        yield (
            f"Your rules catch {found.caught[0]} of {counted(found.incidents, 'incident')} "
            "today, and "
            f"{found.caught[1]} with the patch, {slower}. All of them were used in choosing, "
            "so they do not show how it does on the next one."
        )
    if lucky := len(found.gained) - advice.proven_gains:
        yield f"Of the new catches, {lucky} may be chance, so do not count on that."
    if (sent := advice.replay.notified) and (before := advice.replay.notified_before):
        old, new = before.overall.total, sent.overall.total
        yield (
            f"Messages go from {old.messages} to {new.messages}, "
            f"and those at night from {old.at_night} to {new.at_night}."
        )


def _pair(values: tuple[int, int], between: str = " → ") -> str:
    return between.join(map(str, values))


def _diff(advice: Advice) -> str:
    return "".join(diff(*edit) for edit in advice.edits)


def _sentence(proposal: Proposal) -> str:
    return f"{proposal.rule} ({proposal.finding}): {proposal.summary}. {' '.join(proposal.remarks)}"


def advice_blocks(advice: Advice) -> list[Block]:
    blocks: list[Block] = [Heading(headline(advice)), *map(Text, _evidence(advice))]
    if advice.patch:
        rows = [
            [
                number,
                p.rule,
                p.finding,
                _pair(e.false_alarms),
                _pair(e.unseen_false_alarms),
                _pair(e.caught),
            ]
            for number, p in enumerate(advice.patch, 1)
            for e in [advice.effects[p.rule]]
        ]
        blocks.append(Table(["", "Rule", "Finding", "False alarms", "Held out", "Caught"], rows))
        blocks += [Text(f"{n}. {_sentence(p)}", marked=True) for n, p in enumerate(advice.patch, 1)]
        blocks += incident_changes(advice.replay.change, advice.replay.check)
    if advice.others:
        blocks.append(Heading("Not in the patch"))
    for each in advice.others:
        why = each.caveat or "you skipped it"
        also = f"; `--also {shlex.quote(each.rule)}` includes it" * bool(
            each.is_change and each.caveat
        )
        blocks.append(Text(f"{_sentence(each)} Left out: {why}{also}.", marked=True))
    blocks += [Text(f"Note: {note}.", marked=True) for note in advice.notes]
    if advice.edits:
        blocks.append(Code(_diff(advice), "diff"))
    return blocks
