"""What every replay, tuning and advice is judged on."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from datetime import date
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar, cast

from msgspec import Struct, field
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.rules.routing import Paging, Routing
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import DAY, Millis, ceil_div
from alertscore.service.history import History
from alertscore.service.replay.engine import Engine, Range, usual_range
from alertscore.service.scores.scorer import Scorer

if TYPE_CHECKING:
    from alertscore.service.history.snapshots import SnapshotHistory
    from alertscore.service.replay.simulation.driller import Driller
    from alertscore.service.replay.snapshot_replay import SnapshotReplayer

Helper = TypeVar("Helper")


class Run(Struct, frozen=True, dict=True):
    """The history, incidents and routes that one replay, tuning or advice works on."""

    scorer: Scorer  # the incidents, the routes, and whether to infer
    history: History | None = None  # unbroken, and so fit for rates: a server's, or a file's
    snapshots: "SnapshotHistory | None" = None
    # These incidents also have live scores, so the run matches alerts to them as those do.
    follows_live_scores: bool = False
    range: Range = field(default_factory=Range)
    old_routing: Routing | None = None  # the baseline's routes, if those differ too
    exported_rules: Sequence[Rule] = ()  # those that were loaded when the snapshots were exported
    resources: ExitStack = field(default_factory=ExitStack)  # whoever opens the run closes them

    @cached_property
    def engine(self) -> Engine | None:
        """The engine on the unbroken history, if any. It is shared, so no query is made twice."""
        return self.engine_for(self.history, self.range) if self.history else None

    def engine_for(self, history: History, asked: Range) -> Engine:
        """A separate engine, for another history or another range."""
        usual = usual_range(asked, self.scorer.at, self.scorer.inputs.record)
        return Engine(history, self.scorer.config.limits, asked, usual)

    def scorer_until(self, end: Millis) -> Scorer:
        """The scorer as it was at the end of a replayed range, to the day.

        A replay of the past is then not swayed by what the rule has done since.
        """
        at = ceil_div(end, DAY) * DAY
        if at >= self.scorer.at:
            return self.scorer
        return self.shared((Scorer, at), partial(self.scorer.as_of, at))

    def require_engine(self, need: str) -> Engine:
        if self.engine is None:
            raise InputError(
                f"{need} needs a server, since snapshots are not enough; pass --prometheus URL"
            )
        return self.engine

    @property
    def today(self) -> date:
        return self.scorer.config.day_of(self.scorer.at)

    @property
    def paging(self) -> Paging:
        """The run's routes and silences, and how the history's server sends its alerts."""
        paging, source = self.scorer.inputs.paging, self.history or self.snapshots
        if not (source and paging.routing):
            return paging
        ruler = source.ruler()
        if ruler.is_known:
            from alertscore.service.sources.routing import sent_by

            return sent_by(ruler, paging, self.scorer.config)
        return replace(
            paging,
            is_from_vmalert=ruler.is_vmalert or paging.is_from_vmalert,
            external_labels=ruler.external_labels or paging.external_labels,
            relabelings=paging.relabelings if paging.steps else ruler.relabelings,
        )

    def pagings(self, new_routing: Routing | None) -> tuple[Paging, Paging]:
        """The paging for the baseline and for the new rules, each with its own routes if given."""
        paging = self.paging
        return (
            replace(paging, routing=self.old_routing or paging.routing),
            replace(paging, routing=new_routing or paging.routing),
        )

    def snapshot_replayer(self, unbroken: Window | None) -> "SnapshotReplayer | None":
        """The replayer for the snapshots outside the `unbroken` window, or None if none are."""
        if self.snapshots is None:
            return None
        from alertscore.service.replay.snapshot_replay import SnapshotReplayer

        make = partial(SnapshotReplayer, self.snapshots, self.scorer, self.range, unbroken)
        replayer = self.shared((SnapshotReplayer, unbroken), make)
        return replayer if replayer.snapshots else None

    def driller(self, rules: Sequence[Rule] = (), alerts: Sequence[AlertTable] = ()) -> "Driller":
        """The run's one driller, which the first call makes.

        That call's rules and alerts help it to find a calm stretch. Raises if there is none, or if
        Prometheus is not installed.
        """
        from alertscore.service.replay.simulation.calm_stretch import CalmHints
        from alertscore.service.replay.simulation.driller import Driller

        def make() -> Driller:
            sources = [source for source in (self.history, self.snapshots) if source]
            driller = Driller(sources, self.scorer, self.range, CalmHints.of(rules, alerts))
            return self.resources.enter_context(driller)

        return self.shared(Driller, make)

    def shared(self, key: Hashable, make: Callable[[], Helper]) -> Helper:
        """Make a helper once for all of the run's replays, so that they share what it caches."""
        if key not in self._helpers:
            self._helpers[key] = make()
        return cast(Helper, self._helpers[key])

    @cached_property
    def _helpers(self) -> dict[Hashable, object]:
        return {}
