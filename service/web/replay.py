"""Trying and tuning a rule."""

import re
from typing import Annotated, Any, Literal

from fastapi import Form, Response
from pydantic import BaseModel

from alertscore.core.errors import InputError
from alertscore.core.times import format_time
from alertscore.service.api.common import Running
from alertscore.service.formats.fields import period
from alertscore.service.formats.rules.rule_text import rule_file
from alertscore.service.runtime.run_queue import submit
from alertscore.service.runtime.run_requests import against_loaded
from alertscore.service.runtime.service import Service
from alertscore.service.store import runs
from alertscore.service.web.common import PAGE_SIZE, Page, PageNumber, html, new_router, see
from alertscore.service.web.rendering import standalone_page

router = new_router()

# What a run's line in the list is made from.
_SEARCHED_CHARACTERS = 5000
_LINES_SHOWN = 3
_LINE_LENGTH = 90


class RunForm(BaseModel):
    rules: str = ""
    live: str = ""  # the loaded rule to compare with; by default the one of its name, and "-" none
    range: str = ""
    kind: Literal["replay", "tuning"] = "replay"
    split: str = "time"
    thresholds: str = ""
    holds: str = ""
    pick: str = ""
    shapes: str = ""


@router.get("/replay")
def form(service: Running, rule: str = "", run: str = "", page: PageNumber = 1) -> Response:
    """The form for a run: empty, filled in with a loaded rule, or as an earlier run had it."""
    if run:
        return _form_page(service, _draft_of(runs.get(service.db, run)), page)
    live = service.scoreboard.inputs().rules.get(rule)
    text = rule_file([*live.current, *live.recordings]) if live and live.current else ""
    return _form_page(service, RunForm(rules=text), page, loaded_from=rule)


def _draft_of(run: runs.StoredRun) -> RunForm:
    """A run's form: as it was typed, or the nearest to what the API was sent."""
    if typed := run.request.get("form"):
        return RunForm(**typed)
    return RunForm(
        rules=run.request.get("rules", ""), kind="tuning" if run.kind == "tuning" else "replay"
    )


@router.post("/replay")
def start(service: Running, draft: Annotated[RunForm, Form()]) -> Response:
    """Queue the form's run, or show the form again with the error."""
    try:
        run_id = submit(service, draft.kind, _request(service, draft), draft.model_dump())
        return see("run", id=run_id)
    except InputError as error:
        return _form_page(service, draft, error=str(error))


@router.get("/run")
def watch(service: Running, id: str, save: bool = False) -> Response:
    """A run's progress or result. With `save`, the result as a file to download."""
    run = runs.get(service.db, id)
    if run.kind == "explanation":
        return see("incident", id=run.request["incident"])
    if save and run.result:
        disposition = {"Content-Disposition": f'attachment; filename="{run.kind}-{run.id}.html"'}
        return Response(standalone_page(run.kind, run.result), 200, disposition, "text/html")
    return html(service, "run.html", run=run, draft=_draft_of(run))


@router.post("/run")
def cancel(service: Running, id: str) -> Response:
    """Cancel a run, and go back to its page."""
    runs.cancel(service.db, id)
    return see("run", id=id)


def _request(service: Service, draft: RunForm) -> dict[str, Any]:
    """Turn the form into the API's request, with the loaded rules as its baseline."""
    request = against_loaded(
        draft.rules.replace("\r\n", "\n"),
        service.scoreboard.inputs().rules,
        replaces="" if draft.live == "-" else draft.live,
        with_baseline=draft.kind == "replay" and draft.live != "-",
    )
    request["chart"] = True
    if draft.range.strip():
        request["start"] = format_time(max(0, service.clock() - period("range", draft.range)))
    if draft.kind == "tuning":
        given = {
            "split": draft.split,
            "thresholds": _with_commas(draft.thresholds),
            "for": _with_commas(draft.holds),
            "pick": draft.pick,
            "shapes": draft.shapes,
        }
        request |= {name: value for name, value in given.items() if value}
    return request


def _with_commas(values: str) -> str:
    """A list as the API takes it, from one that may be typed with spaces."""
    return ",".join(re.findall(r"[^\s,;]+", values))


def _describe(run: runs.StoredRun) -> str:
    """Summarise the settings that distinguish a run from others of the same rule."""
    lines = re.findall(
        r"\b(?:expr|for|keep_firing_for)\W*:[^\n]*", run.request["rules"][:_SEARCHED_CHARACTERS]
    )
    draft = _draft_of(run)
    options = {"last": draft.range, "thresholds": draft.thresholds, "for": draft.holds}
    given = [
        f"{name} {value}"
        for name, value in options.items()
        if value and (name == "last" or run.kind == "tuning")
    ]
    shown = [line.removeprefix("expr:").strip()[:_LINE_LENGTH] for line in lines[:_LINES_SHOWN]]
    return " · ".join([*shown, *given])


def _form_page(
    service: Service,
    draft: RunForm,
    number: int = 1,
    error: str | None = None,
    loaded_from: str = "",
) -> Response:
    recent = runs.recent(service.db, PAGE_SIZE + 1, (number - 1) * PAGE_SIZE, of_rules=True)
    return html(
        service,
        "replay.html",
        422 if error else 200,
        draft=draft,
        loaded_from=loaded_from,
        describe_run=_describe,
        error=error,
        has_history=service.has_history,
        loaded=sorted(
            name for name, rule in service.scoreboard.inputs().rules.items() if rule.loaded
        ),
        runs=Page(recent[:PAGE_SIZE], number, len(recent) > PAGE_SIZE),
    )
