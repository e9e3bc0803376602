"""Stores the user's answers to what was inferred."""

from typing import get_args

from msgspec import Struct

from alertscore.core.drills.holes import is_hole_id
from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.inference.questions import rule_questions
from alertscore.core.record.answers import (
    HOLE,
    INFERENCE,
    SILENCED,
    SUGGESTED,
    about_finding,
    about_incident,
)
from alertscore.core.record.events import Verdict
from alertscore.core.scoring.counts import score
from alertscore.core.scoring.findings import FAULTS, Kind
from alertscore.core.times import DAY, Millis, format_time
from alertscore.core.wording import counted
from alertscore.service.errors import NotFoundError
from alertscore.service.formats.events.reports import parse_report
from alertscore.service.formats.fields import MAX_TEXT, fitted
from alertscore.service.record import event_edits, incident_merges
from alertscore.service.review.verdicts import give_verdicts, judged_alert
from alertscore.service.scores.live_findings import live_finding
from alertscore.service.scores.questions import open_questions
from alertscore.service.scores.scorer import Scorer
from alertscore.service.store import answers, checkpoints, event_rows
from alertscore.service.store.database import Database

_VERDICT_IF_RIGHT: dict[str | None, Verdict] = {
    "noise": "noise",
    "routine": "noise",
    "reminder": "ignore",
}

_DEFAULT_WINDOW = 30 * DAY  # that of the report, whose finding the user is answering


class AnswerRequest(Struct, frozen=True, kw_only=True):
    yes: bool | None  # None takes an answer back
    id: str | None = None  # of a suggested incident, an alert or a hole, or the word "inference"
    rule: str | None = None  # with an incident, or else about a finding: by default its own
    incident: str | None = None
    finding: str | None = None


class AnswerResult(Struct, frozen=True):
    message: str
    incident: str | None = None  # if one was recorded


class AnsweredSuggestion(Struct, frozen=True):
    id: str
    yes: bool
    start: Millis
    rules: list[str]


def answered_suggestions(db: Database) -> list[AnsweredSuggestion]:
    """The suggested incidents that the user has answered, newest first."""
    answered = []
    with db.read() as connection:
        for name, (yes, ids) in checkpoints.beginning_with(connection, SUGGESTED).items():
            if alerts := event_rows.load(connection, ids):
                rules = sorted({str(alert.rule) for alert in alerts})
                start = min(alert.start for alert in alerts)
                answered.append(AnsweredSuggestion(name, yes, start, rules))
    return sorted(answered, key=lambda suggestion: -suggestion.start)


def answer(request: AnswerRequest, db: Database, scorer: Scorer) -> AnswerResult:
    """Store an answer about inference itself, a suggestion, an alert or a rule."""
    if bool(request.id) == bool(request.rule) or (request.incident and request.finding):
        raise InputError(
            "give either an id or a rule; a rule may come with an incident or a finding, but "
            "not both"
        )
    if request.id == INFERENCE:
        return _about_inference(request.yes, db, scorer)
    if request.id and request.id.startswith(HOLE):
        return _about_hole(request.id, request.yes, db, scorer)
    if request.id and request.id.startswith(SILENCED):
        if request.yes:
            raise InputError("if it was real, record it as an incident")
        answers.put(db, "", request.id, request.yes, scorer.at)
        return AnswerResult(
            "Noted: that will not be raised again." if request.yes is False else "It is open again."
        )
    if request.id and request.id.startswith(SUGGESTED):
        return _about_suggestion(request.id, request.yes, db, scorer)
    if request.id:
        return _about_alert(request.id, request.yes, db, scorer)
    return _about_rule(request, db, scorer)


def _about_inference(yes: bool | None, db: Database, scorer: Scorer) -> AnswerResult:
    if scorer.config.scoring.infer != "auto":
        raise InputError("scoring.infer is set in the config, which decides; remove it there")
    answers.put(db, "", INFERENCE, yes, scorer.at)
    state = {True: "on", False: "off", None: "automatic"}[yes]
    return AnswerResult(f"Inference is {state}.")


def _about_hole(hole_id: str, yes: bool | None, db: Database, scorer: Scorer) -> AnswerResult:
    """Mark a hole as intended, with a no, or as open again."""
    if not is_hole_id(hole_id):
        raise InputError(
            f"{quoted(hole_id)} is not the id of a hole; copy an id from `alertscore drill`"
        )
    answers.put(db, "", hole_id, yes, scorer.at)
    state = "is intended, and will not be reported again" if yes is False else "is open"
    return AnswerResult(f"Noted: {hole_id} {state}.")


def _about_rule(request: AnswerRequest, db: Database, scorer: Scorer) -> AnswerResult:
    """Store whether a rule should catch an incident, or whether a finding is true of it."""
    rule = str(request.rule)
    scorer.require(rule)
    scorer.inference.require(rule)
    verb = {True: "is", False: "is not", None: "may or may not be"}[request.yes]
    if request.incident:
        event = event_edits.find(db, request.incident)
        if event.type != "incident":
            raise InputError(f"{quoted(event.id)} is not an incident")
        survivor, *followers = incident_merges.parts(db, event.id)
        about = about_incident(survivor.id)
        for earlier in (about_incident(follower.id) for follower in followers):
            if earlier in scorer.inputs.answers.get(rule, {}):
                answers.put(db, rule, earlier, request.yes, scorer.at)
        claim = f'{verb} responsible for "{event.title or event.id}"'
    else:
        kind = request.finding or _default_finding(scorer, rule, request.yes)
        kinds = (*FAULTS, "reminder")
        if kind not in kinds:
            raise InputError(f"{quoted(kind)} is not a finding to confirm; {suggest(kind, kinds)}")
        about = about_finding(kind)
        article = "a " if kind in ("reminder", "duplicate") else ""
        claim = f"{verb} {article}{kind}"
    answers.put(db, rule, about, request.yes, scorer.at)
    return AnswerResult(f"Noted: {rule} {claim}.")


def _default_finding(scorer: Scorer, rule: str, yes: bool | None) -> str:
    """Choose the finding that an answer is about when it names none.

    An undo is about the finding answered last. Any other answer is about the rule's finding, or its
    largest open question.
    """
    if yes is None:
        given = scorer.inputs.answers.get(rule, {})
        kinds = [kind for kind in get_args(Kind) if about_finding(kind) in given]
        if not kinds:
            raise InputError(f"there is no answer about a finding of {rule} to take back")
        return str(max(kinds, key=lambda kind: given[about_finding(kind)].at))
    judgement = scorer.judge(rule)
    window = scorer.window(_DEFAULT_WINDOW)
    finding = live_finding(scorer, judgement, score(judgement, window), window)
    asked = sorted(rule_questions(judgement), key=lambda question: -question.alerts)
    return asked[0].finding if asked and not finding.inferred else finding.kind


def _about_alert(alert_id: str, yes: bool | None, db: Database, scorer: Scorer) -> AnswerResult:
    """Give an alert the verdict that agrees with its inferred role, or the opposite one."""
    event = event_edits.find(db, alert_id)
    role = judged_alert(scorer, event).role
    if role is None and yes is not None:
        raise InputError("nothing is inferred about that alert; give it a verdict instead")
    if_right = _VERDICT_IF_RIGHT.get(role, "real")
    if_wrong: Verdict = "noise" if if_right == "real" else "real"
    verdict = {True: if_right, False: if_wrong, None: None}[yes]
    give_verdicts(db, [(event.id, verdict)])
    return AnswerResult(f"Labelled {verdict}." if verdict else "Its verdict is cleared.")


def _about_suggestion(name: str, yes: bool | None, db: Database, scorer: Scorer) -> AnswerResult:
    """Record or reject a suggested incident, or take that back.

    The alerts that an answer labelled are remembered for that.
    """
    earlier = answers.of_suggestion(db, name)
    if earlier:
        said, alert_ids = earlier
        if said == yes:
            return AnswerResult("That was already answered.", name if yes else None)
        if yes is not None:
            raise InputError("that was already answered the other way; take that back first")
        event_edits.answer_suggestion(db, name, None, alert_ids, None)
        return AnswerResult("The answer is taken back.")
    if yes is None:
        raise NotFoundError(f"{quoted(name)} has not been answered")
    # An earlier answer may have brought more alerts into it, and so given it another id.
    matching = [
        suggestion
        for suggestion in open_questions(scorer).suggestions
        if any(SUGGESTED + question.id == name for question in suggestion.questions)
    ]
    if not matching:
        raise NotFoundError(f"{quoted(name)} is not an open question; list them again")
    (suggestion,) = matching
    title = ": ".join(filter(None, [suggestion.subject, suggestion.fired]))[:MAX_TEXT]
    times = {"start": format_time(suggestion.start), "end": format_time(suggestion.end)}
    about = {"id": name, "title": title, "labels": fitted(suggestion.labels), "dismissed": False}
    report = parse_report(about | times, "")
    ids = [question.id for question in suggestion.questions]
    event_edits.answer_suggestion(db, name, yes, ids, report)
    if yes:
        return AnswerResult(f'Recorded the incident "{title}".', name)
    return AnswerResult(f"Labelled {counted(len(ids), 'alert')} as noise.")
