"""What a person typed outlasts retention, a failed write, and a move to another store."""

import json
import resource
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alertscore.core.times import DAY
from alertscore.service.formats.events.event_files import read_events
from alertscore.service.formats.text import Document
from alertscore.service.record.file_export import export_items, export_text
from alertscore.service.record.file_import import ImportRequest, import_files
from alertscore.service.runtime.recurring import ADVICE, DRILLS, WATCH
from alertscore.service.store import checkpoints
from tests.support.data import T0, alert, at, incident, rule, rule_file
from tests.support.harness import Harness
from tests.support.servers import ALERTSCORE

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8) | st.sampled_from(
    ["[" * 50, "a\x85b", "a\r\nb", "=1+1", "'=x", " x ", "null", "1e3", "on", "a,b;c|d", "---", "#"]
)
NAME = TEXT.filter(str.strip)
MINUTE_OF = st.integers(0, 6).map(lambda n: 1400 + 5 * n)
LABELS = st.dictionaries(st.sampled_from(["host", "Host", "a;b|c"]) | NAME, TEXT, max_size=2)
POSTED = st.builds(alert, MINUTE_OF, st.none() | st.just(1435), NAME, labels=LABELS) | st.builds(
    incident,
    MINUTE_OF,
    st.none() | st.just(1435),
    title=TEXT,
    notes=TEXT,
    labels=LABELS,
    rules=st.lists(NAME, max_size=2),
)


def monitor(name, status, minute):
    return "POST", "/webhooks/monitor", {"name": name, "status": status, "time": at(minute)}


def hook(minute, length, replica):
    body = {"labels": {"alertname": "R", "replica": replica}, "startsAt": at(minute)}
    body |= (
        {"status": "resolved", "endsAt": at(minute + length)} if length else {"status": "firing"}
    )
    return "POST", "/webhooks/alertmanager", {"alerts": [body]}


SENT = st.builds(monitor, st.sampled_from("ab"), st.sampled_from(["up", "down"]), MINUTE_OF)
SENT |= st.builds(hook, MINUTE_OF, st.sampled_from([0, 7]), st.sampled_from("ab"))
EDITS = st.tuples(
    st.integers(0, 9),
    st.sampled_from([None, {"verdict": "real"}, {"start": at(1390)}, {"dismissed": True}]),
)


def perform(app, step):
    if isinstance(step, dict):
        app.client.post("/api/v1/events", json=step)
    elif len(step) == 3:
        app.client.request(step[0], step[1], json=step[2])
    elif events := app.events():
        path = f"/api/v1/events/{events[step[0] % len(events)]['id']}"
        app.client.request("PATCH" if step[1] else "DELETE", path, json=step[1])


@pytest.mark.parametrize("form", ["jsonl", "json", "yaml", "csv"])
@settings(max_examples=4)
@given(st.lists(POSTED | SENT | EDITS, min_size=6, max_size=14), st.lists(SENT, max_size=4))
def test_an_imported_export_behaves_as_its_store_does(form, before, after):
    with tempfile.TemporaryDirectory() as folder:
        old, new = Harness(f"{folder}/old"), Harness(f"{folder}/new")
        for step in before:
            perform(old, step)
        text = "".join(export_text(old.db, form))
        file = read_events(Document(f"e.{form}", text), old.config.times())
        import_files(ImportRequest.of([file]), new.db, new.config, new.now)
        assert new.events() == old.events()
        for step in [
            *after,
            *(step for step in before if len(step) == 3 != isinstance(step, dict)),
        ]:
            perform(old, step)
            perform(new, step)
        assert new.events() == old.events()
        old.close()
        new.close()


def test_a_yaml_export_too_long_for_one_document_is_parted(cli, write, monkeypatch):
    for module in ("formats.yaml_values", "record.file_export"):
        monkeypatch.setattr(f"alertscore.service.{module}.MAX_VALUES", 100)
    cli("import", write("e.json", [incident(n, title="x" * 4000) for n in range(30)]))
    cli("export", "e.yaml")
    assert cli("import", "e.yaml", db="new.db", format="json").json["new"] == 30


def test_a_long_file_is_read_in_pieces_and_a_mistake_has_its_line(cli, write, monkeypatch):
    monkeypatch.setattr("alertscore.service.formats.text._PIECE", 300)
    monkeypatch.setattr("alertscore.service.formats.events.event_files._CACHED_ENTRIES", 5)
    monkeypatch.setattr("alertscore.service.record.file_import._BATCH", 7)
    lines = "".join(json.dumps(alert(n, n + 1)) + "\n" for n in range(40))
    assert (
        "line 41: start" in cli("import", write("e.jsonl", lines + '{"rule": "R"}'), status=2).err
    )
    assert cli("import", write("e.jsonl", lines), format="json").json["new"] == 40


@pytest.mark.parametrize(
    ("period", "remedy"), [("6m", "6 minutes"), ("6M", "180d"), ("6mo", "180d")]
)
def test_a_retention_meant_as_months_is_refused(cli, write, period, remedy):
    assert remedy in cli("serve", config=write("c.yml", {"retention": period}), status=2).err


def test_retention_undoes_no_delete_and_no_merge(db_url, make_app):
    app = make_app(db_url, retention="30d")
    kuma = {"monitor": {"id": 1, "name": "blog"}, "heartbeat": {"status": 0, "time": at(0)}}
    app.send("/webhooks/uptime-kuma", kuma)
    app.client.delete(f"/api/v1/events/{app.events()[0]['id']}")
    day = 1440
    root, *others, _ = app.post(*(incident(d * day, d * day + 9) for d in (5, 38, 39, 6)))
    for other in others:
        app.patch(other, merged_into=root)
    app.now = T0 + 40 * DAY
    app.run("retention")
    kuma["heartbeat"] = {"status": 1, "time": at(40 * day), "lastDownTime": at(0)}
    app.send("/webhooks/uptime-kuma", kuma)
    assert [e["id"] for e in app.events()] == [root, *others]
    assert len(app.service.scoreboard.inputs().record.incidents) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_exports_of_two_times_add_up_to_a_rules_whole_history(cli, write, order):
    first, second = (
        {"at": at(minute), "rule_file": rule_file(rule(expr))}
        for minute, expr in ((0, "x > 1"), (500, "x > 2"))
    )
    old = {"type": "rule", "rule": "R", "loaded": True, "since": at(0), "versions": [first]}
    new = old | {"versions": [first, second], "absences": [[at(100), at(200)]]}
    cli("import", write("new.json", [new]), db="whole.db")
    for entry in [new, old][::order]:
        cli("import", write("e.json", [entry]))
    assert cli("export").json == cli("export", db="whole.db").json


def test_a_rule_that_an_old_export_saw_removed_was_absent_until_it_was_seen_again(cli, write):
    def known(since, **more):
        version = {"at": at(since), "rule_file": rule_file(rule("x > 1"))}
        return [{"type": "rule", "rule": "R", "since": at(since), "versions": [version], **more}]

    cli("import", write("new.json", known(900, loaded=True)))
    for _ in range(2):
        cli("import", write("old.json", known(0, loaded=False, absences=[[at(100), None]])))
        stored = cli("export").json
        assert (stored["loaded"], stored["since"]) == (True, at(0))
        assert stored["absences"] == [[at(100), at(900)]]


def test_an_export_that_fails_leaves_the_old_file(cli, write):
    cli("import", write("e.json", [alert(n, n + 1) for n in range(3000)]))
    cli("export", "out.jsonl")
    before = Path("out.jsonl").read_bytes()
    ran = subprocess.run(
        [*ALERTSCORE, "export", "out.jsonl", "--force"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, Path("out.jsonl").read_bytes()) == (2, before)
    assert "out.jsonl: File too large" in ran.stderr and not list(Path().glob(".alertscore*"))


def test_a_file_imported_again_undoes_no_edit_unless_told_to(make_app, cli, write):
    app = make_app()
    file = write("log.csv", f"id,start,end,title\na,{at(1)},{at(2)},A\nb,{at(5)},{at(6)},B\n")
    cli("import", file)
    app.patch("a", title="mine", end=at(3))
    app.client.delete("/api/v1/events/b")
    assert "1 that you deleted stay deleted" in cli("import", file).out
    assert [(e["title"], e["end"]) for e in app.events()] == [("mine", at(3))]
    cli("import", file, overwrite=True)
    assert [(e["title"], e["end"]) for e in app.events()] == [("A", at(2)), ("B", at(6))]


@pytest.mark.parametrize("column", ["Remarks", "What we did"])
def test_a_column_of_sentences_is_notes(cli, write, column):
    cli("import", write("log.csv", f"start,host,{column}\n{at(1)},nas,Swapped the disk at last\n"))
    (stored,) = cli("export", format="json").json
    assert (stored["labels"], stored["notes"]) == ({"host": "nas"}, "Swapped the disk at last")


def test_remarks_that_were_stored_as_a_label_make_no_second_incident(cli, write):
    cli("import", write("old.json", [incident(1, labels={"remarks": "Swapped it"})]))
    again = write("log.csv", f"start,Remarks\n{at(1)},Swapped it\n")
    assert cli("import", again, format="json").json["new"] == 0


def test_an_export_leaves_out_the_results_that_the_service_works_out_again(make_app):
    db = make_app().service.db
    with db.write() as tx:
        for work in (ADVICE, DRILLS, WATCH):
            checkpoints.put(tx, work.checkpoint, {"result": {}})
    assert list(export_items(db)) == []
