"""A real Prometheus with two hosts to drill."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from tests.support import servers
from tests.support.data import T0, rule, rule_file
from tests.support.two_hosts import DOWN, LENGTH, SERIES, SITE_DOWN


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    loaded = rule_file(DOWN, SITE_DOWN, rule("temp > 200", "Melting"))
    with servers.prometheus(tmp_path_factory.mktemp("p"), SERIES, rules=loaded) as process:
        yield process


@pytest.fixture(autouse=True)
def _later(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: T0 + LENGTH * MINUTE)


@pytest.fixture
def drill(cli, write, server):
    def run(*rules, **flags):
        file = write("rules.yml", rule_file(*rules))
        return cli("drill", file, prometheus=server.url, format="json", **flags).json["drills"]

    return run
