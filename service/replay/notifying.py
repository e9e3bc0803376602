"""The messages that a replay's alerts would have sent."""

from dataclasses import replace

from alertscore.core.errors import InputError
from alertscore.core.notify.notifications import Firings, Notified
from alertscore.core.rules.routing import Paging, Routing
from alertscore.core.rules.ruler import Ruler
from alertscore.core.scoring.windows import Window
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
    old_paging = replace(paging, routing=old_routing or paging.routing)
    if has_baseline or old_routing:
        (before,) = notify(
            scorer, old if has_baseline else new, [result.window], old_paging, replaced
        )
    if sent and before and any(r.candidate and r.on_snapshots for r in result.rules):
        # Of the snapshots, only who was told: their messages must not enter the counts.
        sent = _with_cases(sent, result, scorer, paging, False)
        before = _with_cases(before, result, scorer, old_paging, has_baseline)
    for replay in result.rules:
        replay.candidate, replay.baseline = (
            _with(replay.candidate, sent),
            _with(replay.baseline, before),
        )
    return replace(result, notified=sent, notified_before=before)


def _with_cases(
    sent: Notified, result: ReplayResult, scorer: Scorer, paging: Paging, old: bool
) -> Notified:
    sides = [
        own for r in result.rules if (own := r.baseline_on_snapshots if old else r.on_snapshots)
    ]
    if not (cases := {case.incident.id: case.incident for side in sides for case in side.cases}):
        return sent
    window = Window(
        min(i.start for i in cases.values()), max(s.listing.judgement.at for s in sides)
    )
    firings = [Firings.of(side.listing.judgement) for side in sides]
    (found,) = notify(scorer, firings, [window], paging, [replay.rule for replay in result.rules])
    return replace(sent, told={**{k: t for k, t in found.told.items() if k in cases}, **sent.told})


def _with(side: Replayed | None, sent: Notified | None) -> Replayed | None:
    if not (side and sent):
        return side
    return replace(side, result=replace(side.result, notifications=sent.rules[side.result.rule]))
