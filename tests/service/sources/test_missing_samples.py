"""A server may list an alert as firing and write no sample of it. That is not a quiet rule."""

import json

import pytest

from alertscore.core.rules.rule import Rule
from alertscore.core.times import MINUTE
from alertscore.service import clock
from alertscore.service.formats.rules.firing_rules import FiringRule, decode_firing_rules
from alertscore.service.history.prometheus import PrometheusHistory
from tests.support import servers
from tests.support.data import T0, at, by_rule, incident, rule, rule_file, samples
from tests.support.webhooks import send


def test_a_vmalert_that_writes_no_series_is_blamed_for_no_miss(tmp_path, write, cli, monkeypatch):
    rules = rule_file(
        rule("vector(1)", "Watchdog"), rule("vector(time()) < 1", "Down"), interval="1s"
    )
    port = servers.free_port()
    proxy = f"-vmalert.proxyURL=http://127.0.0.1:{port}"
    with (
        servers.victoria_metrics(tmp_path / "vm", more_flags=[proxy]) as victoria,
        servers.mock_server(lambda *_: (200, b"")) as (notifier, sent),
    ):
        flags = (
            f"-rule={write('rules.yml', rules)} -datasource.url={victoria.url} "
            f"-notifier.url={notifier} -httpListenAddr=127.0.0.1:{port}"
        )
        command = [servers.program("vmalert"), *flags.split()]
        with servers.Process(tmp_path, command, port, "/health"):
            servers.until(lambda: sent)
            began = clock.now()
            for minutes in (0, 50, 100):
                monkeypatch.setattr(clock, "now", lambda m=minutes: began + m * MINUTE)
                cli("poll", prometheus=victoria.url)
    cli("incident", "add", "outage", start="-90m", end="-80m", rule="Down")
    report = cli("report", format="json").json
    assert by_rule(report)["Down"]["events"]["fn"] in (0, None)
    assert by_rule(report)["Down"]["finding"]["summary"] == "Its alerts are not being read."
    assert any("remoteWrite" in note for note in report["notes"])


def test_a_rule_whose_query_fails_is_not_taken_to_fire(tmp_path):
    """Prometheus goes on listing the alerts of its last good evaluation."""
    exposition = ['disk 1\ninfo{v="1"} 1\n']
    rules = rule_file(rule("disk * on(instance) group_left(v) info > 0", "Disk"), interval="1s")
    with servers.mock_server(lambda *_: (200, "".join(exposition).encode())) as (url, _):
        job = {"job_name": "j", "static_configs": [{"targets": [url.removeprefix("http://")]}]}
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        with servers.prometheus(tmp_path / "p", config=config, rules=rules) as server:

            def firing():
                return decode_firing_rules(server.get("/api/v1/rules").content)

            assert [each.name for each in servers.until(firing)] == ["Disk"]
            exposition.append('info{v="2"} 1\n')
            servers.until(lambda: '"health":"err"' in server.get("/api/v1/rules").text)
            assert '"state":"firing"' in server.get("/api/v1/rules").text
            assert firing() == []


def test_a_rule_whose_samples_prometheus_refuses_is_taken_to_fire():
    alerts = [{"state": "firing", "activeAt": at(1)}]
    listed = {"name": "R", "alerts": alerts, "lastEvaluation": at(2), "lastError": "out of bounds"}
    body = json.dumps({"status": "success", "data": {"groups": [{"rules": [listed]}]}})
    expected = FiringRule("R", T0 + MINUTE, T0 + 2 * MINUTE, is_refused=True)
    assert decode_firing_rules(body.encode()) == [expected]


STARTS = (60, 250, 450, 650, 900)


def alerts_of(name, *starts):
    firing = [sample for start in starts for sample in samples([1] * 10, start)]
    return {f'ALERTS{{alertname="{name}",alertstate="firing"}}': firing}


def late(active_at=410, evaluated_at=450, is_refused=False):
    return FiringRule("Late", T0 + active_at * MINUTE, T0 + evaluated_at * MINUTE, is_refused)


@pytest.fixture
def poll(tmp_path, make_app, monkeypatch):
    """Polls every 50 minutes a server that lists a rule as firing at minute 450."""

    def run(series, listed, removed_at=2000, sent_at=None):
        with servers.prometheus(tmp_path / "p", {"up": samples([1] * 1000), **series}) as server:
            app = make_app(prometheus=server.url)
            for minute in range(50, 1001, 50):
                names = ["Other", "Late"] if minute < removed_at else ["Other"]
                reply = [Rule(name=name, expr="x") for name in names], [listed] * (minute == 450)
                monkeypatch.setattr(
                    PrometheusHistory, "loaded_and_firing_rules", lambda *_, reply=reply: reply
                )
                app.now = T0 + minute * MINUTE
                app.run("alerts-series", "upkeep")
                if minute == sent_at:
                    send(app, "Late", 410)
                    send(app, "Late", 410, minute)
        app.post(*(incident(n, n + 5, rules=["Late", "Other"]) for n in STARTS))
        return app

    return run


def misses(app, name):
    incidents = app.report(rule=name)[name]["incidents"]
    return [n for n, each in zip(STARTS, incidents, strict=True) if each["outcome"] == "missed"]


@pytest.mark.parametrize(
    ("own", "missed"), [((), []), ((150,), [60]), ((150, 800), [60, 900])], ids=str
)
def test_a_rule_is_unread_between_its_samples_around_such_a_firing(poll, own, missed):
    app = poll(alerts_of("Other", 10, 400) | (alerts_of("Late", *own) if own else {}), late())
    assert misses(app, "Late") == missed
    assert misses(app, "Other") == list(STARTS)


def test_all_rules_are_unread_while_none_has_samples(poll):
    app = poll(alerts_of("Other", 10, 150, 550), late())
    assert misses(app, "Late") == misses(app, "Other") == [60, 650, 900]


def test_refused_samples_cast_no_doubt_on_the_other_rules(poll):
    app = poll(alerts_of("Other", 10), late(is_refused=True))
    assert (misses(app, "Late"), misses(app, "Other")) == ([], list(STARTS))


def test_a_rule_that_was_never_read_has_no_count_of_false_alarms(poll):
    entries = poll(alerts_of("Other", 10), late(is_refused=True)).report()
    assert entries["Late"]["unknown"]["events"] == ["fp"]


def test_a_rule_that_is_removed_no_longer_leaves_the_coverage_in_doubt(poll):
    app = poll(alerts_of("Other", 10, 400), late(), removed_at=600)
    assert app.service.scoreboard.scorer().unread.of_any[-1][1] == T0 + 600 * MINUTE


@pytest.mark.parametrize(
    ("own", "listed"),
    [({}, late(active_at=440)), (alerts_of("Late", 380), late(380)), ({}, late(100, 200))],
    ids=["just begun", "it has samples", "before the machine slept"],
)
def test_a_healthy_server_leaves_nothing_out(poll, own, listed):
    app = poll(alerts_of("Other", 10) | own, listed)
    assert misses(app, "Late") == misses(app, "Other") == list(STARTS)


def test_a_sender_makes_up_for_the_missing_samples_from_its_first_alert_on(poll):
    app = poll(alerts_of("Other", 10), late(), sent_at=600)
    assert misses(app, "Late") == misses(app, "Other") == [650, 900]
