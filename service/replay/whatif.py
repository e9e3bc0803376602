"""A replay that needs no metrics: a stricter version of a live rule, from its stored alerts."""

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.firing.whatif import Adjustment, apply, unmatched_selectors
from alertscore.core.rules.versions import KnownRule
from alertscore.core.scoring.counts import Window
from alertscore.core.times import Millis
from alertscore.service.replay.replay import conclude
from alertscore.service.replay.request import ReplayRequest, require_rule
from alertscore.service.replay.result import (
    DrillSegment,
    Messages,
    RangeReplay,
    Replay,
    RuleReplay,
    Side,
)
from alertscore.service.replay.rule_expectations import expectations_of
from alertscore.service.scores.live_findings import unless_unassigned
from alertscore.service.scores.live_notes import unread_notes
from alertscore.service.scores.report import with_hidden_misses
from alertscore.service.scores.scorer import Scorer

_HELD_ON = (
    "stored alerts do not show when `keep_firing_for` kept them firing, so a longer `for` may "
    "remove more alerts than this shows"
)
_SHORT_BREACHES = (
    "a breach that was too short to fire left no alert, so a longer `keep_firing_for` may keep "
    "alerts firing for longer than this shows"
)


class WhatIfRequest(Struct, frozen=True, kw_only=True):
    rule: str
    window: Window
    adjustment: Adjustment
    current_for: Millis | None = None  # by default, the loaded rule's


def run_what_if(request: WhatIfRequest, scorer: Scorer) -> Replay:
    name, window, adjustment = request.rule, request.window, request.adjustment
    if not (adjustment.extra_for or adjustment.extra_keep_firing_for or adjustment.exclude):
        raise InputError("say what to try: --extra-for, --extra-keep-firing-for or --exclude")
    require_rule(name, scorer.inputs.alerts)
    known = scorer.inputs.rules.get(name, KnownRule(rule=name))
    current_for = request.current_for
    if current_for is None:
        current_for = min((loaded.hold for loaded in known.current), default=0)
    scorer = scorer.as_of(min(window.end, scorer.at))
    if scorer.unread_since is not None:
        window = scorer.window(window.end - window.start)
    if known.since is not None:
        window = Window(min(max(window.start, known.since), window.end), window.end, closed=True)
    live = scorer.inputs.alerts[name]
    expected = expectations_of(scorer, name)
    # Unlike a replay on metrics, this one knows nothing of the times that were not read.
    stored = scorer.settings(name)
    began = scorer.inputs.alerts_since if expected.linker.infers else stored.history_start
    settings = replace(expected.settings, unread=stored.unread, history_start=began)
    expected = replace(expected, settings=settings)
    if not known.current:
        expected = expected.settled_by(expected.judge(live, window))

    def side(applied: Adjustment) -> Side:
        judgement = expected.judge(apply(live, applied, window.end), window)
        replayed = RangeReplay.of(judgement, window, expected)
        result = with_hidden_misses(scorer, replayed.result)
        finding = unless_unassigned(scorer, judgement, result.score, result.finding)
        return Side(name=name, in_range=replace(replayed, result=replace(result, finding=finding)))

    stricter = side(replace(adjustment, current_for=current_for))
    replay = RuleReplay(candidate=stricter, baseline=side(Adjustment()))
    result = conclude(ReplayRequest(rules=()), [replay], window, [name], Messages(), DrillSegment())
    may_hold_on = not known.current or any(rule.keep_firing_for for rule in known.current)
    notes = [_HELD_ON] if adjustment.extra_for and may_hold_on else []
    if adjustment.extra_keep_firing_for:
        notes.append(_SHORT_BREACHES)
    notes += unread_notes(scorer, window)
    for selector in unmatched_selectors(live, adjustment):
        notes.append(
            f"--exclude {selector.text} matches none of the stored alerts; check its labels"
        )
    return replace(result, notes=notes)
