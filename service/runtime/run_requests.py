"""What the service can be asked to run. No request names a server or a file."""

from pydantic import Field

from alertscore.service.formats.fields import Name, Period, Strict, Time, checked
from alertscore.service.formats.rule_files import read_rules, rules_in
from alertscore.service.formats.text import MIB, Document, Json
from alertscore.service.formats.timestamps import TimeReader
from alertscore.service.replay.engine import Range
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.tuning.options import TuneOptions
from alertscore.service.tuning.tune import TuningRequest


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

    def request(self) -> ReplayRequest:
        return ReplayRequest(
            rules=rules_in("rules", self.rules),
            only=[self.rule] if self.rule else [],
            baseline=None if self.baseline is None else rules_in("baseline", self.baseline),
            replaces=self.replaces,
            verify=self.verify,
            chart=self.chart,
        )


class PostedTuning(_Posted, TuneOptions):
    def request(self) -> TuningRequest:
        entries = read_rules(Document("rules", self.rules))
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
    if kind == "replay":
        return checked(lambda: PostedReplay.model_validate(data, context=times), "")
    return checked(lambda: PostedTuning.model_validate(data, context=times), "")
