"""The pages' own files, and the API reference."""

from typing import Any

from fastapi import Request, Response

from alertscore.service.api.common import Running
from alertscore.service.errors import NotFoundError
from alertscore.service.web.common import html, new_router
from alertscore.service.web.rendering import ASSETS, asset

router = new_router()


@router.get("/static/{name}")
def static(name: str) -> Response:
    """One of the pages' own files."""
    if name not in ASSETS:
        raise NotFoundError("there is no such file")
    return Response(asset(name), media_type=ASSETS[name], headers={"Cache-Control": "max-age=600"})


@router.get("/docs")
def docs(service: Running, request: Request) -> Response:
    """The API's reference, made from its OpenAPI description."""
    return html(
        service, "docs.html", spec=request.app.openapi(), objects=_objects, type_of=_type_of
    )


def _objects(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """The kinds of object that a body's schema allows."""
    options = schema.get("anyOf") or [schema.get("items", schema)]
    return [option for option in options if "properties" in option]


def _type_of(schema: dict[str, Any]) -> str:
    """A schema's type, in a few words."""
    if "anyOf" in schema:
        return " or ".join(map(_type_of, schema["anyOf"]))
    return " | ".join(schema.get("enum", [])) or str(
        schema.get("const") or schema.get("format") or schema.get("type", "any")
    )
