import pytest

from alertscore.core.inference.questions import Question, suggest_incidents


@pytest.mark.parametrize(
    ("rules", "clause"),
    [
        ("A", "A fired"),
        ("AB", "A and B fired"),
        ("ABC", "A, B and C fired"),
        ("ABCDEFGH", "A, B, C, D, E, F and 2 more fired"),
    ],
)
def test_the_rules_of_a_suggestion_are_named_in_one_list(rules, clause):
    questions = [Question(rule, rule, {}, 0, 1, "") for rule in rules]
    (suggestion,) = suggest_incidents(questions, frozenset())
    assert suggestion.fired == clause
