"""Writing a tuning's best candidate to the rule's file, if it may be written."""

from typing import Literal

from alertscore.service.formats.rules.rule_edits import write_back
from alertscore.service.tuning.result import TuningResult
from alertscore.service.tuning.tuning_text import losses

WriteOutcome = Literal["written", "no_change", "unsafe", "unwritable"]


def write_best(result: TuningResult, force: bool) -> tuple[WriteOutcome, str]:
    """Write the best candidate if it is recommended and safe, or forced. Say what was done."""
    advice, lost = result.recommendation, losses(result)
    if result.best == result.target.current:
        return "no_change", "nothing to write: the current rule is the best"
    if advice.action != "change" and not force:
        return "no_change", (
            "nothing written, since no change is recommended; --force applies the best "
            "candidate anyway"
        )
    if lost and not force:
        return "unsafe", (
            f"nothing written: {lost}. Use --force to apply it anyway, or `advise` for a change "
            "without such losses"
        )
    if advice.edit is None:
        return "unwritable", f"the file was not changed: {'; '.join(result.notes)}"
    write_back(advice.edit)
    return "written", f"wrote {advice.edit[0].name}" + (f", although {lost}" if lost else "")
