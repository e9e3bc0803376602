"""A real Prometheus that holds one incident, and a snapshot of it."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from tests.support import servers
from tests.support.data import T0, rule, rule_file
from tests.support.hot_nas import FIRE, LENGTH, RULES, SERIES


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = {"global": {"external_labels": {"site": "home", "instance": "server"}}}
    with servers.prometheus(tmp_path_factory.mktemp("p"), SERIES, config, RULES) as process:
        yield process


@pytest.fixture(autouse=True)
def _later(monkeypatch, request):
    if "scraped" not in request.node.name:
        monkeypatch.setattr(clock, "now", lambda: T0 + LENGTH * MINUTE)


@pytest.fixture
def taken(cli, write, server):
    cli("import", write("log.json", [FIRE]))
    cli("snapshot", "take", prometheus=server.url)


@pytest.fixture
def outcome(cli, write):
    def replay(expr, **flags):
        file = write("try.yml", rule_file(rule(expr, "Hot", "5m")))
        (found,) = cli("replay", file, format="json", **flags).json["rules"]
        (case,) = found["snapshots"]["incidents"]
        return case["outcome"]

    return replay
