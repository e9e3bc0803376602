"""What inference learns from a whole replayed rule set, and from the metrics behind it.

The rules are taken as if they had been live all along, so a replay finds what the service would:
which rules are dead, which repeat another, and which nearly fired where nothing did.
"""

from collections.abc import Mapping, Sequence
from itertools import compress

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.states import combine
from alertscore.core.inference.duplicates import Duplicate
from alertscore.core.inference.heuristics import SHORTEST_STUCK
from alertscore.core.record.events import Incident
from alertscore.core.record.evidence import RuleEvidence
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.versions import KnownRule, Version, annotated
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.overall import incidents_in
from alertscore.core.scoring.unread import TimesRead
from alertscore.service.errors import noting
from alertscore.service.progress import Progress
from alertscore.service.replay.engine import FiredRule
from alertscore.service.replay.rule_expectations import is_live
from alertscore.service.replay.run import Run
from alertscore.service.scores.inference import KnownInference
from alertscore.service.scores.scorer import Scorer
from alertscore.service.sources.incident_evidence import NearMissSearch
from alertscore.service.sources.rule_evidence import RuleSurvey

_MOST_SEARCHES = 30  # incidents; each costs a query for every rule

FiredByName = Mapping[str, Sequence[FiredRule]]


class SetEvidence(Struct, frozen=True):
    """What inference makes of both rule sets, each scored as if it had been live.

    `old` is the baseline, or the rules themselves if there is none.
    """

    old: Scorer
    new: Scorer
    added: frozenset[str]  # the rules that are neither live nor in the baseline
    surveyor: RuleSurvey
    window: Window

    @classmethod
    def gather(
        cls,
        run: Run,
        window: Window,
        old: FiredByName,
        new: FiredByName,
        progress: Progress,
    ) -> "SetEvidence":
        live, history = run.scorer, run.require_engine("inference").history
        record, lead = live.inputs.record, live.config.scoring.lead
        searcher = run.shared(
            (NearMissSearch, window), lambda: NearMissSearch(history, record, window, lead)
        )
        surveyor = run.shared(
            (RuleSurvey, window), lambda: RuleSurvey(history, window.start, window.end)
        )
        old_scorer = _as_if_live(live, old, window)
        old_scorer = _with_near_misses(old_scorer, old, searcher, window, progress)
        new_scorer = _as_if_live(live, new, window)
        # These have no old version to take misses from, and would otherwise never miss anything.
        added = {name: new[name] for name in new if name not in old and not is_live(live, name)}
        if added:
            new_scorer = _with_near_misses(new_scorer, added, searcher, window, lambda _: None)
        return cls(old_scorer, new_scorer, frozenset(added), surveyor, window)

    @property
    def uncaught(self) -> list[Incident]:
        return _uncaught(self.old, self.window)

    def duplicate(self, name: str, is_old: bool = False) -> Duplicate | None:
        return (self.old if is_old else self.new).inference.duplicates.get(name)

    def survey(self, rules: Sequence[Rule], fired: Sequence[FiredRule] = ()) -> RuleEvidence | None:
        """Ask the metrics whether prepared rules are dead or count down.

        None for a rule that fires now and then, which is neither.
        """
        ends = [part.alerts.end.clip(max=self.window.end) - part.alerts.start for part in fired]
        has_stood = any((lengths > SHORTEST_STUCK).any() for lengths in ends)
        if not rules or (any(map(len, ends)) and not has_stood):
            return None
        with noting(lambda _: None):
            return self.surveyor.survey(_known(rules, self.window), has_stood)
        return None

    def inform(
        self, expectations: Expectations, old_name: str, evidence: RuleEvidence | None
    ) -> Expectations:
        """Add to a rule's expectations the incidents that it is assumed to have missed."""
        side = self.new if old_name in self.added else self.old
        misses = side.inference.misses_by_id(old_name)
        linker = expectations.linker.informed(self.old.inference.context, misses, evidence)
        return replace(expectations, linker=linker)


def _as_if_live(live: Scorer, fired: FiredByName, window: Window) -> Scorer:
    """A scorer in which replayed alerts take the place of the stored ones of their names."""
    alerts, rules = dict(live.inputs.alerts), dict(live.inputs.rules)
    for name, parts in fired.items():
        alerts[name] = combine(name, [part.alerts for part in parts])
        prepared = [part.rule for part in parts]
        rules[name] = annotated(_known(prepared, window), prepared, lambda _: None)
    reception = replace(live.inputs.reception, listening=(), contacts={})
    inputs = replace(live.inputs, alerts=alerts, rules=rules, read=TimesRead(), reception=reception)
    scorer = Scorer(live.config, inputs, window.end, infers_by_default=live.infers(live.settings()))
    return scorer.without_retention()


def _known(rules: Sequence[Rule], window: Window) -> KnownRule:
    version = Version(window.start, tuple(rules), ())
    return KnownRule(rule=rules[0].name, loaded=True, since=window.start, versions=(version,))


def _with_near_misses(
    scorer: Scorer, fired: FiredByName, searcher: NearMissSearch, window: Window, progress: Progress
) -> Scorer:
    """Search the metrics around the latest incidents that nothing caught."""
    inputs = scorer.inputs
    replayed = {name: inputs.rules[name] for name in fired}
    ended = [incident for incident in _uncaught(scorer, window) if incident.end is not None]
    searched = ended[-_MOST_SEARCHES:] if replayed else []
    evidence = dict(inputs.incident_evidence)
    for done, incident in enumerate(searched, 1):
        fresh = searcher.search(replayed, incident.start, incident.end or window.end)
        stored = evidence[incident.id].near_misses if incident.id in evidence else ()
        of_others = tuple(miss for miss in stored if miss.rule not in replayed)
        evidence[incident.id] = replace(fresh, near_misses=fresh.near_misses + of_others)
        progress(done / len(searched))
    inputs = replace(inputs, incident_evidence=evidence)
    known = KnownInference(scorer.inference.context, scorer.inference.accounted_for)
    return replace(scorer, inputs=inputs, known=known)


def _uncaught(scorer: Scorer, window: Window) -> list[Incident]:
    record = scorer.inputs.record
    is_uncaught = incidents_in(record, window) & ~scorer.inference.accounted_for
    return list(compress(record.incidents.events, is_uncaught))
