"""The weekly digest: the week in a few lines."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from alertscore.core.alertmanager.notifications import JudgedFirings
from alertscore.core.scoring.counts import Window
from alertscore.core.times import DAY, WEEK, parse_time
from alertscore.core.wording import counted, some
from alertscore.service.drills.drill_report import in_groups
from alertscore.service.formats import numbers as f
from alertscore.service.formats.text import Json
from alertscore.service.runtime.recurring import ADVICE, WATCH, latest_changes, latest_drills
from alertscore.service.runtime.service import Service
from alertscore.service.scores.messages import notify
from alertscore.service.scores.questions import suggested_incidents
from alertscore.service.scores.scorer import Scorer

_SHOWN = 3
_LONGEST_LINE = 200


class Digest(Struct, frozen=True):
    text: str  # empty for a week with nothing to say
    mentioned: list[str]  # the current holes and advice, which the next digest leaves out


def compose(service: Service, mentioned: Collection[str]) -> Digest:
    """Write the digest, leaving out the holes and advice that were `mentioned` last time."""
    scorer = service.scoreboard.scorer_for_page()
    drills, advice = latest_drills(service), ADVICE.latest(service)
    faults, holes = _listed(drills, "alerting"), _listed(drills, "holes")
    advised = {f"{c['rule']} {c['summary']}": c["rule"] for c in _listed(advice, "changes")}
    new_faults = [fault for fault in faults if fault["id"] not in mentioned]
    new_holes = [hole for hole in holes if hole["id"] not in mentioned]
    new_advice = [rule for key, rule in advised.items() if key not in mentioned]
    dead = _dead_rules(service)
    new_dead = [rule for key, rule in dead.items() if key not in mentioned]
    changes = latest_changes(service)
    home = service.config.digest.link or f"http://{service.config.listen}"
    home = home.rstrip("/")

    lines = [
        *_losses(changes),
        *_volume_lines(scorer),
        *_recent_change_lines(service, changes, scorer),
    ]
    lines += _failures(
        {"Changed rules": WATCH.latest(service), "Drills": drills, "The advice": advice}
    )
    lines += [fault["summary"] for fault in new_faults[:_SHOWN]]
    if new_holes:
        count, worst = counted(len(in_groups(new_holes)), "new hole"), new_holes[0]["summary"]
        lines += [f"Simulated failures show {count} in your alerting. {worst}"]
    lines = [line[:_LONGEST_LINE] for line in lines]
    if new_faults or new_holes:
        lines += [f"{home}/drills"]
    if new_dead:
        lines += [f"These rules cannot fire: {some(new_dead, _SHOWN)}."[:_LONGEST_LINE]]
    if new_advice:
        lines += [f"New advice for {some(new_advice, _SHOWN)}."[:_LONGEST_LINE], f"{home}/advice"]
    if silenced := sum(len(change["questions"]) for change in changes):
        lines += [
            f"A rule's previous version would have fired {counted(silenced, 'time')}. Was "
            "that real?",
            f"{home}/",
        ]
    if asked := len(suggested_incidents(scorer)):
        lines += [
            f"{counted(asked, 'outage')} may be missing from your list of incidents.",
            f"{home}/review",
        ]
    reported = [*(hole["id"] for hole in (*faults, *holes)), *dead, *advised]
    if not all(latest and latest["result"] for latest in (drills, advice)):
        reported = sorted({*reported, *mentioned})  # or a failed job would make them new again
    return Digest("\n".join(" ".join(line.split()) for line in lines), reported)


def _dead_rules(service: Service) -> dict[str, str]:
    """The rules that cannot fire, each under the key by which it is remembered."""
    cards = service.scoreboard.card.rules
    return {
        f"dead {name}": name
        for name, card in cards.items()
        if all(finding.kind == "dead" for finding in card.findings.values())
    }


def _failures(latest: Mapping[str, Json | None]) -> Iterator[str]:
    for name, outcome in latest.items():
        if outcome and outcome["error"]:
            yield f"{name} could not be checked: see the service's pages."


def _listed(latest: Json | None, key: str) -> list[Json]:
    return list(latest["result"].get(key, ())) if latest and latest["result"] else []


def _losses(changes: list[Json]) -> Iterator[str]:
    for change in [change for change in changes if change["lost"]][:_SHOWN]:
        names = [f'"{each["title"] or each["id"]}"' for each in reversed(change["lost"])]
        lost = "an incident" if len(names) == 1 else counted(len(names), "incident")
        yield (
            f"A rule change lost {lost}: the old {change['rule']} would have caught "
            f"{some(names, 1)}."
        )


def _volume_lines(scorer: Scorer) -> Iterator[str]:
    if scorer.unread_since is not None:
        yield f"No alerts have been read since {f.minute(scorer.unread_since)} UTC."
        return
    if scorer.unread.meets(scorer.at - WEEK, scorer.at, scorer.at):
        yield "Some of this week's alerts were not read."
    weeks = [Window.ending(scorer.at, WEEK), Window.ending(scorer.at - WEEK, WEEK)]
    names = scorer.rule_names()
    if not scorer.inputs.paging.routing:
        starts = [scorer.inputs.alerts_of(name).start for name in names]
        this, last = (sum(int(week.holds(times).sum()) for times in starts) for week in weeks)
        if this:
            yield f"{counted(this, 'alert')} this week{_last_week_clause(last, scorer)}."
        return
    sent, before = notify(scorer, [JudgedFirings.of(scorer.judge(name)) for name in names], weeks)
    if total := sent.overall.total.messages:
        last = before.overall.total.messages
        yield f"{counted(total, 'message')} this week{_last_week_clause(last, scorer)}."
    waking = +Counter({name: rule.total.at_night for name, rule in sent.rules.items()})
    if waking:
        yield (
            "Messages at night: "
            f"{', '.join(f'{name} {n}' for name, n in waking.most_common(_SHOWN))}."
        )


def _last_week_clause(last: int, scorer: Scorer) -> str:
    """Return the clause with last week's count, or nothing if that count is unknown."""
    began = scorer.at - 2 * WEEK
    is_unread = scorer.unread.meets(began, began + WEEK, scorer.at)
    return "" if is_unread or scorer.inference.context.since > began else f", and {last} last week"


def _recent_change_lines(service: Service, changes: list[Json], scorer: Scorer) -> Iterator[str]:
    recent = [change for change in changes if scorer.at - parse_time(change["at"]) < 2 * WEEK]
    # The watch knows only what it saw when it last ran, and the service may not be running.
    edited = [
        name
        for name, known in sorted(scorer.inputs.rules.items())
        if len(known.versions) > 1 and scorer.at - known.versions[-1].at < 2 * WEEK
    ]
    if (recent or edited) and not _is_fresh(WATCH.latest(service), scorer):
        names = some(edited or [change["rule"] for change in recent], _SHOWN)
        yield f"Recent changes have not been checked against the latest incidents: {names}."
    elif safe := [c["rule"] for c in recent if not (c["lost"] or c["questions"] or c["problem"])]:
        yield f"Changed rules that have lost no incident so far: {some(safe, _SHOWN)}."
    if unknown := [change["rule"] for change in recent if change["problem"]]:
        yield f"Changes that could not be checked: {some(unknown, _SHOWN)}."


def _is_fresh(watch: Json | None, scorer: Scorer) -> bool:
    return bool(watch and watch["current"] and scorer.at - parse_time(watch["at"]) < DAY)
