"""Asking the history whether a rule can fire at all, and whether it counts down."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache

from msgspec.structs import replace

from alertscore.core.firing.grid import Grid
from alertscore.core.inference import countdowns
from alertscore.core.promql.selector import Matcher, format_selector, selector_parts
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.record.evidence import RuleEvidence
from alertscore.core.rules.dead_selectors import dead_selectors_of_all
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.rules.versions import KnownRule
from alertscore.core.times import HOUR, WEEK, Millis
from alertscore.core.wording import some
from alertscore.service.history import History
from alertscore.service.history.values import read_values

# A series with such a label may exist only once the failure that its value names has happened.
_STATE = re.compile(r"(.*_)?(code|condition|error|level|outcome|phase|reason|result|state|status)")


_ONLY_IN_TROUBLE = ("_reason", "_failed")  # and so does a whole metric with such a name

# How alike two names must be for one to be a misspelling of the other. The bar is highest for a
# state, since that makes its rule dead, and high for metrics, many of which have similar names.
_SIMILAR_STATE = 0.9
_SIMILAR_METRIC = 0.8
_SIMILAR_LABEL = 0.7
_MOST_LABELS_SEARCHED = 30  # each takes a query


class RuleSurvey:
    """Finds dead rules and countdowns, with the answers of the server cached between rules."""

    def __init__(self, history: History, since: Millis, now: Millis) -> None:
        self._history = history
        self._now = now
        self._names = cache(lambda label, selector: history.names(label, selector, since))

    def survey(self, known: KnownRule, has_stood: bool) -> RuleEvidence:
        """Find out whether a rule is dead, and what it may have meant, or if it counts down.

        `has_stood` says that it has fired for hours on end, as a reminder would.
        """
        recordings = by_name(known.recordings, records=True)
        dead = dead_selectors_of_all(known.current, self._is_empty, recordings)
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
        """Whether a selector finds nothing, for another reason than that all is well."""
        if self._names("__name__", selector):
            return False
        name, matchers = selector_parts(selector)
        if not name or not self._names("__name__", format_selector([], name)):
            if not name.endswith(_ONLY_IN_TROUBLE):
                return True
            # Others of its family show that the exporter is there.
            family = "_".join(name.split("_")[:2]) + "_"
            return not any(metric.startswith(family) for metric in self._names("__name__", None))
        labels = self._names(None, format_selector([], name))
        lasting = [m for m in matchers if m.name not in labels or not self._awaits(name, m)]
        return lasting == matchers or not self._names("__name__", format_selector(lasting, name))

    def _awaits(self, metric: str, matcher: Matcher) -> bool:
        """Whether it waits for a state that has not come yet, as opposed to misspelling one."""
        if not _STATE.fullmatch(matcher.name):
            return False
        values = [value.lower() for value in self._names(matcher.name, format_selector([], metric))]
        return not get_close_matches(matcher.value.lower(), values, n=1, cutoff=_SIMILAR_STATE)

    def _nearest(self, selector: str) -> tuple[str, str]:
        """What exists in place of an empty selector: in words, and perhaps as a selector."""
        name, matchers = selector_parts(selector)
        if name and not self._names("__name__", format_selector([], name)):
            metrics = self._names("__name__", None)
            similar = get_close_matches(name, metrics, n=1, cutoff=_SIMILAR_METRIC)
            if not similar:
                return "", ""
            text = f"There is no such metric; did you mean `{similar[0]}`?"
            return text, format_selector(matchers, similar[0])
        for matcher in matchers:
            if name and not self._names("__name__", format_selector([matcher], name)):
                text, repaired = self._nearest_matcher(name, matcher)
                if repaired is None:
                    return text, ""
                return text, format_selector(
                    [repaired if old is matcher else old for old in matchers], name
                )
        return "Each of its matchers finds series, but never the same ones; drop one.", ""

    def _nearest_matcher(self, metric: str, matcher: Matcher) -> tuple[str, Matcher | None]:
        """Why a matcher finds none of a metric's series, and the matcher that may be meant."""
        selector = format_selector([], metric)
        labels = [label for label in self._names(None, selector) if label != "__name__"]
        if matcher.name in labels:
            text, nearest = _choice(matcher.value, self._names(matcher.name, selector))
            is_exact = not (matcher.regex or matcher.negated)
            repaired = Matcher(matcher.name, nearest) if nearest and is_exact else None
            return f"No series has that `{matcher.name}`; {text}", repaired

        absent = f"That metric has no label `{matcher.name}`"
        if matcher.value:  # another label may have that value
            for label in labels[:_MOST_LABELS_SEARCHED]:
                for value in self._names(label, selector):
                    if re.match(rf"{re.escape(matcher.value)}\b", value):
                        return f'{absent}; did you mean `{label}="{value}"`?', Matcher(label, value)
        text, nearest = _choice(matcher.name, labels)
        return f"{absent}; {text}", replace(matcher, name=nearest) if nearest else None

    def _counts_down(self, rule: Rule) -> bool:
        threshold = main_threshold(rule.expr)
        if threshold is None or threshold.rises or not threshold.is_inequality:
            return False
        grid = Grid.within(self._now - WEEK, self._now, HOUR)
        rows = read_values(self._history, threshold.operand, grid)
        return bool(rows) and all(countdowns.counts_down(values, HOUR) for _, values in rows)


def comes_with_trouble(selector: str) -> bool:
    """Whether a selector's series may exist only while something is wrong."""
    metric, matchers = selector_parts(selector)
    names_a_state = any(_STATE.fullmatch(matcher.name) for matcher in matchers)
    return names_a_state or metric.startswith("ALERTS") or metric.endswith(_ONLY_IN_TROUBLE)


def same_number(one: str, other: str) -> bool:
    """Whether two label values spell one number, as 1 and 1.0 do."""
    try:
        return float(one) == float(other)
    except ValueError:
        return False


def _choice(word: str, options: Sequence[str]) -> tuple[str, str | None]:
    """Advice on a word that is not among the options, and the option that may be meant."""
    words = set(re.split(r"[\W_]+", word))
    by_lower_case = {option.lower(): option for option in options}
    similar = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=_SIMILAR_LABEL)
    near = [option for option in options if same_number(option, word)]
    near += [by_lower_case[option] for option in similar]
    near += [option for option in options if option in words]
    if near:
        return f"did you mean `{near[0]}`?", near[0]
    return f"it has {some(options)}.", None
