"""A missing heartbeat shows that alerts may not reach the service, so that time is unread."""

from itertools import accumulate

import pytest

from alertscore.core.times import MINUTE
from alertscore.service.store import checkpoints
from tests.support.data import T0, alert, at, by_rule, cells
from tests.support.inferring import DAY_, outage
from tests.support.webhooks import deliver, listen, notified, send

REPEAT = 240
LAST_BEAT = 4 * REPEAT
BACK = 3000


def wait(app, minute):
    listen(app, (app.now - T0) // MINUTE, minute)


def beat(app, *minutes, name="Watchdog", start=0, **options):
    for minute in minutes:
        wait(app, minute)
        send(app, name, start, **options)


@pytest.fixture
def new(connected):
    """Down caught the outage at the start. Others follow at minutes 600, 2000 and 3100."""
    app = connected(0)
    send(app, "Down", 0, 10, "nas")
    app.post(*(outage(start, start + 30) for start in (0, 600, 2000, 3100)))
    return app


@pytest.fixture
def app(new):
    """The heartbeat has come every four hours until `LAST_BEAT`."""
    beat(new, *range(REPEAT, LAST_BEAT + 1, REPEAT))
    return new


def misses(app, rule="Down"):
    wait(app, max(3200, (app.now - T0) // MINUTE))
    incidents = app.report(rule=rule)[rule]["incidents"]
    return sorted(int(each["id"][1:]) for each in incidents if each["outcome"] == "missed")


def report(cli, db):
    return cli("report", db=db, format="json").json


def test_an_outage_while_no_heartbeat_arrived_is_no_miss(connected, cli, db_url):
    app = connected(0, db_url)
    send(app, "Down", 0, 10, "nas")
    app.post(*(outage(start, start + 30) for start in (600, 1000, 2000, 3100)))
    beat(app, *range(REPEAT, LAST_BEAT + 1, REPEAT), BACK)
    assert misses(app) == [600, 3100]
    assert app.metric("incidents", outcome="uncaught", window="7d") == 2
    cli("export", "export.jsonl", db=db_url)
    cli("import", "export.jsonl", db="restored.db")
    for db in (db_url, "restored.db"):
        whole = report(cli, db)
        assert sum(by_rule(whole)["Down"]["time"].values()) == (LAST_BEAT + 200) * 60
        reason = f"heartbeat was overdue and no alert arrived from {at(LAST_BEAT)} to {at(BACK)}"
        assert any(reason in note for note in whole["notes"])


def test_the_scores_end_at_the_last_delivery_once_the_heartbeat_is_overdue(app, cli):
    wait(app, 1100)
    send(app, "Load", 1090, 1100)
    wait(app, LAST_BEAT + REPEAT + 55)
    assert not any("heartbeat" in note for note in report(cli, app.config.db)["notes"])
    assert misses(app) == [600]
    notes = " ".join(report(cli, app.config.db)["notes"])
    assert f"last read at {at(1100)}" in notes and f"no alert arrived after {at(1100)}" in notes
    assert "keep the service running" not in notes
    assert app.metric("last_scoring_timestamp_seconds") == (T0 + 1100 * MINUTE) / 1000


@pytest.mark.parametrize(
    "minutes",
    [
        range(REPEAT, 3200, REPEAT),
        [240, 485, 725, 965, 1210, 1455, 1700, 1990, 2230, 2470, 2710, 2950],
        [minute + offset for minute in range(REPEAT, 3200, REPEAT) for offset in (0, 0)],
        [minute + offset for minute in range(REPEAT, 3200, REPEAT) for offset in (0, 20)],
        [240, 480, 720, 1440, 2160, 2880],
        [0, 0, 0, 0],
        [240],
    ],
    ids=["steady", "uneven", "twice", "two replicas", "a new interval", "a script", "too few"],
)
def test_a_heartbeat_that_is_not_overdue_leaves_nothing_out(new, minutes):
    beat(new, *minutes)
    assert misses(new) == [600, 2000, 3100]


def test_a_heartbeat_that_is_sent_with_other_alerts_does_not_show_the_interval(new):
    for minute in range(5, 60, 5):
        wait(new, minute)
        deliver(new, notified("Watchdog", 0), notified("Load", minute))
    assert misses(new) == [600, 2000, 3100]


def test_a_machine_that_starts_each_morning_does_not_change_the_interval(app):
    for minute in (2100, 3240, 4380):
        beat(app, minute, start=minute)
    assert misses(app) == [600]


@pytest.mark.parametrize("minute", [1500, BACK])
def test_other_alerts_show_that_only_the_heartbeat_has_stopped(app, minute):
    wait(app, minute)
    send(app, "Load", minute)
    assert misses(app) == [600, 2000, 3100]


@pytest.mark.parametrize("end", [None, BACK], ids=["firing", "resolved"])
def test_a_heartbeat_may_follow_the_alert_that_ends_a_loss(app, end):
    wait(app, BACK)
    send(app, "Load", 2500)
    assert app.metric("confusion_events", rule="Down", window="7d", cell="fn") == 1
    beat(app, BACK + 10, end=end)
    assert misses(app) == [600, 3100]


@pytest.mark.parametrize("offsets", [(0, 0, 0, 0), (0, 1, 2, 3), (0, 20, 40, 50)], ids=str)
def test_several_heartbeats_show_one_interval(new, offsets):
    for minute in range(REPEAT, LAST_BEAT + 1, REPEAT):
        for start, offset in enumerate(offsets):
            beat(new, minute + offset, start=start + 1, host=f"replica{start}")
    beat(new, BACK)
    assert misses(new) == [600, 3100]


@pytest.mark.parametrize("waits", [(6, 5, 5), (5, 10, 5), (60, 65, 60), (245, 240, 245)], ids=str)
def test_a_repeat_that_slips_by_a_group_interval_still_shows_the_interval(new, waits):
    beat(new, *accumulate(waits), BACK)
    assert 2000 not in misses(new)


def test_a_second_alertmanagers_copies_do_not_hide_the_interval(new):
    beat(
        new, *(minute + late for minute in range(REPEAT, LAST_BEAT + 1, REPEAT) for late in (0, 1))
    )
    assert misses(new) == [600]


@pytest.mark.parametrize("others", [[], [notified("Load", 5)]], ids=["alone", "grouped"])
def test_a_longer_interval_is_learned_from_an_older_or_grouped_heartbeat(new, others):
    beat(new, *range(10, 60, 10), start=5)
    for minute in range(REPEAT, 3200, REPEAT):
        wait(new, minute)
        deliver(new, notified("Watchdog", 0), *others)
    assert misses(new) == [600, 2000, 3100]


def test_the_end_of_a_loss_after_a_restart_is_unread_too(app):
    app.post(outage(2975, 2980))
    wait(app, 2500)
    listen(app, 2970, 2970)
    beat(app, BACK)
    assert misses(app) == [600, 3100]


@pytest.mark.parametrize(
    ("agent", "missed"), [("Grafana", [2000, 3100]), ("curl/8.5.0", [0, 600, 2000, 3100])]
)
def test_only_a_script_brings_the_past_of_a_second_program(connected, agent, missed):
    app = connected(0)
    app.post(*(outage(start, start + 30) for start in (0, 600, 2000, 3100)))
    wait(app, 1500)
    old = notified("OfGrafana", 1200, 1210)
    deliver(app, old, source="grafana", headers={"User-Agent": agent})
    assert misses(app, "OfGrafana") == missed


def test_a_webhook_beside_a_poll_takes_nothing_from_its_history(connected):
    app = connected(1500)
    send(app, "Down", 1500, 1510, "nas")
    app.post(outage(600, 630), alert(0, 10, "Load", source="alerts-series"))
    wait(app, 3200)
    with app.db.write() as tx:
        reading = {"from": T0, "until": app.now}
        checkpoints.put_reading(tx, checkpoints.PROMETHEUS_READING + "server", reading)
    assert misses(app) == [600]


def test_two_losses_of_one_length_are_no_new_interval(app):
    beat(app, 2400, 3840, 4080, 5520)
    assert misses(app) == [600]


@pytest.mark.parametrize("wrong", [-30 * DAY_, 500, 365 * DAY_])
def test_a_heartbeat_while_the_clock_is_wrong_costs_no_more_than_its_own_wait(app, wrong):
    beat(app, 1200)
    listen(app, wrong, wrong + 90)
    send(app, "Watchdog", 0)
    listen(app, 1290, 1290)
    beat(app, *range(1440, 3200, REPEAT))
    assert misses(app) == [600, 2000, 3100]


def test_a_rule_that_never_fired_may_have_been_cut_off_too(app):
    app.post(alert(100, 110, "Posted"), outage(1500, 1530, rules=["Never"]))
    beat(app, BACK)
    assert misses(app, "Never") == [0, 600, 3100]


def test_another_programs_history_says_nothing_of_the_time_before_a_webhook(connected, cli):
    app = connected(1500)
    send(app, "Down", 1500, 1510, "nas")
    app.post(*(outage(start, start + 30) for start in (600, 1500, 2000)))
    app.post(alert(0, 10, "OfGrafana", source="grafana"))
    wait(app, 3200)
    with app.db.write() as tx:
        checkpoints.put_reading(tx, checkpoints.GRAFANA_READING, {"from": T0, "until": app.now})
    assert misses(app) == [2000]
    assert sum(app.report()["Down"]["time"].values()) == 1700 * 60
    notes = report(cli, app.config.db)["notes"]
    assert any(f"Down were not read before {at(1500)}" in note for note in notes)


def test_no_heartbeat_is_expected_once_it_has_resolved(app):
    wait(app, 1000)
    send(app, "Watchdog", 0, 1000)
    assert misses(app) == [600, 2000, 3100]


@pytest.mark.parametrize(
    ("expr", "missed"), [("vector(1)", [600]), ("(sum(up)+or+vector(0))<1", [600, 2000, 3100])]
)
def test_a_heartbeat_is_also_known_by_its_link(new, expr, missed):
    beat(new, 240, 480, 720, 960, name="Alive", link=f"http://p/graph?g0.expr={expr}")
    assert misses(new) == missed


def test_a_stop_of_the_service_is_not_widened_to_the_last_heartbeat(app):
    app.post(outage(1000, 1030))
    wait(app, 1150)
    listen(app, BACK, BACK)
    send(app, "Watchdog", 0)
    assert misses(app) == [600, 1000, 3100]


@pytest.mark.parametrize("is_back", [False, True])
def test_reading_prometheus_fills_in_for_a_missing_heartbeat(app, cli, is_back):
    beat(app, *[BACK] * is_back)
    wait(app, 3200)
    with app.db.write() as tx:
        reading = {"from": T0, "until": app.now - MINUTE}
        checkpoints.put_reading(tx, checkpoints.PROMETHEUS_READING + "server", reading)
    assert misses(app) == [600, 2000, 3100]
    assert not any("heartbeat" in note for note in report(cli, app.config.db)["notes"])


@pytest.mark.parametrize("is_back", [False, True])
def test_rules_that_come_by_another_way_are_still_scored(app, is_back):
    app.post(alert(100, 110, "Posted"))
    wait(app, 1500)
    send(app, "OfGrafana", 1490, 1500, source="grafana")
    beat(app, *[BACK] * is_back)
    assert misses(app) == [600, *[3100] * is_back]
    assert misses(app, "Posted") == [0, 600, 2000, 3100]
    assert misses(app, "OfGrafana") == [2000, 3100]  # all since its first delivery
    heard = LAST_BEAT + 200 * is_back
    assert sum(app.report()["Down"]["time"].values()) == heard * 60


def test_prometheus_sending_its_heartbeat_directly_shows_a_short_loss(connected):
    app = connected(0)
    send(app, "Down", 0, 10, "nas")
    app.post(outage(0, 30), outage(50, 60), outage(130, 140))
    for minute in [*range(2, 22, 2), *range(120, 200, 2)]:
        wait(app, minute)
        lease = {"startsAt": at(0), "endsAt": at(minute + 4)}
        app.send("/api/v2/alerts", [{"labels": {"alertname": "Watchdog"}, **lease}])
    assert cells(app.report()["Down"]) == (1, 0, 1)


@pytest.mark.parametrize("is_back", [False, True])
def test_an_import_keeps_the_losses_of_both_stores(app, connected, cli, tmp_path, is_back):
    beat(app, *[BACK] * is_back)
    wait(app, 3200)
    cli("export", "old.jsonl", db=app.config.db)
    later = connected(3200, f"sqlite:///{tmp_path}/later.db")
    later.post(outage(4500, 4530), outage(6100, 6130))
    beat(later, 3440, 3680, 3920, 6000, 6240, start=3200)
    cli("import", "old.jsonl", db=later.config.db)
    assert misses(later) == [600, *[3100] * is_back, 6100]


def test_the_heartbeat_of_an_old_export_is_not_waited_for(app, make_app, cli, tmp_path):
    cli("export", "old.jsonl", db=app.config.db)
    later = make_app(f"sqlite:///{tmp_path}/later.db")
    later.now = app.now
    send(later, "OfGrafana", 900, 910, source="grafana")
    wait(later, 1500)
    cli("import", "old.jsonl", db=later.config.db)
    assert misses(later) == [600, 2000, 3100]


@pytest.mark.parametrize("is_into_old", [False, True])
def test_a_loss_that_had_not_ended_is_merged_as_far_as_it_went(
    app, make_app, cli, tmp_path, is_into_old
):
    wait(app, 2500)
    later = make_app(f"sqlite:///{tmp_path}/later.db")
    later.now = app.now
    send(later, "Load", 2500)
    wait(later, 2530)
    source, target = (later, app) if is_into_old else (app, later)
    cli("export", "export.jsonl", db=source.config.db)
    cli("import", "export.jsonl", db=target.config.db)
    target.now = later.now
    assert misses(target) == [600, 3100]
