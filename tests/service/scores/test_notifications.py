"""Messages in reports, replays, metrics and pages."""

import pytest

from alertscore.core.times import DAY
from alertscore.service import clock
from tests.support import servers
from tests.support.data import T0, alert, at, by_rule, incident, metrics_csv, rule, rule_file

CONFIG = """\
route:
  receiver: phone
  routes:
  - {matchers: [severity=info], receiver: 'null'}
  - {matchers: [alertname=Watchdog], repeat_interval: 1m}
  - matchers: [team=office]
    mute_time_intervals: [always]
  - {receiver: scores, continue: true}
  - receiver: phone
receivers:
- name: 'null'
- name: scores
  webhook_configs: [{url: 'http://localhost:9877/webhooks/alertmanager'}]
- name: phone
  carrier_pigeon_configs: [{token: hunter2}]
inhibit_rules:
- {source_matchers: [alertname=Watchdog], target_matchers: [severity=low]}
time_intervals:
- {name: always, time_intervals: [{}]}
"""
STORM = [alert(60, 70, "Storm", labels={"host": f"h{n}"}) for n in range(6)]
EVENTS = [
    *STORM,
    alert(60, 70, "Echo"),
    alert(0, None, "Watchdog"),
    alert(602, 630, "Disk", labels={"host": "nas"}),
    incident(600, 630, id="full", title="Full", labels={"host": "nas"}),
]


@pytest.fixture
def report(cli, write):
    def run(events=EVENTS, config=CONFIG, **flags):
        cli("import", write("e.json", events))
        return cli("report", at=at(1440), alertmanager=write("am.yml", config), **flags)

    return run


def test_the_digest_counts_the_reports_messages_and_names_who_wakes(report, cli, monkeypatch):
    total = report(format="json").json["notifications"]["total"]
    monkeypatch.setattr(clock, "now", lambda: T0 + DAY)
    monkeypatch.setenv("ALERTSCORE_ALERTMANAGER__FILE", "am.yml")
    cli("poll")
    digest = cli("digest").out
    assert f"{total['firing'] + total['resolved']} messages this week" in digest
    assert "Messages at night: Echo 2, Storm 2." in digest


def test_a_grouped_message_counts_once_and_night_is_the_users(report):
    found = report(format="json").json
    phone = {"firing": 2, "resolved": 2, "at_night": 2, "only_false": 2}
    assert found["notifications"]["receivers"] == {"phone": phone}
    assert by_rule(found)["Storm"]["notifications"]["total"] == phone | {"firing": 1, "resolved": 1}
    assert (
        by_rule(found)["Storm"]["events"]["fp"],
        found["notifications"]["incidents"][0]["delay_seconds"],
    ) == (6, 150)
    tokyo = report(format="json", timezone="Asia/Tokyo").json
    assert tokyo["notifications"]["total"]["at_night"] == 0


def test_a_report_on_one_rule_counts_only_its_messages(report, write):
    storm = report(rule="Storm", format="json", alertmanager_baseline=write("old.yml", CONFIG)).json
    for side in ("notifications", "baseline_notifications"):
        assert storm[side]["total"] == {"firing": 1, "resolved": 1, "at_night": 2, "only_false": 2}
        assert storm[side]["incidents"] == []
    disk = report(rule="Disk", format="json").json
    assert [told["id"] for told in disk["notifications"]["incidents"]] == ["full"]
    text = report(rule="Storm").out
    assert "phone" in text and "Echo" not in text and "Disk" not in text


@pytest.mark.parametrize(
    ("labels", "end", "reason"),
    [
        ({"severity": "info"}, 630, "routed to nobody"),
        ({"severity": "low"}, 630, "inhibited"),
        ({"team": "office"}, 630, "muted"),
        ({}, 602.2, "over within group_wait"),
    ],
)
def test_caught_is_not_told(report, labels, end, reason):
    events = [*EVENTS[:-2], alert(602, end, "Disk", labels={"host": "nas"} | labels), EVENTS[-1]]
    assert f'"Full" was caught, but nobody was told: Disk was {reason}.' in report(events).out


def test_a_routing_change_is_tried_on_history(report, write):
    quieter = CONFIG.replace("severity=info", "'host=~.+'")
    out = report(config=quieter, alertmanager_baseline=write("old.yml", CONFIG)).out
    assert "2 messages fewer than the baseline; 1 incident would no longer reach anyone." in out


def test_messages_rank_the_rules_and_without_them_pages_are_estimated(report, cli):
    unheard = [
        alert(n * 100, n * 100 + 5, "Unheard", labels={"severity": "info", "host": "x"})
        for n in range(14)
    ]
    assert report([*EVENTS, *unheard], format="json").json["rules"][-1]["rule"] in (
        "Unheard",
        "Disk",
    )
    plain = cli("report", at=at(1440), format="json").json
    assert plain["rules"][0]["rule"] == "Unheard" and plain["notifications"] is None
    assert any("pages are estimated" in note for note in plain["notes"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "- receiver: phone\nrec",
            "- receiver: fone\nrec",
            "line 9: receiver 'fone' is not defined",
        ),
        ("[team=office]", "[team]", "line 6: 'team' is not a matcher"),
        ("[team=office]", "['team=~(']", "line 6: '(' is not a valid"),
        ("repeat_interval: 1m", "repeat_interval: soon", "line 5: repeat_interval"),
        ("[{}]", "[{weekdays: ['saturday:sunday']}]", "line 19: the range"),
        (
            "[{token: hunter2}]",
            "{token: hunter2}",
            "line 15: carrier_pigeon_configs must be a list",
        ),
        ("token: hunter2}", "hunter2, hunter2}", "line 15: a key is given twice"),
        ("hunter2}]", "hunter2]", "line 15: not valid YAML"),
    ],
)
def test_a_config_that_cannot_be_read_is_refused_with_its_line(report, old, new, message):
    refused = report(config=CONFIG.replace(old, new), status=2).err
    assert message in refused and "hunter2" not in refused


def test_the_gate_goes_by_messages(cli, write):
    values = [90 if 100 <= n < 130 else 70 if n % 200 < 10 else 40 for n in range(3000)]
    flags = {
        "metrics": write("m.csv", metrics_csv({"nas": values})),
        "incidents": write("i.json", [incident(100, 130)]),
        "baseline": write("old.yml", rule_file(rule("t > 80"))),
        "alertmanager": write("am.yml", CONFIG),
    }
    info = {"labels": {"severity": "info"}}
    cli(
        "replay",
        write("new.yml", rule_file(rule("t > 80"), rule("t > 60", "N", **info))),
        "--no-regressions",
        **flags,
    )
    slow = write("slow.yml", CONFIG.replace("  routes:", "  group_wait: 20m\n  routes:"))
    routes = flags | {"alertmanager": slow, "alertmanager_baseline": "am.yml"}
    assert (
        "reported over 10m later"
        in cli("replay", "old.yml", "--no-regressions", status=1, **routes).out
    )
    unheard = write("new.yml", rule_file(rule("t > 80", **info)))
    assert (
        "no longer reported to anyone"
        in cli("replay", unheard, "--no-regressions", status=1, **flags).out
    )


def test_the_service_keeps_silences_and_no_secrets(make_app, db_url, cli):
    matchers = [{"name": "host", "value": "n.*", "isRegex": True}]
    silences = [{"id": "1", "startsAt": at(590), "endsAt": at(700), "matchers": matchers}]

    def alertmanager(path, *_):
        return 200, silences if "silences" in path else {"config": {"original": CONFIG}}

    with servers.mock_server(alertmanager) as (url, _):
        app = make_app(db_url, alertmanager=url)
        app.post(*EVENTS)
        app.run("routing")
        silences.clear()
        app.now += 6 * DAY
        app.run("routing")
    assert app.metric("untold_incidents", window="30d") == 1
    assert app.metric("notifications", rule="Storm", window="30d", kind="only_false") == 2
    assert (
        app.metric("receiver_notifications", receiver="phone", window="1d", kind="firing") is None
    )
    for page in ("/", "/incident?id=full"):
        assert "Disk was silenced" in app.client.get(page).text
    assert "that included its alerts" in app.client.get("/rule?name=Storm").text
    assert "hunter2" not in cli("export", db=db_url).out
    cli("export", "all.csv", db=db_url)
    cli("import", "all.csv", db="moved.db")
    assert "Disk was silenced" in cli("report", at=at(1440), db="moved.db").out


def test_the_address_that_prometheus_reports_is_offered_and_not_called(make_app, tmp_path):
    with servers.mock_server(lambda *_: (200, {})) as (url, requests):
        targets = [{"static_configs": [{"targets": [url.removeprefix("http://")]}]}]
        with servers.prometheus(
            tmp_path / "p", config={"alerting": {"alertmanagers": targets}}
        ) as server:
            servers.until(lambda: url in server.get("/api/v1/alertmanagers").text)
            app = make_app(prometheus=server.url)
            app.post(*EVENTS)
            app.run("routing")
    assert f"--alertmanager {url}<" in app.client.get("/").text and not requests


@pytest.mark.parametrize("others", [EVENTS, []], ids=["beside others", "alone"])
@pytest.mark.parametrize("flags", [{}, {"rule": "Managed"}])
def test_a_grafana_rule_is_scored_and_has_no_messages(report, flags, others):
    managed = alert(60, 70, "Managed", labels={"grafana_folder": "ops"})
    rules = by_rule(report([*others, managed], format="json", **flags).json)
    assert rules["Managed"]["notifications"] is None
    assert "Managed" in report([*others, managed], **flags).out


def test_what_the_counts_assume_is_said_beside_them(report, make_app):
    config = CONFIG.replace("  routes:\n", "  group_by: [host]\n  routes:\n  - {group_by: []}\n")
    assert "0.31" not in report().out
    assert "0.31" in report(config=config).out
    assert "0.31" in report(config=config, format="json").json["notifications"]["assumption"]
    app = make_app(alertmanager="am.yml")
    app.run("routing", "scoring", "notifications")
    assert "is read as in Alertmanager 0.31" in app.client.get("/").text
