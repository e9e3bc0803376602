"""The Prometheus that evaluates snapshots and drills."""

import os
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest

from alertscore.service.history.evaluator import _address
from tests.support import servers
from tests.support.data import incident, metrics_csv, rule, rule_file


@pytest.mark.parametrize(
    "fields", ['component=web msg="Listening on"', 'msg="Listening on" component=web']
)
def test_the_throwaway_servers_port_is_found_in_the_log_of_either_generation(write, fields):
    log = write(
        "log", f'{fields} address=127.0.0.1:4321\nmsg="Server is ready to receive web requests."'
    )
    assert _address(SimpleNamespace(poll=lambda: None), log) == "http://127.0.0.1:4321"


def test_the_throwaway_server_answers_only_to_us_and_dies_with_a_killed_parent(tmp_path):
    servers.program("prometheus")
    script = (
        "from alertscore.service.history.evaluator import _prometheus\n"
        "with _prometheus('http://127.0.0.1:1', 'secret', 1000, 1000) as url:"
        " print(url, flush=True); input()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], env=env, **options) as parent:
        url = parent.stdout.readline().strip()
        query = url + "/api/v1/query?query=1"
        assert servers.http.get(query).status_code == 401
        assert servers.http.get(query, auth=("alertscore", "secret")).is_success
        parent.kill()

    def is_gone():
        try:
            return not servers.http.get(url + "/-/ready")
        except httpx.ConnectError:
            return not list(tmp_path.glob("alertscore-*"))

    servers.until(is_gone, 10)


def test_a_file_has_all_of_promql_and_says_what_that_takes(cli, write, monkeypatch):
    servers.program("prometheus")
    flags = {
        "metrics": write("m.csv", metrics_csv({"nas": [40] * 100 + [90] * 40 + [40] * 100})),
        "incidents": write("i.json", [incident(100, 140, rules=["Hot"])]),
    }
    rules = write(
        "r.yml", rule_file(rule("max by (instance) (avg_over_time(temp[10m])) > 80", "Hot"))
    )
    assert cli("replay", rules, format="json", **flags).json["rules"][0]["events"]["tp"] == 1
    monkeypatch.setenv("PATH", "")
    assert "install the package prometheus" in cli("replay", rules, status=2, **flags).err
