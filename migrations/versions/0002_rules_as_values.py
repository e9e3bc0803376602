"""Rule versions become values instead of YAML text; answers, evidence, snapshots and more."""

import json
import re
from datetime import datetime
from itertools import cycle
from typing import Any

import sqlalchemy as sa
import yaml
from alembic import op

from alertscore.core.times import MINUTE, from_datetime, parse_duration

revision = "0002"
down_revision = "0001"

_REMARK = re.compile(r"^# In a group with interval (\w+)(?:, limit (\d+))?$", re.MULTILINE)


def upgrade() -> None:
    connection = op.get_bind()
    op.rename_table("notes", "checkpoints")
    op.add_column("events", sa.Column("notes", sa.Text, nullable=False, server_default=""))
    op.add_column("events", sa.Column("every", sa.BigInteger))
    op.add_column("events", sa.Column("timezone", sa.Text))
    op.add_column("runs", sa.Column("summary", sa.Text))
    op.create_table(
        "answers",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("rule", "about")),
        sa.Column("yes", sa.Boolean),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("at", "revision")),
    )
    op.create_table(
        "evidence",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("kind", "name")),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "snapshots",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "blocks",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("snapshot", "digest")),
        sa.Column("written", sa.BigInteger, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    # The shadow rules' latest counts, in another form now. They are made again at start-up.
    op.execute("DELETE FROM checkpoints WHERE name = 'shadow'")
    stored = connection.execute(sa.text("SELECT name, known FROM rules WHERE known IS NOT NULL"))
    for name, text in stored.all():
        connection.execute(
            sa.text("UPDATE rules SET known = :known WHERE name = :name"),
            {"name": name, "known": json.dumps(_known(json.loads(text)))},
        )


def _known(old: dict[str, Any]) -> dict[str, Any]:
    return {
        "loaded": old["loaded"],
        "since": _time(old["since"]) if "since" in old else None,
        "covers": old.get("covers"),
        **{name: parse_duration(old[name]) for name in ("lead", "interval") if name in old},
        "versions": [_version(_time(v["at"]), v["definition"]) for v in old["versions"]],
    }


def _version(at: int, text: str) -> dict[str, Any]:
    """A group's interval and limit stood in a comment, unless they were 1m and none."""
    try:
        groups = [(parse_duration(every), int(most or 0)) for every, most in _REMARK.findall(text)]
        items = yaml.load(text, yaml.BaseLoader)
        rules = [_rule(item, *group) for item, group in zip(items, cycle(groups or [(MINUTE, 0)]))]
    except Exception:  # `import` took any text, and whatever it was must be kept
        rules = []
    return {"at": at, "rules": rules, "text": "" if rules else text}


def _rule(item: dict[str, Any], interval: int, limit: int) -> dict[str, Any]:
    return {
        "name": str(item["alert"]),
        "expr": str(item["expr"]),
        "hold": parse_duration(item.get("for", "0")),
        "keep_firing_for": parse_duration(item.get("keep_firing_for", "0")),
        "labels": {name: str(value) for name, value in item.get("labels", {}).items()},
        "interval": interval or MINUTE,
        "limit": limit,
    }


def _time(text: str) -> int:
    return from_datetime(datetime.fromisoformat(text))
