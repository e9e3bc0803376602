import csv
import io
import json
import subprocess
from pathlib import Path

import pytest

from alertscore.core.errors import InputError
from alertscore.core.rules.rule import Rule
from alertscore.core.times import HOUR, MINUTE, format_time
from alertscore.service.formats.events.event_files import read_events
from alertscore.service.formats.file_edits import diff, write_back
from alertscore.service.formats.rules.rule_files import read_rule_paths, read_rules
from alertscore.service.formats.samples.metric_files import read_metrics
from alertscore.service.formats.text import Document
from alertscore.service.formats.timestamps import TimeReader
from alertscore.service.sources import loaded_rules
from tests.support.data import T0, alert, at, event, incident

CLEAN = "start,end,title,instance\n2026-03-25T14:30:00Z,2026-03-25T15:00:00Z,Диск 💾,nas\n"


def events_in(text, name="f.csv"):
    return [
        r.model_dump()
        for r in read_events(Document.decode(name, text.encode()), TimeReader()).reports
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("start,end,title,instance", " Start ,END,Title, Instance"),
        CLEAN.replace(",instance", ",label_instance"),
        f"```csv\n{CLEAN}```\n",
        "Outages, this year\n\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert events_in(text) == events_in(CLEAN)
    assert events_in(text)[0]["labels"] == {"instance": "nas"}


def test_json_and_yaml_read_as_csv_does():
    item = {
        "start": "2026-03-25T14:30:00Z",
        "end": 1774450800,
        "title": "Диск 💾",
        "labels": {"instance": "nas"},
    }
    yaml = (
        "- Start: 2026-03-25 14:30:00\n  end: 2026-03-25T15:00:00Z\n  "
        "title: Диск 💾\n  labels: {instance: nas}\n"
    )
    for name, text in (
        ("f.json", json.dumps([item], indent=1)),
        ("f.jsonl", f"\n{json.dumps(item)}\n\n"),
        ("f", json.dumps({"events": [item]})),
        ("f.yml", yaml),
    ):
        assert events_in(text, name) == events_in(CLEAN)


@pytest.mark.parametrize(("header", "cell"), [("Duration (ms)", "3600000"), ("length_hour", "1")])
def test_a_durations_header_may_name_any_unit(header, cell):
    (read,) = events_in(f"start,{header}\n{at(0)},{cell}\n", "f.csv")
    assert (read["end"], read["labels"]) == (T0 + HOUR, {})


def test_one_unmistakable_date_settles_the_order_for_the_file():
    assert [format_time(e["start"])[:10] for e in events_in("start\n03/04/2026\n25/04/2026\n")] == [
        "2026-04-03",
        "2026-04-25",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "start\n\n03/04/2026 10:00\n",
            "line 3: start: '03/04/2026 10:00' could be day/month or month/day; write",
        ),
        ("start,end\n2026-03-02,2026-03-01\n", "line 2: end 2026-03-01T00:00:00Z is before start"),
        ("start\n26-03-10 14:30\n", "more than one way"),
        ("start\n2026-03-10 14.30\n", "more than one way"),
        ("start,end\n46091,46092\n", "day numbers"),
        ("start\n2026-03-10T14:30:00 01:00\n", "more than one way"),
        ("start,title,rule\n2026-03-01,a,R\n", "call it rules"),
        ("start\n14:30\n", "lacks a day"),
        ("start,end\n2026-03-01 10:00,09:55\n", "if that is the next day, give its date"),
        ("start\n2026-03-01 10:00 IST\n", "write its offset"),
        ("start\n46106.6\n2026-03-01\n", "spreadsheet's day number"),
        ("start,title\n2026-03-01,a, b\n", "line 2: a cell has no column name"),
        ('start,title\n2026-03-01,"open\n2026-03-02,b\n', "line 2: unexpected end of data"),
        ("start,_x\n2026-03-01,1\n", "reserved"),
        ("start,Start\n", "two columns"),
        ("wann,was\n", "a column called start"),
        ("start,title\n2026-03-01,\u00e9\n".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_what_is_unclear_is_refused_and_nothing_is_imported(cli, write, text, message):
    error = cli("import", write("good.csv", CLEAN), write("bad.csv", text), status=2).err
    assert "bad.csv" in error and message in error
    assert not Path("alertscore.db").exists()


def test_a_dry_run_and_a_repeat_change_nothing(cli, write):
    file, other = write("f.csv", CLEAN), write("g.json", [alert(1)])
    assert (
        cli("import", file, dry_run=True, format="json").json["new"],
        Path("alertscore.db").exists(),
    ) == (1, False)
    assert "1 new" in cli("import", file).out
    assert (
        "Dry run, nothing stored: 1 new, 0 changed, 1 unchanged"
        in cli("import", file, other, dry_run=True).out
    )
    assert len(cli("export").out.splitlines()) == 1


@pytest.mark.parametrize("form", ["jsonl", "json", "yaml", "csv"])
def test_an_export_imports_to_identical_scores_and_events(app, cli, form):
    nasty = {
        "id": "=1+1",
        "title": " padded ",
        "Case": "-3",
        "start": "'+x",
        "n": "1.10",
        "null": "null",
        "multi": "a\r\nb",
    }
    ids = app.post(
        incident(
            100,
            130,
            title="=cmd|'/c calc'!A1",
            labels={"kind": "disk", "id": "@x", "q": "'=y"},
            rules=["a,b"],
        ),
        incident(120, 200, id="007", title="null"),
        incident(400, 410, dismissed=True),
        incident(600, labels=nasty),
        event("maintenance", 800, 900, title="work"),
        *(alert(n + 0.001, n + 5, labels={"instance": "nas:1"}) for n in (90, 190, 400, 850)),
        alert(1000, verdict="real", rule="a,b"),
    )
    app.patch(ids[1], merged_into=ids[0])
    app.patch(ids[5], end=at(99))
    rule = Rule(name="Quiet", expr="x > 1", annotations={"covers": '{kind="disk"}', "lead": "1h"})
    loaded_rules.save(app.db, [rule], T0, T0 + 50 * MINUTE)
    cli("export", f"all.{form}", db=app.config.db)
    for _ in range(2):
        cli("import", f"all.{form}", db="copy.db")
    for command in (["report", f"--at={at(1440)}", "--alerts", "--format=json"], ["export"]):
        assert cli(*command, db="copy.db").out == cli(*command, db=app.config.db).out
    if form == "csv":
        found = [
            cell for row in csv.reader(io.StringIO(Path("all.csv").read_text())) for cell in row
        ]
        assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in found)


def series_in(text):
    found = read_metrics(Document("m", text), TimeReader(), pytest.fail)
    return [(s.labels, s.times.tolist(), s.values.tolist()) for s in found]


@pytest.mark.parametrize(
    "text",
    [
        f"timestamp,metric,instance,value\n{at(1)},cpu,a,1200.5\n{at(0)},cpu,a,0.25\n{at(2)},cpu,a,\n",
        f"CPU\nTimestamp; Metric; Instance; Value\n{at(0)};cpu;a;0,25\n{at(1)};cpu;a;1.200,5\n",
        f'sep=,\n"Time","cpu{{instance=""a""}}"\n{T0},0.25\n{T0 + MINUTE},"1,200.5"\n',
        '"Time","{__name__=""cpu"", instance=""a""}",idle\n2026-03-01 '
        "00:00:00,0.25,\n2026-03-01 00:01:00,1200.5,null\n",
        json.dumps(
            {
                "status": "success",
                "data": {
                    "result": [
                        {
                            "metric": {"__name__": "cpu", "instance": "a"},
                            "values": [[T0 / 1000, "0.25"], [T0 / 1000 + 60, "1200.5"]],
                        }
                    ]
                },
            },
            indent=1,
        ),
    ],
)
def test_every_form_of_metric_file(text):
    assert series_in(text) == [
        ({"__name__": "cpu", "instance": "a"}, [T0, T0 + MINUTE], [0.25, 1200.5])
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timestamp;value\n1;1,234\n", "line 2: value: '1,234' could be a fraction"),
        ("timestamp,value\n1,5\n2,45%\n", "line 3: value: '45%' is not a number"),
        ('{"status":"success","warnings":["store down"],"data":{"result":[]}}', "partial"),
        ("timestamp,value\n", "no samples"),
        ("time,host,cpu\n1,nas,5\n", "line 2: host: .* call the column of numbers `value`"),
    ],
)
def test_unclear_metrics_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        series_in(text)


def test_rules_from_folders_kubernetes_and_vmalert(write):
    write(
        "rules/a.yaml",
        "kind: List\nitems:\n- kind: PrometheusRule\n  spec:\n    groups:\n    - name: k\n  "
        "    partial_response_strategy: warn\n      rules: [{alert: K, "
        "expr: 1}]\n---\nkind: Service\nspec: {}\n",
    )
    write(
        "rules/sub/b.yml",
        "groups:\n- name: v\n  type: prometheus\n  concurrency: 2\n  interval: 30s\n  "
        "labels: {a: group, b: group}\n  rules:\n  - &one {alert: V, expr: x, for: 0, "
        "debug: true, labels: {a: 1.10}}\n  - {<<: *one, alert: W}\n",
    )
    write("rules/prometheus.yml", "global: {}\n")
    rules = [entry.rule for entry in read_rule_paths([Path("rules"), Path("rules/a.yaml")])]
    assert [(r.name, r.expr, r.interval) for r in rules] == [
        ("K", "1", 60_000),
        ("V", "x", 30_000),
        ("W", "x", 30_000),
    ]
    assert rules[2].labels == {"a": "1.10", "b": "group"}


def test_a_mounted_config_map_is_read_once(write):
    write("rules/..2026_01/a.yml", "groups: [{name: g, rules: [{alert: A, expr: x}]}]")
    Path("rules/..data").symlink_to("..2026_01")
    Path("rules/a.yml").symlink_to("..data/a.yml")
    assert [entry.document.name for entry in read_rule_paths([Path("rules")])] == ["rules/a.yml"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edited_file_keeps_its_encoding(write, encoding):
    path = Path(write("a.yml", "summary: 55 °C".encode(encoding)))
    write_back((Document.read(path), "summary: 60 °C"))
    assert path.read_bytes() == "summary: 60 °C".encode(encoding)


def test_a_diff_of_a_long_file_shows_only_the_lines_that_changed(write):
    item = "  - alert: R{0}\n    expr: x{0} > 1\n    for: 5m\n    annotations:\n      a: x{0}\n"
    old = "groups:\n- name: g\n  rules:\n" + "".join(map(item.format, range(60)))
    new = old.replace("x33", "y33")
    text = diff(Document("r.yml", old), new)
    assert [line[0] for line in text.splitlines()[3:]] == list("   -+  -+   ")
    write("r.yml", old)
    subprocess.run(["git", "apply", "-p0"], input=text, text=True, check=True)
    assert Path("r.yml").read_text() == new


BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "groups:\n- name: g\n  rules:\n  - alert: A\n    expr: x\n    fro: 5m\n",
            "line 4: fro: unknown key 'fro'; did you mean 'for'",
        ),
        ("- alert: A\n  expr: x\n  for: 5 min\n", "'5 min' is not a duration"),
        (BOMB, "aliases"),
        ("&a [*a]", "levels"),
        ("[" * 100_000, "nested"),
        ("- " * 5000 + "x", "nested|levels"),
    ],
    ids=range(6),
)
def test_a_bad_rule_file_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_rules(Document("r.yml", text))


@pytest.mark.parametrize(
    "given",
    [
        {"start": at(0), "end": at(60), "title": "Disk", "duration": "5m"},
        {"started_at": at(0), "resolved_at": at(60), "name": "Disk", "duration": 3600},
        {"start": at(0), "end": at(60), "title": "Disk", "date": "2026-03-01"},
        {"start": at(0), "rule": "Disk", "duration": "1h"},
    ],
)
def test_a_json_event_may_have_a_date_or_a_duration_beside_its_times(given):
    (read,) = events_in(json.dumps(given), "f.json")
    assert (read["start"], read["end"]) == (T0, T0 + HOUR)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("f.json", '{"date": "2026-03-10", "start": "14:00", "end": "13:00", "rule": "A"}', "next"),
        ("f.json", '{"start": "2026-03-10", "end_date": "2026-03-11", "rule": "A"}', "without"),
        ("f.json", '{"start": "2026-03-10", "date": "2026-03-10", "labels": "x"}', "labels"),
        ("f.csv", "start,duration_hours\n2026-03-10,999999999\n", "duration_hours: .* too long"),
        ("f.csv", 'start,_extra\n2026-03-10,"[[1, 2]]"\n', "_extra is damaged"),
    ],
)
def test_an_event_whose_parts_do_not_fit_is_refused(name, text, message):
    with pytest.raises(InputError, match=message):
        events_in(text, name)


@pytest.mark.parametrize(
    ("zone", "end", "read"),
    [
        ("", "11:00", "11:00"),
        ("", "1:30 pm", "13:30"),
        *((zone, "11:00", "09:00") for zone in ("+02:00", " UTC+2", " +0200 EET", " GMT+0200 (x)")),
    ],
)
def test_an_end_that_is_only_a_time_of_day_has_its_starts_day_and_zone(cli, write, zone, end, read):
    cli("import", write("log.csv", f"start,end\n2026-03-10 10:00{zone},{end}\n"), timezone="UTC")
    assert cli("export").json["end"] == f"2026-03-10T{read}:00Z"
