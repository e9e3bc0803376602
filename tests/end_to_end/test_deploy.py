"""What is in deploy/, checked by whichever of the real programs can run here."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from alertscore.service.formats.text import Document
from tests.support import servers
from tests.support.data import ROOT
from tests.support.servers import program, until


@pytest.fixture
def deploy(tmp_path):
    """A copy, with secrets and an installed program where the files expect them."""
    folder = shutil.copytree(
        ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets")
    )
    (folder / "secrets").mkdir()
    for name in ("token", "grafana_password"):
        (folder / "secrets" / name).write_text("generated")
    for file in ("prometheus/prometheus.yml", "alertscore.service"):
        text = (folder / file).read_text().replace("/run/secrets", f"{folder}/secrets")
        (folder / file).write_text(
            text.replace("/opt/alertscore/bin", str(Path(sys.executable).parent))
        )
    return folder


def run(folder, command):
    name, *words = command.split()
    ran = subprocess.run([program(name), *words], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout + ran.stderr


def test_prometheus_and_alertmanager_files(deploy):
    assert "6 rules found" in run(deploy, "promtool check config prometheus/prometheus.yml")
    assert "SUCCESS" in run(deploy, "promtool test rules prometheus/alertscore.test.yml")
    assert "1 templates" in run(deploy, "amtool check-config alertmanager/alertmanager.yml")
    routed = run(
        deploy,
        "amtool config routes test --config.file=alertmanager/alertmanager.yml alertname=Any",
    )
    assert routed.splitlines()[0] == "alertscore,people"


def test_the_systemd_unit(deploy):
    assert "alertscore.service" not in run(deploy, "systemd-analyze verify ./alertscore.service")


def test_the_compose_file_binds_only_loopback(deploy):
    plugin = (
        shutil.which("docker")
        and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    assert "grafana" in run(deploy, f"docker{' ' if plugin else '-'}compose -f compose.yml config")
    (compose,) = Document.read(deploy / "compose.yml").yaml_values()
    assert {
        port.split(":")[0] for each in compose["services"].values() for port in each["ports"]
    } == {"127.0.0.1"}


def test_the_kubernetes_objects_refer_to_each_other(deploy):
    claim, deployment, service, monitor = Document.read(deploy / "kubernetes.yml").yaml_values()
    pod = deployment["spec"]["template"]
    policies = list(yaml.safe_load_all((deploy / "kubernetes-network-policy.yml").read_text()))
    ingress = [rule for policy in policies for rule in policy["spec"]["ingress"]]
    assert [rule["ports"][0]["port"] for rule in ingress] == [9090, 9093]
    for (allowed,) in (rule["from"] for rule in ingress):
        assert allowed["podSelector"]["matchLabels"] == pod["metadata"]["labels"]
    everything = (claim, deployment, service, monitor, *policies)
    assert {each["metadata"]["namespace"] for each in everything} == {"monitoring"}
    assert "release" in monitor["metadata"]["labels"]
    assert (
        service["spec"]["selector"]
        == deployment["spec"]["selector"]["matchLabels"]
        == pod["metadata"]["labels"]
    )
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert (
        pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    )


def test_every_dashboard_query_returns_data_from_the_demo(tmp_path):
    with servers.service(tmp_path, command="demo") as demo:
        scrape = {
            "job_name": "demo",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [f"127.0.0.1:{demo.port}"]}],
        }
        with servers.prometheus(tmp_path / "p", config={"scrape_configs": [scrape]}) as prometheus:
            until(lambda: prometheus.query("alertscore_shadow_f1_ratio"))
            until(lambda: prometheus.query("alertscore_holes"))
            for name, rule in (("overview", ".*"), ("rule", "CpuHigh")):
                board = json.loads((ROOT / f"deploy/grafana/dashboards/{name}.json").read_text())
                panels = [each for top in board["panels"] for each in top.get("panels") or [top]]
                queries = [target for panel in panels for target in panel["targets"]]
                assert len(queries) > 20
                for target in queries + board["annotations"]["list"]:
                    expr = (
                        target["expr"]
                        .replace("$rule", rule)
                        .replace("$window", "30d")
                        .replace("$__interval", "1m")
                    )
                    assert prometheus.query(expr), expr
                for metric, label in re.findall(r"label_values\((\w+), (\w+)\)", json.dumps(board)):
                    assert label in prometheus.query(metric)[0]["metric"]


def test_the_link_that_alertmanager_builds_opens_the_alert(tmp_path):
    with (
        servers.service(tmp_path) as service,
        servers.mock_server(lambda *_: (200, b"ok")) as (chat, messages),
    ):
        slack = {
            "api_url": chat,
            "text": '{{ range .Alerts }}{{ template "alertscore.link" . }}{{ end }}',
        }
        server = servers.alertmanager(
            tmp_path / "am", service.url + "/webhooks/alertmanager", slack_configs=[slack]
        )
        config = server.folder / "alertmanager.yml"
        templates = {"templates": [str(ROOT / "deploy/alertmanager/alertscore.tmpl")]}
        config.write_text(json.dumps(json.loads(config.read_text()) | templates))
        with server:
            server.post(
                "/api/v2/alerts", [{"labels": {"alertname": "Disk & more", "path": "/a b=c#d"}}]
            )
            (alert,) = until(lambda: messages and service.get("/api/v1/events").json()["events"])
        link = json.loads(messages[0][1]["body"])["attachments"][0]["text"]
        assert (
            f'value="noise {alert["id"]}"'
            in servers.http.get(link.replace("http://localhost:9877", service.url)).text
        )
