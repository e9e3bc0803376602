"""The service as a process, with things going wrong around it."""

import itertools
import json
import resource
import sqlite3
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import pytest

from alertscore.core.times import DAY, HOUR, MINUTE, format_time
from alertscore.service.demo.homelab import CANDIDATE
from alertscore.service.record import event_edits
from alertscore.service.store import sightings
from alertscore.service.store.database import Database
from tests.support import servers
from tests.support.data import alert, by_rule, cells, incident, metric
from tests.support.servers import until

EVENTS = "/api/v1/events"


def scraped(server, name, **labels):
    return metric(server.get("/metrics").text, name, **labels)


def start_run(server):
    return server.post("/api/v1/replays", {"rules": CANDIDATE}).headers["location"]


def stored(server):
    ids, offset = [], 0
    while offset is not None:
        page = server.get(EVENTS, limit=10_000, offset=offset).json()
        ids, offset = ids + [event["id"] for event in page["events"]], page["next_offset"]
    return ids


def test_scores_are_the_same_before_and_after_kill_9(tmp_path):
    hours = [time.time() - 3600 * n for n in range(2, 62)]
    events = [{"type": "incident", "start": t, "end": t + 60} for t in hours[:50]]
    events += [{"type": "alert", "rule": "R", "start": t, "end": t + 60} for t in hours[20:]]

    def figures():
        return [
            round(scraped(server, f"{name}_ratio", window="7d") or 0, 3)
            for name in ("precision", "recall", "f1")
        ]

    with servers.service(tmp_path) as server:
        assert server.post(EVENTS, events).status_code == 200
        until(lambda: figures() == [0.75, 0.6, 0.667])
        server.kill()
        server.start()
        assert figures() == [0.75, 0.6, 0.667]
        assert server.stop() == 0
    assert "Traceback" not in server.log.read_text()


def test_no_acknowledged_event_is_lost_or_doubled_across_kills_under_load(tmp_path, db_url, cli):
    acknowledged, numbers, stop = [], itertools.count(), threading.Event()

    def send():
        while not stop.is_set() and (first := next(numbers) * 10) < 50_000:
            batch = [alert(n) for n in range(first, first + 10)]
            acknowledged.extend(
                until(lambda batch=batch: server.post(EVENTS, batch).json().get("ids"))
            )

    with servers.service(tmp_path, f"--db={db_url}") as server:
        senders = [threading.Thread(target=send) for _ in range(3)]
        for sender in senders:
            sender.start()
        for _ in range(3):
            goal = len(acknowledged) + 150
            until(lambda goal=goal: len(acknowledged) > goal)
            server.kill()
            server.start()
        stop.set()
        for sender in senders:
            sender.join()
        assert sorted(stored(server)) == sorted(acknowledged)


def test_a_backup_of_a_store_under_load_restores(tmp_path, cli):
    stop = threading.Event()

    def send():
        for n in itertools.takewhile(lambda _: not stop.is_set(), range(0, 100_000, 100)):
            server.post(EVENTS, [incident(n, n + 1), alert(n, n + 1)])

    with servers.service(tmp_path) as server:
        (sender := threading.Thread(target=send)).start()
        before = until(lambda: len(ids := stored(server)) > 40 and ids)
        cli("backup", "copy.db")
        stop.set()
        sender.join()
    for file in tmp_path.glob("alertscore.db*"):
        file.unlink()
    (tmp_path / "copy.db").rename("alertscore.db")
    with servers.service(tmp_path) as server:
        after = stored(server)
        assert set(before) <= set(after)
        assert cells(by_rule(server.get("/api/v1/report", window="90y").json())["R"]) == (
            len(after) / 2,
            0,
            0,
        )


def assert_unavailable_then_healed(server, heal):
    batch = [alert(n, labels={"pad": "x" * 1000}) for n in range(500)]
    reply = server.post(EVENTS, batch)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "5")
    assert [server.get(path).status_code for path in ("/-/ready", "/-/healthy")] == [503, 200]
    assert scraped(server, "store_up") == 0
    heal()
    until(server.is_ready)
    assert (scraped(server, "store_up"), stored(server)) == (1, [])
    assert server.post(EVENTS, batch).json()["new"] == 500


@pytest.mark.skipif(
    not hasattr(resource, "prlimit"), reason="needs Linux to cap another process's files"
)
def test_a_disk_that_takes_no_more(tmp_path):
    with servers.service(tmp_path) as server:

        def cap(size):
            resource.prlimit(
                server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY)
            )

        cap(1000)
        assert_unavailable_then_healed(server, lambda: cap(resource.RLIM_INFINITY))


def test_a_locked_file(tmp_path):
    with servers.service(tmp_path) as server, closing(sqlite3.connect("alertscore.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert_unavailable_then_healed(server, other.rollback)


def test_a_database_restart(tmp_path):
    with (
        servers.Postgres() as postgres,
        servers.service(tmp_path, f"--db={postgres.database()}") as server,
    ):
        postgres.stop()
        assert_unavailable_then_healed(server, postgres.start)
        until(lambda: scraped(server, "leader") == 1)


@pytest.mark.parametrize("fault", ["slow", "garbled", "dead"])
def test_a_bad_prometheus_stalls_nothing_and_a_cut_off_replay_fails(tmp_path, fault):
    release = threading.Event()
    with servers.mock_server(
        lambda *_: (200, b"\xff{" if fault == "garbled" or release.wait(120) else b"")
    ) as (url, _):
        url = f"http://127.0.0.1:{servers.free_port()}" if fault == "dead" else url
        with servers.service(tmp_path, f"--prometheus={url}") as server:
            run = start_run(server)
            until(lambda: server.get(run).json()["status"] != "queued")
            assert server.post(EVENTS, {"rule": "R", "start": "1m ago"}).status_code == 200
            until(lambda: scraped(server, "alerts", window="1d", outcome="pending") == 1)
            if fault == "slow":
                assert server.get(run).json()["status"] == "running"
                server.kill()
                server.start()
                until(lambda: "restart" in (server.get(run).json()["error"] or ""))
                assert server.stop() == 0
            else:
                until(lambda: scraped(server, "job_failures_total", task="alerts-series"))
                assert server.is_ready() and "may be behind" in server.get("/").text
        release.set()
    assert "Traceback" not in server.log.read_text()


def test_a_clock_that_jumps_and_comes_back_corrupts_nothing(make_app):
    app = make_app()
    firing = {
        "labels": {"alertname": "R"},
        "startsAt": alert(1430)["start"],
        "endsAt": alert(1444)["start"],
    }
    app.post(incident(100, 110), alert(101, 110), alert(500, 510))
    app.send("/api/v2/alerts", [firing])
    before = app.events(), app.report()
    for jump in (-3000 * DAY, 6000 * DAY, -3000 * DAY):
        app.now += jump
        app.scrape()
    app.send("/api/v2/alerts", [firing])
    assert (app.events(), app.report()) == before
    assert app.metric("precision_ratio", window="1d") == 0.5


@pytest.mark.parametrize("days", [1, -20_000])
def test_jobs_go_on_when_the_clock_is_set_back_or_forward(make_app, days):
    app = make_app()
    app.jobs.start()
    app.jobs._scheduler.modify_job("scoring", next_run_time=datetime.now(UTC) + timedelta(days))
    app.post(alert(1))
    app.jobs.check_clock()
    until(lambda: 'rule="R"' in app.client.get("/metrics").text)


def test_two_replicas_share_one_postgresql(tmp_path, postgres):
    release = threading.Event()

    def prometheus(path, params, headers):
        if "cpu_percent" in params.get("query", ""):
            release.wait(60)
        return 200, {"status": "success", "data": {"groups": [], "result": []}}

    db = postgres.database()
    with ExitStack() as stack:
        url, requests = stack.enter_context(servers.mock_server(prometheus))
        stack.callback(release.set)
        replicas = []
        for name in "ab":
            (tmp_path / f"{name}.yml").write_text(
                json.dumps(
                    {"db": db, "prometheus": {"url": url, "token": name, "poll_interval": "1s"}}
                )
            )
            replicas.append(
                stack.enter_context(servers.service(tmp_path, f"--config={name}.yml").launch())
            )
        for number, replica in enumerate(replicas):
            replica.wait().post(
                EVENTS,
                [
                    {"rule": "R", "start": "2h ago", "end": "1h ago", "labels": {"n": number}},
                    {"id": "one", "start": "2h ago", "end": "1h ago", "labels": {"n": 0}},
                ],
            )
        for replica in replicas:
            until(lambda replica=replica: scraped(replica, "precision_ratio", window="1d") == 0.5)
        assert sorted(scraped(replica, "leader") for replica in replicas) == [0, 1]
        leader, follower = sorted(replicas, key=lambda replica: -scraped(replica, "leader"))

        run = start_run(follower)
        until(lambda: any("cpu_percent" in params.get("query", "") for _, params, _ in requests))
        assert len({headers["Authorization"] for _, _, headers in requests}) == 1
        leader.kill()
        until(lambda: follower.get(run).json()["status"] == "failed")
        release.set()
        run = start_run(follower)
        until(lambda: follower.get(run).json()["status"] == "done")
        assert (
            len(
                {
                    headers["Authorization"]
                    for path, _, headers in requests
                    if path.endswith("rules")
                }
            )
            == 2
        )


HUGE = {
    "aliases.yml": "a0: &a0 [x]\n"
    + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 30)),
    "nested.json": "[" * 10**6,
    "cell.csv": "start,title\n2026-03-01," + "x" * 10**7,
    "columns.csv": "start," + ",".join(f"c{n}" for n in range(10**5)),
    "rules.jsonl": "\n".join(json.dumps(alert(1, rule=f"R{n}")) for n in range(5001)),
}


@pytest.mark.parametrize("name", HUGE)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(write, name):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    ran = subprocess.run(
        [*servers.ALERTSCORE, "import", write(name, HUGE[name])],
        capture_output=True,
        text=True,
        preexec_fn=cap,
    )
    said = [line.partition(":")[0] for line in ran.stderr.splitlines()]
    assert (ran.returncode, [kind for kind in said if kind != "note"]) == (2, ["error"]), ran.stderr


def leased(numbers, start, until):
    times = {"startsAt": format_time(start), "endsAt": format_time(until)}
    return [{"labels": {"alertname": "R", "n": str(n)}, **times} for n in numbers]


def test_a_renewed_lease_is_on_disk_after_kill_9(tmp_path, db_url):
    now = round(time.time() * 1000)
    with servers.service(tmp_path, f"--db={db_url}") as server:
        for hours in (1, 2, 3):
            assert server.post(
                "/api/v2/alerts", leased(range(50), now, now + hours * HOUR)
            ).is_success
        server.kill()
    with Database.open(db_url) as db:
        sightings.expire(db, now + DAY)
        assert [each.end for each in event_edits.search(db, event_edits.Filter())] == [
            now + 3 * HOUR
        ] * 50


def test_replicas_agree_on_leases_that_the_other_has_ended(tmp_path, postgres):
    now, db = round(time.time() * 1000), f"--db={postgres.database()}"
    start = now - HOUR
    with servers.service(tmp_path, db) as one, servers.service(tmp_path, db) as other:
        for minutes, replica in enumerate((one, other, one, other), 10):
            replica.post("/api/v2/alerts", leased(range(4), start, now + minutes * MINUTE))
        other.post("/api/v2/alerts", leased([0, 1], start, now - MINUTE))
        one.post("/api/v2/alerts", leased(range(4), start, now + HOUR))  # it arrives late
        for replica in (one, other):
            ends = {e["labels"]["n"]: e["end"] for e in replica.get(EVENTS).json()["events"]}
            assert ends == dict.fromkeys("01", format_time(now - MINUTE)) | dict.fromkeys("23")
