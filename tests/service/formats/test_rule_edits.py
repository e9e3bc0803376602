"""Rewriting a rule's numbers in its file."""

import subprocess

import promql_parser as promql
import pytest

from alertscore.core.promql.syntax import constant, find, parse
from alertscore.core.promql.threshold import find_thresholds
from alertscore.core.search.edits import Edit, Limit
from alertscore.service.formats.rules.rule_edits import Rewrite, rewrite
from alertscore.service.formats.rules.rule_files import read_rule_paths, read_rules
from alertscore.service.formats.text import Document
from alertscore.service.tuning.plan import find_target
from tests.support import servers
from tests.support.data import public_data


def test_the_public_rules_can_be_tuned_and_rewritten(write):
    promtool, rewritten, comparing = servers.program("promtool"), [], 0
    for entry in read_rule_paths([public_data("public-rules")]):
        nodes = find(parse(entry.rule.expr), promql.BinaryExpr)
        if any(
            str(n.op)[0] in "<>" and (constant(n.lhs), constant(n.rhs)).count(None) == 1
            for n in nodes
        ):
            comparing += 1
            threshold = find_target([entry.rule], 1, []).threshold
            wanted = Edit((Limit(threshold, 12345.5),), 7 * 60_000, 9 * 60_000).applied_to(
                entry.rule
            )
            text = rewrite(entry.document, [Rewrite(entry, wanted)])
            old, new = entry.document.text.splitlines(), text.splitlines()
            restated = wanted[0].annotations.items() - entry.rule.annotations.items()
            assert len(set(new) - set(old)) == 3 + len(restated) and "12345.5" in text
            rewritten.append(write(f"{comparing}.yml", text))
    assert comparing > 100
    subprocess.run([promtool, "check", "rules", *rewritten], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "- alert: R\r\n  for: '1m' # c\r\n  expr: x > 5\r\n",
            "- alert: R\r\n  for: '5m' # c\r\n  expr: x > 9\r\n",
        ),
        (
            "- alert: R\n  expr: >-\n    x5 * 5 >\n    2 *\n    5\n\n# end",
            "- alert: R\n  expr: >-\n    x5 * 5 >\n    9\n  for: 5m\n\n# end",
        ),
        (
            '[{"alert": "R", "expr": "x{a=\\"5\\"} > 5"}]',
            '[{"alert": "R", "expr": "x{a=\\"5\\"} > 9", "for": "5m"}]',
        ),
        ("- alert: Ü💾\n  expr: 5 < x", "- alert: Ü💾\n  expr: 9 < x\n  for: 5m"),
    ],
)
def test_a_rewrite_changes_only_the_numbers(before, after):
    (entry,) = read_rules(Document("f", before))
    (threshold,) = find_thresholds(entry.rule.expr)
    wanted = Edit((Limit(threshold, 9),), 300_000, 0).applied_to(entry.rule)
    assert rewrite(entry.document, [Rewrite(entry, wanted)]) == after
