"""Field types shared by the config, the API and files, and their errors in plain words."""

from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.labels import Labels
from alertscore.core.promql.selector import Selector
from alertscore.core.times import Millis, parse_duration
from alertscore.service.formats.timestamps import TimeReader, zone_of

MAX_LABELS = 128
MAX_NAME = 256
MAX_TEXT = 4096
MAX_NAMES = 1000
_LONGEST_KEY_SHOWN = 80
_HASH_BYTES = 4

Model = TypeVar("Model", bound=BaseModel)

_UTC = TimeReader()
_NO_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store it


def _time(value: object, info: ValidationInfo) -> Millis:
    """Read a time with the context's reader. An `end` such as `23:30` is the next after `start`."""
    times = info.context if isinstance(info.context, TimeReader) else _UTC
    if info.field_name != "end":
        return times.read(value)
    return times.read(value, after=(info.data or {}).get("start") or times.edited_start)


def _zone_name(name: str) -> str:
    return str(zone_of(name))


def _selector(value: object) -> Selector:
    if not isinstance(value, str):
        raise InputError("""must be a selector in quotes, such as '{kind="disk"}'""")
    return Selector.parse(value)


def _scalar_text(value: object) -> object:
    """Take a number or boolean as text, since YAML and JSON writers leave those unquoted."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _label_values(labels: object) -> object:
    if labels is None or not isinstance(labels, dict):
        return labels or {}
    # As in Prometheus, an empty value is no label.
    return {name: _scalar_text(value) for name, value in labels.items() if value not in ("", None)}


def listed(value: object) -> object:
    """Take text with commas as a list, and nothing as an empty one."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [] if value is None else value


def _positive(duration: Millis) -> Millis:
    if not duration:
        raise InputError("must be longer than 0s")
    return duration


def _described(**schema: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", **schema})


Time = Annotated[Millis, PlainValidator(_time), _described(format="date-time")]
Duration = Annotated[
    Millis,
    PlainValidator(lambda value: parse_duration(str(value).strip())),
    _described(examples=["15m"]),
]
Period = Annotated[Duration, AfterValidator(_positive)]
ZoneName = Annotated[str, AfterValidator(_zone_name)]
Covers = Annotated[Selector, PlainValidator(_selector), _described()]
LabelName = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME, pattern=_NO_NUL)]
LabelValue = Annotated[str, StringConstraints(max_length=MAX_TEXT, pattern=_NO_NUL)]
Name = Annotated[LabelName, StringConstraints(strip_whitespace=True), BeforeValidator(_scalar_text)]
FreeText = Annotated[LabelValue, BeforeValidator(_scalar_text)]
SentLabels = Annotated[dict[LabelName, LabelValue], Field(max_length=MAX_LABELS)]
LabelMap = Annotated[SentLabels, BeforeValidator(_label_values)]
Names = Annotated[list[Name], Field(max_length=MAX_NAMES), BeforeValidator(listed)]


class Strict(BaseModel):
    """Refuses an unknown key, naming the nearest known one."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: object) -> object:
        if data is None:  # a YAML heading with nothing under it
            return {}
        if isinstance(data, dict):
            keys = {field.alias or name for name, field in cls.model_fields.items()}
            for key in data:
                if key not in keys:
                    raise UnknownKeyError(str(key), suggest(str(key), keys))
        return data


class UnknownKeyError(InputError):
    def __init__(self, key: str, advice: str) -> None:
        super().__init__(f"unknown key {quoted(key)}; {advice}")
        self.key = key


class FieldError(InputError):
    """Bad input, with its place kept apart for callers that are programs."""

    def __init__(self, where: str, field: str, problem: str, event: int | None = None) -> None:
        super().__init__(": ".join(part for part in (where, field, problem) if part))
        self.where = where
        self.field = field
        self.problem = problem
        self.event = event


def explain(error: ErrorDetails | Mapping[str, Any]) -> tuple[str, str]:
    """Word a validation error as its field and its problem.

    Pydantic's own text repeats the input, which may be a secret.
    """
    path = [str(part)[:_LONGEST_KEY_SHOWN] for part in error["loc"]]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        path.append(cause.key[:_LONGEST_KEY_SHOWN])
    problem = {
        "missing": "is required",
        "string_pattern_mismatch": "must not contain a NUL character",
        "model_type": "must be a mapping of keys to values",
    }.get(error["type"], str(cause or error["msg"]))
    return ".".join(path), problem


def checked(validate: Callable[[], Model], where: str, event: int | None = None) -> Model:
    """Run a validation, turning its first error into a FieldError at `where`."""
    try:
        return validate()
    except ValidationError as error:
        raise FieldError(where, *explain(error.errors()[0]), event=event) from None


def duration(name: str, text: str) -> Millis:
    """Read the duration in a flag or a parameter, whose name any error carries."""
    try:
        return parse_duration(text.strip())
    except InputError as error:
        raise FieldError("", name, str(error)) from None


def period(name: str, text: str) -> Millis:
    """As `duration`, but it must be longer than zero."""
    length = duration(name, text)
    if not length:
        raise FieldError("", name, "must be longer than 0s")
    return length


def pairs(texts: Iterable[str], once: bool = False) -> dict[str, str]:
    """Labels typed as NAME=VALUE. Unless each may come only `once`, the last value stands."""
    labels: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name.strip() and equals and value.strip() and text.isprintable()):
            raise InputError(f"the label {quoted(text)} must be written NAME=VALUE")
        first = labels.get(name.strip(), value.strip())
        if once and first != value.strip():
            raise InputError(
                f"{name.strip()} is given twice; an incident on both is {name}='{first}, {value}'"
            )
        labels[name.strip()] = value.strip()
    return labels


def fitted(labels: Labels) -> Labels:
    """Cut labels to the limits, for senders that cannot be asked to correct them.

    Labels that fit come back as the same object.
    """
    if (
        len(labels) <= MAX_LABELS
        and max(map(len, labels), default=0) <= MAX_NAME
        and max(map(len, labels.values()), default=0) <= MAX_TEXT
        and "" not in labels
        and "\0" not in "".join((*labels, *labels.values()))
    ):
        return labels
    names = sorted(filter(None, labels), key=lambda name: (name != "alertname", name))
    return {cut(name, MAX_NAME): cut(labels[name], MAX_TEXT) for name in names[:MAX_LABELS]}


def cut(text: str, most: int) -> str:
    """Shorten a text to `most` characters, and replace any NUL.

    A shortened text ends in a hash of the whole, so that what differed still differs.
    """
    text = text.replace("\0", "\ufffd")
    if len(text) <= most:
        return text
    digest = blake2b(text.encode(errors="replace"), digest_size=_HASH_BYTES).hexdigest()
    return f"{text[: most - len(digest) - 1]}…{digest}"
