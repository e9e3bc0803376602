"""What the remedies for broken rules share."""

from typing import Literal

from alertscore.core.attribution.spells import is_rare, occasions
from alertscore.core.promql.syntax import same_expression
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.spans import covering
from alertscore.core.times import DAY, HOUR, Millis
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.results import Caveat, Mended, Proposal
from alertscore.service.replay.preparing import prepare
from alertscore.service.replay.results import RuleReplay


def mended(
    old: Rule,
    new: Rule,
    finding: str,
    fault: Literal["selector", "stopped", "range", "counter"],
    baseline: Baseline,
    selector: str = "",
    since: Millis | None = None,
    is_guess: bool = False,
) -> Proposal:
    """Propose a mended rule. It is recommended if it is no guess, and seldom fires for nothing."""
    engine, window = baseline.engine, baseline.window
    alerts = engine.fire(prepare(engine, new, baseline.recordings), window).alerts
    start, end = alerts.start, alerts.end.clip(max=window.end)
    incidents = baseline.run.scorer.inputs.record.incidents
    is_outside = covering(start, incidents.start - HOUR, incidents.ends(DAY) + HOUR) < 0
    for_nothing = occasions(start[is_outside], end[is_outside])
    is_copy = any(
        same_expression(new.expr, rule.expr) for rule in baseline.rules if rule is not old
    )
    caveat = None
    if is_guess or is_copy:
        caveat = Caveat("guess")
    elif not is_rare(for_nothing, window.end - window.start) or (end - start > DAY).any():
        caveat = Caveat("fires_often")
    basis = Mended(fault, occasions(start, end), selector, since)
    return Proposal(
        rule=old.name, finding=finding, basis=[basis], old=[old], new=[new], caveat=caveat
    )


def deletion(replay: RuleReplay, caveat: Caveat | None = None) -> Proposal:
    assert replay.finding
    return Proposal(
        rule=replay.name,
        finding=replay.finding.kind,
        basis=[replay.finding],
        old=replay.candidate.rules,
        caveat=caveat or Caveat("yours_to_decide"),
    )
