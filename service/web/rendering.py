"""Templates, and the helpers that they call. Everything is escaped unless marked otherwise."""

import re
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from alertscore.core.promql.threshold import format_number
from alertscore.core.scoring.figures import ENOUGH_INCIDENTS
from alertscore.core.scoring.findings import FAULTS
from alertscore.core.times import format_time, parse_time
from alertscore.core.wording import counted, sentence, some
from alertscore.service.drills.drill_report import in_groups
from alertscore.service.formats import numbers
from alertscore.service.formats.columns import FIELDS
from alertscore.service.replay.replay_text import conclusion
from alertscore.service.scores.messages import who_was_told
from alertscore.service.scores.questions import asked_of_rule
from alertscore.service.scores.score_json import ratios_in
from alertscore.service.scores.timelines import delay, doubt_about_times, story
from alertscore.service.tuning.tuning_text import describe, recommendation
from alertscore.service.web import charts

ASSETS = {"style.css": "text/css", "app.js": "text/javascript", "icon.svg": "image/svg+xml"}


def url(path: str, **query: Any) -> str:
    """A link to a page, without empty parameters.

    It is relative, as every page is one level deep, so that the pages work under a path prefix.
    """
    given = {name: value for name, value in query.items() if value not in (None, "", False)}
    return f"./{path}" + (f"?{urlencode(given)}" if given else "")


_MARKED = re.compile(r"`([^`]*)`|(\d{4}-\d\d-\d\dT[\d:.]+Z)")
# Messages are written for the command line. These are the same things on the pages.
_ON_A_PAGE = {
    "with --pick": "under “Which number”",
    "--pick chooses": "“Which number” chooses",
    "say which rule to tune with --rule": "paste only the rule to tune",
    "pass --replaces NEW=OLD": "choose the old one under “Compare with”",
    "pass --date-order dmy or mdy": "choose the order of dates",
    **{f"choose with --column {name}=NAME": f"call the right one “{name}”" for name in FIELDS},
    "; --column start=NAME names another": "; call the right one “start”",
    "--folds ": "fewer folds, such as ",
    "--split time": "a test on later weeks",
    "another --split": "another kind of test",
    "another --group-by or ": "",
    "between --start and --end": "in the range",
    "--start and --end": "the range",
    "leave older incidents out with --start": "choose a shorter range",
    "--shapes needs": "trying other shapes needs",
    "; --alertmanager FILE|URL counts": "; with Alertmanager's routes, the service counts",
    "pass --infer, or turn it on: alertscore confirm inference": "turn it on, on the overview",
    "turn inference on with --infer": "turn inference on",
    "turn it on first: alertscore confirm inference": "turn it on first, on the overview",
    "--start must be before --end, and": "it must be",
    "--thresholds": "thresholds",
    "raise --step or ": "raise ",
    "`advise` compares": "the advice compares",
    "`what-if` compares": "a replay compares",
}


def prose(text: str) -> Markup:
    """A message as HTML: flags named as the pages have them, and code and times marked up."""
    for flag, field in _ON_A_PAGE.items():
        text = text.replace(flag, field)
    parts = _MARKED.split(text)  # text, code and a time, in turn
    forms = "{}", "<code>{}</code>", '<time datetime="{0}">{0}</time>'
    return Markup().join(Markup(forms[n % 3]).format(part) for n, part in enumerate(parts) if part)


def web_link(link: str | None) -> str | None:
    """A sender's link if it is safe to put in a page, that is, if it is HTTP."""
    return link if link and link.lower().startswith(("http://", "https://")) else None


@cache
def asset(name: str) -> str:
    """The text of a static file."""
    return (files("alertscore.service.web") / "static" / name).read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("alertscore.service.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {
        "ENOUGH_INCIDENTS": ENOUGH_INCIDENTS,
        "FAULTS": FAULTS,
        "asked_of_rule": asked_of_rule,
        "charts": charts,
        "parse_time": parse_time,
        "delay": delay,
        "in_groups": in_groups,
        "prose": prose,
        "story": story,
        "doubt_about_times": doubt_about_times,
        "who_was_told": who_was_told,
        "conclusion": conclusion,
        "counted": counted,
        "describe": describe,
        "f": numbers,
        "sentence": sentence,
        "some": some,
        "format_number": format_number,
        "format_time": format_time,
        "ratios_in": ratios_in,
        "recommendation": recommendation,
        "url": url,
        "web_link": web_link,
    }
    return environment


def render(template: str, **context: Any) -> str:
    """Render a template."""
    return _environment().get_template(template).render(context)


def standalone_page(kind: str, result: dict[str, Any]) -> str:
    """A run's result as one HTML file that needs nothing else."""
    style = Markup(asset("style.css"))
    script = Markup(asset("app.js"))
    return render("standalone.html", kind=kind, result=result, style=style, script=script)
