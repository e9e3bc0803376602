"""Confirming and rejecting inferences, from any page."""

from typing import Annotated

from fastapi import Form, Response

from alertscore.service.api.common import Running
from alertscore.service.api.questions import PostedAnswer
from alertscore.service.scores.answering import answer
from alertscore.service.web.common import back_to, new_router
from alertscore.service.web.notices import Notice

router = new_router()


class Given(PostedAnswer):
    back: str = ""


@router.post("/answer")
def give(service: Running, given: Annotated[Given, Form()]) -> Response:
    """Store an answer, and go back with a notice that can undo it."""
    about = given.model_dump(exclude={"answer"}, exclude_none=True)
    request = PostedAnswer(**given.model_dump(exclude={"back"})).request()
    done = answer(request, service.db, service.scoreboard.scorer())
    undo = {} if request.yes is None else about | {"answer": "undo"}
    return back_to(service, given.back, Notice(done.message, undo_path="answer", undo=undo))
