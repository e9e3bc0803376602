import json
import os
import signal
import subprocess
import sys

import pytest

from alertscore.core.rules.rule import Rule
from alertscore.core.times import DAY, HOUR
from alertscore.service import clock
from alertscore.service.sources import loaded_rules
from tests.support.data import T0, alert, at, cells, incident, metrics_csv, rule, rule_file
from tests.support.servers import ALERTSCORE


@pytest.fixture(autouse=True)
def _a_day_in(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: T0 + DAY)


def test_the_record_is_kept_from_the_terminal_while_the_service_runs(app, cli):
    def run(*words, **flags):
        return cli(*words, db=app.config.db, format="json", **flags).json["events"]

    app.post(
        *(
            alert(n, n + 1, labels={"instance": h})
            for n, h in ((100, "a:1"), (200, "a:1"), (300, "b"), (1325, "a:1"))
        )
    )
    (added,) = run("incident", "add", "NAS down", start="2h ago", label="instance=a", rule="R")
    assert run("incident", "list", open=True) == [added]
    assert run("incident", "close", end="90m ago")[0]["end"] == at(1350)
    run("maintenance", "add", start=at(290), end=at(310))
    run("label", "real", app.events()[0]["id"])
    assert (
        len(run("label", "noise", rule="R", label="instance=a", end="10h ago", dry_run=True)) == 1
    )
    assert cells(app.report()["R"]) == (2, 1, 0)
    run("label", "ignore", rule="R", end="10h ago")
    assert [e["verdict"] for e in app.events(type="alert")] == ["real", "ignore", "ignore", None]
    (other,) = run("incident", "add", "Same outage", start="115m ago", end="80m ago")
    assert run("incident", "merge", added["id"], other["id"])[0]["merged_into"] == added["id"]
    assert app.metric("confusion_events", cell="tp", window="1d") == 2
    run("incident", "dismiss", added["id"])
    assert cells(app.report()["R"]) == (1, 0, 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("label noise", "give either"),
        ("label noise nope", "no event 'nope'"),
        ("incident close", "0 are open"),
        ("incident add --label oops", "NAME=VALUE"),
        ("report --window 30", "--window: '30' is not a duration"),
        ("report --rule r", "no rule 'r'"),
        ("report --db e.json", "not a database"),
        ("import missing.csv", "cannot be read"),
        ("export --db other.db", "no database"),
        ("export no/such/folder.csv", "No such file"),
        ("export e.json", "already exists"),
        ("export alertscore.db --format csv --force", "the database itself"),
        ("backup e.json", "already exists"),
        ("replay e.json", "one source of history"),
        ("poll", "nothing to read"),
    ],
)
def test_mistakes_end_with_status_2_and_a_remedy(cli, write, words, message):
    cli("import", write("e.json", [alert(1)]))
    assert message in cli(*words.split(), status=2).err


def test_the_table_puts_the_worst_first_with_counts_and_no_control_codes(cli, write):
    noisy = "[red]Noisy\x1b[2J"
    cli(
        "import",
        write(
            "e.json",
            [
                incident(100, 110),
                alert(101, 110, "Good"),
                *(alert(n, n + 1, noisy) for n in (102, 300, 400, 500)),
            ],
        ),
    )
    text = cli("report").out
    assert text.index("[red]Noisy") < text.index("Good") and "\x1b" not in text
    assert "0.25 1/4 (0.05–0.70)" in text and "fewer than 10 incidents" in text
    assert "1m after it began" in cli("report", rule="Good").out


def test_loaded_rules_are_scored_from_when_they_appeared_and_changes_are_dated(app):
    def load(hours, *rules):
        loaded_rules.save(app.db, rules, T0 + hours * HOUR, known_since=T0)

    quiet = Rule(
        name="Quiet", expr="q > 1", annotations={"covers": 'kind="disk"', "alertscore_lead": "bad"}
    )
    load(1, Rule(name="R", expr="x > 1", annotations={"lead": "1h"}), quiet)
    load(
        10,
        Rule(name="R", expr="x > 2", annotations={"lead": "1h"}),
        quiet,
        Rule(name="Late", expr="y"),
    )
    app.post(incident(-500, -490), incident(100, 110, labels={"kind": "disk"}), incident(900, 910))
    app.post(*(alert(n, n + 1) for n in (50, 300, 400, 850)))
    found = app.report(infer=False)
    assert {name: cells(entry) for name, entry in found.items()} == {
        "R": (2, 2, 0),
        "Quiet": (0, 0, 1),
        "Late": (0, 0, 1),
    }
    change = found["R"]["change"]
    assert (change["at"], cells(change["before"]), cells(change["since"])) == (
        at(600),
        (1, 2, 0),
        (1, 0, 0),
    )


def test_check_points_out_what_misleads(cli, write):
    def warnings():
        return " ".join(
            c["message"]
            for c in cli("check", format="json").json["checks"]
            if c["status"] == "warning"
        )

    cli("import", write("e.json", [alert(1, labels={"instance": "nas:9100"})]))
    assert "no incident is recorded" in warnings()
    cli(
        "import",
        write(
            "e.json",
            [
                incident(-900, id="forgotten", labels={"instance": "nas.lan"}),
                incident(5, 6, rules=["Typo"]),
            ],
        ),
    )
    assert all(
        text in warnings()
        for text in (
            "no `covers`",
            "1 have labels",
            "instance=nas.lan",
            "close them: forgotten",
            "misspelt",
        )
    )


def test_an_alert_from_before_its_rule_was_seen_keeps_its_catch(app):
    app.post(incident(100, 130), alert(105, 130))
    loaded_rules.save(app.db, [Rule(name="R", expr="x")], T0 + DAY, known_since=T0 + 9 * HOUR)
    assert cells(app.report()["R"]) == (1, 0, 0)


def test_output_is_utf8_in_any_locale(cli, write):
    cli("import", write("e.json", [alert(1, rule="Café")]))
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "Café".encode() in subprocess.check_output([*ALERTSCORE, "export"], env=ascii_only)


def test_the_usual_config_file_is_read_and_check_names_what_fits_nothing(cli, write):
    cli(
        "import",
        write(
            "e.json", [alert(1, labels={"instance": "pi"}), incident(5, 6, labels={"host": "nas"})]
        ),
    )
    assert "no configuration file was read" in cli("check").out
    write("alertscore.yml", {"rules": {"R": {"covers": 'kind="disk"'}}})
    text = cli("check").out
    assert all(
        part in text
        for part in (
            "alertscore.yml is valid",
            "matches no incident",
            "no alert has the label host",
        )
    )


def test_a_report_says_when_all_alerts_are_older_than_its_window(cli, write):
    cli("import", write("e.json", [alert(100, 110)]))
    note = f"the last alert began at {at(100)}, before this window"
    assert note in cli("report", at=at(5000), window="1d", format="json").json["notes"]
    assert note not in cli("report", at=at(500), window="1d", format="json").json["notes"]


def test_excluding_a_rule_does_not_bring_the_watchdog_into_the_scores(cli, write):
    cli("import", write("e.json", [alert(0, 10, name) for name in ("A", "B", "Watchdog")]))
    write("alertscore.yml", "exclude_rules: [A]")
    assert [each["rule"] for each in cli("report", format="json").json["rules"]] == ["B"]


def test_merged_incidents_are_split_again(cli, write):
    cli("import", write("e.json", [incident(100, 110, id="a"), incident(105, 120, id="b")]))
    assert "only be merged into another" in cli("incident", "merge", "a", "a", status=2).err
    cli("incident", "merge", "a", "b")
    apart = cli("incident", "split", "b", format="json").json["events"]
    assert [(event["id"], event["end"]) for event in apart] == [("a", at(110)), ("b", at(120))]
    assert not any(event.get("merged_into") for event in cli("export", format="json").json)


def test_calling_a_catch_noise_is_pointed_out(cli, write):
    cli("import", write("e.json", [incident(100, 110), alert(101, 110), alert(500, 510)]))
    assert "1 of these had matched an incident" in cli("label", "noise", rule="R").out


@pytest.mark.parametrize("command", ["replay", "tune", "advise"])
def test_a_run_that_touches_no_database_does_not_wait_for_its_library(write, command):
    write("r.yml", rule_file(rule("x > 5")))
    write("m.csv", metrics_csv({"a": [0] * 60 + [9] * 20 + [0] * 60}))
    write("i.json", [incident(60, 80)])
    words = (
        f"-X importtime -m alertscore.service {command} r.yml --metrics m.csv --incidents i.json"
    )
    ran = subprocess.run([sys.executable, *words.split()], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-500:]
    assert "numpy" in ran.stderr and "sqlalchemy" not in ran.stderr


def on_a_machine_in(zone, *arguments):
    environment = os.environ | {"TZ": zone}
    return subprocess.run(
        [*ALERTSCORE, *arguments], env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("machine", "header", "flags", "start"),
    [
        ("Etc/UTC", "start", [], "2026-03-10T02:00:00Z"),
        ("Europe/Vienna", "start", ["--timezone=UTC"], "2026-03-10T02:00:00Z"),
        ("Europe/Vienna", "start", ["--timezone=Europe/Vienna"], "2026-03-10T01:00:00Z"),
        ("Europe/Vienna", "Start (UTC)", [], "2026-03-10T02:00:00Z"),
    ],
)
def test_a_log_is_read_where_its_zone_is_clear(cli, write, machine, header, flags, start):
    log = write("log.csv", f"title,{header}\nDisk full,2026-03-10 02:00\n")
    done = on_a_machine_in(machine, "import", log, *flags)
    assert done.returncode == 0
    assert ("are read as UTC" in done.stderr) == (machine == "Etc/UTC")
    assert cli("export").json["start"] == start


@pytest.mark.parametrize(
    "row", ["2026-03-11T02:00Z,2026-03-11 03:00", "2026-03-11 02:00,2026-03-11T02:30Z"]
)
def test_one_time_without_a_zone_is_enough_for_the_warning(write, row):
    log = write("log.csv", f"start,end\n2026-03-10T02:00Z,\n{row}\n")
    done = on_a_machine_in("Etc/UTC", "import", log)
    assert done.returncode == 0 and "are read as UTC" in done.stderr


def test_a_time_that_may_be_local_or_utc_is_refused(write):
    log = write("log.csv", "title,start\nDisk full,2026-03-10 02:00\n")
    for command in (["import", log], ["incident", "add", "--start=23:30"]):
        done = on_a_machine_in("Europe/Vienna", *command)
        assert done.returncode == 2 and "pass --timezone Europe/Vienna" in done.stderr
    assert on_a_machine_in("Europe/Vienna", "incident", "add", "--start=2h ago").returncode == 0


def test_the_night_is_that_of_the_machine_unless_a_zone_is_set(cli, write):
    routes = {"route": {"receiver": "me"}, "receivers": [{"name": "me", "email_configs": [{}]}]}
    cli("import", write("e.json", [alert(20 * 60, 20 * 60 + 30)]))  # 05:00 in Tokyo
    report = ["report", f"--at={at(1440)}", "--format=json"]
    report.append(f"--alertmanager={write('routes.json', routes)}")
    for flags, at_night in (([], 1), (["--timezone=UTC"], 0)):
        result = json.loads(on_a_machine_in("Asia/Tokyo", *report, *flags).stdout)
        assert result["notifications"]["total"]["at_night"] == at_night


def test_ctrl_c_while_the_command_loads_prints_no_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    ran = subprocess.run(
        [*ALERTSCORE, "--help"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `make test &` ignores it
    )
    assert (ran.returncode, ran.stderr) == (130, "")


@pytest.mark.parametrize(
    ("sample_zone", "incident_zone", "status"),
    [("", "", 0), ("Z", "Z", 0), ("Z", "", 2), ("", "Z", 2)],
)
def test_samples_and_incidents_are_not_shifted_by_a_guess_at_the_zone(
    cli, write, monkeypatch, sample_zone, incident_zone, status
):
    monkeypatch.setattr(clock, "zone_name", lambda: "Europe/Vienna")
    rows = "".join(f"2026-03-10 02:{minute:02}{sample_zone},90\n" for minute in range(30))
    log = f"start,end\n2026-03-10 02:05{incident_zone},2026-03-10 02:20{incident_zone}\n"
    files = {
        "metrics": write("m.csv", "timestamp,value\n" + rows),
        "incidents": write("i.csv", log),
    }
    rules = write("r.yml", rule_file(rule("cpu > 80")))
    assert ("--timezone" in cli("replay", rules, **files, status=status).err) == bool(status)
    (entry,) = cli("replay", rules, **files, timezone="UTC", format="json").json["rules"]
    assert entry["events"]["tp"] == 1


@pytest.mark.parametrize(("host", "is_doubted"), [("nas", True), ("pi", False)])
def test_an_outage_that_one_import_holds_twice_is_pointed_out(cli, write, host, is_doubted):
    log = f"title,start,host\nDisk,2026-03-10T10:29Z,nas\nDown,2026-03-10T10:31Z,{host}\n"
    said = " ".join(cli("import", write("log.csv", log)).out.split())
    assert ("same outage as 'Disk'" in said) == is_doubted


def test_incidents_that_were_merged_are_not_doubted_when_they_are_restored(cli, write):
    reports = [incident(0, 9, id="a", title="A"), incident(1, 9, title="B", merged_into="a")]
    assert "outage" not in cli("import", write("e.json", reports)).out


def test_an_outage_that_is_added_again_under_another_title_is_pointed_out(cli):
    times = {"start": "2026-03-10T10:30Z", "end": "+30m"}
    assert "same outage" not in cli("incident", "add", "Disk full", **times).err
    assert "may be the same outage as 'Disk full'" in cli("incident", "add", "NAS", **times).err


@pytest.mark.parametrize("form", ["table", "json"])
def test_a_reader_that_stops_early_changes_no_exit_status(cli, form):
    cli("incident", "add", "Disk full", start="2026-03-10T10:30Z", end="+30m")
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "alertscore.service", "incident", "list", f"--format={form}"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")
