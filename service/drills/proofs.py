"""Showing that each rule can fire: in a simulated failure, or else by its own breach."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from alertscore.core.drills import heuristics
from alertscore.core.drills.failures import OWN_BREACH, Drill
from alertscore.core.drills.results import DrillResult, Proof
from alertscore.core.errors import InputError
from alertscore.core.inference.expressions import dead_selectors
from alertscore.core.promql.reach import readings
from alertscore.core.promql.rewrite import branches_of
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Rule
from alertscore.core.wording import some
from alertscore.service.errors import MissingProgramError, SourceError, UnreachableError
from alertscore.service.progress import Progress
from alertscore.service.replay.simulation.breach_search import BreachFinder
from alertscore.service.replay.simulation.driller import Driller
from alertscore.service.replay.simulation.judge import DrillJudge
from alertscore.service.replay.simulation.responses import NoResponse, Responder


class Prover(Struct, frozen=True, dict=True):
    driller: Driller
    rules: Sequence[Rule]
    refinements: int = 0  # they only make the breach that is told of a milder one

    def proofs(
        self, known: Sequence[DrillResult], progress: Progress = lambda _: None
    ) -> tuple[list[Proof], list[Drill]]:
        """For each alerting rule, whether it was made to fire; and the breaches that did so."""
        fired: dict[str, list[tuple[Rule, DrillResult]]] = {}
        for result in known:
            for rule in result.fired:
                fired.setdefault(rule.name, []).append((rule, result))
        alerting = [rule for rule in self.rules if not rule.records]
        proofs, breaches = [], []
        for done, rule in enumerate(alerting, 1):
            own = (result for other, result in fired.get(rule.name, ()) if rule.is_like(other))
            if noticed := next(own, None):
                proofs.append(Proof(rule, "fired", f"if {noticed.drill.title}"))
                continue
            try:
                proof, breach = self._by_own_breach(rule, done)
            except (UnreachableError, MissingProgramError):
                raise
            except (InputError, SourceError) as error:
                is_own_fault = NoResponse(rule, str(error)).is_own_fault
                proof, breach = (
                    Proof(rule, "fails" if is_own_fault else "unknown", str(error)),
                    None,
                )
            proofs.append(proof)
            breaches += [breach] if breach else []
            progress(done / len(alerting))
        return proofs, breaches

    def _by_own_breach(self, written: Rule, number: int) -> tuple[Proof, Drill | None]:
        responder, rule = self._responder, self.driller.running(written)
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
