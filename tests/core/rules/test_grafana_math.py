import pytest

from alertscore.core.errors import InputError
from alertscore.core.rules.grafana import GrafanaNode, Translation


@pytest.mark.parametrize("math", ["$A[5m] > 1", "$A[5m:]", "$A > abs", '"1"', "$A > '5'"])
def test_math_that_only_promql_can_read_is_refused(math):
    nodes = {"A": GrafanaNode(kind="query", text="up"), "B": GrafanaNode(kind="math", text=math)}
    with pytest.raises(InputError, match="cannot be replayed"):
        Translation(nodes).condition("B")
