"""What a drill predicts, against what a real stack does when the same thing really breaks."""

import json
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
            (drill,) = (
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
