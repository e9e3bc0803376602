"""Commands that ask the user about inferences, and take the answers."""

from typing import Annotated

from typer import Argument, Option, Typer

from alertscore.service import clock
from alertscore.service.cli.common import (
    ConfigFile,
    Db,
    Format,
    Formatted,
    Inferring,
    Timezone,
    load,
    open_store,
    read_store,
    show,
    text_option,
)
from alertscore.service.cli.record import incident_commands

app = Typer()


@incident_commands.command()
def suggest(
    infer: Inferring = None,
    format: Formatted = Format.table,
    timezone: Timezone = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """List what looks like an outage that is not on record, and the rules that look like noise."""
    from alertscore.service.present.questions import question_blocks, questions_json
    from alertscore.service.scores.questions import open_questions
    from alertscore.service.scores.scorer import Scorer

    settings, now = load(config, db=db, timezone=timezone).inferring(infer), clock.now()
    found = open_questions(Scorer(settings, read_store(settings, now), now))
    zone = settings.zone
    show(found, lambda q: questions_json(q, zone), lambda q: question_blocks(q, zone), format)


def _answering(name: str, yes: bool, text: str) -> None:
    @app.command(name, help=text)
    def command(
        ids: Annotated[
            list[str] | None,
            Argument(help="Suggested incidents or alerts, or the word `inference`."),
        ] = None,
        rule: Annotated[str | None, text_option("NAME", "This rule's finding.")] = None,
        incident: Annotated[
            str | None, text_option("ID", "With --rule: that it answers for this incident.")
        ] = None,
        finding: Annotated[
            str | None, text_option("KIND", "With --rule: another finding than its own.")
        ] = None,
        undo: Annotated[bool, Option("--undo", help="Take the answer back.")] = False,
        format: Formatted = Format.table,
        config: ConfigFile = None,
        db: Db = None,
    ) -> None:
        from alertscore.service.present.blocks import Text
        from alertscore.service.scores.answering import AnswerRequest, answer
        from alertscore.service.scores.scorer import Scorer
        from alertscore.service.store.mirror import Mirror

        settings, word, done = load(config, db=db), None if undo else yes, []
        with open_store(settings, create=False) as store:
            mirror = Mirror(store)
            for each in ids or [""]:
                request = AnswerRequest(
                    yes=word, id=each, rule=rule, incident=incident, finding=finding
                )
                done.append(answer(request, store, Scorer(settings, mirror.sync(), clock.now())))
        show(done, lambda d: {"answers": d}, lambda d: [Text(a.message) for a in d], format)


_answering("confirm", True, "Say that an inference is right.")
_answering("reject", False, "Say that an inference is wrong.")
