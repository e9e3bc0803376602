"""Finds the series that behaved unusually during an incident."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags, Floats, ints
from alertscore.core.errors import InputError, quoted
from alertscore.core.firing.grid import Grid
from alertscore.core.labels import LabelKey, label_key
from alertscore.core.promql.selector import Matcher, any_of, format_selector
from alertscore.core.record.answers import SUGGESTED
from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import LONGEST, RUN_UP
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.subjects import OTHER, Subjects, learn_label_map
from alertscore.core.scoring.tables import Record
from alertscore.core.search.anomalies import MIN_CALM, Anomaly, departure, is_counter
from alertscore.core.times import DAY, MINUTE, SECOND, WEEK, Millis, ceil_div, format_time
from alertscore.core.wording import some
from alertscore.service.advice.drafts import Draft, draft_rules
from alertscore.service.errors import NotFoundError
from alertscore.service.history import History
from alertscore.service.history.values import read_values
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.run import Run
from alertscore.service.scores.questions import open_questions
from alertscore.service.scores.scorer import Scorer
from alertscore.service.snapshots.contents import batches_of, choose_contents

MOST_SERIES = 10_000
RATE = 5 * MINUTE
_CALM, _CALM_POINTS, _CHART_POINTS = WEEK, 500, 150
_FEW_INCIDENTS = 15
_ROWS, _UNUSUAL_ROWS = 10, 3
_BATCH = 1000  # series in one query
_SKIPPED_SUFFIXES = ("_bucket", "_created", "_info")


class Explanation(Struct, frozen=True):
    incident: Incident
    source: str
    chart: Grid
    anomalies: list[Anomaly]
    searched: int  # series
    left_out: list[str]  # metrics, in whole or in part
    calm: Millis
    draft: Draft | None = None


def run_explanation(named: str | None, run: Run, progress: Progress) -> Explanation:
    """Explain the incident that these words name or, with none, the run's range."""
    if named:
        return explain(_find_incident(run.scorer, named), run, progress)
    incident = Incident(title="The range", start=run.range.start or 0, end=run.range.end)
    return explain(incident, run, progress)


def _find_incident(scorer: Scorer, text: str) -> Incident:
    """Find one incident by its id, or by words of its title."""
    recorded = scorer.inputs.record.incidents.events
    matching = [i for i in recorded if i.id == text] or [
        i for i in recorded if text.lower() in i.title.lower()
    ]
    if not matching and text.startswith(SUGGESTED):
        for each in (s for s in open_questions(scorer).suggestions if s.id == text):
            return Incident(
                id=text, title=each.fired, start=each.start, end=each.end, labels=each.labels
            )
    if not matching:
        raise NotFoundError(
            f"no incident matches {quoted(text)}; give an id from `alertscore incident list`"
        )
    if len(matching) > 1:
        listed = some([f"{each.id} ({quoted(each.name)})" for each in reversed(matching)], 5)
        raise NotFoundError(f"{len(matching)} incidents match {quoted(text)}; give an id: {listed}")
    return matching[0]


def explain(incident: Incident, run: Run, progress: Progress = lambda _: None) -> Explanation:
    """Rank the series that left their normal range in an incident, and draft a rule on one."""
    scorer = run.scorer
    end = min(incident.end or scorer.at, incident.start + LONGEST, scorer.at)
    if end < incident.start:
        raise InputError("the incident must begin before it ends, and in the past")
    incident = replace(incident, end=end)
    history, windows = _source(incident, run)
    search = _SeriesSearch(incident, history, windows, scorer)
    ranked = sorted(search.run(share_of(progress, 0, 1, 0.9)), key=lambda each: each.rank)
    if search.searched and search.calm_points < MIN_CALM:
        raise InputError(
            "there is too little time outside incidents to compare with; wait for more history"
        )
    rows: dict[str, Anomaly] = {}
    for each in _anomalies_to_show(ranked):
        best = rows.setdefault(each.metric, each)
        rows[each.metric] = replace(best, others=best.others + (best is not each))
    anomalies = list(rows.values())[:_ROWS]
    on_subject = [each for each in anomalies if each.departure.share and not each.is_elsewhere]
    drafts = draft_rules(incident, on_subject[:3], history, windows, search.held_out, scorer)
    return Explanation(
        incident,
        "the server" if history is run.history else "snapshots",
        search.chart,
        anomalies,
        search.searched,
        search.left_out,
        search.calm_points * search.calm_step,
        min(
            drafts,
            key=lambda draft: (not draft.fits, draft.fitted_false_alarms > 0),
            default=None,
        ),
    )


def _anomalies_to_show(ranked: list[Anomaly]) -> list[Anomaly]:
    """Select the anomalies to show: those that left their normal range.

    If no series of the incident's subject did, its most unusual ones are put first.
    """
    departed = [anomaly for anomaly in ranked if anomaly.departure.share]
    if any(not anomaly.is_elsewhere for anomaly in departed):
        return departed
    return [anomaly for anomaly in ranked if not anomaly.is_elsewhere][:_UNUSUAL_ROWS] + departed


def _source(incident: Incident, run: Run) -> tuple[History, list[Window]]:
    """Return the server or snapshots that hold the incident, and the windows that they cover."""
    if run.history:
        first, last = run.history.bounds() or (max(0, incident.start - 30 * DAY), run.scorer.at)
        grid = Grid.within(first, min(last, incident.start + 30 * DAY), MINUTE)
        extent = run.history.extent(None, grid)
        if extent and extent.time(extent.first) <= incident.start <= extent.time(extent.last):
            return run.history, [Window(extent.time(extent.first), extent.time(extent.last), True)]
    if run.snapshots and any(snapshot.holds(incident) for snapshot in run.snapshots.snapshots):
        covered = [
            (max(s.start - RUN_UP + RATE, s.first_sample), s.end) for s in run.snapshots.snapshots
        ]
        spans = Spans.union(*ints(covered).T)
        return run.snapshots, [Window(start, end, True) for start, end in spans.stretches()]
    raise InputError(
        f"no metrics are left of {format_time(incident.start)}, on a server or in a snapshot; "
        "`alertscore serve --prometheus URL` keeps those of later incidents"
    )


def _related(incident: Incident, scorer: Scorer) -> Flags:
    """The incidents that may have disturbed the same series.

    Where incidents are common, leaving out those on other subjects too would leave no calm time.
    """
    events = scorer.inputs.record.incidents.events
    subjects = Subjects([incident.labels], scorer.inference.context.label_map, frozenset())
    is_related = np.array([subjects.relations(each.labels)[0] != OTHER for each in events], bool)
    return np.asarray(is_related | (len(events) <= _FEW_INCIDENTS))


def _held_out(windows: Sequence[Window], incident_start: Millis) -> Window:
    """The first or last third of the history, whichever is further from the incident.

    A draft is tried there, so nothing is fitted to it. A short history has none to spare.
    """
    first, last = windows[0].start, windows[-1].end
    third = (last - first) // 3
    if len(windows) > 1 or third < DAY:
        return Window(first, first)
    if incident_start - first > last - incident_start:
        return Window(first, first + third)
    return Window(last - third, last)


class _SeriesSearch:
    """Compares each series during an incident with its values in calm time."""

    def __init__(
        self, incident: Incident, history: History, windows: list[Window], scorer: Scorer
    ) -> None:
        start = incident.start
        self._incident, self._history, self._end = incident, history, incident.end or start
        self.searched = 0  # series
        self.left_out: list[str] = []  # metrics
        around = max(self._end - start, 30 * MINUTE) // 2
        step = MINUTE * ceil_div(self._end - start + 2 * around, _CHART_POINTS * MINUTE)
        self.chart = Grid.within(start - around, min(self._end + around + step, scorer.at), step)
        self._during = self.chart.between(start, max(self._end, start + step))

        nearest = sorted(windows, key=lambda w: max(w.start - start, start - w.end, 0))[:8]
        if len(nearest) == 1:
            until = min(nearest[0].end, max(start + DAY, nearest[0].start + _CALM))
            nearest = [Window(max(nearest[0].start, until - _CALM), until)]
        length = sum(window.end - window.start for window in nearest)
        # An odd number of minutes, so that the samples fall on every part of the hour and the day.
        self.calm_step = MINUTE * (length // (_CALM_POINTS * MINUTE) | 1)
        self._calm = [
            Grid.within(w.start, w.end, self.calm_step)
            for w in sorted(nearest, key=lambda w: w.start)
        ]
        times = np.concatenate([grid.times for grid in self._calm])
        self._is_calm = scorer.inputs.record.is_outside(times, _related(incident, scorer))
        self._is_calm &= Record([incident]).is_outside(times)  # which may not be on record
        self.held_out = _held_out(windows, start)
        self._is_held_out = self.held_out.holds(times)
        self.calm_points = 0  # of the series that has most
        self._ignored = frozenset(scorer.config.scoring.ignore_labels)
        self._label_map = scorer.inference.context.label_map

    def run(self, progress: Progress) -> Iterator[Anomaly]:
        history, window = self._history, Window(self._incident.start, self._end)
        names = [
            name
            for name in history.names("__name__", None, window.start)
            if not (name.startswith("ALERTS") or name.endswith(_SKIPPED_SUFFIXES))
        ]
        subjects = Subjects([self._incident.labels], ignored=self._ignored)
        contents = choose_contents(history, names, window, {}, subjects, MOST_SERIES)
        self.left_out = contents.left_out
        asked = [[any_of("__name__", batch)] for batch in batches_of(contents.whole, _BATCH)]
        for batch in batches_of(contents.partial, _BATCH):
            asked += [[any_of("__name__", batch), matcher] for matcher in contents.about_subject]
        seen: set[LabelKey] = set()
        anomalies = []
        for done, matchers in enumerate(asked, 1):
            anomalies += [*self._anomalies(matchers, seen)]
            progress(done / len(asked))
        self.searched = len(seen)
        pairs = frozenset(pair for key in seen for pair in key if pair[0] != "__name__")
        label_map = self._label_map | learn_label_map(
            frozenset(self._incident.labels.items()), pairs
        )
        subjects = Subjects([self._incident.labels], label_map, self._ignored)
        for each in anomalies:
            yield replace(each, is_elsewhere=bool(subjects.relations(each.labels)[0] == OTHER))

    def _anomalies(self, matchers: Sequence[Matcher], seen: set[LabelKey]) -> Iterator[Anomaly]:
        selector = format_selector(matchers)
        around, calm = self._read(selector, [self.chart]), self._read(selector, self._calm)
        fresh = [key for key in around if key in calm and key not in seen]
        seen.update(around)
        counters = {key for key in fresh if is_counter(dict(key)["__name__"], calm[key])}
        # rate() would drop the names, and with them what tells one metric from another.
        for now, grids in ((around, [self.chart]), (calm, self._calm)) if counters else ():
            names = any_of("__name__", sorted({dict(key)["__name__"] for key in counters}))
            earlier = [replace(grid, offset=RATE) for grid in grids]
            before = self._read(format_selector([*matchers, names]), earlier)
            for key in counters:
                rate = (now[key] - before.get(key, np.nan)) / (RATE / SECOND)
                now[key] = np.where(rate >= 0, rate, np.nan)
        during = slice(
            self._during.first - self.chart.first, self._during.last - self.chart.first + 1
        )
        for key in fresh:
            usual = calm[key][self._is_calm & ~self._is_held_out]
            held_out = calm[key][self._is_calm & self._is_held_out]
            self.calm_points = max(self.calm_points, int(np.isfinite(usual).sum()))
            if change := departure(usual, around[key][during], held_out):
                labels = dict(key)
                yield Anomaly(labels.pop("__name__"), labels, key in counters, change, around[key])

    def _read(self, selector: str, grids: Sequence[Grid]) -> dict[LabelKey, Floats]:
        by_series: dict[LabelKey, Floats] = {}
        done, size = 0, sum(map(len, grids))
        for grid in grids:
            for labels, values in read_values(self._history, selector, grid, MOST_SERIES * size):
                row = by_series.setdefault(label_key(labels), np.full(size, np.nan))
                row[done : done + len(grid)] = values
            done += len(grid)
        return by_series
