"""Asking the history whether a rule can fire at all, and whether it counts down."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache

import promql_parser as promql

from alertscore.core.attribution import expressions
from alertscore.core.promql.selector import Matcher, format_selector, matchers_of
from alertscore.core.promql.syntax import parse
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.record.evidence import RuleEvidence
from alertscore.core.replay.grid import Grid
from alertscore.core.rules.known import KnownRule
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.times import HOUR, WEEK, Millis
from alertscore.core.wording import some
from alertscore.service.history import History
from alertscore.service.history.values import read_values

# A series with such a label comes into being only with the trouble that its value names.
_STATE = re.compile(r"(.*_)?(code|condition|error|level|outcome|phase|reason|result|state|status)")


_ONLY_IN_TROUBLE = ("_reason", "_failed")  # and so does a whole metric with such a name


class Surveyor:
    def __init__(self, history: History, since: Millis, now: Millis) -> None:
        self._history, self._now = history, now
        self._names = cache(lambda label, selector: history.names(label, selector, since))

    def survey(self, known: KnownRule, has_stood: bool) -> RuleEvidence:
        """`has_stood`: it has fired for hours on end, as a reminder would."""
        recordings = by_name(known.recordings, records=True)
        causes = [
            expressions.dead_selectors(r.expr, self._is_empty, recordings) for r in known.current
        ]
        dead = causes[0] if all(causes) else []
        nearest, instead = self._nearest(dead[0]) if dead else ("", "")
        return RuleEvidence(
            self._now,
            tuple(rule.expr for rule in known.current),
            tuple(dead),
            nearest,
            has_stood and not dead and self._counts_down(known.current[0]),
            instead if instead and self._names("__name__", instead) else "",
        )

    def _is_empty(self, selector: str) -> bool:
        if self._names("__name__", selector):
            return False
        name, matchers = _parts(selector)
        if not name or not self._names("__name__", name):
            family = "_".join(name.split("_")[:2]) + "_"
            is_transient = name.endswith(_ONLY_IN_TROUBLE)
            return not (
                is_transient and any(n.startswith(family) for n in self._names("__name__", None))
            )
        labels = self._names(None, name)
        lasting = [m for m in matchers if m.name not in labels or not self._awaits(name, m)]
        return lasting == matchers or not self._names("__name__", format_selector(lasting, name))

    def _awaits(self, metric: str, matcher: Matcher) -> bool:
        """Whether it waits for a state that has not come yet, as opposed to misspelling one."""
        if not _STATE.fullmatch(matcher.name):
            return False
        values = [value.lower() for value in self._names(matcher.name, metric)]
        return not get_close_matches(matcher.value.lower(), values, 1, 0.9)

    def _nearest(self, selector: str) -> tuple[str, str]:
        """What exists instead, in words and as a selector."""
        name, matchers = _parts(selector)

        def mended(old: Matcher | None, new: Matcher | None, metric: str = name) -> str:
            own = [new if new and each is old else each for each in matchers]
            return format_selector(own, metric).removesuffix("{}") if new or metric != name else ""

        if name and not self._names("__name__", name):
            for near in get_close_matches(name, self._names("__name__", None), 1, 0.8):
                return f"There is no such metric; did you mean `{near}`?", mended(None, None, near)
            return "", ""
        for matcher in matchers if name else ():
            if self._names("__name__", format_selector([matcher], name)):
                continue
            labels = [label for label in self._names(None, name) if label != "__name__"]
            if matcher.name not in labels:
                absent = f"That metric has no label `{matcher.name}`"
                for label in labels[:30] if matcher.value else ():
                    for value in self._names(label, name):
                        if re.match(rf"{re.escape(matcher.value)}\b", value):
                            text = f'{absent}; did you mean `{label}="{value}"`?'
                            return text, mended(matcher, Matcher(label, value))
                text, found = _choice(matcher.name, labels)
                return f"{absent}; {text}", mended(
                    matcher, replace(matcher, name=found) if found else None
                )
            text, found = _choice(matcher.value, self._names(matcher.name, name))
            new = (
                Matcher(matcher.name, found)
                if found and not (matcher.regex or matcher.negated)
                else None
            )
            return f"No series has that `{matcher.name}`; {text}", mended(matcher, new)
        return "Each of its matchers finds series, but never the same ones; drop one.", ""

    def _counts_down(self, rule: Rule) -> bool:
        threshold = main_threshold(rule.expr)
        if threshold is None or threshold.rises or not threshold.is_inequality:
            return False
        grid = Grid.within(self._now - WEEK, self._now, HOUR)
        found = read_values(self._history, threshold.operand, grid)
        return bool(found) and all(expressions.counts_down(values, HOUR) for _, values in found)


def _parts(selector: str) -> tuple[str, list[Matcher]]:
    node = parse(selector)
    assert isinstance(node, promql.VectorSelector)
    return node.name or "", list(matchers_of(node))


def _choice(word: str, known: Sequence[str]) -> tuple[str, str | None]:
    words = set(re.split(r"[\W_]+", word))
    lowered = {each.lower(): each for each in known}
    near = [lowered[each] for each in get_close_matches(word.lower(), lowered, 1, 0.7)]
    near += [each for each in known if each in words]
    return (f"did you mean `{near[0]}`?", near[0]) if near else (f"it has {some(known)}.", None)
