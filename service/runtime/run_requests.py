"""The replays, tunings and explanations that the service can be asked for."""

from collections.abc import Mapping

from pydantic import Field

from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.rules.versions import KnownRule, in_place_of
from alertscore.service.formats.fields import Name, Period, Strict, Time, checked
from alertscore.service.formats.rules.rule_files import RuleEntry, read_rules, rules_in
from alertscore.service.formats.rules.rule_text import rule_file
from alertscore.service.formats.text import MIB, Document, Json
from alertscore.service.formats.timestamps import TimeReader
from alertscore.service.replay.engine import Range
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.rule_sources import with_scrape_intervals
from alertscore.service.scores.scorer import Scorer
from alertscore.service.tuning.options import TuneOptions
from alertscore.service.tuning.tune import TuningRequest


def _entries(name: str, text: str, scorer: Scorer | None) -> list[RuleEntry]:
    """Read posted rules. Without a run's scorer they are only checked, so Grafana is not asked."""
    entries = read_rules(Document(name, text))
    return with_scrape_intervals(entries, scorer.config, scorer.warn) if scorer else entries


class _Posted(Strict):
    rules: str = Field(
        min_length=1, max_length=MIB, description="A rule file, or one rule, as YAML."
    )
    rule: Name | None = Field(None, description="Only the rules of this name.")
    start: Time | None = None
    end: Time | None = None
    step: Period | None = None
    chart: bool = Field(False, description="Add the compared values, thinned for drawing.")

    @property
    def range(self) -> Range:
        return Range(self.start, self.end, self.step)


class PostedReplay(_Posted):
    baseline: str | None = Field(None, max_length=MIB, description="The rules to compare with.")
    replaces: dict[Name, Name] = Field({}, description="New names, and the rules they replace.")
    verify: bool = False

    def request(self, scorer: Scorer | None = None) -> ReplayRequest:
        def read(name: str, text: str) -> list[Rule]:
            return [entry.rule for entry in _entries(name, text, scorer)]

        return ReplayRequest(
            rules=read("rules", self.rules),
            only=[self.rule] if self.rule else [],
            baseline=None if self.baseline is None else read("baseline", self.baseline),
            replaces=self.replaces,
            verify=self.verify,
            chart=self.chart,
        )


class PostedTuning(_Posted, TuneOptions):
    def request(self, scorer: Scorer | None = None) -> TuningRequest:
        entries = _entries("rules", self.rules, scorer)
        return TuningRequest(
            rules=[entry.rule for entry in entries],
            rule=self.rule,
            entries=entries,
            options=self,
            chart=self.chart,
        )


class PostedExplanation(Strict):
    incident: Name = Field(description="Its id.")


def parse_request(kind: str, data: Json, times: TimeReader) -> PostedReplay | PostedTuning:
    """Check the body of a replay or a tuning."""
    if kind == "replay":
        return checked(lambda: PostedReplay.model_validate(data, context=times), "")
    return checked(lambda: PostedTuning.model_validate(data, context=times), "")


def against_loaded(
    text: str, known: Mapping[str, KnownRule], replaces: str, with_baseline: bool
) -> Json:
    """The request that tries pasted rules in place of the loaded ones of the same names.

    A single rule may take the place of another, which `replaces` names.
    """
    rules = rules_in("rules", text)
    names = list(by_name(rules))
    request: Json = {"rules": text}
    if len(names) == 1:
        request["rule"] = name = names[0]
        live = known.get(replaces or name)
        if live and live.current:
            placed = in_place_of(live, rules)
            if placed != rules:
                request["rules"] = rule_file(placed)
            if with_baseline:
                request["baseline"] = rule_file([*live.current, *live.recordings])
                request["replaces"] = {name: live.rule}
    elif with_baseline:
        loaded = [known[name] for name in names if name in known and known[name].current]
        recordings = {(rule.name, rule.expr): rule for live in loaded for rule in live.recordings}
        if old := [rule for live in loaded for rule in live.current]:
            request["baseline"] = rule_file([*old, *recordings.values()])
    return request
