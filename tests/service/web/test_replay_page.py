"""The Replay page against the commands, on the same inputs."""

import html
import json
import re

import pytest

from tests.support import servers
from tests.support.data import T0, at, cells, incident, rule

STARTS = range(60, 1300, 100)
GROUPS = [
    {"name": "fast", "interval": "15s", "rules": [rule("x > 5", "Fast", "15s")]},
    {"name": "limited", "interval": "15s", "limit": 1, "rules": [rule("x > 0", "Limited")]},
    {
        "name": "recorded",
        "interval": "15s",
        "rules": [{"record": "x:twice", "expr": "2 * x"}, rule("x:twice > 10", "Recorded")],
    },
    {"name": "one", "interval": "15s", "rules": [rule("x > 5", "Twin", labels={"s": "1"})]},
    {"name": "two", "interval": "30s", "rules": [rule("x > 8", "Twin", labels={"s": "2"})]},
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each breach lies between two whole minutes."""
    ticks = range(4 * 1440)
    breach = [9 if n // 4 in STARTS and n % 4 else 1 for n in ticks]
    series = {
        f'x{{instance="{host}"}}': [(T0 // 1000 + 15 * n, values[n]) for n in ticks]
        for host, values in (("a", breach), ("b", [1] * len(ticks)))
    }
    folder = tmp_path_factory.mktemp("prometheus")
    with servers.prometheus(folder, series, rules=json.dumps({"groups": GROUPS})) as started:
        yield started


@pytest.fixture
def loaded(server, make_app):
    app = make_app(prometheus=server.url)
    app.post(*(incident(n, n + 2) for n in STARTS))
    app.run("alerts-series")
    return app


def run_from_page(app, name, **fields):
    form = app.client.get("/replay", params={"rule": name}).text
    text = html.unescape(re.search(r"<textarea.*?\">(.*?)</textarea>", form, re.DOTALL)[1])
    started = app.client.post("/replay", data={"rules": text, "live": name, **fields})
    app.run("runs")
    return app.send(f"/api/v1/runs/{started.url.params['id']}", None, "GET")


@pytest.mark.parametrize(
    ("name", "caught"), [("Fast", 13), ("Limited", 0), ("Recorded", 13), ("Twin", 13)]
)
def test_a_loaded_rule_counts_as_it_does_for_the_command(loaded, server, cli, name, caught):
    (page,) = run_from_page(loaded, name)["result"]["rules"]
    flags = {"prometheus": server.url, "end": at(1440), "format": "json"}
    (command,) = cli("replay", rule=name, **flags).json["rules"]
    assert cells(page) == cells(command) == (caught, 0, 13 - caught)
    assert page["comparison"]["conclusion"] == "same"
