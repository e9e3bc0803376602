"""Commands that ask the user about inferences, and take the answers."""

from functools import partial
from typing import Annotated

from typer import Argument, Option, Typer

from alertscore.core.record.answers import HOLE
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
    read_scorer,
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
    """List possible unrecorded outages, and rules that look noisy."""
    from alertscore.service.scores.questions import open_questions, question_blocks, questions_json

    settings = load(config, db=db, timezone=timezone).inferring(infer)
    now = clock.now()
    questions = open_questions(read_scorer(settings, now))
    zone = settings.zone
    show(questions, partial(questions_json, zone=zone), partial(question_blocks, zone=zone), format)


def _add_answer_command(name: str, yes: bool, text: str) -> None:
    """Add a command that gives this answer; `confirm` and `reject` differ in nothing else."""

    @app.command(name, help=text)
    def command(
        ids: Annotated[
            list[str] | None,
            Argument(
                metavar="ID",
                help="The ids of suggested incidents, alerts or holes that `drill` found. The "
                "word `inference` turns inference on (confirm) or off (reject).",
            ),
        ] = None,
        rule: Annotated[
            str | None, text_option("NAME", "Answer about this rule's finding, such as noisy.")
        ] = None,
        incident: Annotated[
            str | None,
            text_option("ID", "With --rule, answer whether the rule should catch this incident."),
        ] = None,
        finding: Annotated[
            str | None,
            text_option(
                "KIND", "With --rule, answer about this finding instead of the current one."
            ),
        ] = None,
        undo: Annotated[bool, Option("--undo", help="Withdraw an earlier answer.")] = False,
        format: Formatted = Format.table,
        config: ConfigFile = None,
        db: Db = None,
    ) -> None:
        from alertscore.service.formats.blocks import Text
        from alertscore.service.review.user_answers import AnswerRequest, answer
        from alertscore.service.scores.scorer import Scorer
        from alertscore.service.store.mirror import Mirror

        settings = load(config, db=db)
        word = None if undo else yes
        done = []
        # Drills need no database, so the answer about a hole may be the first thing to store.
        is_about_hole = any(each.startswith(HOLE) for each in ids or ())
        try:
            with open_store(settings, create=is_about_hole) as store:
                mirror = Mirror(store)
                for subject_id in ids or [""]:  # with --rule, there is one answer and no id
                    request = AnswerRequest(
                        yes=word, id=subject_id, rule=rule, incident=incident, finding=finding
                    )
                    scorer = Scorer(settings, mirror.sync(), clock.now())
                    done.append(answer(request, store, scorer))
        finally:  # the answers before a mistyped id are stored, so they must be shown
            if lines := [Text(answered.message) for answered in done]:
                show(done, lambda _: {"answers": done}, lambda _: lines, format)


_add_answer_command(
    "confirm", True, "Confirm a suggested incident, or something else that alertscore inferred."
)
_add_answer_command(
    "reject", False, "Reject a suggested incident or another inference, or mark a hole as intended."
)
