"""The docs cannot fall behind the product."""

import json
import re
from typing import get_args

import pytest
from pydantic import BaseModel

import alertscore
from alertscore.service.config import Config
from alertscore.service.config_sources import load_config
from alertscore.service.formats.text import Document
from alertscore.service.scores import metrics
from alertscore.service.sources.registry import POLLERS, RECEIVERS
from alertscore.service.web.rendering import _ON_A_PAGE
from tests.support import generate
from tests.support.data import ROOT, at

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def keys(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys(field.annotation)
    for inner in get_args(annotation):
        yield from keys(inner)


def test_generated_files_are_current():
    stale = [path for path, text in generate.files().items() if (ROOT / path).read_text() != text]
    assert stale == [], "run make generate"


def test_every_setting_is_documented():
    documented = set(re.findall(r"`(\w+)`", page("configuration") + page("scoring")))
    assert set(keys(Config)) - documented == set()


def test_every_metric_is_documented_and_every_documented_one_exists(make_app):
    families = (
        *metrics.RULE_FAMILIES,
        metrics.FINDING,
        *metrics.OVERALL_FAMILIES,
        *metrics.RECORD_FAMILIES,
        *metrics.NOTIFICATION_FAMILIES,
        *metrics.DRILL_FAMILIES,
        *metrics.CHANGE_FAMILIES,
        *metrics.SHADOW_FAMILIES,
    )
    served = re.findall(r"# TYPE alertscore_(\w+) ", make_app().scrape())
    documented = re.findall(r"`alertscore_(\w+)`", page("metrics"))
    assert set(documented) == {family.name for family in families} | set(served)


def test_every_route_and_source_is_documented(make_app):
    assert [
        path for path in make_app().client.app.openapi()["paths"] if f"{path}`" not in page("api")
    ] == []
    assert [name for name in (*RECEIVERS, *POLLERS) if f"`{name}`" not in page("sources")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_and_examples_work(path, write):
    text = path.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for example in blocks(text, "yaml"):
        if example.startswith("# alertscore.yml"):
            load_config(write("c.yml", example))
    for example in blocks(text, "python") if path.name == "api.md" else []:
        exec(example, {})


def test_the_public_api_is_what_is_declared():
    assert alertscore.__all__ == ["InputError", "score"]
    with pytest.raises(alertscore.InputError, match="event 1: start"):
        alertscore.score([{"rule": "R"}])


def test_the_gatus_and_healthchecks_templates_make_incidents(make_app):
    app = make_app()
    gatus = next(block for block in blocks(page("sources"), "yaml") if "[ENDPOINT_NAME]" in block)
    custom = Document("gatus", gatus).yaml_values()[0]["alerting"]["custom"]
    assert (custom["method"], custom["default-alert"]["send-on-resolved"]) == ("POST", "true")
    healthchecks = next(block for block in blocks(page("sources"), "text") if "$NAME_JSON" in block)
    for state, status, minute in (("TRIGGERED", "down", 5), ("RESOLVED", "up", 9)):
        values = {
            "[ENDPOINT_NAME]": "blog",
            "[ENDPOINT_GROUP]": "",
            "[ALERT_TRIGGERED_OR_RESOLVED]": state,
        }
        values |= {
            "$NAME_JSON": '"the \\"backup\\""',
            "$STATUS": status,
            "$NOW": at(minute),
            "$TAGS": "prod kind=backup",
        }
        for body in (custom["body"], healthchecks):
            for placeholder, value in values.items():
                body = body.replace(placeholder, value)
            app.send("/webhooks/monitor", json.loads(body))
        app.now += 60_000
    assert [(e["title"], e["start"], e["end"]) for e in app.events()] == [
        ('the "backup" is down', at(5), at(9)),
        ("blog is down", at(1440), at(1441)),
    ]


def test_every_message_that_the_pages_reword_still_exists():
    sources = [path for part in ("core", "service") for path in (ROOT / part).rglob("*.py")]
    text = "".join(path.read_text() for path in sources if path.name != "rendering.py")
    text = re.sub(r'"\n *f?"', "", text)  # a message may be written over several lines
    made_up = "choose with --column"
    assert [words for words in _ON_A_PAGE if words not in text and made_up not in words] == []
