"""The form for an incident or a maintenance."""

import re
import shlex
from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import replace
from pydantic import BaseModel, ValidationError

from alertscore.core.errors import InputError
from alertscore.core.labels import Labels
from alertscore.core.record.events import Event
from alertscore.service.formats.events.reports import event_json
from alertscore.service.formats.fields import pairs
from alertscore.service.formats.timestamps import TimeReader
from alertscore.service.review.entry_checks import EntryChecks
from alertscore.service.runtime.service import Service
from alertscore.service.scores.scorer import Scorer

_TYPED = ("title", "start", "end", "labels", "rules", "notes", "every")


def _quoted(text: str) -> str:
    """Quote a label's name or value so that `_labels` reads it back whole."""
    word = shlex.quote(text)
    return f"'{text}'" if word == text and "," in text else word


def typed_labels(labels: Labels) -> str:
    """Labels as the form takes them."""
    return " ".join(f"{_quoted(name)}={_quoted(value)}" for name, value in labels.items())


def _unbroken(text: str) -> str:
    """A text without line breaks, which a browser drops or respells in what it shows."""
    return re.sub(r"[\r\n]", "", text).strip()


class EntryForm(BaseModel):
    """The form as typed, so that it can be shown again beside an error."""

    type: Literal["incident", "maintenance"] = "incident"
    title: str = ""
    start: str = ""
    end: str = ""
    labels: str = ""
    rules: str = ""
    notes: str = ""
    every: str = ""
    zone: str = ""  # the browser's
    was: str = ""  # the form as it was first shown
    anyway: bool = False  # a rule that is not known is meant as typed
    back: str = ""

    @classmethod
    def of(cls, event: Event) -> "EntryForm":
        """The form filled in for a stored event."""
        data = event_json(event)
        labels = typed_labels(event.labels)
        typed = {"end": data["end"] or "", "labels": labels, "rules": ", ".join(event.rules)}
        entry = cls(**data | typed)
        return entry.model_copy(update={"was": entry.model_dump_json(include=set(_TYPED))})

    def times(self, service: Service) -> TimeReader:
        """A reader of times in the browser's zone."""
        times = service.config.times(service.clock(), self.zone)
        return replace(times, looks_ahead=self.type == "maintenance")

    def touched(self, stored: Event) -> list[str]:
        """The fields that the user changed. Others may have changed in the store since."""
        try:
            before = EntryForm.model_validate_json(self.was or EntryForm.of(stored).was)
        except ValidationError:
            raise InputError("the form is damaged; reload the page") from None
        return [
            name
            for name in _TYPED
            if _unbroken(getattr(self, name)) != _unbroken(getattr(before, name))
        ]

    def fields(self, names: Sequence[str] = _TYPED) -> dict[str, Any]:
        """These fields of the form, as a report or a correction takes them."""
        data: dict[str, Any] = {name: getattr(self, name) for name in names}
        data.pop("every" if self.type == "incident" else "rules", None)
        if "labels" in data:
            data["labels"] = _labels(self.labels)
        defaults = {"start": "now", "end": None, "every": None}
        for name, default in defaults.items():
            if name in data and not data[name].strip():
                data[name] = default
        return data

    def check(self, scorer: Scorer, known: Sequence[str] = ()) -> None:
        """Refuse a rule that nothing is known of, unless the user insists.

        `known` are the rules that the event already names.
        """
        if self.anyway:
            return
        named = [name.strip() for name in self.rules.split(",") if name.strip() not in ("", *known)]
        problems = EntryChecks(scorer).unknown_rules(named)
        if problems:
            raise UnknownRuleError(problems[0])


class UnknownRuleError(InputError):
    """A form names a rule that is not known. It then offers to keep the name."""


def _labels(text: str) -> dict[str, str]:
    """Read labels typed as `host=nas kind=disk`, with a shell's quoting."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace = " \t,"
    lexer.whitespace_split = True
    lexer.commenters = ""
    words: list[str] = []
    try:
        for word in lexer:
            if words and "=" not in word and re.search(rf",\s*{re.escape(word)}", text):
                words[-1] += f", {word}"  # host=nas, pve
            else:
                words.append(word)
        return pairs(words, once=True)
    except ValueError as error:
        example = "" if "twice" in str(error) else "; write them like host=nas kind=disk"
        raise InputError(f"labels: {error}{example}") from None
