"""Routes, logs and samples, as other programs keep them."""

import base64
import json
from zoneinfo import ZoneInfo

import pytest

from alertscore.core.errors import InputError
from alertscore.core.times import HOUR, MINUTE, format_time
from alertscore.service.formats.events.event_files import read_events
from alertscore.service.formats.routing.routing_files import read_routing
from alertscore.service.formats.samples.metric_files import read_metrics
from alertscore.service.formats.text import Document
from alertscore.service.formats.timestamps import TimeReader

PHONE = {"name": "phone", "webhook_configs": [{"url": "http://x"}]}
CONFIG = {"route": {"receiver": "phone"}, "receivers": [PHONE]}


def routing(*documents):
    return read_routing(Document("f.yml", "\n---\n".join(map(json.dumps, documents))))


def reached(routes, **labels):
    return [route.receiver for route in routes.root.match(labels)]


def resource(name, namespace, **route):
    return {
        "kind": "AlertmanagerConfig",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "route": {"receiver": "phone", **route},
            "receivers": [{"name": "phone", "slackConfigs": [{"sendResolved": True}]}],
            "inhibitRules": [{"sourceMatch": [{"name": "a", "value": "b"}], "equal": ["c"]}],
            "muteTimeIntervals": [
                {"name": "first", "timeIntervals": [{"daysOfMonth": [{"start": 1, "end": 2}]}]}
            ],
        },
    }


def test_resources_keep_to_their_namespaces_and_go_before_the_base():
    critical = [{"name": "severity", "value": "crit.*", "matchType": "=~"}]
    secret = {
        "kind": "Secret",
        "data": {"a.yaml": base64.b64encode(json.dumps(CONFIG).encode()).decode()},
    }
    routes = routing(
        resource("a", "books", matchers=critical, muteTimeIntervals=["first"]),
        resource("b", "films"),
        secret,
    )
    assert reached(routes, namespace="books", severity="critical") == ["books/a/phone"]
    assert reached(routes, namespace="books", severity="info") == ["phone"]
    assert reached(routes, namespace="films") == ["films/b/phone"]
    assert routes.receivers["films/b/phone"] == (True,)
    assert routes.intervals["books/a/first"][0].days_of_month == ((1, 2),)
    assert [m.value for m in routes.inhibitions[0].source] == ["b", "books"]


def test_the_operator_can_be_told_to_add_no_matcher():
    manager = {"spec": {"alertmanagerConfigMatcherStrategy": {"type": "None"}}}
    assert reached(routing(resource("a", "books")), namespace="films") == ["null"]
    assert reached(routing(resource("a", "books"), manager), namespace="films") == ["phone"]
    with pytest.raises(InputError, match="add metadata"):
        routing(resource("a", None))


def test_values_lie_over_the_charts_defaults():
    config = {"route": {"receiver": "phone"}, "receivers": [PHONE, {"name": "null"}]}
    routes = routing({"chart": "kube-prometheus-stack", "alertmanager": {"config": config}})
    assert (len(routes.inhibitions), routes.root.repeat_interval) == (4, 12 * HOUR)
    assert reached(routes, alertname="Watchdog") == ["null"]
    assert "without its chart's defaults" in routing({"alertmanager": {"config": CONFIG}}).origin


def test_a_slip_is_refused_and_our_own_webhook_is_no_person():
    with pytest.raises(InputError, match="inhibit_rules"):
        routing(CONFIG | {"inhibit_rule": []})
    ours = {"name": "watch/scores/alertscore", "webhook_configs": [{"url": "<secret>"}]}
    assert routing(CONFIG | {"receivers": [PHONE, ours]}).receivers[ours["name"]] == ()


def events(name, text):
    reports = read_events(Document(name, text), TimeReader()).reports
    return [
        (r.type, format_time(r.start)[11:16], r.end and format_time(r.end)[11:16]) for r in reports
    ]


def test_a_state_lasts_until_the_same_monitors_next():
    rows = [
        ("10:00", "a", "DOWN"),
        ("10:05", "b", "Down"),
        ("10:10", "a", "down"),
        ("10:20", "a", "Up"),
        ("11:00", "a", "Maintenance"),
        ("11:30", "a", "up"),
    ]
    expected = [
        ("incident", "10:00", "10:20"),
        ("incident", "10:05", None),
        ("maintenance", "11:00", "11:30"),
    ]
    table = "".join(f"2026-03-01 {time},{name},{state}\n" for time, name, state in reversed(rows))
    assert events("log.csv", "Time,Monitor,Status\n" + table) == expected
    items = [{"time": f"2026-03-01 {t}", "monitor": n, "status": s, "ping": 3} for t, n, s in rows]
    assert events("log.json", json.dumps(items)) == expected
    with pytest.raises(InputError, match="degraded"):
        events("log.csv", f"Time,Monitor,Status\n{table}2026-03-01 12:00,a,Degraded\n")


def test_each_row_of_a_status_log_is_read_in_the_zone_that_it_states():
    rows = "2026-03-10 02:00,a,down,UTC\n2026-03-10 03:40,a,up,Europe/Vienna\n"
    outage = [("incident", "02:00", "02:40")]
    assert events("log.csv", f"Time,Monitor,Status,Timezone\n{rows}") == outage
    assert events("log.csv", "Time,Status,Timezone\n" + rows.replace(",a,", ",")) == outage
    table = "Time (UTC+1),Status\n2026-03-10 03:00,down\n2026-03-10 03:40,up\n"
    (report,) = read_events(Document("log.csv", table), TimeReader(rival_zone="Asia/Tokyo")).reports
    assert (format_time(report.start), report.end - report.start) == (
        "2026-03-10T02:00:00Z",
        40 * MINUTE,
    )


def test_one_monitors_up_never_ends_anothers_down():
    rows = "2026-03-01 10:00,a,down\n2026-03-01 10:05,b,up\n2026-03-01 10:30,A,up\n"
    for column in ("Endpoint", "monitor_id", "Component"):
        assert events("log.csv", f"Time,{column},Status\n{rows}") == [
            ("incident", "10:00", "10:30")
        ]
    with pytest.raises(InputError, match="tell monitors apart"):
        events("log.csv", f"Time,Thing,Status\n{rows}")


def test_a_state_that_says_nothing_ends_no_outage():
    states = enumerate(["down", "unknown", "pending", "down", "up"])
    rows = "".join(f"2026-03-01 10:0{minute},{state}\n" for minute, state in states)
    assert events("log.csv", f"Time,Status\n{rows}") == [("incident", "10:00", "10:04")]


def test_a_recovered_row_with_its_own_end_is_an_outage():
    rows = "2026-03-01 10:00,2026-03-01 10:30,recovered\n2026-03-01 12:00,,down\n"
    assert events("log.csv", f"Start,End,Status\n{rows}") == [
        ("incident", "10:00", "10:30"),
        ("incident", "12:00", None),
    ]


def test_further_keys_are_kept_as_notes_but_a_slip_in_ours_is_refused():
    item = {"started_at": "2026-03-01 10:00", "host": "nas", "cause": "Disk", "tags": []}
    (report,) = read_events(Document("a.json", json.dumps([item])), TimeReader()).reports
    assert (report.labels, report.notes) == ({"host": "nas"}, "cause: Disk")
    with pytest.raises(InputError, match="titel"):
        events("a.json", json.dumps([{"start": "2026-03-01 10:00", "titel": "x"}]))


@pytest.mark.parametrize("step", [1, -1])
def test_a_table_through_the_change_of_clocks_is_read_by_its_order(step):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    rows = [f"2026-10-25 {clock},m,{number}\n" for number, clock in enumerate(clocks)][::step]
    document = Document("m.csv", "time,metric,value\n" + "".join(rows))
    (series,) = read_metrics(document, TimeReader(ZoneInfo("Europe/Vienna")), print)
    assert ((series.times - series.times.min()) // (30 * MINUTE)).tolist() == series.values.tolist()
