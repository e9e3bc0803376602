"""Rules in other programs' YAML, and logs as other programs write them."""

import io
import json
from datetime import datetime, time
from pathlib import Path

import pytest
from msgspec.structs import replace
from openpyxl import Workbook

from alertscore.core.errors import InputError, suggest
from alertscore.core.rules.rule import Rule
from alertscore.service.formats.rules.rule_comments import COPY_COMMENT, loosening_comment
from alertscore.service.formats.rules.rule_edits import Rewrite, rewrite
from alertscore.service.formats.rules.rule_files import read_rule_paths, read_rules
from alertscore.service.formats.text import Document
from tests.support.data import DATA, cells

GROUPS = "groups:\n- name: g\n  rules:\n  - alert: Hot  # mine\n    expr: temp > 80\n    for: 2m\n"


def nested(head, depth):
    return head + "".join(" " * depth + line + "\n" for line in GROUPS.splitlines())


PLACES = {
    "helm": nested("spec:\n  values:\n    rulesMap:\n      heat:\n", 8) + "    other: 1\n",
    "configmap": nested("kind: ConfigMap\ndata:\n  a.rules: |\n    ---\n", 4) + "  b: c\n",
    "twice": nested("data:\n  values.yaml: |-\n    files:\n      a.yml: |\n", 8),
    "chart": (
        "rule:\n  enabled: true\n  labels: {release: x}\n  rules:\n  - {alert: Hot, expr: temp > "
        "80, for: 2m}\n"
    ),
    "ansible": (
        "users:\n- {name: me, groups: [wheel]}\nalert_rules:\n- alert: Hot\n  expr: temp > 80\n  "
        "for: 2m\n  annotations: {a: !unsafe '{{ $value }}'}\n"
    ),
    "kubectl": json.dumps({"items": [{"data": {"a.rules": GROUPS}}]}),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_nested_rule_is_read_and_edited_in_place(place, newline):
    text = PLACES[place].replace("\n", newline)
    (entry,) = read_rules(Document("f", text))
    assert (entry.rule.name, entry.rule.labels, entry.rule.hold) == ("Hot", {}, 120_000)
    wanted = replace(entry.rule, expr="temp > 90", hold=300_000)
    assert rewrite(entry.document, [Rewrite(entry, [wanted])]) == text.replace("80", "90").replace(
        "2m", "5m"
    )
    if place != "kubectl":
        new = Rule(name="New", expr='x{a="b"} < 1', annotations={"summary": "s"})
        changes = [Rewrite(entry, [replace(entry.rule, keep_firing_for=60_000)])]
        edited = read_rules(
            Document("f", rewrite(entry.document, changes, entry, [(new, "Added.")]))
        )
        assert [(e.rule.name, e.rule.keep_firing_for) for e in edited] == [
            ("Hot", 60_000),
            ("New", 0),
        ]
        pair = Rewrite(entry, [entry.rule, wanted], ["Loosened on 2026-03-01: why.", COPY_COMMENT])
        main, copy = read_rules(Document("f", rewrite(entry.document, [pair])))
        assert (main.rule.expr.strip(), copy.rule.expr.strip()) == ("temp > 80", "temp > 90")
        assert list(map(loosening_comment, (main, copy))) == pair.comments


def test_what_seems_to_hold_alerts_is_named(write):
    unread = {
        "chart.yaml": "{{- if .Values.on }}\n" + GROUPS + "{{- end }}\n",
        "mixin.libsonnet": "{ rules: [{ alert: 'A', expr: 'up == 0' }] }",
        "no-expr.yml": "app:\n  groups:\n  - name: g\n    rules:\n    - alert: A\n",
        "odd.yml": "app:\n  rules:\n  - {alert: A, expr: up == 0, enabled: true}\n",
    }
    quiet = {
        "empty.yml": "",
        "other.yml": "a: [",
        "old.yml": "# - alert: A\n#   expr: up\n",
        "r.yml": GROUPS,
    }
    for name, text in (unread | quiet).items():
        write(f"rules/{name}", text)
    warnings = []
    assert len(read_rule_paths([Path("rules")], lambda name, _: warnings.append(name))) == 1
    assert warnings == list(unread)


@pytest.mark.parametrize(
    ("folder", "rules", "metrics"),
    [
        ("configmap-rules", "configmap.yaml", "metrics.csv"),
        ("grafana-coarse-export", "rules.yml", "export.csv"),
        ("grafana-excel-utf16", "rules.yml", "export.csv"),
    ],
)
def test_reported_files_catch_their_incident(cli, folder, rules, metrics):
    place = DATA / f"reported/{folder}"
    flags = {"metrics": place / metrics, "incidents": place / "incidents.csv", "format": "json"}
    (entry,) = cli("replay", place / rules, **flags).json["rules"]
    assert (cells(entry), len(entry["alerts"])) == ((1, 0, 0), 1)


def test_a_broken_rule_in_helm_values_fails_the_gate(cli):
    place = DATA / "reported/helm-rules-skipped"
    flags = {
        "metrics": place / "metrics.csv",
        "incidents": place / "incidents.csv",
        "baseline": place / "old",
    }
    for gate in ("--no-new-misses", "--no-regressions"):
        assert "BoardHot" in cli("replay", place / "new", gate, status=1, **flags).out


def workbook(*rows):
    book, output = Workbook(), io.BytesIO()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Log")
    for row in (["Outages"], [], *rows):
        sheet.append(row)
    book.save(output)
    return output.getvalue()


START, END = "2026-03-01T09:00:00Z", "2026-03-01T09:40:00Z"
DAY = datetime.fromisoformat("2026-03-01")
LOGS = {
    "names.csv": f"Summary,Started At,Resolved at,Created\nDown,{START},{END},\n",
    "days.csv": "Date;From;To;What happened\n2026-03-01;9:00;09:40;Down\n",
    "split.csv": (
        "Incident,Start date,Start time,End date,End time\nDown,2026-03-01,09:00,2026-03-01,09:40\n"
    ),
    "minutes.csv": f"name,begin,Duration (min)\nDown,{START},40\n",
    "words.csv": f"name,when,downtime\nDown,{START},0 hours 40 mins\n",
    "millis.csv": f"name,when,downtime\nDown,{START},2400000ms\n",
    "comma.csv": f"name;when;downtime\nDown;{START};0,5 h, 10 min\n",
    "wide.csv": f"title\tstart\tend\nDown\t{START}\t{END}\n".encode("utf-16"),
    "dates.csv": f"start,title,stop_date\n{START},Down,{END}\n",
    "on.csv": f"Started on,Resolution time,Title\n{START},{END},Down\n",
    "keys.json": [{"name": "Down", "started_at": START, "ended_at": END}],
    "page.json": {
        "page": {},
        "incidents": [
            {
                "id": "k",
                "name": "Down",
                "impact": "major",
                "created_at": END,
                "started_at": START,
                "resolved_at": END,
            }
        ],
    },
    "log.xlsx": workbook(
        ["Title", "Start", "End"], ["Down", DAY.replace(hour=9), DAY.replace(hour=9, minute=40)]
    ),
    "days.xlsx": workbook(["Title", "Date", "Start", "End"], ["Down", DAY, time(9), time(9, 40)]),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_as_it_comes_gives_the_clean_result(cli, write, name):
    cli("import", write(name, LOGS[name]))
    (event,) = cli("export", format="json").json
    assert (event["title"], event["start"], event["end"], event["labels"]) == (
        "Down",
        START,
        END,
        {},
    )


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", f"Began,From\n{START},{START}\n", "choose with --column start=NAME"),
        ("a.csv", f"Anfang,Ende\n{START},{END}\n", "--column start=NAME"),
        ("a.csv", f"start,duration\n{START},40\n", "needs a unit"),
        ("a.csv", f"start,duration\n{START},2 months\n", "needs a unit"),
        ("a.csv", f"start,duration\n{START},1 30 min\n", "needs a unit"),
        ("a.csv", f'start,Duration (s)\n{START},"3,600"\n', "two ways"),
        ("a.csv", "date,start,end\n2026-03-01,23:00,01:00\n", "next day"),
        ("a.xlsx", "start\n", "not an Excel workbook"),
    ],
)
def test_an_ambiguous_log_is_refused_with_the_cause(cli, write, name, content, words):
    assert words in cli("import", write(name, content), status=2).err


@pytest.mark.parametrize(
    ("column", "length"), [("duration_ms", 2_400_000), ("Total downtime (s)", 2400), ("Mins", 40)]
)
def test_a_chosen_column_of_durations_is_read_in_its_own_unit(cli, write, column, length):
    cli(
        "import", write("a.csv", f"start,{column}\n{START},{length}\n"), column=f"duration={column}"
    )
    assert cli("export", format="json").json[0]["end"] == END


def test_beside_a_plain_start_unclear_columns_stay_labels(cli, write):
    cli("import", write("a.csv", f"date,day,start,problem,issue,fixed\nx,y,{START},a,b,yes\n"))
    assert len(cli("export", format="json").json[0]["labels"]) == 5


def test_a_log_without_times_is_pointed_out(cli, write):
    assert "no times" in cli("import", write("a.csv", "Date,What\n2026-03-01,Down\n")).err
    assert "no times" not in cli("import", write("b.csv", LOGS["days.csv"])).err


def test_a_flag_maps_any_column(cli, write):
    log = write("a.csv", f"Anfang,Ende,Was,start\n{START},{END},Down,cold\n")
    cli("import", log, "--column=start=anfang", "--column=end=Ende", "--column=title=Was")
    (event,) = cli("export", format="json").json
    assert (event["title"], event["end"], event["labels"]) == ("Down", END, {"start": "cold"})


def test_formatted_values_are_read_unless_the_unit_hides_the_scale(cli, write):
    rules, log = write("r.yml", GROUPS), write("i.csv", f"start,end\n{START},{END}\n")
    rows = "sep=,\nTime,nas\n" + "".join(f"2026-03-01 09:0{n}:00,85.5 °C\n" for n in range(9))
    assert cells(
        cli("replay", rules, metrics=write("m.csv", rows), incidents=log, format="json").json[
            "rules"
        ][0]
    ) == (1, 0, 0)
    refused = cli(
        "replay", rules, metrics=write("m.csv", rows.replace(" °C", "%")), incidents=log, status=2
    )
    assert "Formatted data" in refused.err


def test_only_a_close_name_is_suggested():
    assert suggest("name", ["end_assumed", "title"]) == "choose from end_assumed, title"
    assert suggest("status", ["start"]) == "choose from start"
    assert suggest("tilte", ["end_assumed", "title"]) == "did you mean 'title'?"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("groups:\n\t- name: g\n", "not tabs"),
        ("a:\n  name:\u00a0g\n  rules: []\n", "no-break space"),
        ("```yaml\ngroups: []\n```\n", "backticks"),
    ],
)
def test_yaml_that_was_pasted_badly_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_rules(Document("f", text))


def test_unread_files_of_one_name_are_told_apart_by_their_folders(write):
    write("rules/r.yml", GROUPS)
    for folder in "ab":
        write(f"rules/{folder}/mixin.libsonnet", "{ rules: [{ alert: 'A', expr: 'up == 0' }] }")
    names = []
    read_rule_paths([Path("rules")], lambda name, _: names.append(name))
    assert names == ["a/mixin.libsonnet", "b/mixin.libsonnet"]
