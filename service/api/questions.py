"""Routes that show inferences, and take the user's word on them."""

from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from alertscore.core.errors import quoted
from alertscore.service.api.common import JsonReply, RawBody, Running, json_object, takes
from alertscore.service.errors import NotFoundError
from alertscore.service.formats.fields import Name, Strict, checked
from alertscore.service.record import event_edits
from alertscore.service.review.user_answers import AnswerRequest, answer
from alertscore.service.scores.questions import open_questions, questions_json
from alertscore.service.scores.timelines import timeline_json, timelines_of

router = APIRouter(prefix="/api/v1", tags=["inference"])


class PostedAnswer(Strict):
    answer: Literal["confirm", "reject", "undo"]
    id: Name | None = Field(
        None, description="A suggested incident, an alert, a hole, or `inference`."
    )
    rule: Name | None = Field(None, description="Or a rule: alone, it means the rule's finding.")
    incident: Name | None = Field(None, description="With `rule`: that it answers for this.")
    finding: Name | None = Field(None, description="With `rule`: another finding than its own.")

    def request(self) -> AnswerRequest:
        """The answer as the use case takes it."""
        yes = {"confirm": True, "reject": False}.get(self.answer)
        return AnswerRequest(
            yes=yes, id=self.id, rule=self.rule, incident=self.incident, finding=self.finding
        )


@router.get("/suggestions")
def suggestions(service: Running) -> JsonReply:
    """Likely outages that are not on record, and the rules that look like noise."""
    return JsonReply(
        questions_json(open_questions(service.scoreboard.scorer()), service.config.zone)
    )


@router.post("/answers", openapi_extra=takes(PostedAnswer))
def give_answer(service: Running, body: RawBody) -> JsonReply:
    """Confirm or reject one inference."""
    posted = checked(lambda: PostedAnswer.model_validate(json_object(body)), "")
    return JsonReply(answer(posted.request(), service.db, service.scoreboard.scorer()))


@router.get("/timelines/{id:path}")
def timeline(service: Running, id: str) -> JsonReply:
    """What every rule did around one incident."""
    event = event_edits.find(service.db, id)
    timelines = timelines_of(service.scoreboard.scorer(), [event.merged_into or event.id])
    if not timelines:
        raise NotFoundError(f"{quoted(id)} is not an incident that counts")
    return JsonReply(timeline_json(*timelines.values()))
