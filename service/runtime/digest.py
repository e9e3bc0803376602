"""The week in a few lines, for a phone's screen."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from alertscore.core.notify.notifications import JudgedFirings
from alertscore.core.scoring.windows import Window
from alertscore.core.times import DAY, WEEK, Millis, from_datetime
from alertscore.core.wording import counted, some
from alertscore.service.formats.text import Json
from alertscore.service.runtime.drilling import latest_drills
from alertscore.service.runtime.recurring import ADVICE, WATCH
from alertscore.service.runtime.service import Service
from alertscore.service.runtime.watching import latest_changes
from alertscore.service.scores.notifying import notify
from alertscore.service.scores.questions import open_questions
from alertscore.service.scores.scorer import Scorer

_SHOWN = 3
_LONGEST_LINE = 200


@dataclass(frozen=True, slots=True)
class Digest:
    text: str  # empty for a week with nothing to say
    mentioned: list[str]  # the holes and advice that stand now, and are no news next time


def compose(service: Service, mentioned: Collection[str]) -> Digest:
    scorer = service.scoreboard.fresh_scorer()
    drills, advice = latest_drills(service), ADVICE.latest(service)
    holes = {h["id"]: h["summary"] for key in ("alerting", "holes") for h in _listed(drills, key)}
    advised = {f"{c['rule']} {c['summary']}": c["rule"] for c in _listed(advice, "changes")}
    new_holes = [summary for key, summary in holes.items() if key not in mentioned]
    new_advice = [rule for key, rule in advised.items() if key not in mentioned]
    dead = _dead_rules(service)
    new_dead = [rule for key, rule in dead.items() if key not in mentioned]
    changes = latest_changes(service)
    home = service.config.digest.link or f"http://{service.config.listen}"
    home = home.rstrip("/")

    lines = [*_losses(changes), *_volume(scorer), *_held(service, changes, scorer)]
    lines += _failures(
        {"Changed rules": WATCH.latest(service), "Drills": drills, "The advice": advice}
    )
    lines = [line[:_LONGEST_LINE] for line in lines]
    if new_holes:
        count = counted(len(new_holes), "new hole")
        lines += [f"{count}, in a simulation. {new_holes[0]}"[:_LONGEST_LINE], f"{home}/drills"]
    if new_dead:
        lines += [f"These cannot fire: {some(new_dead, _SHOWN)}."[:_LONGEST_LINE]]
    if new_advice:
        lines += [f"New advice for {some(new_advice, _SHOWN)}."[:_LONGEST_LINE], f"{home}/advice"]
    if silenced := sum(len(change["questions"]) for change in changes):
        lines += [
            f"Was this real? A rule's old version fired {counted(silenced, 'time')}.",
            f"{home}/",
        ]
    if scorer.infers() and (asked := len(open_questions(scorer).suggestions)):
        lines += [f"{counted(asked, 'outage')} may be missing from your record.", f"{home}/review"]
    standing = [*holes, *dead, *advised]
    if not all(latest and latest["result"] for latest in (drills, advice)):
        standing = sorted({*standing, *mentioned})  # or they would be news again once it works
    return Digest("\n".join(" ".join(line.split()) for line in lines), standing)


def _dead_rules(service: Service) -> dict[str, str]:
    """The rules that cannot fire, each under the key by which it is remembered."""
    cards = service.scoreboard.card.rules
    return {
        f"dead {name}": name
        for name, card in cards.items()
        if all(finding.kind == "dead" for finding in card.findings.values())
    }


def _failures(latest: Mapping[str, Json | None]) -> Iterator[str]:
    for name, each in latest.items():
        if each and each["error"]:
            yield f"{name} could not be checked: see the service's pages."


def _listed(latest: Json | None, key: str) -> list[Json]:
    return list(latest["result"].get(key, ())) if latest and latest["result"] else []


def _losses(changes: list[Json]) -> Iterator[str]:
    for change in [each for each in changes if each["lost"]][:_SHOWN]:
        incident = change["lost"][-1]
        yield (
            f"A change did not hold: the old {change['rule']} would have caught "
            f'"{incident["title"] or incident["id"]}".'
        )


def _volume(scorer: Scorer) -> Iterator[str]:
    weeks = [Window.ending(scorer.at, WEEK), Window.ending(scorer.at - WEEK, WEEK)]
    names = scorer.rule_names()
    if not scorer.inputs.paging.routing:
        starts = [scorer.inputs.alerts_of(name).start for name in names]
        this, last = (sum(int(week.holds(each).sum()) for each in starts) for week in weeks)
        if this:
            yield f"{counted(this, 'alert')} this week{_against(last, scorer)}."
        return
    sent, before = notify(scorer, [JudgedFirings.of(scorer.judge(name)) for name in names], weeks)
    if total := sent.overall.total.messages:
        last = before.overall.total.messages
        yield f"{counted(total, 'message')} this week{_against(last, scorer)}."
    waking = +Counter({name: rule.total.at_night for name, rule in sent.rules.items()})
    if waking:
        yield f"At night: {', '.join(f'{name} {n}' for name, n in waking.most_common(_SHOWN))}."


def _against(last: int, scorer: Scorer) -> str:
    """Nothing where the record does not reach through last week, since that count is unknown."""
    return f", and {last} last week" if scorer.context.since <= scorer.at - 2 * WEEK else ""


def _held(service: Service, changes: list[Json], scorer: Scorer) -> Iterator[str]:
    recent = [change for change in changes if scorer.at - _time_of(change) < 2 * WEEK]
    # The watch knows only what it saw when it last ran, and the service may not be running.
    edited = [
        name
        for name, known in sorted(scorer.inputs.rules.items())
        if len(known.versions) > 1 and scorer.at - known.versions[-1].at < 2 * WEEK
    ]
    if (recent or edited) and not _is_fresh(WATCH.latest(service), scorer):
        names = some(edited or [change["rule"] for change in recent], _SHOWN)
        yield f"Recent changes have not been checked against the latest record: {names}."
    elif held := [c["rule"] for c in recent if not (c["lost"] or c["questions"] or c["problem"])]:
        yield f"Changes that have held so far: {some(held, _SHOWN)}."
    if unknown := [change["rule"] for change in recent if change["problem"]]:
        yield f"Changes that could not be checked: {some(unknown, _SHOWN)}."


def _is_fresh(watch: Json | None, scorer: Scorer) -> bool:
    return bool(watch and watch["current"] and scorer.at - _time_of(watch) < DAY)


def _time_of(entry: Json) -> Millis:
    return from_datetime(datetime.fromisoformat(entry["at"]))
