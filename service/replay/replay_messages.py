"""The messages that a replay's alerts would have sent."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from alertscore.core.alertmanager.notifications import JudgedFirings, NotificationReport
from alertscore.core.errors import InputError
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.service.replay.engine import prepare
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.result import Messages, RuleReplay, Side
from alertscore.service.replay.run import Run
from alertscore.service.scores.messages import notify
from alertscore.service.scores.scorer import Scorer


def simulate_messages(
    replays: Sequence[RuleReplay], window: Window, run: Run, request: ReplayRequest
) -> Messages:
    """Send both sides' alerts through their routes. Raises if only the baseline has routes."""
    old_paging, paging = run.pagings(request.routing)
    if not paging.routing:
        raise InputError("--alertmanager-baseline needs --alertmanager, the config to try")
    new = [replay.candidate for replay in replays]
    old = [replay.baseline for replay in replays if replay.baseline]
    replaced = {side.name for side in (*new, *old) if side.listing}
    has_baseline = request.baseline is not None
    after = _notified(run, new, request.rules, window, paging, replaced)
    if not (has_baseline or run.old_routing):
        return Messages(after)

    old_sides = old if has_baseline else new
    before = _notified(
        run, old_sides, request.baseline or request.rules, window, old_paging, replaced
    )
    if run.history:
        after = _with_snapshots(after, new, run.scorer, paging, replaced)
        before = _with_snapshots(before, old_sides, run.scorer, old_paging, replaced)
    return Messages(after, before)


def _notified(
    run: Run,
    sides: Sequence[Side],
    rules: Sequence[Rule],
    window: Window,
    paging: Paging,
    replaced: set[str],
) -> NotificationReport:
    # Beside a range, the alerts in snapshots must not enter the counts.
    counted = [side for side in sides if side.in_range or not run.history]
    firings = [JudgedFirings.of(side.listing.judgement) for side in counted if side.listing]
    if paging.routing and paging.routing.inhibitions:
        firings += _excluded(run, rules, window)
    (notified,) = notify(run.scorer, firings, [window], paging, replaced)
    return notified


def _excluded(run: Run, rules: Sequence[Rule], window: Window) -> Iterator[JudgedFirings]:
    """The alerts of the rules in `exclude_rules`, which are not scored but still inhibit."""
    for rule in rules:
        if run.engine and not rule.records and rule.name in run.scorer.config.exclude_rules:
            with suppress(InputError):  # its stored alerts are then used
                yield JudgedFirings(
                    run.engine.fire(prepare(run.engine, rule, rules), window).alerts
                )


def _with_snapshots(
    notified: NotificationReport,
    sides: Sequence[Side],
    scorer: Scorer,
    paging: Paging,
    replaced: set[str],
) -> NotificationReport:
    """Add who was told of the incidents in snapshots."""
    replays = [side.on_snapshots for side in sides if side.on_snapshots]
    incidents = {case.incident.id: case.incident for replay in replays for case in replay.cases}
    if not incidents:
        return notified
    start = min(incident.start for incident in incidents.values())
    window = Window(start, max(replay.listing.judgement.at for replay in replays))
    firings = [JudgedFirings.of(replay.listing.judgement) for replay in replays]
    (in_snapshots,) = notify(scorer, firings, [window], paging, replaced)
    told = {key: told for key, told in in_snapshots.told.items() if key in incidents}
    return replace(notified, told={**told, **notified.told})
