"""What is advised. It holds facts, which `proposal_text` and `advice_text` put into words."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags
from alertscore.core.drills.alerting_faults import AlertingFault
from alertscore.core.drills.holes import Hole
from alertscore.core.drills.results import Proof
from alertscore.core.labels import Labels, subject_label
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.findings import Finding
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.search.edits import Edit
from alertscore.core.times import Millis
from alertscore.service.advice.drafts import Draft
from alertscore.service.formats.routing.routing_edits import Mute
from alertscore.service.formats.text import Document
from alertscore.service.replay.result import Replay, ValueChart

CaveatKind = Literal[
    "yours_to_decide",
    "not_scraped",
    "guess",
    "fires_often",
    "chance",
    "one_incident",
    "coincidence",
    "expired_incident",
    "new",
    "growing",
    "failure",
    "loosened_before",
    "not_safe",
    "no_habit",
    "inseparable",
    "no_plain_edit",
    "no_sharper_rule",
    "gaps_too_long",
    "reads_own_alerts",
    "in_grafana",
    "failed_check",
    "loses_drill",
    "unexercised",
    "other",
]

RuleFault = Literal["selector", "stopped", "range", "counter", "unset"]


class Caveat(Struct, frozen=True):
    """Why a change is not recommended, or why there is none."""

    kind: CaveatKind
    detail: str = ""  # a name, a date, or the text of an error


class FiringsChange(Struct, frozen=True, kw_only=True):
    """What an edit does to the firings that today's rule has in the history."""

    before: int
    after: int
    lost: int  # protected firings that no longer happen
    delayed: int  # protected firings that come later
    delayed_known: int  # those of them that belong to an incident
    delay: Millis  # the most that one is delayed


class NoiseFix(Struct, frozen=True, kw_only=True):
    """An edit against noise, and what it does to the firings in the history."""

    edit: Edit
    rule: Rule  # the rule that is edited: the original, if today's was loosened before
    removed: int  # of that rule's firings
    observed: Millis
    longest: Millis  # the longest breach that no longer fires
    period: Millis  # DAY or WEEK, if those keep a schedule
    firings: FiringsChange


class Reversal(Struct, frozen=True):
    """An earlier edit, or a part of one, that no longer removes anything."""

    day: str  # on which it was made
    observed: Millis
    gone: Sequence[str] = ()  # the named series that no longer exist


class FlappingFix(Struct, frozen=True):
    """A longer `keep_firing_for`."""

    alerts: tuple[int, int]  # before and after
    most_in_one_incident: int


class MissFix(Struct, frozen=True):
    """An edit that makes a rule more sensitive."""

    caught: int  # of the incidents that it missed
    observed: Millis


class Repair(Struct, frozen=True):
    """A rule that could not fire, or could not stop."""

    fault: RuleFault
    firings: int | None  # None if there is no repaired version
    selector: str = ""
    since: Millis | None = None


class IncidentDraft(Struct, frozen=True):
    draft: Draft
    incident: Incident


class HoleFix(Struct, frozen=True):
    """A new rule that passes drills which nothing noticed."""

    failures: Sequence[str]  # their titles
    drills: int
    blind: Sequence[str]  # the rules that those failures keep from firing
    firings: int
    observed: Millis
    is_muted_at_times: bool


class UnexposedComponent(Struct, frozen=True):
    """A component that the cluster does not expose, and the chart's key for it."""

    key: str


class LowerSeverity(Struct, frozen=True):
    """A lower severity, and by how many messages that changes what each receiver gets."""

    severity: str
    messages: Mapping[str, int]


class LostIncidents(Struct, frozen=True):
    """A change, and the incidents since that only the version before it catches."""

    at: Millis
    lost: Sequence[Incident]


Basis = (
    LostIncidents
    | Mute
    | LowerSeverity
    | UnexposedComponent
    | HoleFix
    | NoiseFix
    | Reversal
    | FlappingFix
    | MissFix
    | Repair
    | IncidentDraft
    | Finding
)


class Replacement(Struct, frozen=True):
    """The rules that take one rule's place: none, itself changed, or itself and a copy."""

    old: Rule | None  # None for a new rule
    new: Sequence[Rule] = ()
    basis: Sequence[Basis] = ()  # for the comment above it
    removes_comment: bool = False  # it takes the place of an earlier loosening


class EarlierEdit(Struct, frozen=True):
    """A record that a rule was changed earlier to fire less."""

    day: str | None  # None if it was recognised only by the form of its expression
    rule: Rule
    copy: Rule | None = None
    original: Rule | None = None  # the rule before the edit, if its comment records that

    @property
    def rules(self) -> list[Rule]:
        return [self.rule, self.copy] if self.copy else [self.rule]

    def replaced_by(self, new: Sequence[Rule], basis: Basis) -> list[Replacement]:
        """The replacements that put these rules in the place of the rule and its copy."""
        dropped = [Replacement(self.copy, removes_comment=True)] if self.copy else []
        return [Replacement(self.rule, new, [basis], removes_comment=True), *dropped]


class Proposal(Struct, frozen=True, kw_only=True):
    """The rules of one name changed, deleted or added. With no replacement, it only informs."""

    rule: str
    finding: str  # or "gap", "hole", "regressed" or "outdated"
    basis: Sequence[Basis] = ()
    replacements: Sequence[Replacement] = ()
    caveat: Caveat | None = None  # with one, it is written only on request
    fallback: "Proposal | None" = None  # what to try if this one fails the check
    bolder: "Proposal | None" = None  # what is written in its place on request
    is_narrowed: bool = False  # a better edit was passed over for an incident that has no history

    @classmethod
    def of(
        cls,
        finding: str,
        old: Rule | None,
        new: Rule,
        basis: Basis,
        caveat: Caveat | None = None,
    ) -> "Proposal":
        """The proposal to change or add one rule, for one reason."""
        replacements = [Replacement(old, [new], [basis])]
        return cls(
            rule=new.name, finding=finding, basis=[basis], replacements=replacements, caveat=caveat
        )

    @property
    def old(self) -> list[Rule]:
        return [replacement.old for replacement in self.replacements if replacement.old]

    @property
    def new(self) -> list[Rule]:
        return [rule for replacement in self.replacements for rule in replacement.new]

    @property
    def is_change(self) -> bool:
        return self.changes_rules or any(isinstance(basis, Mute) for basis in self.basis)

    @property
    def changes_rules(self) -> bool:
        return bool(self.replacements)

    @property
    def disables_chart_component(self) -> bool:
        """Whether it turns off a chart's component, whose permanent alert is no outage."""
        return any(isinstance(basis, UnexposedComponent) for basis in self.basis)

    @property
    def only_loosens(self) -> bool:
        """Whether it takes noise out, and changes nothing else."""
        return {type(basis) for basis in self.basis} == {NoiseFix}

    @property
    def is_for_misses(self) -> bool:
        return self.finding in ("blind", "gap", "regressed")


class Totals(Struct, frozen=True):
    """Counts before and after the patch, from the replay of all of it."""

    firings: tuple[int, int]
    false_alarms: tuple[int, int] | None  # None while they cannot be counted
    caught: tuple[int, int]


class PossibleOutage(Struct, frozen=True):
    """A firing that stands out from its series' habit, with no incident on record."""

    rule: str
    labels: Labels
    start: Millis
    end: Millis

    @property
    def subject(self) -> Labels:
        """The one label that best says what it is about, if any does."""
        name = subject_label(self.labels)
        return {name: self.labels[name]} if name else {}


class Picture(Struct, frozen=True, kw_only=True):
    """The data for the chart of one change: values, limits, incidents and firings."""

    window: Window
    value: ValueChart | None  # of the series that fire; None if the rule compares no value
    average: ValueChart | None  # the same for the average, if that is now what is compared
    new_limit: float | None  # where that differs from the old
    quiet: Sequence[tuple[Millis, Millis]]  # the hours that are left out
    incidents: Sequence[Incident]
    before: AlertTable
    is_kept: Flags  # which of `before` still fire
    gained: AlertTable


class Advice(Struct, frozen=True, kw_only=True):
    patch: Sequence[Proposal]  # the most useful first
    others: Sequence[Proposal]
    effects: Mapping[str, Totals]  # by rule
    total: Totals
    replay: Replay  # of the patch against today's rules
    other_firings: int  # that are neither noise nor part of an incident
    possible_outages: Sequence[PossibleOutage]
    expired: Sequence[Incident]  # on record but in no history, so the patch was not checked on them
    holes: Sequence[Hole]  # those that the patch leaves open
    alerting: Sequence[AlertingFault]
    proofs: Sequence[Proof]  # of the rules with the patch
    edits: Sequence[tuple[Document, str]]
    notes: Sequence[str]
    chart: str | None = None  # whose values the edits are in
    files: Sequence[str] = ()  # that hold the rules; none if they are only known as loaded
    today: date
    pictures: Mapping[str, Picture] = {}  # by rule, if asked for

    @property
    def proven_gains(self) -> int:
        """Count the newly caught incidents that were tested against chance.

        Any other change may fire during an incident by accident.
        """
        tested = {p.rule for p in self.patch if p.is_for_misses and not p.caveat}
        return sum(catch.rule in tested for catch in self.replay.change.gained)


def together(proposals: Sequence[Proposal]) -> Proposal:
    """Combine the proposals for rules that share a name into one.

    If some are recommended, only those are included, and the rest become the bolder change.
    """
    if len(proposals) == 1:
        return proposals[0]
    changes = [proposal for proposal in proposals if proposal.is_change]
    recommended = [proposal for proposal in changes if not proposal.caveat]
    if not changes:
        return proposals[0]
    boldest = [proposal.bolder or proposal for proposal in changes]
    bolder = _joined(boldest) if recommended and boldest != recommended else None
    simpler = [proposal.fallback or proposal for proposal in recommended]
    fallback = together(simpler) if simpler != recommended else None
    return replace(_joined(recommended or changes), bolder=bolder, fallback=fallback)


def _joined(proposals: Sequence[Proposal]) -> Proposal:
    return Proposal(
        rule=proposals[0].rule,
        finding=proposals[0].finding,
        basis=[basis for proposal in proposals for basis in proposal.basis],
        replacements=[each for proposal in proposals for each in proposal.replacements],
        caveat=next((proposal.caveat for proposal in proposals if proposal.caveat), None),
    )
