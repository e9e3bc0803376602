"""What is advised. It holds facts, which `present/` puts into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from alertscore.core.advice.exclusions import Exclusion
from alertscore.core.drills.results import Hole
from alertscore.core.labels import Labels
from alertscore.core.promql.threshold import Threshold
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.findings import Finding
from alertscore.core.times import Millis
from alertscore.service.advice.drafts import Draft
from alertscore.service.formats.routing_edits import Mute
from alertscore.service.formats.text import Document
from alertscore.service.replay.results import Replay

Doubt = Literal[
    "yours_to_decide",
    "not_scraped",
    "guess",
    "fires_often",
    "chance",
    "one_incident",
    "coincidence",
    "already_narrowed",
    "hides_short_outages",
    "unseen_incident",
    "inseparable",
    "no_sharper_rule",
    "gaps_too_long",
    "reads_own_alerts",
    "in_grafana",
    "failed_check",
    "loses_drill",
    "other",
]


@dataclass(frozen=True, slots=True)
class Caveat:
    """Why a change is not recommended, or why there is none."""

    doubt: Doubt
    detail: str = ""  # a name, or the text of an error


@dataclass(frozen=True, slots=True)
class Excluded:
    """Habits taken out of one condition."""

    threshold: Threshold | None
    hold: Millis
    exclusions: Sequence[Exclusion]


@dataclass(frozen=True, slots=True)
class Steadied:
    alerts: tuple[int, int]


@dataclass(frozen=True, slots=True)
class Sharpened:
    caught: int  # of the incidents that it missed
    observed: Millis


@dataclass(frozen=True, slots=True)
class Mended:
    """A rule that could not fire, or could not stop."""

    fault: Literal["selector", "stopped", "range", "counter"]
    firings: int | None  # None if there is no mended version
    selector: str = ""
    since: Millis | None = None


@dataclass(frozen=True, slots=True)
class Drafted:
    draft: Draft
    incident: Incident


@dataclass(frozen=True, slots=True)
class Closing:
    """A new rule that passes drills which nothing noticed."""

    failures: Sequence[str]  # their titles
    drills: int
    blind: Sequence[str]  # the rules that those failures keep from firing
    firings: int
    observed: Millis


@dataclass(frozen=True, slots=True)
class Hidden:
    """A component that the cluster does not expose, and the chart's key for it."""

    key: str


@dataclass(frozen=True, slots=True)
class Quieter:
    """A lower severity, and by how many messages that changes what each receiver gets."""

    severity: str
    messages: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Regressed:
    """A change, and the incidents since that only the version before it catches."""

    at: Millis
    lost: Sequence[Incident]


Basis = (
    Regressed
    | Mute
    | Quieter
    | Hidden
    | Closing
    | Excluded
    | Steadied
    | Sharpened
    | Mended
    | Drafted
    | Finding
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    """The rules of one name changed, deleted or added. With no `old` or `new`, it only informs."""

    rule: str
    finding: str  # or "gap", or "hole"
    basis: Sequence[Basis] = ()
    old: Sequence[Rule] = ()
    new: Sequence[Rule] = ()  # in their places
    caveat: Caveat | None = None  # with one, it is written only on request
    otherwise: "Proposal | None" = None  # what to try if this one fails the check

    @property
    def is_change(self) -> bool:
        return self.changes_rules or any(isinstance(basis, Mute) for basis in self.basis)

    @property
    def changes_rules(self) -> bool:
        return bool(self.old or self.new)

    @property
    def is_switch(self) -> bool:
        """Whether it turns off a component, whose standing alert tells of no outage."""
        return any(isinstance(basis, Hidden) for basis in self.basis)

    @property
    def only_excludes(self) -> bool:
        """Whether it takes habits out, and changes nothing else."""
        kinds = {type(basis) for basis in self.basis} - {Finding}
        return kinds == {Excluded}

    @property
    def is_for_misses(self) -> bool:
        return self.finding in ("blind", "gap", "regressed")


@dataclass(frozen=True, slots=True)
class Effect:
    """Before and after, in the replay of the whole patch."""

    firings: tuple[int, int]
    false_alarms: tuple[int, int] | None  # None while no incident is on record
    caught: tuple[int, int]


@dataclass(frozen=True, slots=True)
class PossibleOutage:
    """A firing that stands out from its series' habit, with no incident on record."""

    rule: str
    labels: Labels
    start: Millis
    end: Millis


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    patch: Sequence[Proposal]  # the most useful first
    others: Sequence[Proposal]
    effects: Mapping[str, Effect]  # by rule
    total: Effect
    replay: Replay  # of the patch against today's rules
    other_firings: int  # that are neither noise nor part of an incident
    possible_outages: Sequence[PossibleOutage]
    unseen: Sequence[Incident]  # on record, but in no history, so that nothing was checked on them
    holes: Sequence[Hole]  # those that the patch leaves open
    edits: Sequence[tuple[Document, str]]
    notes: Sequence[str]
    chart: str | None = None  # whose values the edits are in

    @property
    def proven_gains(self) -> int:
        """New catches that beat chance. Any other change may fire in an incident by accident."""
        tested = {p.rule for p in self.patch if p.is_for_misses and not p.caveat}
        return sum(catch.rule in tested for catch in self.replay.change.gained)
