"""The three questions that drills answer for one rule set.

Does alerting itself work? Would someone hear of each failure? Can each rule fire?"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.drills import heuristics
from alertscore.core.drills.alerting_faults import (
    AlertingFault,
    broad_inhibitions,
    may_inhibit,
    routing_faults,
)
from alertscore.core.drills.failures import OWN_BREACH, Drill
from alertscore.core.drills.holes import Hole, id_of_fault, intended_holes, open_holes
from alertscore.core.drills.results import DrillResult, DrillResults, Proof
from alertscore.core.errors import InputError
from alertscore.core.promql.reach import readings
from alertscore.core.promql.rewrite import branches_of
from alertscore.core.promql.syntax import try_parse
from alertscore.core.record.answers import rejected_holes
from alertscore.core.rules.dead_selectors import dead_selectors
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.times import MINUTE, ceil_div
from alertscore.core.wording import some
from alertscore.service.drills.hole_rules import HoleRule, rule_for_hole, unwatched_by_rule
from alertscore.service.errors import MissingProgramError, SourceError, UnreachableError, noting
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay import coverage
from alertscore.service.replay.engine import Engine, Range, prepare, unjudged_by
from alertscore.service.replay.run import Run
from alertscore.service.replay.simulation.breach_search import BreachFinder
from alertscore.service.replay.simulation.driller import Driller
from alertscore.service.replay.simulation.judge import DrillJudge
from alertscore.service.replay.simulation.responses import Responder


class Prover(Struct, frozen=True, dict=True):
    """Shows for each rule that it can fire: in a drill already run, or by its own breach."""

    driller: Driller
    rules: Sequence[Rule]
    refinements: int = 0  # more give a milder breach in the report, but the same outcome

    def proofs(
        self, known: Sequence[DrillResult], progress: Progress = lambda _: None
    ) -> tuple[list[Proof], list[Drill]]:
        """Try to make each alerting rule fire. Returns the proofs, and the breaches used."""
        fired: dict[str, list[tuple[Rule, DrillResult]]] = {}
        for result in known:
            for rule in result.fired:
                fired.setdefault(rule.name, []).append((rule, result))
        alerting = [rule for rule in self.rules if not rule.records]
        proofs, breaches = [], []
        for done, rule in enumerate(alerting, 1):
            results = (result for other, result in fired.get(rule.name, ()) if rule.is_like(other))
            if noticed := next(results, None):
                proofs.append(Proof(rule, "fired", f"if {noticed.drill.title}"))
                continue
            try:
                proof, breach = self._by_own_breach(rule, done)
            except (UnreachableError, MissingProgramError):
                raise
            except (InputError, SourceError) as error:
                why = unjudged_by(error)
                proof = Proof(rule, "fails" if why.obstacle == "fails" else "unknown", why.reason)
                breach = None
            proofs.append(proof)
            if breach:
                breaches.append(breach)
            progress(done / len(alerting))
        return proofs, breaches

    def _by_own_breach(self, written: Rule, number: int) -> tuple[Proof, Drill | None]:
        responder, rule = self._responder, self.driller.running(written)
        is_on_server = not responder.stretch.history.bounds()
        if is_on_server and not rule.problem and try_parse(rule.expr) is None:
            responder.stretch.has_result(rule.expr)  # raises for a typo, and says where it is
        if problem := responder.reader.problem(rule):
            raise InputError(problem)
        if empty := self._empty_selectors(rule):
            return Proof(written, "dead", f"nothing matches {some(empty, 2)}"), None
        finder = BreachFinder(responder, heuristics.PROOF_SUBJECTS, self.refinements)
        judge = DrillJudge([rule], (), responder, Paging())
        for expr in [rule.expr] if rule.grafana else branches_of(rule.expr):
            for breach in finder.breaches(rule, expr)[:1]:
                drill = Drill(
                    failure=OWN_BREACH,
                    title=breach.description,
                    subject=breach.subject,
                    way=f"{rule.name} {number}",
                    breach_of=rule.name,
                    changes=breach.changes(),
                    tries_all_hours=False,
                )
                # The search ran one branch without the rule's labels, so the whole is run too.
                (result,), _ = judge.results([drill])
                if result.fired:
                    return Proof(written, "fired", f"if {drill.title}"), drill
        calm = responder.scenario(rule, {}, [], responder.stretch.onset)
        (alerts,) = responder.alerts(rule, [calm])
        if isinstance(alerts, Exception):
            raise alerts
        if len(alerts):
            return Proof(written, "fired", "on the samples as they are"), None
        return Proof(written, "not_fired"), None

    @cached_property
    def _responder(self) -> Responder:
        return self.driller.responder(self.rules)

    def _empty_selectors(self, rule: Rule) -> list[str]:
        recordings, stretch = self._responder.reader.recordings, self.driller.stretch

        def is_empty(selector: str) -> bool:
            return all(
                reading.metric in recordings or not stretch.index(reading).series
                for reading in readings(selector, 0) or ()
            )

        return dead_selectors(rule.expr, is_empty, recordings)


class DrillReport(Struct, frozen=True, kw_only=True):
    faults: Sequence[AlertingFault]  # except those that the user marked as intended
    drilled: DrillResults
    holes: Sequence[Hole]
    intended: Sequence[Hole]  # the holes marked as intended
    intended_faults: Sequence[AlertingFault]
    hole_rules: Mapping[str, HoleRule]  # by the id of the hole that each closes
    proofs: Sequence[Proof]  # none if only some failures were asked for


def run_drills(
    rules: Sequence[Rule], run: Run, progress: Progress, only: Collection[str] = ()
) -> DrillReport:
    """Run the drills on a rule set: all failures, or only those named in `only`."""
    if all(rule.records for rule in rules):
        raise InputError("the server has no alerting rules loaded; name your rule files")
    driller, paging = run.driller(rules), run.paging
    drills = driller.plan(rules, only=only)
    if empty := [name for name in driller.without_subjects if name in only]:
        raise InputError(f"the `subjects` of {empty[0]} has no result here; check its spelling")
    if only and not drills and OWN_BREACH not in only:
        raise InputError(
            "none of those failures applies to these metrics; --failures FILE adds your own"
        )
    drilled = driller.run(rules, drills, paging, share_of(progress, 0, 2))
    proofs: list[Proof] = []
    if not only or OWN_BREACH in only:
        prover = Prover(driller, rules, heuristics.REFINEMENTS)
        proofs, breaches = prover.proofs(drilled.results, share_of(progress, 1, 2))
        drilled = with_breaches(drilled, breaches, rules, driller, paging)
    rejected = rejected_holes(run.scorer.inputs.answers)
    faults = alerting_faults(rules, drilled, paging, _coarse_engine(run, paging))
    holes = open_holes(drilled, rejected)
    return DrillReport(
        faults=[fault for fault in faults if id_of_fault(fault) not in rejected],
        drilled=drilled,
        holes=holes,
        intended=intended_holes(drilled, rejected),
        intended_faults=[fault for fault in faults if id_of_fault(fault) in rejected],
        hole_rules=dict(_hole_rules(holes, rules, driller, paging)),
        proofs=proofs,
    )


def with_breaches(
    drilled: DrillResults,
    breaches: Sequence[Drill],
    rules: Sequence[Rule],
    driller: Driller,
    paging: Paging,
) -> DrillResults:
    """Add the results of the rules' own breaches, if an inhibition might hide them."""
    if not (paging.routing and paging.routing.inhibitions):
        return drilled
    return replace(drilled, breaches=driller.run(rules, breaches, paging).breaches)


def alerting_faults(
    rules: Sequence[Rule], drilled: DrillResults | None, paging: Paging, engine: Engine | None
) -> list[AlertingFault]:
    """Find faults between a rule and its receiver, such as unreachable routes.

    Inhibitions are checked only if drill results and history are given.
    """
    faults, routing = routing_faults(rules, paging), paging.routing
    if not (drilled and engine and routing and (window := _inhibition_window(engine, paging))):
        return faults
    recordings, sources = [rule for rule in rules if rule.records], []
    for rule in rules:
        if not rule.records and may_inhibit(rule, paging):
            with noting(lambda _: None):  # the drills name a rule that cannot be run
                sources.append(
                    (rule, engine.fire(prepare(engine, rule, recordings), window).alerts)
                )
    return [*faults, *broad_inhibitions(drilled, sources, paging, window)]


def _inhibition_window(engine: Engine, paging: Paging) -> Window | None:
    """The history in which to measure inhibitions. None if there are none, or it has no length."""
    if not (paging.routing and paging.routing.inhibitions):
        return None
    window = coverage.covered(engine) or engine.window
    return window if window.start < window.end else None


def _coarse_engine(run: Run, paging: Paging) -> Engine | None:
    """Return an engine with a long step, enough to estimate how much of the time rules fire."""
    if not (run.engine and (window := _inhibition_window(run.engine, paging))):
        return None
    step = ceil_div(window.end - window.start, heuristics.INHIBITION_SAMPLES * MINUTE) * MINUTE
    return run.engine_for(run.engine.history, Range(window.start, window.end, step))


def _hole_rules(
    holes: Sequence[Hole], rules: Sequence[Rule], driller: Driller, paging: Paging
) -> Iterator[tuple[str, HoleRule]]:
    for results in unwatched_by_rule(holes):
        if hole_rule := rule_for_hole(results, rules, driller, paging):
            closed = {result.drill for result in hole_rule.closed}
            for hole in holes:
                if not hole.first.hours and all(result.drill in closed for result in hole.results):
                    yield hole.id, hole_rule
