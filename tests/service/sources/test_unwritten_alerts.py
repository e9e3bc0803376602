"""A server may list an alert as firing and write no sample of it. That is not a quiet rule."""

import pytest

from alertscore.core.rules.rule import Rule
from alertscore.core.times import MINUTE
from alertscore.service import clock
from alertscore.service.history.prometheus import PrometheusHistory
from tests.support import servers
from tests.support.data import T0, by_rule, incident, rule, rule_file, samples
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
    assert any("Watchdog as firing" in note and "remoteWrite" in note for note in report["notes"])


def alerts_of(name, *starts):
    firing = [sample for start in starts for sample in samples([1] * 10, start)]
    return {f'ALERTS{{alertname="{name}",alertstate="firing"}}': firing}


@pytest.fixture
def poll(tmp_path, make_app, monkeypatch):
    """Polls every 50 minutes a server that lists Late as firing at some of those times."""

    def run(series, active_at, listed_at):
        with servers.prometheus(tmp_path / "p", {"up": samples([1] * 1000), **series}) as server:
            app = make_app(prometheus=server.url)
            loaded = [Rule(name="Late", expr="x"), Rule(name="Other", expr="y")]
            for minute in range(50, 1001, 50):
                active = {"Late": T0 + active_at * MINUTE} if minute in listed_at else {}
                monkeypatch.setattr(
                    PrometheusHistory, "rules_and_active_times", lambda _, a=active: (loaded, a)
                )
                app.now = T0 + minute * MINUTE
                app.run("alerts-series")
        app.post(*(incident(n, n + 5, rules=["Late", "Other"]) for n in STARTS))
        return app

    return run


STARTS = (60, 250, 450, 650, 900)


def misses(app, name):
    incidents = app.report(rule=name)[name]["incidents"]
    return [n for n, each in zip(STARTS, incidents, strict=True) if each["outcome"] == "missed"]


@pytest.mark.parametrize(
    ("own", "missed"), [((), []), ((150,), [60]), ((150, 800), [60, 900])], ids=str
)
def test_a_rule_is_unread_between_its_samples_around_such_a_firing(poll, own, missed):
    series = alerts_of("Other", 10, 350, 550) | (alerts_of("Late", *own) if own else {})
    app = poll(series, active_at=410, listed_at=(450, 500))
    assert misses(app, "Late") == missed
    assert misses(app, "Other") == [60, 250, 650, 900]


def test_a_sample_that_is_only_a_little_late_leaves_nothing_out(poll):
    app = poll(alerts_of("Other", 10), active_at=340, listed_at=(350,))
    assert misses(app, "Late") == misses(app, "Other") == list(STARTS)


def test_a_firing_that_has_samples_leaves_nothing_out(poll):
    app = poll(alerts_of("Other", 10) | alerts_of("Late", 330, 340), 330, listed_at=(350,))
    assert misses(app, "Late") == misses(app, "Other") == list(STARTS)


def test_a_sender_makes_up_for_the_missing_samples(poll):
    app = poll(alerts_of("Other", 10), active_at=310, listed_at=(350,))
    send(app, "Late", 310, 340)
    assert misses(app, "Late") == misses(app, "Other") == list(STARTS)
