"""What a drill predicts, against what a real stack does when the same thing really breaks."""

import json
import os
import time
from contextlib import ExitStack

from tests.support import servers
from tests.support.data import rule, rule_file

RULES = rule_file(
    rule('up{job="node"} == 0', "NodeDown", "2s", labels={"severity": "critical"}),
    rule("node:load < 0", "NeverFires"),
    rule("probe_success == 0", "SiteDown", "2s", labels={"severity": "warning"}),
    rule("probe_success == 0", "SiteDownQuietly", "2s", labels={"severity": "info"}),
    rule('absent(up{job="blackbox"})', "ProberGone", "2s", labels={"severity": "critical"}),
    rule("absent(node:load)", "NoLoad", "2s", labels={"severity": "warning"}),
    {"record": "node:load", "expr": "sum(node_load1)"},
)


def exporter(folder, name, *flags):
    port = servers.free_port()
    command = [servers.program(name), f"--web.listen-address=127.0.0.1:{port}", *flags]
    folder.mkdir(exist_ok=True)
    return servers.Process(folder, command, port, "/metrics")


def test_the_alerts_and_receivers_are_those_that_were_predicted(tmp_path, cli, write):
    with ExitStack() as stack:
        hook, messages = stack.enter_context(servers.mock_server(lambda *_: (200, b"")))
        site_is_up = [True]
        site, _ = stack.enter_context(
            servers.mock_server(lambda *_: (200 if site_is_up else 503, b""))
        )
        modules = write("blackbox.yml", {"modules": {"http": {"prober": "http"}}}).resolve()
        only_load = "--collector.disable-defaults", "--collector.loadavg"
        node = stack.enter_context(exporter(tmp_path / "n", "prometheus-node-exporter", *only_load))
        prober = stack.enter_context(
            exporter(tmp_path / "b", "prometheus-blackbox-exporter", f"--config.file={modules}")
        )
        manager = stack.enter_context(servers.alertmanager(tmp_path / "a", config=routes(hook)))
        config = stack_config(node, prober, manager, site)
        # A job removed from the config gets no staleness markers, and lingers for this long.
        lookback = ["--query.lookback-delta=5s"]
        server = stack.enter_context(
            servers.prometheus(tmp_path / "p", config=config, rules=RULES, flags=lookback)
        )

        def firing():
            alerts = server.get("/api/v1/alerts").json()["data"]["alerts"]
            return {each["labels"]["alertname"] for each in alerts if each["state"] == "firing"}

        def told():
            bodies = [json.loads(params["body"]) for _, params, _ in messages]
            return {body["receiver"] for body in bodies if body["status"] == "firing"}

        def calm_down():
            servers.until(lambda: len(server.query("up == 1")) == 2 and not firing())
            servers.until(lambda: not manager.get("/api/v2/alerts/groups").json())
            messages.clear()

        servers.until(lambda: len(server.query("count_over_time(up[1m]) > 4")) == 2)
        calm_down()
        flags = {"prometheus": server.url, "alertmanager": manager.url, "format": "json"}
        drills = cli("drill", **flags).json["drills"]

        def check(failure, job):
            *_, drill = (  # of a probe's two ways to fail, the last is to answer with an error
                d for d in drills if (d["failure"], d["subject"].get("job")) == (failure, job)
            )
            predicted = set(drill["rules"]), set(drill["receivers"])
            assert predicted[0]
            servers.until(lambda: (firing(), told()) == predicted)
            settled = server.query("vector(time())")[0]["value"][0]  # and nothing more comes
            servers.until(lambda: server.query(f"vector(time()) > {settled + 3}"))
            assert (firing(), told()) == predicted
            return predicted

        node.stop()
        assert check("target_down", "node") == ({"NodeDown", "NoLoad"}, {"phone"})
        node.start()
        calm_down()
        site_is_up.clear()
        assert check("probe_failing", "blackbox") == ({"SiteDown", "SiteDownQuietly"}, {"chat"})
        site_is_up.append(True)
        calm_down()
        config["scrape_configs"].pop()
        write(tmp_path / "p/prometheus.yml", config | {"rule_files": ["rules.yml"]})
        server.post("/-/reload", None)
        assert check("job_gone", "blackbox") == ({"ProberGone"}, {"phone"})


def routes(hook):
    def receiver(name):
        return {"name": name, "webhook_configs": [{"url": f"{hook}/{name}"}]}

    children = [
        {"matchers": ['severity="critical"'], "receiver": "phone", "group_wait": "0s"},
        {"matchers": ['severity="info"'], "receiver": "nobody"},
    ]
    return {
        "route": {
            "receiver": "chat",
            "group_wait": "4s",
            "group_interval": "1s",
            "routes": children,
        },
        "receivers": [receiver("chat"), receiver("phone"), {"name": "nobody"}],
        "inhibit_rules": [
            {"source_matchers": ['alertname="NodeDown"'], "target_matchers": ['alertname="NoLoad"']}
        ],
    }


def stack_config(node, prober, manager, site):
    def at(process):
        return [{"targets": [process.url.removeprefix("http://")]}]

    probe = {"metrics_path": "/probe", "params": {"module": ["http"], "target": [site]}}
    return {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "alerting": {"alertmanagers": [{"static_configs": at(manager)}]},
        "scrape_configs": [
            {"job_name": "node", "static_configs": at(node)},
            {"job_name": "blackbox", "static_configs": at(prober), **probe},
        ],
    }


def test_a_silent_host_a_prober_that_dies_with_its_host_and_a_stale_text_file(tmp_path, cli, write):
    rules = rule_file(
        rule('up{job="node"} == 0', "NodeDown", "2s"),
        rule('last_over_time(up{job="node"}[10s]) unless up', "NodeSilent", "2s"),
        rule("probe_success == 0", "SiteDown", "2s"),
        rule('up{job="site"} == 0', "ProberDown", "2s"),
        rule("backup_ok == 0", "BackupFailed", "2s"),
        rule("time() - node_textfile_mtime_seconds > 3600", "BackupStale", "2s"),
    )
    result_file = write(tmp_path / "text/backup.prom", "backup_ok 1\n")
    only_text = "--collector.disable-defaults", "--collector.textfile"
    only_text += (f"--collector.textfile.directory={result_file.parent}",)
    modules = write("blackbox.yml", {"modules": {"http": {"prober": "http"}}}).resolve()
    with ExitStack() as stack:
        site, _ = stack.enter_context(servers.mock_server(lambda *_: (200, b"")))
        nas, pi = (
            stack.enter_context(exporter(tmp_path / name, "prometheus-node-exporter", *only_text))
            for name in ("nas", "pi")
        )
        prober = stack.enter_context(
            exporter(tmp_path / "b", "prometheus-blackbox-exporter", f"--config.file={modules}")
        )

        def target(process, instance):
            return {
                "targets": [process.url.removeprefix("http://")],
                "labels": {"instance": instance},
            }

        probe = {"metrics_path": "/probe", "params": {"module": ["http"], "target": [site]}}
        nodes = [target(nas, "nas:9100"), target(pi, "pi:9100")]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [
                {"job_name": "node", "static_configs": nodes},
                {"job_name": "prober", "static_configs": [target(prober, "nas:9115")]},
                {"job_name": "site", "static_configs": [target(prober, "http://nas/")], **probe},
            ],
        }
        flags = ["--query.lookback-delta=5s"]
        server = stack.enter_context(
            servers.prometheus(tmp_path / "p", config=config, rules=rules, flags=flags)
        )
        servers.until(lambda: len(server.query("count_over_time(up[1m]) > 4")) == 4)
        # The catalogue takes a time for a schedule's once it has seen it advance for hours.
        stale = "- failure: stale\n  subjects: node_textfile_mtime_seconds\n  changes:\n"
        stale += "    - {series: node_textfile_mtime_seconds, due_in: -3d}\n"
        flags = {"prometheus": server.url, "failures": write("own.yml", stale), "format": "json"}
        drills = cli("drill", **flags).json["drills"]

        def comes_true(failure, where):
            (drill,) = (d for d in drills if (d["failure"], d["where"]) == (failure, where))
            firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
            servers.until(
                lambda: (
                    {a["metric"]["alertname"] for a in server.query(firing)} == {*drill["rules"]}
                )
            )
            return sorted(drill["rules"])

        def calm_down():
            servers.until(lambda: not server.query("ALERTS"))

        os.utime(result_file, (time.time() - 3 * 86400,) * 2)
        assert comes_true("stale", "nas:9100") == ["BackupStale"]
        result_file.touch()
        calm_down()

        nodes.pop()
        write(tmp_path / "p/prometheus.yml", config | {"rule_files": ["rules.yml"]})
        server.post("/-/reload", None)
        assert comes_true("target_silent", "pi:9100") == ["NodeSilent"]
        calm_down()

        nas.stop()
        prober.stop()
        assert comes_true("host_down", "nas") == ["NodeDown", "ProberDown"]
