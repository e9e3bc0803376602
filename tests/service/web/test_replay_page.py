"""The Replay page against the commands, on the same inputs."""

import html
import json
import re
from pathlib import Path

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
    app.post(*(incident(n, n + 2, rules=["Fast", "Limited", "Recorded", "Twin"]) for n in STARTS))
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


def test_a_tuned_rule_replays_to_its_stated_counts(loaded):
    tuned = run_from_page(loaded, "Twin", kind="tuning", pick="1", thresholds="0,9", holds="0s")[
        "result"
    ]
    (replayed,) = run_from_page(loaded, "Twin", rules=tuned["rule_file"])["result"]["rules"]
    assert cells(replayed) == cells(tuned["best"]) and "x > 8" in tuned["rule_file"]


def test_a_failure_is_listed_as_one_and_names_no_flag(loaded):
    misspelt = run_from_page(loaded, "Fast", rules="- {alert: Fast, expr: xx > 5}", range="20h")
    unpicked = run_from_page(loaded, "Twin", kind="tuning")
    listing = loaded.client.get("/replay").text
    assert listing.count(">failed<") == 2 and "xx &gt; 5" in listing and "last 20h" in listing
    pages = [
        loaded.client.get("/run", params={"id": run["id"]}).text for run in (misspelt, unpicked)
    ]
    assert "metrics do not exist" in pages[0] and "never fired" not in pages[0]
    assert "Which number" in pages[1] and "--pick" not in pages[1] + listing
    assert 'value="20h"' in loaded.client.get("/replay", params={"run": misspelt["id"]}).text
    saved = loaded.client.get("/run", params={"id": misspelt["id"], "save": True})
    assert "attachment" in saved.headers["content-disposition"] and "xx &gt; 5" in saved.text


def test_a_saved_page_has_the_rule_the_gates_and_the_verification(loaded, server, cli):
    flags = {"prometheus": server.url, "end": at(1440), "min_recall": 0.5, "verify": True}
    cli("replay", rule="Fast", html="page.html", status=1, **flags)
    text = Path("page.html").read_text()
    assert all(part in text for part in ("x &gt; 5", "min-recall</code> passed", "13 differences"))
