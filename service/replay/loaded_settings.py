"""The settings of loaded rules that a server's API does not show."""

from collections.abc import Sequence
from itertools import starmap

from msgspec.structs import replace

from alertscore.core.rules.rule import Rule, Ruler, by_name
from alertscore.core.times import Millis
from alertscore.core.wording import some
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.replay.run import Run

_Pair = tuple[Rule, Rule | None]  # a loaded rule, and the written one that takes its place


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
    new = [ruler.running(rule) if ruler.is_known else rule for rule in written]
    alerting, recording = by_name(written), by_name(written, records=True)
    pairs = [
        (rule, _counterpart(rule, (recording if rule.records else alerting).get(rule.name, ())))
        for rule in loaded
    ]
    if isinstance(source, PrometheusHistory) and not ruler.is_vmalert:
        pairs = _without_outdated_offsets(pairs, source, max_delay, run)
    old, unknown_offsets, assumed_intervals = [], set(), set()
    for rule, own in pairs:
        if own and rule.inherits and own.query_offset > max_delay:
            unknown_offsets.add(rule.name)
        elif own and rule.inherits and "query_offset" not in own.inherits:
            rule = replace(rule, query_offset=own.query_offset, inherits=frozenset())
        if (
            own
            and "interval" in own.inherits
            and not ruler.is_known
            and rule.interval != ruler.interval
        ):
            assumed_intervals.add(rule.name)
        old.append(ruler.running(rule))
    if unknown_offsets:
        run.scorer.warn(
            "no alert shows which query_offset the server now has for "
            f"{some(sorted(unknown_offsets))}, so the one in your file counts as a change; "
            "if it is none, pass --baseline FILE"
        )
    if assumed_intervals:
        run.scorer.warn(
            f"your file sets no interval for {some(sorted(assumed_intervals))}, and the server "
            "does not show its default, so a change of interval is unchecked; pass --baseline FILE"
        )
    return old, new


def _counterpart(loaded: Rule, namesakes: Sequence[Rule]) -> Rule | None:
    """The written rule that is like a loaded one, or else the first of its name."""
    return next(filter(loaded.is_like, namesakes), namesakes[0]) if namesakes else None


def _without_outdated_offsets(
    pairs: list[_Pair], server: PrometheusHistory, max_delay: Millis, run: Run
) -> list[_Pair]:
    """Make each query offset unknown that matters, and was last shown before a reload."""

    def matters(loaded: Rule, own: Rule | None) -> bool:
        if loaded.inherits or loaded.grafana or own is None:
            return False
        differs = loaded.query_offset != server.ruler().running(own).query_offset
        return differs or loaded.query_offset > max_delay

    if not any(starmap(matters, pairs)):
        return pairs
    current = rules_with_offsets(server, server.last_reload() or run.scorer.at, run)
    shown = {(rule.name, rule.query_offset) for rule in current if not rule.inherits}
    return [
        (with_unknown_offset(loaded), own)
        if matters(loaded, own) and (loaded.name, loaded.query_offset) not in shown
        else (loaded, own)
        for loaded, own in pairs
    ]
