"""What the service can be asked to run. No request names a server or a file."""

from collections.abc import Sequence

from pydantic import Field

from alertscore.core.replay.rules import Rule
from alertscore.service.fields import Name, Period, Strict, Time
from alertscore.service.files.rules import RuleEntry, read_rules
from alertscore.service.files.text import MIB, Document
from alertscore.service.replay.tune_options import TuneOptions


class RunRequest(Strict):
    rules: str = Field(
        min_length=1, max_length=MIB, description="A rule file, or one rule, as YAML."
    )
    rule: Name | None = Field(None, description="Only the rules of this name.")
    start: Time | None = None
    end: Time | None = None
    step: Period | None = None
    chart: bool = Field(False, description="Add the compared values, thinned for drawing.")

    def entries(self) -> list[RuleEntry]:
        return read_rules(Document("rules", self.rules))


class ReplayRequest(RunRequest):
    baseline: str | None = Field(None, max_length=MIB, description="The rules to compare with.")
    replaces: dict[Name, Name] = Field({}, description="New names, and the rules they replace.")
    verify: bool = False

    def baseline_rules(self) -> Sequence[Rule] | None:
        if self.baseline is None:
            return None
        return [entry.rule for entry in read_rules(Document("baseline", self.baseline))]


class TuningRequest(RunRequest, TuneOptions):
    pass


REQUESTS: dict[str, type[RunRequest]] = {"replay": ReplayRequest, "tuning": TuningRequest}
