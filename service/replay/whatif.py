"""A replay that needs no metrics: a stricter version of a live rule, from its stored alerts."""

from dataclasses import dataclass, replace

from alertscore.core.errors import InputError
from alertscore.core.replay.whatif import Adjustment, apply
from alertscore.core.rules.known import KnownRule
from alertscore.core.scoring.windows import Window
from alertscore.core.times import Millis
from alertscore.service.replay.replay import require_rule
from alertscore.service.replay.results import Replayed, ReplayResult, RuleReplay
from alertscore.service.scores.scorer import Scorer, settled_by

_CAVEATS = {
    "extra_for": "an alert that keep_firing_for held on is taken to have held throughout, "
    "so a longer `for` may silence more than this shows",
    "extra_keep_firing_for": "breaches too short to fire left no alert, "
    "so a longer keep_firing_for may stay on longer than this shows",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class WhatIfRequest:
    rule: str
    window: Window
    adjustment: Adjustment
    current_for: Millis | None = None  # by default, the loaded rule's


def run_what_if(request: WhatIfRequest, scorer: Scorer) -> ReplayResult:
    rule, window, change = request.rule, request.window, request.adjustment
    if not (change.extra_for or change.extra_keep_firing_for or change.exclude):
        raise InputError("say what to try: --extra-for, --extra-keep-firing-for or --exclude")
    require_rule(rule, scorer.inputs.alerts)
    known = scorer.inputs.rules.get(rule, KnownRule(rule=rule))
    if (hold := request.current_for) is None:
        hold = min((loaded.hold for loaded in known.current), default=0)
    if known.since is not None:
        window = Window(min(max(window.start, known.since), window.end), window.end, closed=True)
    live, expectations = scorer.inputs.alerts[rule], scorer.expectations(rule)
    if expectations.inferrer and not known.current:
        expectations = settled_by(expectations, expectations.judge(live, window))
    old, new = (
        expectations.judge(apply(live, each, window.end), window)
        for each in (Adjustment(), replace(change, current_for=hold))
    )
    replay = RuleReplay(rule, candidate=Replayed.of(new, window))
    replay.compare_with(old)
    notes = [text for name, text in _CAVEATS.items() if getattr(change, name)]
    return ReplayResult(window, notes, [replay])
