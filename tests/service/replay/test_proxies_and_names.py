"""A server behind a strict proxy, with a limit on series, or with any text in its labels."""

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alertscore.core.promql.selector import Matcher, any_of, format_selector
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.subjects import Subjects
from alertscore.service.config_sources import parse_config
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.snapshots.contents import choose_contents
from tests.support import servers
from tests.support.data import T0, at, cells, incident, rule, rule_file, samples

SERIES = {"up": samples([1] * 200), "x": samples([0] * 100 + [9] * 20 + [0] * 80)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with servers.prometheus(tmp_path_factory.mktemp("p"), SERIES) as process:
        yield process


def test_a_proxy_that_allows_only_queries_is_enough(server, cli, write):
    def proxy(path, params, _):
        if path not in ("/api/v1/query", "/api/v1/query_range"):
            return 403, b"forbidden"
        reply = httpx.post(server.url + path, data=params)
        return reply.status_code, reply.content

    old = write("old.yml", rule_file(rule("x > 5")))
    new = write("new.yml", rule_file(rule("x >= 5"), rule("typo > 1", "Dead")))
    flags = {"incidents": write("i.json", [incident(100, 120)]), "start": at(0), "end": at(199)}
    with servers.mock_server(proxy) as (url, _):
        entries = cli("replay", old, prometheus=url, format="json", **flags).json["rules"]
        gate = cli("replay", new, "--no-regressions", baseline=old, prometheus=url, **flags)
    assert cells(entries[0]) == (1, 0, 0) and "No regressions" in gate.out


TEXT = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=8)


@given(metric=TEXT, name=TEXT, value=TEXT)
def test_the_real_parser_reads_every_selector_as_it_was_meant(server, metric, name, value):
    name = name if servers.prometheus_generation() >= 3 else "plain"
    if "\ufffd" in metric + name + value:  # which Prometheus takes for damaged text
        return
    pattern = any_of(name, [value, "other"])
    selector = format_selector([Matcher(name, value), pattern], metric)
    assert pattern.accepts(value) and not pattern.accepts(value + "x")
    assert server.get("/api/v1/query", query=selector).json()["status"] == "success"


def test_a_metric_past_the_servers_limit_is_left_out_and_not_the_rest():
    def answer(path, params, _):
        if "huge" in params["match[]"]:
            return 422, {
                "status": "error",
                "error": "the number of matching timeseries exceeds 30000",
            }
        return 200, {"status": "success", "data": [{"__name__": "small"}]}

    with servers.mock_server(answer) as (url, _):
        history = PrometheusHistory(parse_config({"prometheus": url}).prometheus)
        nobody = Subjects([{}])
        contents = choose_contents(history, ["huge", "small"], Window(T0, T0), {}, nobody, 100)
    assert (contents.whole, contents.left_out) == ({"small": 1}, ["huge"])
