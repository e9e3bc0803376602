"""What the routes share."""

from typing import Annotated, Any

import msgspec
from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from alertscore.core.errors import InputError
from alertscore.core.times import Millis
from alertscore.service.formats.fields import FieldError
from alertscore.service.formats.json_stream import json_chunks
from alertscore.service.formats.text import Document
from alertscore.service.runtime.service import Service

MAX_PAGE = 10_000


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _body(request: Request) -> bytes:
    return await request.body()


Running = Annotated[Service, Depends(_service)]
# Read whatever the content type says: `curl -d` calls everything a form.
RawBody = Annotated[bytes, Depends(_body)]
PageLimit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


class JsonReply(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        """Encode the content with msgspec, which is quicker and takes structs."""
        return msgspec.json.encode(content)


def streamed(value: object) -> Response:
    """A JSON response that is encoded as it is sent."""
    return StreamingResponse(json_chunks(value), media_type=JsonReply.media_type)


def json_object(body: bytes) -> dict[str, Any]:
    """Read a body that must be one JSON object."""
    values = [value for _, value in Document.decode("the body", body).json_values()]
    if len(values) != 1 or not isinstance(values[0], dict):
        raise InputError("the body must be one JSON object")
    return values[0]


def time_parameter(service: Service, name: str, text: str | None) -> Millis | None:
    """Read a query parameter as a time; None if it is empty."""
    try:
        return service.config.times(service.clock()).read(text) if text else None
    except InputError as error:
        raise FieldError("", name, str(error)) from None


def takes(*models: type[BaseModel], many: bool = False) -> dict[str, Any]:
    """The OpenAPI description of a body that the route reads itself."""
    schemas = [_inlined(model.model_json_schema()) for model in models]
    schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
    if many:
        schema = {"anyOf": [*schemas, {"type": "array", "items": schema}]}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _inlined(node: Any, definitions: dict[str, Any] | None = None) -> Any:
    """A JSON schema with each `$ref` replaced by what it refers to."""
    if isinstance(node, list):
        return [_inlined(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    definitions = definitions or node.get("$defs", {})
    if "$ref" in node:
        return _inlined(definitions[node["$ref"].rpartition("/")[2]], definitions)
    return {key: _inlined(value, definitions) for key, value in node.items() if key != "$defs"}
