"""Advice, as JSON and as a pull request's description. It claims only what was checked."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from msgspec.structs import replace

from alertscore.core.drills.alerting_faults import NoReceiver
from alertscore.core.rules.severity import is_critical
from alertscore.core.times import format_time
from alertscore.core.wording import counted, sentence, some
from alertscore.service.advice import proposal_text as words
from alertscore.service.advice.comments import comments_for
from alertscore.service.advice.pictures import picture_json
from alertscore.service.advice.result import Advice, LostIncidents, PossibleOutage, Proposal, Totals
from alertscore.service.drills.drill_report import (
    by_cause,
    consequence,
    fault_blocks,
    fault_json,
    heartbeat_blocks,
    holes_json,
    made_to_fire,
    proof_json,
    unproven_blocks,
)
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Code, Heading, Text
from alertscore.service.formats.file_edits import diff
from alertscore.service.formats.numbers import span_json
from alertscore.service.formats.rules.rule_text import pasteable, rule_item
from alertscore.service.formats.text import Json
from alertscore.service.replay.gate_text import incident_changes, reasons, regressions_json
from alertscore.service.scores.messages import notified_json
from alertscore.service.scores.score_json import incident_json

_FAMILIES_SHOWN = 6
_HOLES_SHOWN = 3
_OUTAGES_SHOWN = 3
_OUTAGES_LISTED = 100


def advice_json(advice: Advice) -> Json:
    replay = advice.replay
    return {
        **span_json(replay.window.start, replay.window.end),
        "headline": headline(advice),
        "evidence": list(_evidence(advice)),
        **_effect_json(advice.total),
        "changes": [
            _proposal_json(p, advice) | _effect_json(advice.effects[p.rule]) for p in advice.patch
        ],
        "not_applied": [
            _proposal_json(proposal, advice) for proposal in _left_out_proposals(advice)
        ],
        "not_applicable": _not_scraped(advice),
        "possible_outages": [
            {"rule": outage.rule, "labels": outage.labels, **span_json(outage.start, outage.end)}
            for outage in advice.possible_outages[:_OUTAGES_LISTED]
        ],
        "alerting": list(map(fault_json, advice.alerting)),
        "holes": holes_json(advice.holes),
        "rules": list(map(proof_json, advice.proofs)),
        "unchecked_incidents": [incident_json(incident) for incident in advice.expired],
        "regressions": regressions_json(replay.change, replay.check),
        **notified_json(replay.notified, replay.notified_before),
        "chart": advice.chart,
        "values": _fresh_values(advice),
        "diff": "".join(diff(old, new) for old, new in advice.edits),
        "files": advice.files,
        "notes": advice.notes,
    }


def _proposal_json(proposal: Proposal, advice: Advice) -> Json:
    picture, bolder = advice.pictures.get(proposal.rule), proposal.bolder
    return {
        "rule": proposal.rule,
        "finding": proposal.finding,
        "summary": words.summary(proposal),
        "remarks": words.remarks(proposal),
        "caveat": words.caveat(proposal),
        "old": [rule_item(rule) for rule in proposal.old],
        "new": [rule_item(rule) for rule in proposal.new],
        "yaml": _yaml(proposal, advice),
        "offer": words.offer(proposal) if proposal.is_change else None,
        "bolder": bolder and _proposal_json(bolder, replace(advice, pictures={})),
        **({"picture": picture_json(picture)} if picture else {}),
    }


def _yaml(proposal: Proposal, advice: Advice) -> str | None:
    """Return a proposal's new rules as YAML to paste into a group, or None if it has none."""
    commented = [
        pair
        for replacement in proposal.replacements
        for pair in zip_longest(replacement.new, comments_for(replacement, advice.today))
    ]
    return pasteable(commented) if commented else None


def _effect_json(effect: Totals) -> Json:
    pairs = {
        "firings": effect.firings,
        "false_alarms": effect.false_alarms or (None, None),
        # Every firing in the history constrains the patch, so no time can be called held out.
        "held_out_false_alarms": (None, None),
        "caught": effect.caught,
    }
    return {name: {"before": before, "after": after} for name, (before, after) in pairs.items()}


def headline(advice: Advice) -> str:
    if not advice.patch:
        return ". ".join(["No change is recommended", *_held_back(advice)])
    total, change = advice.total, advice.replay.change
    before, after = total.false_alarms or total.firings
    what = "the false alarms" if total.false_alarms else "all firings"
    sentences = [f"The patch makes {counted(len(advice.patch), 'change')}."]
    if after < before:
        sentences = [f"The patch removes {100 * (before - after) // before}% of {what}."]
    if loss := _loss_by_changes(advice.patch):
        sentences.insert(0, f"{loss}, so the patch reverts it.")
    if faults := list(reasons(change, advice.replay.check)):
        sentences.append(
            f"With the changes that you asked for, it is not safe: {'; '.join(faults)}."
        )
    else:
        sentences += _what_is_kept(advice)
    if advice.expired:
        sentences.append(
            f"It could not be checked against {counted(len(advice.expired), 'recorded incident')}."
        )
    return " ".join([*sentences, *_held_back(advice)])


def _loss_by_changes(proposals: Sequence[Proposal]) -> str | None:
    """A clause on the incidents that were lost by the changes which these proposals revert."""
    reverts = [proposal for proposal in proposals if proposal.finding == "regressed"]
    if not reverts:
        return None
    losses = (basis for revert in reverts for basis in revert.basis)
    lost = {i.id for loss in losses if isinstance(loss, LostIncidents) for i in loss.lost}
    incidents = counted(len(lost), "incident") if len(lost) > 1 else "an incident"
    return f"The change to {some([revert.rule for revert in reverts], 3)} lost {incidents}"


def _held_back(advice: Advice) -> Iterator[str]:
    """Sentences on reverts that are left out, and on fixes held back by an expired incident."""
    left_out = _left_out_proposals(advice)
    if loss := _loss_by_changes(left_out):
        yield f"{loss}, and is not reverted."
    caveats = [proposal.caveat for proposal in left_out]
    held = sum(caveat.kind == "expired_incident" for caveat in caveats if caveat)
    narrowed = sum(proposal.is_narrowed for proposal in advice.patch)
    effects = [
        f"{verb} {counted(count, 'change')}"
        for verb, count in (("holds back", held), ("limits", narrowed))
        if count
    ]
    if effects:
        yield (
            f"An incident that is older than the metrics {' and '.join(effects)}; "
            f"pass --start {format_time(advice.replay.window.start)} to leave it out."
        )


def _what_is_kept(advice: Advice) -> list[str]:
    """Sentences on the incidents, firings and simulated failures that the patch keeps or gains."""
    change = advice.replay.change
    caught, others = change.caught[0], advice.other_firings
    kept = []
    if caught:
        incidents = {1: "the 1 incident", 2: "both incidents"}.get(
            caught, f"all {caught} incidents"
        )
        kept.append(f"{incidents} that your rules catch")
    if others:
        outside = f"the {counted(others, 'firing')} not known to be noise"
        kept.append(counted(others, "other firing") if caught else outside)
    sentences = [f"It keeps {', and '.join(kept)}."] if kept else []
    if advice.proven_gains:
        sentences.append(f"It catches {counted(advice.proven_gains, 'more incident')}.")
    # Not `change.drills`, which adds the own breaches and so differs from the figures below.
    if (drilled := advice.replay.drills.before) and drilled.noticed:
        failures = counted(drilled.noticed, "simulated failure")
        sentences.append(f"Your rules still notice the {failures} that they notice today.")
    return sentences or ["Nothing else fired."]


def _evidence(advice: Advice) -> Iterator[str]:
    replay, change = advice.replay, advice.replay.change
    if advice.patch:
        before, after = advice.total.firings
        yield (
            f"The patch was replayed on {f.length(replay.window.end - replay.window.start)} of "
            "history, in which "
            f"firings go from {before} to {after}. The changes were chosen on the same history, "
            "so this is not a forecast."
        )
    if advice.patch and change.incidents:
        yield (
            f"Of {counted(change.incidents, 'recorded incident')}, your rules catch "
            f"{change.caught[0]} today, and {change.caught[1]} with the patch."
        )
    if lucky := len(change.gained) - advice.proven_gains:
        yield f"Of the new catches, {lucky} may be due to chance."
    is_sent = NoReceiver() not in advice.alerting
    if advice.patch and is_sent and replay.notified and replay.notified_before:
        old, new = replay.notified_before.overall.total, replay.notified.overall.total
        yield (
            f"Messages go from {old.messages} to {new.messages}, "
            f"and those at night from {old.at_night} to {new.at_night}."
        )
    before_drills, after_drills = replay.drills.before, replay.drills.after
    if before_drills and after_drills and before_drills.results:
        patched = f", and {after_drills.noticed} with the patch" if advice.patch else ""
        yield (
            f"Of {counted(len(before_drills.results), 'simulated failure')}, "
            f"your rules notice {before_drills.noticed} today{patched}."
        )
    if advice.proofs:
        yield made_to_fire(advice.proofs)
    if advice.expired:
        names = some([f'"{incident.name}"' for incident in reversed(advice.expired)], 3)
        yield (
            f"Neither the history nor a snapshot holds {names}, so the patch was not checked there."
        )


def advice_blocks(advice: Advice) -> list[Block]:
    """Render advice as text: the patch first, then one line for each change left out."""
    blocks: list[Block] = [Heading(headline(advice))]
    if invalid := _invalid_rules(advice):
        blocks += [Heading("Rules that are not valid PromQL"), *map(Text, invalid)]
    blocks += fault_blocks(advice.alerting)
    if (invalid or advice.alerting) and advice.patch:
        blocks.append(Heading("The patch"))
    for number, proposal in enumerate(advice.patch, 1):
        blocks.append(Text(f"{number}. {_describe_change(proposal)}", marked=True))
        if bolder := proposal.bolder:
            flag = f"--also {shlex.quote(proposal.rule)}"
            is_wider = len(bolder.new) < len(proposal.new)  # it needs no copy for some series
            what = "A bolder change for all series" if is_wider else "A bolder change"
            offer = f"   {what}, with `{flag}`: {words.offer(bolder)}."
            blocks.append(Text(" ".join([offer, *words.remarks(bolder)]), marked=True))
    if values := _fresh_values(advice):
        blocks += [Heading(f"Values for {advice.chart}"), Code(values, "yaml")]
    if changes := "".join(diff(old, new) for old, new in advice.edits if old.text or not values):
        blocks.append(Code(changes, "diff"))
    if decisions := _left_out_proposals(advice):
        blocks.append(Heading("Left out of the patch, for you to decide"))
        blocks += [Text(_left_out(proposal), marked=True) for proposal in decisions]
        if any(proposal.is_change for proposal in decisions):
            blocks.append(Text("`--also RULE` puts one of these into the patch.", marked=True))
    blocks += heartbeat_blocks(advice.alerting)
    if holes := by_cause(advice.holes):
        blocks.append(Heading("Simulated failures that nobody would be notified of"))
        blocks += [Text(consequence(group)) for group in holes[:_HOLES_SHOWN]]
        more = len(holes) - _HOLES_SHOWN
        which = f"all {len(holes)}" if more > 0 else "these"
        blocks.append(Text(f"`alertscore drill` shows {which} in detail.", marked=True))
    # A dead rule has a line of its own.
    blocks += unproven_blocks([proof for proof in advice.proofs if proof.outcome != "dead"])
    blocks += _outage_blocks(advice.possible_outages)
    if evidence := list(map(Text, _evidence(advice))):
        blocks += [Heading("What was checked"), *evidence]
    if advice.patch:
        blocks += incident_changes(advice.replay.change, advice.replay.check)
    families = _not_scraped(advice)
    if len(families) > _FAMILIES_SHOWN or (families and advice.chart):
        count = counted(sum(map(len, families.values())), "rule")
        blocks.append(
            Text(
                f"Rules that cannot fire because their metrics are not scraped: {count} "
                f"({some(list(families))})."
            )
        )
    elif families:
        blocks.append(Heading("Rules that cannot fire because their metrics are not scraped"))
        blocks += [Text(f"{family}: {some(rules, 3)}") for family, rules in families.items()]
    blocks += [Text(f"Note: {note}.", marked=True) for note in advice.notes]
    return blocks


def _invalid_rules(advice: Advice) -> list[str]:
    """A line for each rule with a syntax error, which the patch leaves as it is."""
    return [
        f"{rule.name}: {problem.reason}. Prometheus will not load a file that has this rule."
        for rule in advice.replay.rules
        if (problem := rule.candidate.problem) and problem.obstacle == "invalid"
    ]


def _fresh_values(advice: Advice) -> str | None:
    """Return a chart's new values, if the user gave no file to merge them into."""
    return next((new for old, new in advice.edits if advice.chart and not old.text), None)


def _left_out_proposals(advice: Advice) -> list[Proposal]:
    others = [
        proposal for proposal in advice.others if not _missing_metric_prefix(proposal, advice)
    ]
    return sorted(others, key=lambda proposal: not proposal.is_change)


def _not_scraped(advice: Advice) -> dict[str, list[str]]:
    """The rules whose exporter is not there, by the prefix of their metrics' names."""
    families: dict[str, list[str]] = {}
    for proposal in advice.others:
        if family := _missing_metric_prefix(proposal, advice):
            families.setdefault(family, []).append(proposal.rule)
    return dict(sorted(families.items()))


def _missing_metric_prefix(proposal: Proposal, advice: Advice) -> str | None:
    """Return the metric prefix that a dead rule lacks, for listing it with others.

    Returns None for a critical rule that the user wrote, which gets a line of its own.
    """
    if not (proposal.caveat and proposal.caveat.kind == "not_scraped"):
        return None
    is_relied_on = not advice.chart and any(is_critical(rule.labels, ()) for rule in proposal.old)
    return None if is_relied_on else proposal.caveat.detail


def _describe_change(proposal: Proposal) -> str:
    opening = f"{proposal.rule} ({proposal.finding}): {words.offer(proposal)}."
    return " ".join([opening, *words.remarks(proposal)])


def _left_out(proposal: Proposal) -> str:
    """Describe in one line a change that is not in the patch, and why it is not."""
    why = words.caveat(proposal) or "you skipped it"
    what = words.offer(proposal) if proposal.old else words.purpose(proposal)
    if proposal.caveat and proposal.caveat.kind == "yours_to_decide" and proposal.basis:
        why = "" if proposal.finding == "hole" else words.remarks(proposal)[0]
    return f"{proposal.rule} ({proposal.finding}): {what}. {sentence(why)}".strip()


def _outage_blocks(outages: Sequence[PossibleOutage]) -> Iterator[Block]:
    if not outages:
        return
    yield Heading("Possible outages: these firings differ from the usual noise, and are kept")
    for outage in outages[:_OUTAGES_SHOWN]:
        yield Text(
            f"{outage.rule} on {_subject(outage) or 'its only series'}, "
            f"{f.minute(outage.start)} UTC, for {f.length(outage.end - outage.start)}."
        )
    first = outages[0]
    command = ["alertscore", "incident", "add", first.rule]
    command += ["--start", format_time(first.start), "--end", format_time(first.end)]
    if subject := _subject(first):
        command += ["--label", subject]
    more = f"And {len(outages) - _OUTAGES_SHOWN} more. " if len(outages) > _OUTAGES_SHOWN else ""
    yield Text(f"{more}If one was real, record it like this: `{shlex.join(command)}`", marked=True)


def _subject(outage: PossibleOutage) -> str:
    return "".join(f"{name}={value}" for name, value in outage.subject.items())
