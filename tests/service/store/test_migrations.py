import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from alertscore.service.store import schema
from alertscore.service.store.database import Database
from alertscore.service.store.mirror import Mirror
from tests.support import servers
from tests.support.data import ROOT, alert, at, by_rule, cells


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
    sorted((ROOT / "tests/fixtures").glob("*.sqlite")),
    ids=lambda path: path.stem,
)
def test_every_released_format_opens_whole(cli, fixture):
    shutil.copy(fixture, "alertscore.db")
    expected = json.loads(fixture.with_suffix(".json").read_text())
    kinds = {item["type"] for item in expected["export"]}  # later releases export more
    exported = cli("export", format="json").json
    assert [item for item in exported if item["type"] in kinds] == expected["export"]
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
    shutil.copy(ROOT / "tests/fixtures/format-0001.sqlite", "alertscore.db")
    known = {"loaded": True, "versions": [{"at": at(0), "definition": definition}]}
    with closing(sqlite3.connect("alertscore.db", isolation_level=None)) as old:
        old.execute("UPDATE rules SET known = ? WHERE name = 'Disk'", [json.dumps(known)])
    assert cli("export", format="json").json[0]["versions"] == known["versions"]
    with Database.open("alertscore.db") as db:
        current = Mirror(db).sync().rules["Disk"].current
    assert [(rule.interval, rule.limit) for rule in current] == expected


def test_a_released_snapshot_still_replays(cli):
    servers.program("prometheus")
    shutil.copy(ROOT / "tests/fixtures/format-0002.sqlite", "alertscore.db")
    (entry,) = cli("replay", format="json").json["rules"]
    assert [(case["outcome"], case["first_alert"]) for case in entry["incidents"]] == [
        ("caught", at(100))
    ]
