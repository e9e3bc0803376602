"""The remedies for a rule that raises false alarms, or fires repeatedly in one incident."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.firing.overlap import NEVER, delays, meets
from alertscore.core.inference.heuristics import ABOUT_AS_LONG, FEWEST_FOR_PATTERN, FLAPS
from alertscore.core.promql.reach import is_partitioned_by
from alertscore.core.promql.selector import Matcher
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import AlertOutcome
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.search import heuristics
from alertscore.core.search.choice import Chooser, removes_the_cause
from alertscore.core.search.edits import Edit
from alertscore.core.search.habits import Habit, could_have_habit
from alertscore.core.search.noise_edits import EditsAgainstNoise
from alertscore.core.search.sweep import Trial
from alertscore.core.times import Millis
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.result import (
    Basis,
    Caveat,
    EarlierEdit,
    FiringsChange,
    FlappingFix,
    NoiseFix,
    Proposal,
    Replacement,
    together,
)
from alertscore.service.replay.expired_incidents import may_have_caught
from alertscore.service.replay.result import RuleReplay
from alertscore.service.search.protection import Protection

_FALLBACKS = 2  # further safe edits to try, if the first fails a drill


def fix_noisy(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Loosen each rule of the name that has a habit, and add `keep_firing_for` if it flaps."""
    kind = replay.finding.kind if replay.finding else None
    protections = baseline.protections.get(replay.name, [])
    copies = [loosening.copy for loosening in baseline.loosenings if loosening.copy]
    proposals = [
        proposal
        for protection in protections
        if not any(protection.rule is copy for copy in copies)
        and (proposal := _for_one_rule(protection, kind, baseline))
    ]
    if not proposals and kind == "flapping":
        return Proposal(rule=replay.name, finding=kind, caveat=Caveat("gaps_too_long"))
    return together(proposals) if proposals else None


def safe_edits(protection: Protection) -> list[Edit]:
    """The edits that are fitted to a rule's harmless habits."""
    return _edits(protection, protection.reports_failure).edits(_harmless_habits(protection))


def _harmless_habits(protection: Protection) -> list[list[Habit]]:
    """Each branch's habits about which there is no doubt."""
    return [[h for h in branch.habits if h.doubt is None] for branch in protection.branches]


def _edits(protection: Protection, reports_failure: bool) -> EditsAgainstNoise:
    zone = protection.run.scorer.config.zone
    return EditsAgainstNoise(protection.signal, protection.branches, zone, reports_failure)


def _for_one_rule(protection: Protection, kind: str | None, baseline: Baseline) -> Proposal | None:
    search = _NoiseSearch(protection, baseline)
    earlier = next((each for each in baseline.loosenings if each.rule is protection.rule), None)
    is_noisy = kind in ("noisy", "routine")
    if earlier:
        proposal = _loosened_again(earlier, baseline, is_noisy)
    elif search.has_habit or (is_noisy and search.has_false_alarms):
        proposal = search.proposal()
    else:
        proposal = None
    if proposal and not proposal.is_change and kind in ("blind", "duplicate"):
        return None
    return _with_keep_firing_for(proposal, protection)


def _loosened_again(earlier: EarlierEdit, baseline: Baseline, is_noisy: bool) -> Proposal | None:
    """Offer, but never recommend, a further change to a rule that was loosened before.

    The offer starts from the original rule where that is known, so that edits do not pile up.
    """
    protections = [p for p in baseline.protections[earlier.rule.name] if p.rule in earlier.rules]
    searches = [_NoiseSearch(protection, baseline) for protection in protections]
    noisy = [each for each in searches if each.has_habit or (is_noisy and each.has_false_alarms)]
    if not noisy:
        return None
    question = Proposal(
        rule=earlier.rule.name, finding="noisy", caveat=Caveat("loosened_before", earlier.day or "")
    )
    if earlier.original is None:
        search = noisy[0]
        trial = search.bolder(search.harmless)
        return replace(search.as_proposal(trial), caveat=question.caveat) if trial else question
    search = _NoiseSearch(replace(protections[0], rule=earlier.original), baseline)
    firings = sum(len(protection.alerts) for protection in protections)
    for trial in filter(None, (search.if_all_are_harmless(), search.bolder(search.harmless))):
        if len(trial.alerts) <= firings - heuristics.FEWEST_REMOVED:
            offer = search.as_proposal(trial, today=protections)
            replacements = earlier.replaced_by(offer.new, offer.basis[0])
            return replace(offer, replacements=replacements, caveat=question.caveat)
    return question


class _NoiseSearch(Struct, frozen=True, dict=True):
    """Searches for the edits that remove one rule's noise."""

    protection: Protection
    baseline: Baseline

    @property
    def has_habit(self) -> bool:
        if not could_have_habit(self.protection.alerts.start):
            return not self.protection.is_protected.all()
        return any(self.current)

    @property
    def has_false_alarms(self) -> bool:
        protection = self.protection
        is_rejected = protection.is_rejected("noisy") or protection.is_rejected("routine")
        unmatched = len(protection.alerts) - len(protection.real)
        return unmatched >= FEWEST_FOR_PATTERN and not is_rejected

    @cached_property
    def current(self) -> list[list[Habit]]:
        """Each branch's habits that have not ended."""
        return [[h for h in b.habits if h.doubt != "ended"] for b in self.protection.branches]

    @cached_property
    def harmless(self) -> list[list[Habit]]:
        return _harmless_habits(self.protection)

    def proposal(self) -> Proposal:
        """Propose the best safe edit, with a bolder alternative if there is one.

        Without a safe edit, the result has only the bolder one, or only the reason.
        """
        protection = self.protection
        edits = safe_edits(protection)
        trials = self._chooser.safe(edits, protection.protected, not protection.reports_failure)
        safe = _of_distinct_forms(trials)
        best = safe[0] if safe else None
        safe.sort(key=lambda trial: self._expired_incident(trial) is not None)
        bolder = self._bolder_than(safe[0] if safe else None)
        caveat = Caveat("not_safe") if safe else self._why_no_safe_edit()
        if bolder:
            offer = replace(self.as_proposal(bolder), caveat=self._question() or caveat)
        else:
            offer = Proposal(rule=protection.rule.name, finding=self._finding(), caveat=caveat)
        proposal = None
        for trial in reversed(safe):
            proposal = replace(
                self.as_proposal(trial),
                caveat=self._expired_incident(trial),
                fallback=proposal,
                bolder=offer if bolder else None,
                is_narrowed=safe[0] is not best,
            )
        return proposal or offer

    def if_all_are_harmless(self) -> Trial | None:
        """The edit that would be safe, if the user said that every habit is harmless."""
        habits = [[replace(habit, doubt=None) for habit in of_branch] for of_branch in self.current]
        protected = self.protection.alerts.take(self.protection.must_keep(habits))
        edits = _edits(self.protection, reports_failure=False).edits(habits)
        return next(self._chooser.safe(edits, protected, devices=True), None)

    def bolder(self, habits: Sequence[Sequence[Habit]]) -> Trial | None:
        """Find the change of one number that removes the most firings outside incidents."""
        protection, edits = self.protection, _edits(self.protection, reports_failure=False)
        unmatched = [np.flatnonzero(~branch.firings.is_real) for branch in protection.branches]
        # An age rises all the time, so a longer `for` is only a roundabout way to allow more.
        is_age = any(branch.is_age for branch in protection.branches)
        holds = [] if is_age else edits.longer_holds(heuristics.LONGER_HOLDS)
        candidates = [*holds, *edits.limits(habits)]
        candidates += edits.limits([[Habit(rows)] if len(rows) else [] for rows in unmatched])
        return self._chooser.bolder(candidates, self._catches, protection.protected)

    def as_proposal(self, trial: Trial, today: Sequence[Protection] = ()) -> Proposal:
        """Propose an edit. For an edit of an earlier version, `today` has the current rules."""
        firings = _firings_change(today or [self.protection], trial)
        rule, basis = self.protection.rule, self._noise_fix(trial, firings)
        replacement = Replacement(rule, trial.edit.applied_to(rule), [basis])
        finding = "routine" if basis.period else "noisy"
        return Proposal(rule=rule.name, finding=finding, basis=[basis], replacements=[replacement])

    def _bolder_than(self, safe: Trial | None) -> Trial | None:
        """Find an edit that removes more than the safe one, or as much in a simpler way."""
        by_safe = self._chooser.removed(safe) if safe else 0
        if self.protection.reports_failure or self.current != self.harmless:
            for_all = self.if_all_are_harmless()
            if for_all and heuristics.ABOUT_AS_MUCH * self._chooser.removed(for_all) > by_safe:
                return for_all
        trial = self.bolder(self.current)
        if trial is None or safe is None:
            return trial
        gain = self._chooser.removed(trial) - by_safe
        is_plainer = not (safe.edit.is_one_number or removes_the_cause(safe.edit))
        return trial if gain >= heuristics.FEWEST_REMOVED or (is_plainer and gain >= 0) else None

    @cached_property
    def _chooser(self) -> Chooser:
        selectors_with = lru_cache(self.baseline.selectors_with)

        @lru_cache
        def selectors_for(matcher: Matcher) -> tuple[str, ...]:
            exprs = [branch.expr for branch in self.protection.branches]
            if not all(is_partitioned_by(expr, matcher.name) for expr in exprs):
                return ()
            # Every branch needs the label, or both rules would fire for the one that lacks it.
            labelled = Matcher(matcher.name, "", negated=True)
            carrying = [selectors_with(labelled, expr) for expr in exprs]
            return tuple(dict.fromkeys(chain(*carrying))) if all(carrying) else ()

        protection = self.protection
        return Chooser(protection.signal, protection.attempt, protection.watched, selectors_for)

    @cached_property
    def _catches(self) -> AlertTable:
        """The alerts that first told of an incident, and those that the user called real."""
        protection = self.protection
        judgement = protection.replayed.judgement
        is_lesser = np.isin(judgement.alert_outcome, (AlertOutcome.REPEAT, AlertOutcome.COLLATERAL))
        return protection.real.take(~meets(protection.real, judgement.alerts.take(is_lesser)))

    def _noise_fix(self, trial: Trial, firings: FiringsChange) -> NoiseFix:
        protection, window = self.protection, self.baseline.window
        before = protection.alerts
        gone = before.take(~meets(before, trial.alerts))
        lengths = np.minimum(gone.end, window.end) - gone.start - protection.rule.keep_firing_for
        return NoiseFix(
            edit=trial.edit,
            rule=protection.rule,
            removed=len(before) - len(trial.alerts),
            observed=window.end - window.start,
            longest=int(lengths.max(initial=0)) + protection.rule.hold,
            period=self._period(),
            firings=firings,
        )

    def _period(self) -> Millis:
        """Return the period that most of the rule's habitual firings follow, or 0 for none."""
        sizes = Counter[int]()
        for habit in chain(*self.current):
            sizes[habit.period] += len(habit.rows)
        return sizes.most_common(1)[0][0] if sizes else 0

    def _finding(self) -> str:
        return "routine" if self._period() else "noisy"

    def _question(self) -> Caveat | None:
        """Return the caveat for the largest doubtful habit, which the user has to confirm."""
        protection = self.protection
        doubted = [
            (habit, branch)
            for branch, habits in zip(protection.branches, self.current, strict=True)
            for habit in habits
            if habit.doubt
        ]
        if not doubted:
            return None
        habit, branch = max(doubted, key=lambda pair: len(pair[0].rows))
        onsets = np.sort(branch.firings.onset[habit.rows])
        # A new habit is dated from the end of its longest pause, to ignore earlier stray firings.
        pauses = np.diff(onsets, prepend=branch.firings.seen_since[habit.rows].min())
        began = int(onsets[pauses.argmax() if habit.doubt == "new" else 0])
        assert habit.doubt in ("new", "growing", "failure")
        return Caveat(habit.doubt, self.baseline.run.scorer.config.day_of(began).isoformat())

    def _why_no_safe_edit(self) -> Caveat:
        if question := self._question():
            return question
        if not any(self.current):
            return Caveat("no_habit")
        nothing = self.protection.alerts.take(slice(0))
        if next(self._chooser.safe(safe_edits(self.protection), nothing, devices=False), None):
            return Caveat("inseparable")
        return Caveat("failure" if self.protection.reports_failure else "no_plain_edit")

    def _expired_incident(self, trial: Trial) -> Caveat | None:
        """Return a caveat if the edited series may have caught an incident that has no history."""
        protection, named = self.protection, trial.edit.named
        label_sets = LabelSets(protection.watched)
        is_touched = named.among(label_sets) if named else np.ones(len(label_sets), dtype=bool)
        since = self.baseline.run.range.start or 0  # as for the gate, which --start also narrows
        for incident in (each for each in reversed(self.baseline.expired) if each.start >= since):
            is_concerned = (protection.concerns(incident, protection.watched) & is_touched).any()
            if is_concerned and may_have_caught([protection.rule], incident, self.baseline.run):
                return Caveat("expired_incident", incident.name)
        return None


def _firings_change(today: Sequence[Protection], trial: Trial) -> FiringsChange:
    late = np.concatenate([delays(protection.protected, trial.alerts) for protection in today])
    is_known = np.concatenate([meets(each.protected, each.real) for each in today])
    is_delayed = (late > 0) & (late < NEVER)
    return FiringsChange(
        before=sum(len(protection.alerts) for protection in today),
        after=len(trial.alerts),
        lost=int(np.count_nonzero(late == NEVER)),
        delayed=int(np.count_nonzero(is_delayed)),
        delayed_known=int(np.count_nonzero(is_delayed & is_known)),
        delay=int(late[is_delayed].max(initial=0)),
    )


def _of_distinct_forms(trials: Iterable[Trial]) -> list[Trial]:
    """The best trial, and as fallbacks the best of each other kind of edit."""
    by_form: dict[object, Trial] = {}
    for trial in trials:
        forms = tuple((type(c), bool(getattr(c, "immediate", None))) for c in trial.edit.conditions)
        by_form.setdefault((forms, trial.edit.named is None), trial)
        if len(by_form) > _FALLBACKS:
            break
    return list(by_form.values())


def _with_keep_firing_for(proposal: Proposal | None, protection: Protection) -> Proposal | None:
    """Add the shortest `keep_firing_for` with which each series fires once in an incident.

    It joins a recommended edit against noise, and otherwise takes that edit's place.
    """
    if len(protection.real) < FLAPS or protection.is_rejected("flapping"):
        return proposal
    rule = protection.rule
    safe = proposal if proposal and proposal.is_change and not proposal.caveat else None
    loosened = [basis for basis in safe.basis if isinstance(basis, NoiseFix)] if safe else []
    edit = loosened[0].edit if loosened else Edit.none(rule)
    before = protection.attempt(edit)
    if (edit.named and not edit.conditions) or (flaps := _most_in_one_incident(before)) < FLAPS:
        return proposal
    for keep in (keep for keep in heuristics.KEEPS if keep > rule.keep_firing_for):
        # The next incident's gaps may be a little longer, so a little less must bridge these.
        shorter = replace(edit, keep_firing_for=int(keep * ABOUT_AS_LONG))
        if _most_in_one_incident(protection.attempt(shorter)) == 1:
            after = protection.attempt(replace(edit, keep_firing_for=keep))
            steadied = FlappingFix((len(before.alerts), len(after.alerts)), flaps)
            basis: list[Basis] = [*loosened, steadied]
            offered = proposal if proposal and proposal.is_change else None
            return Proposal(
                rule=rule.name,
                finding=safe.finding if safe else "flapping",
                basis=basis,
                replacements=[Replacement(rule, after.edit.applied_to(rule), basis)],
                fallback=safe,
                bolder=safe.bolder if safe else offered,
            )
    return proposal


def _most_in_one_incident(trial: Trial) -> int:
    judgement = trial.judgement
    belongs = judgement.alert_outcome <= AlertOutcome.REPEAT
    pairs = np.stack((judgement.alert_incident[belongs], judgement.alerts.series[belongs]))
    return int(np.unique(pairs, axis=1, return_counts=True)[1].max(initial=0))
