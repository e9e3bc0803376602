"""Starting early on advice's largest queries, so that the server works while we do."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from alertscore.core.firing.states import combine
from alertscore.core.rules.rule import Rule
from alertscore.core.search.edits import Average
from alertscore.core.search.habits import could_have_habit
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.remedies.noise import safe_edits
from alertscore.service.advice.result import Proposal
from alertscore.service.progress import Progress
from alertscore.service.replay.engine import prepare
from alertscore.service.replay.range_segment import FiredPair, fire_pairs
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.result import RangeReplay
from alertscore.service.replay.rule_expectations import expectations_of
from alertscore.service.replay.run import Run
from alertscore.service.search.protection import Protection
from alertscore.service.search.signal import FetchedSignal


@contextmanager
def reading_signals(
    rules: Sequence[Rule], run: Run, progress: Progress
) -> Iterator[dict[int, FetchedSignal]]:
    """Read the signals of the rules that fire often, while the block does other work.

    The dict is keyed by `id(rule)`, and may be used once the block has ended. It is only a cache,
    so it does no harm that the rules are judged here without the rest of their set.
    """
    engine = run.require_engine("advice")
    request = ReplayRequest.unchanged(rules)
    pairs = request.pairs(run.scorer.config.exclude_rules)
    fired = fire_pairs(pairs, request, engine, progress)
    signals: dict[int, FetchedSignal] = {}

    def steps() -> Iterator[None]:
        for pair in pairs:
            if not isinstance(both := fired[pair.name], FiredPair):
                continue
            alerts = combine(pair.name, [part.alerts for part in both.new])
            if not could_have_habit(alerts.start):
                continue
            expected = expectations_of(run.scorer_until(both.window.end), pair.name, pair.new)
            replayed = RangeReplay.of(expected.judge(alerts, both.window), both.window, expected)
            for rule in pair.new:
                protection = Protection(run, rule, rules, replayed, uncaught=())
                averages = _averages_to_try(protection)
                signals[id(rule)] = protection.signal  # only now, so that none is half read
                yield
                for expr in averages:
                    protection.signal.holds(expr)
                    yield

    with engine.history.reading_ahead(steps()):
        yield signals


def _averages_to_try(protection: Protection) -> list[str]:
    conditions = (condition for edit in safe_edits(protection) for condition in edit.conditions)
    return [condition.averaged.expr for condition in conditions if isinstance(condition, Average)]


def reading_new_rules(
    patch: Sequence[Proposal], baseline: Baseline
) -> AbstractContextManager[None]:
    """Prefetch the queries for a patch's new rules, while the `with` block does other work."""
    engine = baseline.engine

    def steps() -> Iterator[None]:
        for proposal in patch:
            run = engine.fire if proposal.only_loosens else engine.trace
            for rule in proposal.new:
                run(prepare(engine, rule, baseline.recordings), baseline.window)
                yield

    return engine.history.reading_ahead(steps())
