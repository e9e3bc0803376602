"""Grafana-managed rules, as its export route gives them."""


def query(expr, name="A", minutes=0, **more):
    model = {"expr": expr, "instant": not minutes, "intervalMs": 60_000, **more}
    return {
        "refId": name,
        "datasourceUid": "p",
        "relativeTimeRange": {"from": 60 * minutes or 600, "to": 0},
        "model": model,
    }


def node(name, kind, expression=None, **model):
    return {
        "refId": name,
        "datasourceUid": "__expr__",
        "model": {"type": kind, "expression": expression, **model},
    }


def above(of, number, kind="gt", **more):
    numbers = number if isinstance(number, list) else [number]
    return node(
        "C", "threshold", of, conditions=[{"evaluator": {"type": kind, "params": numbers}, **more}]
    )


def classic(*parts):
    conditions = [
        {
            "query": {"params": [q]},
            "reducer": {"type": r},
            "evaluator": {"type": "gt", "params": [n]},
            "operator": {"type": o},
        }
        for o, r, q, n in parts
    ]
    return node("C", "classic_conditions", conditions=conditions)


def export(*data, **rule):
    rules = [{"title": "Hot", "condition": "C", "data": list(data), **rule}]
    return {
        "apiVersion": 1,
        "groups": [{"name": "g", "folder": "Home", "interval": "1m", "rules": rules}],
    }
