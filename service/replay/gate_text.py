"""What a change does to a rule set, and whether it passes. What stayed the same is left out."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from alertscore.core.gate.catches import Catch, MovedCatch, WeakerCatch, Weakness, first_catches
from alertscore.core.gate.check import NO_INCIDENT, Check, Violation, ViolationKind
from alertscore.core.gate.compare import Change, Noise, NotificationChange
from alertscore.core.gate.outcome import RuleOutcome
from alertscore.core.labels import subject_label
from alertscore.core.rules.heartbeats import is_heartbeat
from alertscore.core.scoring.counts import count
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import DAY, format_time, seconds
from alertscore.core.wording import counted, some
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Heading, Table, Text
from alertscore.service.formats.text import Json
from alertscore.service.replay.result import Replay, RuleReplay
from alertscore.service.replay.simulation.drill_text import lost_drill_json, lost_drill_table
from alertscore.service.scores.rule_result import INFERRED
from alertscore.service.scores.score_json import incident_json

_MOST_FLAGS = 10
_WEAKNESSES: dict[Weakness, str] = {
    "over": "was over before the incident began",
    "other_subject": "is about something else",
    "chance": "fires so often that chance explains it",
    "lower_severity": "has a lower severity",
}


def regressions_json(change: Change, check: Check) -> Json:
    noise = {"before": change.noise.before, "after": change.noise.after}
    later = [moved for moved in change.moved if moved.delay > check.policy.max_delay]
    return {
        "passed": not check.violations,
        "reasons": list(reasons(change, check)),
        "incidents": change.incidents,
        "caught": {"before": change.caught[0], "after": change.caught[1]},
        "noise": noise if change.incidents else None,
        "noise_unit": _noise_unit(change.noise),
        "lost": [_catch_json(catch) for catch in change.lost],
        "unproven": [_catch_json(catch) for catch in change.unproven],
        "gained": [_catch_json(catch) for catch in change.gained],
        "later": [_catch_json(m.after) | {"delay_seconds": seconds(m.delay)} for m in later],
        "weaker": [
            _catch_json(catch.before) | {"now": catch.after.rule, "weakness": catch.weakness}
            for catch in change.weakened
        ],
        "drills": {
            "noticed": change.drills,
            "lost": list(map(lost_drill_json, change.worse_drills(check.policy.max_delay))),
        },
        "unexercised": change.unexercised,
        "dead": _reasons(change.dead),
        "waiting": _reasons(change.waiting),
        "standing": [
            name for name, rule in change.rules.items() if rule.now_stands and rule.is_edited
        ],
        "stopped_heartbeats": change.stopped_heartbeats,
        "refused": _reasons(change.refused),
        "accepted": list(_phrases(check.accepted, change, check)),
        "unjudged": _reasons(change.unjudged),
        "rerouted": [
            incident_json(sent.incident) | {"no_longer_to": sent.receivers_lost}
            for sent in change.notification_changes
            if sent.receivers_lost
        ],
        "told_later": [
            incident_json(sent.incident) | {"delay_seconds": seconds(sent.delay)}
            for sent in _told_later(change, check)
        ],
        "untold": [
            incident_json(sent.incident) for sent in change.notification_changes if sent.is_untold
        ],
    }


def _reasons(by_name: Mapping[str, Unjudged]) -> dict[str, str]:
    return {name: why.text for name, why in by_name.items()}


def _catch_json(catch: Catch) -> Json:
    return incident_json(catch.incident) | {
        "rule": catch.rule,
        "first_alert": format_time(catch.at),
    }


def _told_later(change: Change, check: Check) -> list[NotificationChange]:
    return [sent for sent in change.notification_changes if sent.own_delay > check.policy.max_delay]


def _noise_unit(noise: Noise) -> str:
    unit = "messages that hold only false alarms" if noise.in_messages else "false pages"
    return f"{unit} in the snapshots" if noise.in_snapshots else unit


def reasons(change: Change, check: Check) -> Iterator[str]:
    """The violations in words, one phrase for each kind."""
    return _phrases(check.violations, change, check)


def _phrases(violations: Sequence[Violation], change: Change, check: Check) -> Iterator[str]:
    by_kind: dict[ViolationKind, list[Violation]] = {}
    for violation in violations:
        by_kind.setdefault(violation.kind, []).append(violation)

    def names(kind: ViolationKind) -> str:
        return some(sorted({name for each in by_kind[kind] for name in each.rules}), 3)

    if "refused" in by_kind:
        yield f"Prometheus would refuse the file with {names('refused')}"
    if "unjudged" in by_kind:
        yield f"the change to {names('unjudged')} could not be judged"
    if "unexercised" in by_kind:
        yield (
            f"no incident or simulated failure makes {names('unexercised')} fire, so the change "
            "is untested"
        )
    elif "no_incident" in by_kind and "unjudged" not in by_kind:
        yield f"{NO_INCIDENT}; record one, or keep snapshots of them"
    delay = f.length(check.policy.max_delay)
    phrases: dict[ViolationKind, tuple[str, str]] = {
        "lost": ("incident", "no longer caught"),
        "unproven": ("incident", "that the new rules could not be tested on, for lack of data"),
        "weaker": ("incident", "now caught only by a weaker alert"),
        "later": ("incident", f"caught over {delay} later"),
        "silenced": ("firing", f"not known to be noise, and now lost or over {delay} later"),
        "untold": ("incident", "no longer reported to anyone"),
        "told_later": ("incident", f"reported over {delay} later"),
        "fewer_receivers": ("incident", "reported to fewer receivers"),
        "drill": ("simulated failure", "no longer noticed or reported as before"),
        "dead": ("changed rule", "unable to fire in this history"),
    }
    for kind, (noun, phrase) in phrases.items():
        if kind in by_kind:
            yield f"{counted(len(by_kind[kind]), noun)} {phrase}"
    if "standing" in by_kind:
        yield f"{names('standing')} would never stop firing"
    if "heartbeat" in by_kind:
        yield f"the heartbeat {names('heartbeat')} would stop"
    if "louder" in by_kind:
        yield f"{names('louder')} would fire more often, and no incident justifies that"
    if "noisier" in by_kind:
        yield f"more {_noise_unit(change.noise)}"


def regression_blocks(replay: Replay) -> list[Block]:
    change, check = replay.change, replay.check
    failed = "; ".join(reasons(change, check))
    accepted = "; ".join(_phrases(check.accepted, change, check))
    passed = "No regressions other than those accepted." if accepted else "No regressions."
    if untested := [rule.name for rule in replay.rules if _is_new_and_untested(rule, change)]:
        passed += f" New and not tested: {some(untested, 3)}."
    blocks: list[Block] = [Heading(f"Failed: {failed}." if failed else passed)]
    if accepted:
        blocks.append(Text(f"Accepted for {some(sorted(check.policy.accepted))}: {accepted}."))
    if change.incidents and not change.unjudged:
        blocks.append(Text(_summary(change)))
    if change.drills:
        unharmed = change.drills - len(change.worse_drills(check.policy.max_delay))
        blocks.append(
            Text(
                f"Simulated failures: {unharmed} of the {change.drills} that were noticed before "
                "are no worse. These include a test of each edited rule's own threshold."
            )
        )
    blocks += incident_changes(change, check)

    edited = [r for r in replay.rules if change.rules[r.name].is_edited or _old_name(r)]
    rows = [[rule.name, _edit(rule, change), *_figures(rule.name, change)] for rule in edited]
    if rows:
        blocks.append(Table(["Rule", "Change", "Incidents caught", "False pages"], rows))
    elif not (change.stopped_heartbeats or change.refused):
        blocks.append(
            Text(f"No scored rule differs from the baseline ({len(replay.rules)} compared).")
        )
    failures = [rule.name for rule in replay.rules if rule.status == "error"]
    if left_out := [name for name in failures if not change.rules[name].is_edited]:
        text = f"These unchanged rules cannot be replayed, and are left out: {some(left_out)}."
        blocks.append(Text(text))
    blocks += [
        Text(f"Prometheus would refuse {n}: {why.text}.") for n, why in change.refused.items()
    ]
    for rule in edited:
        blocks += map(Text, _caveats(rule, change))
    skipped = [
        f"{rule.name} {rule.candidate.problem.reason}"
        for rule in replay.rules
        if rule.candidate.problem and rule.status != "error"
    ]
    notes = [note for note in replay.notes if note != INFERRED]
    is_brief = not replay.has_range and replay.window.end - replay.window.start < 6 * DAY
    if is_brief and change.worse_drills(check.policy.max_delay):
        notes.append(
            "an edit that removes noise can pass only if the snapshots show that noise, and these "
            'cover less than a week; save a week with snapshot take --start "7d ago"'
        )
    blocks += [Text(f"Note: {note}.") for note in (*notes, *replay.drills.notes, *skipped[:1])]
    invalid = [name for name, why in change.unjudged.items() if why.obstacle == "invalid"]
    if blamed := sorted(check.blamed - {*change.refused, *invalid}):  # nobody intends those
        flags = " ".join(f"--accept {shlex.quote(name)}" for name in blamed[:_MOST_FLAGS])
        blocks.append(Text(f"If this is intended, pass `{flags}`.", marked=True))
    return blocks


def _is_new_and_untested(rule: RuleReplay, change: Change) -> bool:
    """Whether no samples held what a new rule reads. It can lose nothing, but may be noisy."""
    return rule.baseline is None and change.rules[rule.name].after.listing is None


def _summary(change: Change) -> str:
    before, after = change.caught
    noise = change.noise
    old, new = ("unknown" if n is None else f.number(n, 0) for n in (noise.before, noise.after))
    return (
        f"Incidents caught: {before} before and {after} now, of {change.incidents}. "
        f"{_noise_unit(noise).capitalize()}: {old} before and {new} now."
    )


def _caveats(rule: RuleReplay, change: Change) -> Iterator[str]:
    if rule.name in change.unjudged:
        if not (rule.status == "error" and rule.candidate.rules):  # which the table shows
            yield f"{rule.name} could not be judged: {change.unjudged[rule.name].text}."
        return
    if lost := change.rules[rule.name].possible_outages_lost:
        yield f"{rule.name} no longer raises {counted(lost, 'alert')} that may have been real."
    if rule.baseline and rule.baseline.problem:
        yield (
            f"{rule.name} is compared with a baseline that never fires; "
            f"{rule.baseline.problem.reason}."
        )
    unjudged = list(rule.candidate.outcome.unjudged.values())
    if unjudged and not rule.candidate.dead:
        yield f"{rule.name} was not judged on every snapshot: {unjudged[0].text}."


def incident_changes(change: Change, check: Check) -> Iterator[Block]:
    """A table of what became of each incident, if anything did."""
    lacking = "only {} caught it, and the snapshot lacks the data for the new version"
    changes = [
        *((catch.incident, f"lost: {catch.rule} caught it") for catch in change.lost),
        *((catch.incident, lacking.format(catch.rule)) for catch in change.unproven),
        *((catch.before.incident, _weakened(catch)) for catch in change.weakened),
        *(
            (r.incident, "caught, but no message goes out")
            for r in change.notification_changes
            if r.is_untold
        ),
        *(
            (sent.incident, f"first message {f.length(sent.delay)} later")
            for sent in _told_later(change, check)
        ),
        *(
            (sent.incident, f"no longer reaches {some(sent.receivers_lost)}")
            for sent in change.notification_changes
            if sent.receivers_lost
        ),
        *((moved.after.incident, _moved(moved)) for moved in change.moved),
        *((catch.incident, f"now caught, by {catch.rule}") for catch in change.gained),
    ]
    rows = [[incident.name, f.minute(incident.start), what] for incident, what in changes]
    if rows:
        yield Table(["Incident", "Start (UTC)", "Change"], rows)
    if worse := change.worse_drills(check.policy.max_delay):
        table = lost_drill_table(worse)
        yield table
        if len(table.rows) < len(worse):
            yield Text("Similar simulated failures share a row.")


def _weakened(weakened: WeakerCatch) -> str:
    before, after = weakened.before, weakened.after
    subject = before.labels.get(subject_label(before.labels))
    if weakened.weakness == "other_subject" and subject:
        return f"{before.rule} caught it on {subject}, and no alert about that is left"
    return f"{before.rule} caught it; now only {after.rule}, which {_WEAKNESSES[weakened.weakness]}"


def _old_name(rule: RuleReplay) -> str | None:
    return rule.baseline.name if rule.baseline and rule.baseline.name != rule.name else None


def _moved(moved: MovedCatch) -> str:
    when = f"{f.length(abs(moved.delay))} {'later' if moved.delay > 0 else 'sooner'}"
    text = f"first alert {when}, from {moved.after.rule}"
    return (
        text if moved.before.rule == moved.after.rule else f"{text} instead of {moved.before.rule}"
    )


def _edit(rule: RuleReplay, change: Change) -> str:
    """What the change does to a rule, in a few words."""
    if rule.is_removed:
        return "removed"
    if rule.candidate.dead and rule.baseline is None:
        return f"new, and cannot fire yet: {rule.candidate.dead.text}"
    if rule.candidate.dead:
        return f"cannot fire: {rule.candidate.dead.text}"
    if rule.status == "error":
        return f"error: {rule.message}"
    if rule.baseline is None:
        return "new"
    if _is_unjudged(rule.name, change):
        return "edited, and could not be judged"
    old, new = rule.baseline.listing, rule.candidate.listing
    if old and new and len(old.judgement.alerts) and not len(new.judgement.alerts):
        return "edited, and would not have fired in this history"
    if _old_name(rule):
        return f"replaces {_old_name(rule)}"
    if old and new and len(new.judgement.alerts) > len(old.judgement.alerts):
        return (
            f"edited, and fires {counted(len(new.judgement.alerts), 'time')}, "
            f"not {len(old.judgement.alerts)}"
        )
    return "edited"


def _is_unjudged(name: str, change: Change) -> bool:
    """Whether a rule's new version may fire, but could not be run or had no samples."""
    after = change.rules[name].after
    lacks_data = bool(after.unjudged) and not (after.judged or after.in_range)
    return bool(after.rules) and not after.dead and (name in change.unjudged or lacks_data)


def _figures(name: str, change: Change) -> list[str]:
    """A rule's catches and false pages, before and after. What was not judged is a dash."""
    rule = change.rules[name]
    before, after = rule.before or RuleOutcome(name=name), rule.after
    if not (before.judged or after.judged):
        return [f.DASH, f.DASH]
    old, new = ((len(first_catches(side.catches)), _false_pages(side)) for side in (before, after))
    is_unknown = _is_unjudged(name, change)
    return [f"{was} → {f.DASH if is_unknown else now}" for was, now in zip(old, new, strict=True)]


def _false_pages(rule: RuleOutcome) -> str:
    if rule.in_range and not all(map(is_heartbeat, rule.rules)):
        return f.amount(count(rule.in_range.judgement, rule.in_range.window).figures.false_pages)
    return f.number(rule.false_pages, 0)
