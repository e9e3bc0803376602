"""A real Prometheus and Alertmanager, evaluating rules as they would in production."""

import json
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import servers
from tests.support.data import by_rule, rule, rule_file
from tests.support.servers import until

RULES = rule_file(
    rule("level > 5", "High", "1s", labels={"who": "{{ $labels.host }}!"}),
    rule("level > 99", "Silent"),
    interval="1s",
)


class Stack:
    def __init__(self, stack, folder, direct):
        self.levels = dict.fromkeys("abcd", 0)
        exporter, _ = stack.enter_context(servers.mock_server(self._exposition))
        port = servers.free_port()
        self.alertmanager = stack.enter_context(
            servers.alertmanager(folder / "am", f"http://127.0.0.1:{port}/webhooks/alertmanager")
        )

        def targets(*ports):
            return [{"targets": [f"127.0.0.1:{each}" for each in ports]}]

        config = {
            "global": {"scrape_interval": "500ms", "external_labels": {"cluster": "home"}},
            "alerting": {
                "alertmanagers": [
                    {"static_configs": targets(self.alertmanager.port, *[port] * direct)}
                ]
            },
            "scrape_configs": [
                {"job_name": "all", "static_configs": targets(exporter.rpartition(":")[2], port)}
            ],
        }
        self.prometheus = stack.enter_context(
            servers.prometheus(folder / "p", config=config, rules=RULES)
        )
        polling = (
            {"prometheus": {"url": self.prometheus.url, "poll_interval": "1s"}} if direct else {}
        )
        (folder / "c.yml").write_text(json.dumps(polling))
        self.service = stack.enter_context(servers.service(folder, "--config=c.yml", port=port))
        until(
            lambda: (
                self.prometheus.query("level")
                and self.prometheus.get("/api/v1/alertmanagers").json()["data"][
                    "activeAlertmanagers"
                ]
            )
        )

    def _exposition(self, *_):
        return 200, "".join(f'level{{host="{h}"}} {v}\n' for h, v in self.levels.items()).encode()

    def set(self, host, level):
        self.levels[host] = level
        # Two samples, so that the history shows more than a blip.
        firing = f'count_over_time(ALERTS{{host="{host}",alertstate="firing"}}[2s]) > 1'
        until(
            lambda: (
                self.prometheus.query(firing)
                if level
                else not self.prometheus.query(f'ALERTS{{host="{host}"}}')
            )
        )

    def alerts(self):
        return self.service.get("/api/v1/events", type="alert").json()["events"]


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda direct: Stack(stack, tmp_path, direct)


def test_a_rule_fires_and_its_precision_comes_back_through_promql(start, cli, write):
    stack, began = start(direct=False), time.time()
    for host in "aba":
        stack.set(host, 9)
        stack.set(host, 0)
    until(lambda: [bool(alert["end"]) for alert in stack.alerts()] == [True] * 3)
    noise = next(alert for alert in stack.alerts() if alert["labels"]["host"] == "b")
    stack.service.post(
        "/api/v1/events",
        [
            {"type": "incident", "start": began, "labels": {"host": "a"}},
            noise | {"verdict": "noise"},
        ],
    )
    query = 'alertscore_precision_ratio{rule="High", window="1d"}'
    until(lambda: [series["value"][1] for series in stack.prometheus.query(query)] == ["0.5"])

    flags = {
        "prometheus": stack.prometheus.url,
        "start": began - 5,
        "verify": True,
        "rule": "High",
        "format": "json",
    }
    check = cli("replay", **flags).json["rules"][0]["verify"]
    assert check == {"fired": 3, "agreed": 3, "differences": []}
    altered = write("altered.yml", RULES.replace("level > 5", 'level{host=\\"a\\"} > 5'))
    differences = cli("replay", altered, status=1, **flags).json["rules"][0]["verify"][
        "differences"
    ]
    assert [(d["kind"], d["labels"]["who"]) for d in differences] == [("only_fired", "b!")]


def test_three_paths_count_each_firing_once(start, cli):
    stack, now = start(direct=True), datetime.now(UTC)
    silence = {
        "matchers": [{"name": "host", "value": "b", "isRegex": False}],
        "createdBy": "test",
        "comment": "test",
    }
    silence |= {"startsAt": now.isoformat(), "endsAt": (now + timedelta(hours=1)).isoformat()}
    assert stack.alertmanager.post("/api/v2/silences", silence).status_code == 200
    for host in "aba":  # the plain case twice, and a silenced one
        stack.set(host, 9)
        stack.set(host, 0)
    assert stack.service.stop() == 0
    stack.set("c", 9)
    stack.set("c", 0)
    stack.service.start()
    stack.set("d", 9)
    labelled = until(lambda: [alert for alert in stack.alerts() if alert["labels"]["host"] == "d"])[
        0
    ]
    stack.service.post("/api/v1/events", labelled | {"verdict": "noise"})
    stack.prometheus.stop()
    restarted = time.time()
    stack.prometheus.start()
    until(lambda: stack.prometheus.query(f"ALERTS_FOR_STATE >= {int(restarted)}"))
    until(
        lambda: stack.prometheus.get("/api/v1/alertmanagers").json()["data"]["activeAlertmanagers"]
    )
    stack.set("d", 0)

    def settled():
        polled = stack.prometheus.query(
            'alertscore_job_success_timestamp_seconds{task="alerts-series"}'
        )
        return polled and float(polled[0]["value"][1]) > resolved + 3

    resolved = time.time()
    until(settled)
    found = sorted(stack.alerts(), key=lambda alert: alert["start"])
    assert [(a["labels"]["host"], a["verdict"], bool(a["end"])) for a in found] == [
        *((h, None, True) for h in "abac"),
        ("d", "noise", True),
    ]
    assert datetime.fromisoformat(found[-1]["end"]).timestamp() > restarted
    assert "Silent" in by_rule(stack.service.get("/api/v1/report").json())

    cli("poll", prometheus=stack.prometheus.url, db="alone.db")
    alone = [e for e in cli("export", db="alone.db", format="json").json if e["type"] == "alert"]
    assert [(a["start"], a["end"]) for a in alone] == [(a["start"], a["end"]) for a in found]
    assert "2 rules loaded" in cli("check", prometheus=stack.prometheus.url).out


def test_what_vmalert_fired_is_read_from_victoria_metrics(tmp_path, write, cli):
    rules = write("rules.yml", rule_file(rule("vector(time() % 6) < 3", "Blink"), interval="1s"))
    with (
        servers.victoria_metrics(tmp_path / "vm") as victoria,
        servers.mock_server(lambda *_: (200, b"")) as (notifier, sent),
    ):
        port = servers.free_port()
        flags = (
            f"-rule={rules} -datasource.url={victoria.url} -remoteWrite.url={victoria.url} "
            f"-notifier.url={notifier} -remoteWrite.flushInterval=200ms "
            f"-httpListenAddr=127.0.0.1:{port}"
        )

        def starts():
            return {a["startsAt"][:19] for _, params, _ in sent for a in json.loads(params["body"])}

        def firings():
            victoria.get("/internal/force_flush")
            cli("poll", prometheus=victoria.url)
            ended = [e for e in cli("export", format="json").json if e.get("end")]
            return len(ended) >= 2 and ended

        with servers.Process(
            tmp_path, [servers.program("vmalert"), *flags.split()], port, "/health"
        ):
            until(lambda: len(starts()) >= 3)  # two lone samples would not show the interval
            found = until(firings, 120)
    assert {alert["start"][:19] for alert in found} <= starts()
    lengths = [datetime.fromisoformat(a["end"]) - datetime.fromisoformat(a["start"]) for a in found]
    assert max(lengths).total_seconds() == 3
