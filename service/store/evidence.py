"""What the metrics showed about rules and incidents, and what Alertmanager does with alerts."""

from typing import TypeVar

import msgspec
import sqlalchemy as sa

from alertscore.core.record.evidence import IncidentEvidence, RuleEvidence
from alertscore.core.rules.routing import Paging
from alertscore.service.store.database import Transaction, to_json
from alertscore.service.store.schema import evidence

Evidence = TypeVar("Evidence", RuleEvidence, IncidentEvidence, Paging)
KINDS = {RuleEvidence: "rule", IncidentEvidence: "incident", Paging: "paging"}


def save(tx: Transaction, name: str, value: RuleEvidence | IncidentEvidence | Paging) -> None:
    """Store evidence under a rule's name or an incident's id; paging goes under ""."""
    row = {"kind": KINDS[type(value)], "name": name, "value": to_json(value)}
    tx.upsert(evidence, [row | {"revision": tx.revision}])


def changed(
    connection: sa.Connection, kind: type[Evidence], after_revision: int = -1
) -> dict[str, Evidence]:
    """The evidence of one kind that was stored after a revision, by name."""
    query = sa.select(evidence.c.name, evidence.c.value).where(
        evidence.c.kind == KINDS[kind], evidence.c.revision > after_revision
    )
    return {name: msgspec.json.decode(text, type=kind) for name, text in connection.execute(query)}


def paging(connection: sa.Connection, after_revision: int = -1) -> Paging | None:
    """What is known of Alertmanager, if that was stored after a revision."""
    return changed(connection, Paging, after_revision).get("")
