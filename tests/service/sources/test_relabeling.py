"""Prometheus may change or drop an alert on its way, and `ALERTS` shows nothing of that."""

import json

import pytest

from alertscore.core.promql.relabeling import Relabeling
from alertscore.core.rules.routing import Paging, Route, Routing
from alertscore.core.rules.rule import Destination, Ruler
from alertscore.service import clock
from alertscore.service.config_sources import parse_config
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.sources.routing import sent_by
from alertscore.service.store import evidence
from tests.support import servers
from tests.support.data import at, rule, rule_file

EVERY_ACTION = [
    {"source_labels": ["severity"], "regex": "debug", "action": "drop"},
    {"source_labels": ["site", "severity"], "regex": "home;.+", "action": "keep"},
    {"source_labels": ["instance"], "target_label": "mirror", "action": "dropequal"},
    {"source_labels": ["site"], "target_label": "owner", "action": "keepequal"},
    {"source_labels": ["instance"], "regex": r"(?P<host>.*):(\d+)", "target_label": "port_$2"}
    | {"replacement": "${host}x$1x$$$9-$0$"},
    {"source_labels": ["instance", "absent"], "separator": "", "target_label": "host"},
    {"source_labels": ["instance"], "regex": "none", "target_label": "severity"},
    {"target_label": "gone", "replacement": ""},
    {"source_labels": ["absent"], "regex": "", "target_label": "default", "replacement": "null"},
    {"target_label": "zero", "replacement": "0"},
    {"source_labels": ["instance"], "target_label": "shard", "modulus": 7, "action": "hashmod"},
    {"source_labels": ["instance"], "target_label": "loud", "action": "uppercase"},
    {"source_labels": ["alertname"], "target_label": "soft", "action": "LowerCase"},
    {"regex": "label_(.+)", "action": "labelmap"},
    {"regex": "replica|instance", "action": "labeldrop"},
    {"regex": "[^l].*|loud", "action": "labelkeep"},
]


def alerting(name, **labels):
    return rule("vector(1)", name) | {"labels": labels}


def prometheus(folder, rules, steps, notifier):
    config = {
        "global": {"external_labels": {"site": "home", "replica": "a", "owner": "home"}},
        "alerting": {
            "alert_relabel_configs": steps,
            "alertmanagers": [{"static_configs": [{"targets": [notifier.split("//")[1]]}]}],
        },
    }
    text, flags = rule_file(*rules, interval="1s"), ["--rules.alert.resend-delay=1s"]
    return servers.prometheus(folder, config=config, rules=text, flags=flags)


def received(requests):
    return [alert for _, params, _ in requests for alert in json.loads(params["body"])]


def test_alerts_are_relabeled_as_by_prometheus(tmp_path, make_app):
    rules = [
        alerting("Debug", severity="debug", instance="a"),
        alerting("Elsewhere", severity="page", site="work", owner="work", instance="a"),
        alerting("Mirrored", severity="page", instance="a", mirror="a"),
        alerting("Lent", severity="page", instance="a", owner="bob"),
        alerting("Plain", severity="page", instance="pi"),
        alerting("Last", severity="page", instance="nas:9100", gone="1", label_team="ops"),
    ]
    with (
        servers.mock_server(lambda *_: (200, b"")) as (url, requests),
        prometheus(tmp_path / "p", rules, EVERY_ACTION, url) as server,
    ):
        servers.until(lambda: any(a["labels"]["alertname"] == "Last" for a in received(requests)))
        service = make_app(prometheus=server.url)
        service.run("routing", "scoring")
    paging = service.service.scoreboard.card.inputs.paging
    sent = {alert["labels"]["alertname"]: alert["labels"] for alert in received(requests)}
    assert sent["Last"]["port_9100"] == "nasx$-nas:9100$"
    ours = {each["alert"]: paging.as_sent(each["alert"], each["labels"]) for each in rules}
    assert ours == dict.fromkeys(["Debug", "Elsewhere", "Mirrored", "Lent"]) | sent


@pytest.mark.parametrize("order", [["poll"], ["poll", "send"], ["send", "poll"]])
def test_a_relabeled_firing_is_one_alert_and_takes_its_route(tmp_path, make_app, write, order):
    """A second relabeling would take the label `host` away again."""
    steps = [
        {"source_labels": ["instance"], "target_label": "host"},
        {"regex": "instance|replica", "action": "labeldrop"},
        {"source_labels": ["alertname"], "regex": "Test", "action": "drop"},
    ]
    routes = {
        "route": {"receiver": "mail", "routes": [{"receiver": "nas", "matchers": ["host=nas"]}]},
        "receivers": [{"name": name, "email_configs": [{}]} for name in ("mail", "nas")],
    }
    rules = [alerting("Test", instance="pi"), alerting("Down", instance="nas")]
    with (
        servers.mock_server(lambda *_: (200, b"")) as (url, requests),
        prometheus(tmp_path / "p", rules, steps, url) as server,
    ):
        servers.until(lambda: requests and len(server.query("ALERTS")) == 2)
        service = make_app(
            prometheus=server.url, alertmanager=str(write("am.yml", json.dumps(routes)))
        )
        service.now = clock.now()
        for step in order:
            if step == "poll":
                service.run("alerts-series")
            else:
                service.send("/api/v2/alerts", received(requests))
            service.run("scoring")
        service.run("routing")
        service.now += 60_000
        service.run("scoring")
        report = service.send("/api/v1/report", None, "GET")
        alerts = service.events(type="alert")
    assert sorted(alert["rule"] for alert in alerts) == ["Down", "Test"]
    assert {name: n["firing"] for name, n in report["notifications"]["receivers"].items()} == {
        "nas": 1
    }


def test_an_alertmanagers_own_steps_are_read(tmp_path):
    if servers.prometheus_generation() < 3:
        pytest.skip("needs Prometheus 3")
    own = [{"regex": "pod", "action": "labeldrop"}]
    entry = {"static_configs": [{"targets": ["127.0.0.1:1"]}], "alert_relabel_configs": own}
    with servers.prometheus(tmp_path, config={"alerting": {"alertmanagers": [entry]}}) as server:
        config = parse_config({"prometheus": server.url})
        with PrometheusHistory(config.prometheus) as history:
            steps = sent_by(history.ruler(), Paging(), config).steps
    assert steps == (Relabeling(regex="pod", action="labeldrop"),)


@pytest.mark.parametrize(
    ("given", "chosen"),
    [("am.yml", "first"), ("http://u:p@far:9093", "far"), ("http://localhost:9094", "other port")],
)
def test_the_steps_are_those_of_the_configured_alertmanager(given, chosen):
    entries = {"us": "a:9877", "first": "a:9093", "far": "far:9093", "other port": "b:9094"}
    ruler = Ruler(
        is_known=True,
        relabelings=(Relabeling(regex="all"),),
        destinations=tuple(
            Destination((target,), (Relabeling(regex=name),)) for name, target in entries.items()
        ),
    )
    routed = Paging(routing=Routing(origin="", root=Route(), receivers={}))
    paging = sent_by(ruler, routed, parse_config({"alertmanager": given}))
    steps = paging.steps
    assert ("are for the first" in (paging.assumption or "")) == (chosen == "first")
    assert [step.regex for step in steps] == ["all", chosen]
    # A later command has only the stored address.
    stored = Paging(address={"far": "far:9093", "other port": "localhost:9094"}.get(chosen, ""))
    assert sent_by(ruler, stored, parse_config({})).steps == steps


DROP_INFO = (Relabeling(source_labels=("severity",), regex="info", action="drop"),)


def test_only_a_server_that_shows_its_config_replaces_the_stored_steps():
    stored, config = Paging(relabelings=DROP_INFO), parse_config({})
    assert sent_by(Ruler(), stored, config).steps == DROP_INFO
    assert sent_by(Ruler(is_known=True), stored, config).steps == ()


@pytest.mark.parametrize(("steps", "is_sent"), [("relabelings", True), ("own_relabelings", False)])
def test_a_delivered_alert_takes_only_the_steps_after_us(make_app, steps, is_sent):
    app = make_app()
    with app.db.write() as tx:
        evidence.save(tx, "", Paging(**{steps: DROP_INFO}))
    labels = {"severity": "info"}
    app.send("/api/v2/alerts", [{"labels": labels | {"alertname": "R"}, "startsAt": at(1)}])
    app.run("scoring")
    inputs = app.service.scoreboard.card.inputs
    assert bool(inputs.paging.as_sent("R", labels, inputs.alerts["R"].is_stored)) == is_sent
    assert inputs.paging.as_sent("R", labels) is None  # as for a drill or a replay
