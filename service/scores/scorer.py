"""Judging live rules, and building the scorer that does it."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags
from alertscore.core.inference.inferred import Inferred
from alertscore.core.record.events import Incident
from alertscore.core.rules.routing import Routing
from alertscore.core.scoring.counts import Score, Window
from alertscore.core.scoring.matching import Judgement, judge
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import REAL
from alertscore.core.times import Millis
from alertscore.service.config import Alertmanager, Config
from alertscore.service.config_sources import file_or_url
from alertscore.service.formats.fields import checked
from alertscore.service.scores.inference import BaseInference, KnownInference
from alertscore.service.scores.settings import Scope

if TYPE_CHECKING:
    from alertscore.service.store.database import Database


class Scorer(Scope, frozen=True, dict=True):
    """Judges the live rules of its scope."""

    known: KnownInference = KnownInference()

    @cached_property
    def inference(self) -> BaseInference:
        """Inference across the rules, or its stand-in if it is off for all of them."""
        # Not `self`, since a reference cycle would keep old inputs in memory until the next GC.
        scope = Scope(self.config, self.inputs, self.at, self.warn, self.infers_by_default)
        if not self.infers():
            return BaseInference(scope, self.known)
        from alertscore.service.scores.set_inference import SetInference  # only now is it needed

        return SetInference(scope, self.known)

    def settings(self, rule: str | None = None) -> Settings:
        """Return a live rule's settings, or with no rule those that apply across rules."""
        return self.resolved() if rule is None else self.settings_of(rule)

    def without_retention(self) -> "Scorer":
        """Return a copy that ignores the store's retention, for events from elsewhere."""
        return replace(self, config=self.config.model_copy(update={"retention": None}))

    def as_of(self, at: Millis) -> "Scorer":
        """Return a copy that judges at an earlier time. What retention removed stays unknown."""
        retention = self.config.retention and max(1, self.config.retention - (self.at - at))
        config = self.config.model_copy(update={"retention": retention})
        return Scorer(config, self.inputs, at, self.warn, self.infers_by_default)

    def judge(self, rule: str, known: Inferred | None = None) -> Judgement:
        """Match a rule's alerts with the incidents. `known` reuses an earlier inference."""
        settings = self.settings(rule)
        if inferred := known or self.inference.infer(rule):
            inferred = inferred.missing(self.inference.assumed_misses(rule))
        alerts = self.inputs.alerts_of(rule)
        return judge(alerts, self.inputs.record, settings, self.known_until, attribution=inferred)

    def with_hidden_misses(self, score: Score, settings: Settings, window: Window) -> Score:
        """A rule's score, which says whether inference may have overlooked misses of the rule."""
        are_inferred = score.assumed_fn is not None
        may_hide_misses = are_inferred and self.inference.hides_misses(settings, window)
        if may_hide_misses == score.events.may_hide_misses:
            return score
        return replace(score, events=replace(score.events, may_hide_misses=may_hide_misses))

    def knowing(self, accounted_for: Flags) -> "Scorer":
        """Return a copy that need not work out again which incidents some rule accounts for."""
        return replace(self, known=self.inference.known_with(accounted_for))


def stored_scorer(
    db: "Database",
    config: Config,
    now: Millis,
    warn: Callable[[str], None] = lambda _: None,
    infers_by_default: bool | None = None,
) -> Scorer:
    """Build a scorer of everything in the store."""
    from alertscore.service.store.mirror import Mirror  # most replays need no database

    return Scorer(config, Mirror(db).sync(), now, warn, infers_by_default)


def implied_incidents(scorer: Scorer) -> list[Incident]:
    """Return the incidents implied by alerts that are labelled real and match no recorded one.

    They are in order of start, and have no end while one of their alerts fires.
    """
    labelled = (name for name, table in scorer.inputs.alerts.items() if REAL in table.verdict)
    incidents = [
        replace(incident, end=None) if (incident.end or 0) >= scorer.known_until else incident
        for name in labelled
        for incident in scorer.judge(name).implied
    ]
    return sorted(incidents, key=lambda incident: incident.start)


class RouteOptions(Struct, frozen=True):
    is_fresh: bool = False  # ask the configured Alertmanager, even if the store knows its routes
    old: str | None = None  # a file or an address with the routes to compare with


def with_routes(scorer: Scorer, options: RouteOptions | None) -> tuple[Scorer, Routing | None]:
    """The scorer with today's routes, and the old routes if any were named."""
    config = scorer.config
    if options is None or not (options.old or config.alertmanager.file or config.alertmanager.url):
        return scorer, None
    from alertscore.service.sources.routing import read_paging  # most runs have no routes to read

    paging, old_routing = scorer.inputs.paging, None
    if old := options.old:
        place = checked(lambda: Alertmanager.model_validate(file_or_url(old)), "")
        if place.url == config.alertmanager.url and not place.file:  # it has the credentials
            place = config.alertmanager.model_copy(update={"file": None})
        old_paging = read_paging(config.model_copy(update={"alertmanager": place}), paging)
        old_routing = old_paging.routing
        paging = replace(old_paging, routing=paging.routing)  # its silences hold for both
    if options.is_fresh or config.alertmanager.file or not paging.routing:
        paging = read_paging(config, paging)
    return replace(scorer, inputs=replace(scorer.inputs, paging=paging)), old_routing
