import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from alertscore.core.record.snapshots import Snapshot
from alertscore.core.rules.routing import Paging
from alertscore.core.times import MINUTE
from alertscore.service.formats.events.state_reports import RuleReport
from alertscore.service.formats.samples.sample_blocks import Unpacked
from alertscore.service.formats.samples.snapshot_folder import SnapshotFolder
from alertscore.service.store import schema
from alertscore.service.store.database import Database
from alertscore.service.store.mirror import Mirror
from tests.support import servers
from tests.support.data import ROOT, T0, alert, at, by_rule, cells

FIXTURES = ROOT / "tests/fixtures"


def by_meaning(export):
    """An export with its rules and snapshots as values, since releases write those differently."""

    def meaning(item):
        if item["type"] == "snapshot":
            return msgspec.json.decode(item["value"], type=Snapshot)
        if item["type"] == "checkpoint":
            return item["name"], json.loads(item["value"])
        if "of_paging" in item:
            return msgspec.json.decode(item["of_paging"], type=Paging)
        return RuleReport.model_validate(item).known() if item["type"] == "rule" else item

    return list(map(meaning, export))


def stored_rules():
    with Database.open("alertscore.db") as db:
        return Mirror(db).sync().rules


def test_the_migrations_build_the_schema_that_the_code_expects(app):
    with app.db.read() as connection:
        context = MigrationContext.configure(connection)
        assert (context.get_current_revision(), compare_metadata(context, schema.metadata)) == (
            schema.HEAD,
            [],
        )


def test_a_newer_database_is_refused_untouched(cli, write):
    cli("import", write("e.json", [alert(1)]))
    with closing(sqlite3.connect("alertscore.db", isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode = DELETE; UPDATE alembic_version SET version_num = '9999'"
        )
    before = Path("alertscore.db").read_bytes()
    assert "newer alertscore" in cli("import", "e.json", status=2).err
    assert Path("alertscore.db").read_bytes() == before


@pytest.mark.parametrize(
    "fixture",
    sorted(FIXTURES.glob("*.sqlite")),
    ids=lambda path: path.stem,
)
def test_every_released_format_opens_whole(cli, fixture):
    shutil.copy(fixture, "alertscore.db")
    expected = json.loads(fixture.with_suffix(".json").read_text())
    kinds = {item["type"] for item in expected["export"]}  # later releases export more
    exported = [item for item in cli("export", format="json").json if item["type"] in kinds]
    assert by_meaning(exported) == by_meaning(expected["export"])
    found = by_rule(cli("report", at=expected["at"], no_infer=True, format="json").json)
    assert {name: list(cells(entry)) for name, entry in found.items()} == expected["counts"]


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("# In a group with interval 15s, limit 3\n- alert: Disk\n  expr: x\n", [(15_000, 3)]),
        ("- alert: Disk\n  expr: x\n  for: 5m\n", [(60_000, 0)]),
        ("whatever an import said", []),
    ],
)
def test_a_group_is_recovered_from_the_comment_of_format_0001(cli, definition, expected):
    shutil.copy(FIXTURES / "format-0001.sqlite", "alertscore.db")
    known = {"loaded": True, "versions": [{"at": at(0), "definition": definition}]}
    with closing(sqlite3.connect("alertscore.db", isolation_level=None)) as old:
        old.execute("UPDATE rules SET known = ? WHERE name = 'Disk'", [json.dumps(known)])
    (version,) = stored_rules()["Disk"].versions
    assert [(rule.interval, rule.limit) for rule in version.rules] == expected
    assert version.text == ("" if expected else definition)


def test_a_released_snapshot_still_replays(cli):
    servers.program("prometheus")
    shutil.copy(FIXTURES / "format-0002.sqlite", "alertscore.db")
    (entry,) = cli("replay", format="json").json["rules"]
    assert [(case["outcome"], case["first_alert"]) for case in entry["incidents"]] == [
        ("caught", at(100))
    ]


@pytest.mark.parametrize("form", ["jsonl", "yaml", "csv"])
def test_a_released_export_imports_whole(cli, form):
    cli("import", FIXTURES / f"export-0002/events.{form}")
    lines = (FIXTURES / "export-0002/events.jsonl").read_text().splitlines()
    assert by_meaning(cli("export", format="json").json) == by_meaning(map(json.loads, lines))
    report = by_rule(cli("report", at=at(1440), no_infer=True, format="json").json)
    assert {name: cells(entry) for name, entry in report.items()} == {
        "Cpu": (1, 2, 1),
        "Disk": (1, 0, 0),
        "Hot": (1, 0, 1),
        "Scorching": (0, 0, 0),
    }


def test_the_rules_of_a_released_export_survive_being_written_as_rule_files(cli):
    cli("import", FIXTURES / "export-0002/events.jsonl", db="first.db")
    exported = cli("export", db="first.db").out
    entries = [json.loads(line) for line in exported.splitlines()]
    versions = [version for entry in entries for version in entry.get("versions", ())]
    assert len(versions) == 5
    assert all("rule_file" in version and "definition" not in version for version in versions)

    Path("again.jsonl").write_text(exported)
    cli("import", "again.jsonl")
    rules = stored_rules()
    (hot,) = rules["Hot"].current  # its group's settings stood in a comment
    assert (hot.expr, hot.hold, hot.interval, hot.limit) == ("temp > 80", 5 * MINUTE, 15_000, 3)
    assert [version.rules[0].expr for version in rules["Disk"].versions] == ["x > 1", "x > 2"]
    assert [rule.expr for rule in rules["Scorching"].recordings] == ["temp * 2"]
    assert rules["Odd"].versions[0].text == "whatever an import said"


def test_a_version_without_its_rules_is_refused(cli, write):
    file = write("e.json", [{"type": "rule", "rule": "Disk", "versions": [{"at": at(0)}]}])
    assert "versions.0: needs a rule_file" in cli("import", file, status=2).err


def test_a_released_snapshot_folder_opens_whole():
    folder = SnapshotFolder(FIXTURES / "snapshots-1")
    index = folder.index
    titles = [case.incident.title for case in index.cases]
    assert titles == ["Generated outage", "Generated fire", "blog is down"]
    assert [rule.name for rule in index.loaded] == ["Hot", "Scorching", "temp:doubled"]
    assert (len(index.maintenance), list(index.answers)) == (2, ["Cpu"])

    samples = {}
    for snapshot in folder.snapshots:
        for block in folder.blocks(snapshot.id):
            unpacked = Unpacked(folder.data(snapshot.id, block.digest), block.digest)
            for number, labels in enumerate(unpacked.labels):
                series = unpacked.samples(number)
                by_minute = samples.setdefault((labels["__name__"], labels["instance"]), {})
                by_minute |= zip((series.times - T0) // MINUTE, series.values, strict=True)
    assert samples.keys() == {
        ("temp", "nas:9100"),
        ("temp", "pi:9100"),
        ("up", "nas:9100"),
        ("x", "nas:9100"),
    }
    assert samples["temp", "nas:9100"] == {n: 90 if 1000 <= n < 1040 else 40 for n in range(1200)}


def test_a_released_snapshot_folder_still_replays(cli):
    servers.program("prometheus")
    result = by_rule(cli("replay", snapshots=FIXTURES / "snapshots-1", format="json").json)
    caught = [
        (name, case["id"], case["first_alert"])
        for name, entry in result.items()
        for case in entry["incidents"]
        if case["outcome"] != "not_responsible"
    ]
    assert caught == [("Hot", "fire", at(1005))]


def test_a_snapshot_folder_of_format_2_still_replays(cli):
    servers.program("prometheus")
    result = cli("replay", snapshots=FIXTURES / "snapshots-2", format="json").json
    (case,) = by_rule(result)["Hot"]["incidents"]
    assert (case["id"], case["first_alert"]) == ("fire", at(305))


def test_what_release_0_2_0_stored_imports_whole(cli):
    file = FIXTURES / "release-0.2.0/events.jsonl"
    cli("import", file)
    written = map(json.loads, file.read_text().splitlines())
    assert by_meaning(cli("export", format="json").json) == by_meaning(written)
    report = cli("report", at=at(479), format="json").json
    assert cells(by_rule(report)["Hot"]) == (1, 0, 0)
    assert stored_rules()["Hot"].current[0].query_offset == 2 * MINUTE


def test_a_snapshot_folder_of_release_0_2_0_replays_with_its_relabeling(cli, write):
    servers.program("prometheus")
    routes = {
        "route": {"receiver": "mail", "routes": [{"receiver": "nas", "matchers": ["host=nas"]}]},
        "receivers": [{"name": name, "email_configs": [{}]} for name in ("mail", "nas")],
    }
    folder = FIXTURES / "release-0.2.0/snapshots"
    result = cli(
        "replay", snapshots=folder, alertmanager=write("am.yml", routes), format="json"
    ).json
    (case,) = by_rule(result)["Hot"]["incidents"]
    assert case["first_alert"] == at(307)
    assert [told["receiver"] for told in result["notifications"]["incidents"]] == ["nas"]
