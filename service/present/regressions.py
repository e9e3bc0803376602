"""The verdict on a change to a rule set. It lists nothing that stayed the same."""

from collections.abc import Iterator, Sequence

from alertscore.core.replay.gates import NO_INCIDENT
from alertscore.core.replay.regressions import Catch, Moved, Regressions
from alertscore.core.times import format_time, seconds
from alertscore.core.wording import counted, some
from alertscore.service.formats.text import Json
from alertscore.service.present import figures as f
from alertscore.service.present.blocks import Block, Heading, Table, Text
from alertscore.service.present.report_json import incident_json
from alertscore.service.replay.results import ReplayResult, RuleReplay


def regressions_json(found: Regressions) -> Json:
    def catch(each: Catch) -> Json:
        return incident_json(each.incident) | {
            "rule": each.rule,
            "first_alert": format_time(each.at),
        }

    def pair(values: Sequence[float] | None) -> Json | None:
        return dict(zip(("before", "after"), values, strict=True)) if values else None

    return {
        "passed": found.passed,
        "reasons": list(faults(found)),
        "incidents": found.incidents,
        "caught": pair(found.caught),
        "noise": pair(found.noise),
        "noise_unit": found.noise_unit,
        **{n: list(map(catch, getattr(found, n))) for n in ("lost", "unproven", "gained")},
        "later": [catch(m.after) | {"delay_seconds": seconds(m.delay)} for m in found.later],
        "dead": found.dead,
        "unjudged": found.unjudged,
        "rerouted": [incident_json(i) | {"no_longer_to": names} for i, names in found.rerouted],
        "told_later": [
            incident_json(i) | {"delay_seconds": seconds(n)} for i, n in found.told_later
        ],
        "untold": list(map(incident_json, found.untold)),
    }


def faults(found: Regressions) -> Iterator[str]:
    if found.unjudged:
        yield f"the change to {some(list(found.unjudged), 3)} could not be judged"
    elif not found.incidents:
        yield f"{NO_INCIDENT}; record one, or keep snapshots of them"
    for listed, noun, what in (
        (found.lost, "incident", "no longer caught"),
        (found.unproven, "incident", "no longer shown to be caught, for lack of data"),
        (found.later, "incident", f"caught over {f.length(found.margins.delay)} later"),
        (found.untold, "incident", "no longer reported to anyone"),
        (found.told_later, "incident", f"reported over {f.length(found.margins.delay)} later"),
        (found.dead, "changed rule", "unable to fire"),
    ):
        if listed:
            yield f"{counted(len(listed), noun)} {what}"
    if found.is_noisier:
        yield f"more {found.noise_unit}"


def verdict(found: Regressions) -> str:
    return "No regressions." if found.passed else f"Failed: {'; '.join(faults(found))}."


def summary(found: Regressions) -> str:
    (was, now), noise = found.caught, found.noise or (None, None)
    old, new = (f.number(value, 0) for value in noise)
    return (
        f"Incidents caught: {was} before and {now} now, of {found.incidents}. "
        f"{found.noise_unit.capitalize()}: {old} before and {new} now."
    )


def regression_blocks(result: ReplayResult, found: Regressions) -> list[Block]:
    blocks: list[Block] = [Heading(verdict(found))]
    if found.incidents and not found.unjudged:
        blocks.append(Text(summary(found)))
    blocks += incident_changes(found)
    changed = [replay for replay in result.rules if replay.is_changed]
    rows = [[replay.rule, _what(replay), *_figures(replay)] for replay in changed]
    if rows:
        blocks.append(Table(["Rule", "Change", "Incidents caught", "False pages"], rows))
    else:
        blocks.append(Text(f"No rule differs from the baseline, of {len(result.rules)} compared."))
    unjudged = [r.rule for r in result.rules if r.status == "error" and not r.is_changed]
    if unjudged:
        blocks.append(
            Text(f"Unchanged, and left out since they cannot be replayed: {some(unjudged)}.")
        )
    for replay in changed:
        if replay.baseline_error:
            blocks.append(Text(f"{replay.rule} is compared with silence; {replay.baseline_error}."))
        for case in replay.on_snapshots.cases if replay.on_snapshots and not replay.dead else ():
            if case.outcome == "not_enough_data":
                blocks.append(
                    Text(f"{replay.rule} was not judged on every snapshot: {case.reason}.")
                )
                break
    skipped = [f"{r.rule} {r.snapshot_error}" for r in result.rules if r.snapshot_error]
    return blocks + [Text(f"Note: {note}.") for note in (*result.unread, *skipped[:1])]


def incident_changes(found: Regressions) -> Iterator[Block]:
    lacking = "only {} caught it, and the snapshot lacks the data for the new version"
    changes = [
        *((c.incident, f"lost: {c.rule} caught it") for c in found.lost),
        *((c.incident, lacking.format(c.rule)) for c in found.unproven),
        *((incident, "caught, but no message goes out") for incident in found.untold),
        *((i, f"first message {f.length(delay)} later") for i, delay in found.told_later),
        *((i, f"no longer reaches {some(names)}") for i, names in found.rerouted),
        *((m.after.incident, _moved(m)) for m in found.moved),
        *((c.incident, f"now caught, by {c.rule}") for c in found.gained),
    ]
    if rows := [[i.name, f.moment(i.start)[:16], what] for i, what in changes]:
        yield Table(["Incident", "Start (UTC)", "Change"], rows)


def _moved(moved: Moved) -> str:
    when = f"{f.length(abs(moved.delay))} {'later' if moved.delay > 0 else 'sooner'}"
    instead = f" instead of {moved.before.rule}" * (moved.before.rule != moved.after.rule)
    return f"first alert {when}, from {moved.after.rule}{instead}"


def _what(replay: RuleReplay) -> str:
    if not replay.rules:
        return "removed"
    if replay.dead or replay.status == "error":
        return f"cannot fire: {replay.dead}" if replay.dead else f"error: {replay.message}"

    new, old = replay.firings(), replay.firings(old=True)
    if old and new and len(old.alerts) and not len(new.alerts):
        return "edited, and no longer fires at all"
    return "edited" if replay.baseline or replay.baseline_on_snapshots else "new"


def _figures(replay: RuleReplay) -> list[str]:
    if not replay.incidents:
        return [f.DASH, f.DASH]
    return [
        " → ".join(str(len(replay.catches(old))) for old in (True, False)),
        " → ".join(f.number(replay.false_pages(old), 0) for old in (True, False)),
    ]
