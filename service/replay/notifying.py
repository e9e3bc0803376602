"""The messages that a replay's alerts would have sent."""

from dataclasses import replace

from alertscore.core.errors import InputError
from alertscore.core.notify.notifications import Notified
from alertscore.core.rules.routing import Routing
from alertscore.core.rules.ruler import Ruler
from alertscore.service.replay.results import Replayed, ReplayResult
from alertscore.service.scores.notifying import notify
from alertscore.service.scores.scorer import Scorer


def with_notifications(
    result: ReplayResult,
    scorer: Scorer,
    ruler: Ruler,
    has_baseline: bool,
    old_routing: Routing | None,
) -> ReplayResult:
    paging = scorer.inputs.paging
    if old_routing and not paging.routing:
        raise InputError("--alertmanager-baseline needs --alertmanager, the config to try")
    if not paging.routing:
        return result
    paging = replace(paging, external_labels=ruler.external_labels or paging.external_labels)
    new, old = ([own for r in result.rules if (own := r.firings(old))] for old in (False, True))
    replaced = {each.alerts.rule for each in (*new, *old)}
    (sent,), before = notify(scorer, new, [result.window], paging, replaced), None
    if has_baseline or old_routing:
        paging = replace(paging, routing=old_routing or paging.routing)
        (before,) = notify(scorer, old if has_baseline else new, [result.window], paging, replaced)
    for replay in result.rules:
        replay.candidate, replay.baseline = (
            _with(replay.candidate, sent),
            _with(replay.baseline, before),
        )
    return replace(result, notified=sent, notified_before=before)


def _with(side: Replayed | None, sent: Notified | None) -> Replayed | None:
    if not (side and sent):
        return side
    return replace(side, result=replace(side.result, notifications=sent.rules[side.result.rule]))
