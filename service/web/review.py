"""Labelling alerts and answering questions. Only a POST changes anything."""

from typing import Annotated, cast

from fastapi import Form, Header, Query, Response

from alertscore.core.errors import InputError, quoted
from alertscore.core.inference.questions import Questions
from alertscore.core.record.events import Verdict
from alertscore.core.scoring.tables import VERDICTS
from alertscore.core.wording import counted
from alertscore.service.api.common import JsonReply, Running, time_parameter
from alertscore.service.api.questions import PostedAnswer
from alertscore.service.errors import NotFoundError
from alertscore.service.formats.fields import fitted
from alertscore.service.record import event_edits
from alertscore.service.review.user_answers import answer, answered_suggestions
from alertscore.service.review.verdicts import find_alert, give_verdicts, judged_alert
from alertscore.service.review.waiting_alerts import Shown, review, waiting
from alertscore.service.runtime.service import Service
from alertscore.service.web.common import PAGE_SIZE, Notice, back_to, html, new_router, notices
from alertscore.service.web.rendering import url

router = new_router()

MAX_BULK = 20_000
_QUESTIONS = 8


@router.get("/review")
def review_page(
    service: Running,
    rule: str = "",
    show: Shown = "open",
    skip: Annotated[int, Query(ge=0, le=10**7)] = 0,
    done: str = "",
) -> Response:
    """The open questions, and one page of the alerts that wait for a verdict."""
    card = service.scoreboard.for_page()
    rows = {name: waiting(rule_card, show) for name, rule_card in card.rules.items()}
    chosen = {name: rule_rows for name, rule_rows in rows.items() if rule in ("", name)}
    groups = review(service.config, card, chosen, slice(skip, skip + PAGE_SIZE + 1))
    if skip and not groups:  # those further on have been labelled, but earlier ones may wait
        skip = 0
        groups = review(service.config, card, chosen, slice(0, PAGE_SIZE + 1))
    questions = card.questions or Questions([], [])
    suggestions = [
        suggestion for suggestion in questions.suggestions if not rule or rule in suggestion.rules
    ]
    rule_questions = [question for question in questions.rules if rule in ("", question.rule)]
    return html(
        service,
        "review.html",
        done=done,
        groups=groups[:PAGE_SIZE],
        skip=skip,
        more=len(groups) > PAGE_SIZE,
        size=PAGE_SIZE,
        rule=rule,
        show=show,
        counts={
            name: len(rule_rows)
            for name, rule_rows in rows.items()
            if len(rule_rows) or name == rule
        },
        most=MAX_BULK,
        suggestions=suggestions[:_QUESTIONS],
        more_suggestions=len(suggestions[_QUESTIONS:]),
        rule_questions=rule_questions[:_QUESTIONS],
        answered=answered_suggestions(service.db)[:PAGE_SIZE],
    )


@router.get("/alert")
def alert(
    service: Running,
    id: str = "",
    rule: str = "",
    start: str = "",
    label: Annotated[list[str] | None, Query()] = None,
    done: str = "",
) -> Response:
    """One alert's page: by id, or by the rule, start and labels that a notification knows."""
    scorer = service.scoreboard.scorer()  # the alert may be newer than the scores
    if not id and rule in service.config.exclude_rules:
        raise NotFoundError(f"{quoted(rule)} is in `exclude_rules`, so its alerts are not scored")
    if not id:
        labels = {
            name: value for name, _, value in (text.partition("=") for text in label or []) if value
        }
        began = time_parameter(service, "start", start)
        id = find_alert(
            scorer.inputs.alerts_of(rule), began, fitted(labels), service.config.replica_labels
        )
    event = event_edits.find(service.db, id)
    return html(service, "alert.html", done=done, event=event, alert=judged_alert(scorer, event))


@router.post("/review")
def label_alerts(
    service: Running,
    action: Annotated[str, Form()],
    selected: Annotated[list[str] | None, Form()] = None,
    accept: Annotated[str, Header()] = "",
    rule: str = "",
    show: Shown = "open",
    skip: int | None = None,
    id: str = "",
) -> Response:
    """Label alerts.

    `action` is a verdict and whom it is for, or `undo` and the verdicts to put back.
    """
    place = {"id": id} if id else {"rule": rule, "show": show, "skip": skip}

    def perform() -> Notice:
        verdict, _, target = action.partition(" ")
        if target == "rule":
            card = service.scoreboard.for_page().rules.get(rule)
            target = ""
            if card:
                rows = waiting(card, show)[-MAX_BULK:]
                target = " ".join(str(card.alerts.id(row)) for row in rows)
        elif target == "selected":
            target = " ".join(selected or [])
        return _label(service, verdict, target, url("review", **place).removeprefix("./"))

    notice = notices(service).once((action, selected, place), service.clock(), perform)
    if accept == JsonReply.media_type:  # the page has shown the change already
        return JsonReply({"waiting": service.scoreboard.for_page().waiting})
    return back_to(service, url("alert" if id else "review", **place), notice)


def _label(service: Service, verdict: str, target: str, undo_path: str) -> Notice:
    """Label the alerts whose ids `target` lists. To undo, each is written `id:verdict`."""
    items = [item.partition(":") for item in target.split()]
    changes = [(alert, _verdict(old if verdict == "undo" else verdict)) for alert, _, old in items]
    before = give_verdicts(service.db, changes)
    if verdict == "undo" or not before:
        return Notice("Undone." if before else "Nothing was selected.")
    undo = " ".join(f"{event.id}:{event.verdict or 'none'}" for event in before)
    done = "cleared" if verdict == "none" else f"labelled {verdict}"
    text = f"{counted(len(before), 'alert')} {done}."
    return Notice(text, undo_path=undo_path, undo={"action": f"undo {undo}"})


def _verdict(word: str) -> Verdict | None:
    if word != "none" and word not in VERDICTS:
        raise InputError("the verdict must be real, noise, ignore or none")
    return None if word == "none" else cast(Verdict, word)


class AnswerForm(PostedAnswer):
    back: str = ""


@router.post("/answer")
def give(service: Running, given: Annotated[AnswerForm, Form()]) -> Response:
    """Store an answer, and go back with a notice that can undo it."""
    about = given.model_dump(exclude={"answer"}, exclude_none=True)
    request = given.request()
    done = answer(request, service.db, service.scoreboard.scorer())
    undo = {} if request.yes is None else about | {"answer": "undo"}
    return back_to(service, given.back, Notice(done.message, undo_path="answer", undo=undo))
