"""By default, a rule is not blamed for other rules' incidents or credited with other hosts'."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from alertscore.service.scores.rule_result import INFERRED
from tests.support import servers
from tests.support.data import (
    T0,
    alert,
    at,
    by_rule,
    cells,
    incident,
    rule,
    rule_file,
    samples,
)
from tests.support.inferring import DAY_
from tests.support.webhooks import send

HOSTS = ["nas", "vps", "pi", "pve", "nuc"]
LENGTH = 3 * DAY_
OUTAGE = 2000, 2060


def hot(*stretches):
    minutes = {minute for stretch in stretches for minute in range(*stretch)}
    return [90 if minute in minutes else 40 for minute in range(LENGTH)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Only nas is hot during the outage. Only vps is busy then, and nas is busy a day earlier."""
    series = {
        f'temp{{instance="{host}:9100"}}': samples(hot(OUTAGE) if host == "nas" else hot())
        for host in HOSTS
    }
    series['load{instance="vps:9100"}'] = samples(hot((2010, 2015)))
    series['load{instance="nas:9100"}'] = samples(hot((500, 505)))
    series['ups{host="ups",instance="pi:9199"}'] = samples(hot())
    folder, loaded = tmp_path_factory.mktemp("prometheus"), rule_file(*one_for_each(HOSTS))
    with servers.prometheus(folder, series, rules=loaded) as server:
        yield server


@pytest.fixture
def run(cli, write, server):
    def run_command(command, rules, incidents, *flags):
        return cli(
            command,
            write("rules.yml", rule_file(*rules)),
            *flags,
            incidents=write("incidents.json", incidents),
            prometheus=server.url,
            start=at(0),
            end=at(LENGTH),
            format="json",
        ).json

    return run_command


def one_for_each(hosts, **fields):
    return [rule(f'temp{{instance="{host}:9100"}} > 80', host, **fields) for host in hosts]


def misses(result):
    return sum(entry["events"]["fn"] for entry in result["rules"])


def test_a_rule_set_is_not_blamed_for_what_one_of_its_rules_caught(run):
    result = run("replay", one_for_each(HOSTS), [incident(*OUTAGE)])
    assert cells(by_rule(result)["nas"]) == (1, 0, 0) and misses(result) == 0
    assert misses(run("replay", one_for_each(HOSTS), [incident(*OUTAGE)], "--rule=pi")) == 0
    assert misses(run("replay", one_for_each(HOSTS), [incident(*OUTAGE)], "--no-infer")) == 4


def test_tuning_judges_a_rule_of_a_set_as_the_replay_does(run):
    notes = run("tune", one_for_each(HOSTS), [incident(*OUTAGE)], "--rule=nas")["notes"]
    assert any("the incidents that it caught" in note for note in notes)


@pytest.mark.parametrize(
    ("rules", "logged", "missed"),
    [
        (one_for_each(HOSTS[:4]), {}, 3),
        ([rule(f"temp > {limit}", f"R{limit}") for limit in (80, 91, 92, 93, 94)], {}, 4),
        (one_for_each(HOSTS), {"rules": ["pi"]}, 1),
        (one_for_each(HOSTS, annotations={"covers": '{kind="a"}'}), {"labels": {"kind": "a"}}, 4),
    ],
    ids=["a few rules", "ways to do one job", "assigned incidents", "covers"],
)
def test_scores_stay_exact_where_the_rules_jobs_are_clear(run, rules, logged, missed):
    result = run("replay", rules, [incident(*OUTAGE, **logged)])
    assert misses(result) == missed and INFERRED not in result["notes"]


def test_a_gate_on_recall_does_not_get_inferred_recall(run):
    result = run("replay", one_for_each(HOSTS), [incident(*OUTAGE)], "--min-recall=0")
    assert misses(result) == 4


@pytest.mark.parametrize(
    ("labels", "flags", "expected"),
    [
        ({"instance": "nas"}, [], (0, 2, 1)),
        ({"host": "nas"}, [], (0, 2, 1)),
        ({"host": "nas"}, ["--rule=R"], (0, 2, 1)),
        ({"host": "vps"}, [], (1, 1, 0)),
        ({"host": "nas, vps"}, [], (1, 1, 0)),
        ({"host": "all"}, [], (1, 1, 0)),
        ({"host": "nas"}, ["--no-infer"], (1, 1, 0)),
        ({"service": "mail"}, [], (1, 1, 0)),  # nothing shows that it is not about vps
    ],
)
def test_an_alert_on_another_host_catches_nothing(run, labels, flags, expected):
    rules = [rule("load > 80"), rule("ups > 80", "Ups")]
    result = run("replay", rules, [incident(*OUTAGE, labels=labels)], *flags)
    assert cells(by_rule(result)["R"]) == expected and INFERRED not in result["notes"]


def test_a_host_that_no_series_has_is_another_host_too(run):
    incidents = [
        incident(*OUTAGE, labels={"host": "mail"}),
        incident(500, 560, labels={"host": "nas"}),
    ]
    entry = by_rule(run("replay", [rule("load > 80")], incidents))["R"]
    assert cells(entry) == (1, 1, 1)
    assert [each["labels"] for each in entry["incidents"]] == [{"host": "nas"}, {"host": "mail"}]
    assert cells(run("tune", [rule("load > 80")], incidents)["current"]) == (1, 1, 1)


def test_a_miss_and_a_false_alarm_on_two_hosts_say_so(run):
    incidents = [incident(*OUTAGE, labels={"host": "nas"})]
    entry = by_rule(run("replay", [rule("load > 80")], incidents))["R"]
    assert "peaked at 40" in entry["incidents"][0]["reason"]
    assert entry["alerts"][1]["reason"].endswith('but that is about {host="nas"}')


def misses_of(app):
    return sum(app.metric("confusion_events", rule=name, window="7d", cell="fn") for name in HOSTS)


def test_webhooks_from_a_rule_set_turn_it_on(make_app, db_url, cli):
    app = make_app(db_url, rules={"Other": {"infer": "on", "covers": '{kind="other"}'}})
    app.post(incident(600, 660))
    for name, start in zip(HOSTS[:4], (600, 100, 200, 300), strict=True):
        send(app, name, start, start + 60, "nas")
    assert app.metric("confusion_events", rule="pi", window="7d", cell="fn") == 1
    send(app, HOSTS[4], 400, 460, "nas")
    assert misses_of(app) == 0
    app.post(alert(900, 905, HOSTS[4]))
    assert misses_of(app) == 0

    cli("export", "export.jsonl", db=db_url)
    cli("import", "export.jsonl", db="restored.db")
    assert cli("report", db="restored.db", format="json").json["inferred"]
    cli("reject", "inference", db=db_url)
    assert misses_of(app) == 4


def test_a_running_service_decides_as_a_restarted_one(make_app):
    app = make_app()
    app.post(incident(600, 660))
    for name in HOSTS:
        send(app, name, 100, 160, "nas")
    assert misses_of(app) == 0
    (event,) = app.events(rule="nuc")
    app.client.delete(f"/api/v1/events/{event['id']}")
    for service in (app, make_app()):
        assert service.metric("confusion_events", rule="pi", window="7d", cell="fn") == 1


def test_posted_events_are_scored_as_labelled_and_so_is_a_replay_beside_them(
    make_app, cli, write, server
):
    app = make_app()
    app.post(incident(600, 660), *(alert(100, 160, name) for name in HOSTS))
    send(app, "Test", 100, 105, "nas")
    assert misses_of(app) == 5
    flags = {"prometheus": server.url, "start": at(0), "end": at(LENGTH), "db": app.config.db}
    rules = write("rules.yml", rule_file(*one_for_each(HOSTS)))
    assert misses(cli("replay", rules, format="json", **flags).json) == 5


def test_the_service_replays_a_rule_set_as_the_command_does(make_app, server):
    app = make_app(prometheus=server.url)
    app.now = T0 + LENGTH * MINUTE
    app.post(incident(*OUTAGE))
    body = {"rules": rule_file(*one_for_each(HOSTS)), "start": at(0), "end": at(LENGTH)}
    queued = app.send("/api/v1/replays", body)
    app.run("runs")
    result = app.send(f"/api/v1/runs/{queued['id']}", None, "GET")["result"]
    assert cells(by_rule(result)["nas"]) == (1, 0, 0) and misses(result) == 0


def test_exported_snapshots_remember_that_it_was_turned_off(cli, write, server, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: T0 + LENGTH * MINUTE)
    cli("import", write("incidents.json", [incident(*OUTAGE)]))
    cli("snapshot", "take", prometheus=server.url)
    cli("reject", "inference")
    cli("snapshot", "export", "folder")
    rules = write("rules.yml", rule_file(*one_for_each(HOSTS)))
    result = cli("replay", rules, snapshots="folder", format="json").json
    assert sum(entry["snapshots"]["missed"] for entry in result["rules"]) == 4


def test_snapshots_tell_hosts_apart_as_the_server_does(cli, write, server, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: T0 + LENGTH * MINUTE)
    rules = write("rules.yml", rule_file(rule("temp > 80")))  # it fires on nas alone
    cli("import", write("incidents.json", [incident(*OUTAGE, labels={"host": "vps"})]))
    cli("snapshot", "take", prometheus=server.url)
    cli("reject", "inference")
    cli("snapshot", "export", "folder")
    for flags in ({}, {"snapshots": "folder"}):
        (entry,) = cli("replay", rules, format="json", **flags).json["rules"]
        assert (entry["snapshots"]["caught"], entry["snapshots"]["missed"]) == (0, 1)


def test_a_deleted_alert_no_longer_shows_how_hosts_are_named(make_app):
    app = make_app()
    app.post(incident(600, 660, labels={"host": "nas"}))
    (on_nas,) = app.post(alert(100, 105, labels={"instance": "nas:9100"}))
    app.post(alert(610, 615, labels={"instance": "vps:9100"}))
    assert cells(app.report()["R"]) == (0, 2, 1)
    app.client.delete(f"/api/v1/events/{on_nas}").raise_for_status()
    assert cells(app.report()["R"]) == (1, 0, 0)
    app.post(alert(200, 205, labels={"instance": "nas:9100"}))
    assert cells(app.report()["R"]) == (0, 2, 1)
