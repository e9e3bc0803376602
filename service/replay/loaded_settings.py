"""The settings of loaded rules that a server's API does not show."""

from collections.abc import Sequence

from msgspec.structs import replace

from alertscore.core.rules.rule import Rule, Ruler
from alertscore.core.times import Millis
from alertscore.core.wording import some
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.replay.run import Run


def rules_with_offsets(server: PrometheusHistory, since: Millis, run: Run) -> list[Rule]:
    """The rules that a server has loaded, with the query offsets that alerts show since a time."""
    from alertscore.service.history.alerts import latest_offsets

    try:
        offsets = latest_offsets(server, since, run.scorer.at) if since < run.scorer.at else {}
    except UnreachableError:
        raise
    except SourceError as error:
        run.scorer.warn(f"the groups' query offsets are not known, since {error}")
        offsets = {}
    return server.rules(offsets)


def with_unknown_offset(rule: Rule) -> Rule:
    return replace(rule, query_offset=0, inherits=frozenset({"query_offset"}))


def comparable(
    loaded: Sequence[Rule], written: Sequence[Rule], max_delay: Millis, run: Run
) -> tuple[list[Rule], list[Rule]]:
    """The loaded and the written rules, with the settings that either leaves open filled in.

    A query offset that is unknown is taken to be as in the file, if that is too short to matter.
    """
    source = run.history or run.snapshots
    ruler = source.ruler() if source else Ruler()
    if isinstance(source, PrometheusHistory) and not ruler.is_vmalert:
        loaded = _without_outdated_offsets(loaded, source, max_delay, run)
    old, unknown = [], set()
    for rule in loaded:
        own = _counterpart(rule, written) if rule.inherits else None
        if own and own.query_offset > max_delay:
            unknown.add(rule.name)
        elif own and "query_offset" not in own.inherits:
            rule = replace(rule, query_offset=own.query_offset, inherits=frozenset())
        old.append(ruler.running(rule))
    if unknown:
        run.scorer.warn(
            f"no alert shows which query_offset the server now has for {some(sorted(unknown))}, "
            "so the one in your file counts as a change; if it is none, pass --baseline FILE"
        )
    return old, [ruler.running(rule) if ruler.is_known else rule for rule in written]


def _counterpart(loaded: Rule, written: Sequence[Rule]) -> Rule | None:
    """The written rule that is like a loaded one, or else the first of its name."""
    namesakes = [rule for rule in written if rule.name == loaded.name]
    return next(filter(loaded.is_like, namesakes), namesakes[0]) if namesakes else None


def _without_outdated_offsets(
    loaded: Sequence[Rule], server: PrometheusHistory, max_delay: Millis, run: Run
) -> Sequence[Rule]:
    """The rules, less each long query offset that no alert has shown since they were loaded."""

    def is_late(rule: Rule) -> bool:
        return rule.query_offset > max_delay and not rule.grafana

    if not any(map(is_late, loaded)):
        return loaded
    current = rules_with_offsets(server, server.last_reload() or run.scorer.at, run)
    shown = {(rule.name, rule.query_offset) for rule in current}
    return [
        with_unknown_offset(r) if is_late(r) and (r.name, r.query_offset) not in shown else r
        for r in loaded
    ]
