"""Each caught incident as a `promtool test rules` file, which needs nothing of alertscore."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from msgspec import Struct

from alertscore.core.errors import InputError, quoted
from alertscore.core.firing.overlap import MAX_DELAY
from alertscore.core.labels import Labels, agree, format_labels, without
from alertscore.core.promql.selector import matchers_in
from alertscore.core.promql.syntax import tokenize
from alertscore.core.promql.threshold import format_number
from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import STALE, Samples
from alertscore.core.rules.rule import Rule, by_name, selectors_of
from alertscore.core.scoring.reasons import JudgedAlert
from alertscore.core.times import DAY, MINUTE, SECOND, WEEK, Millis, format_duration, to_datetime
from alertscore.service.config import Config
from alertscore.service.formats.file_edits import write_text
from alertscore.service.formats.rules.rule_files import RuleEntry
from alertscore.service.formats.text import Json
from alertscore.service.formats.yaml_values import to_yaml
from alertscore.service.history.evaluator import program
from alertscore.service.history.raw import whole_series
from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.open_run import RunOptions, open_run
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.result import RuleReplay
from alertscore.service.snapshots.contents import reach_of

_ENDING = ".test.yml"
_HEADING = "# Written by `alertscore snapshot export`, which replaces it.\n"


class RuleTests(Struct, frozen=True):
    files: list[Path] = []
    skipped: list[str] = []  # with the reasons


def write_rule_tests(
    folder: Path, entries: Sequence[RuleEntry], config: Config, now: Millis, progress: Progress
) -> RuleTests:
    """Write a test for each catch in an exported folder. Only those that pass today are kept."""
    promtool, result = program("promtool"), RuleTests()
    files = _loadable(promtool, entries, result.skipped)
    rules = [entry.rule for entry in entries if Path(entry.document.name).resolve() in files]
    if not rules:
        raise InputError(
            "promtool can load none of these files (`promtool check rules` says why); for rules in "
            "Helm values, a ConfigMap or Grafana, use `alertscore replay --no-regressions` instead"
        )
    place = folder / "tests"
    place.mkdir(exist_ok=True)
    with open_run(RunOptions(config=config, now=now, snapshots=folder, use_server=False)) as run:
        assert run.snapshots
        replayed = run_replay(ReplayRequest(rules=rules), run, share_of(progress, 0, 2))
        incidents = [case.incident for case in run.snapshots.cases or ()]
        for done, incident in enumerate(incidents, 1):
            words = re.sub(r"[\W_]+", "-", incident.name.lower(), flags=re.ASCII).strip("-")[:50]
            path = place / f"{to_datetime(incident.start):%Y-%m-%d-%H%M}-{words}{_ENDING}"
            if path in result.files:
                path = path.with_name(f"{done}-{path.name}")
            writer = _TestWriter(promtool, path, files, run.snapshots, incident)
            for replay in replayed.rules:
                alert = _first_alert(replay, incident)
                if alert and not writer.add([*replay.candidate.rules, *replay.recordings], alert):
                    result.skipped.append(
                        f"{replay.name} in {quoted(incident.name)}: it does not fire under "
                        "promtool, whose clock starts in 1970 and whose queries hold 10,000 samples"
                    )
            if writer.finish():
                result.files.append(path)
            progress((1 + done / len(incidents)) / 2)
    for path in set(place.glob(f"*{_ENDING}")) - set(result.files):
        if path.read_bytes().startswith(_HEADING.encode()):
            path.unlink()
    return result


def _loadable(promtool: str, entries: Sequence[RuleEntry], skipped: list[str]) -> list[Path]:
    """The files that promtool can load. The others are added to `skipped`."""
    files = []
    for name in sorted({entry.document.name for entry in entries}):
        if _run([promtool, "check", "rules", "--lint=none", name]):
            skipped.append(f"{name}: promtool cannot load it; it reads only plain rule files")
        else:
            files.append(Path(name).resolve())
    return files


def _first_alert(replay: RuleReplay, incident: Incident) -> JudgedAlert | None:
    on_snapshots = replay.candidate.on_snapshots
    if on_snapshots is None or incident not in [case.incident for case in on_snapshots.cases]:
        return None
    judgement = on_snapshots.listing.judgement
    first = int(judgement.first_alert[judgement.record.rows[incident.id]])
    return on_snapshots.listing.alert(first) if first >= 0 else None


class _TestWriter:
    """The tests of one incident, in one file."""

    def __init__(
        self,
        promtool: str,
        path: Path,
        files: Sequence[Path],
        history: SnapshotHistory,
        incident: Incident,
    ) -> None:
        self._promtool = promtool
        self._path = path
        self._history = history
        self._incident = incident
        self._files = [os.path.relpath(file, path.resolve().parent) for file in files]
        self._tests: list[Json] = []
        self._step: Millis | None = None  # one for the whole file

    def add(self, rules: Sequence[Rule], alert: JudgedAlert) -> bool:
        rules = [self._history.ruler().running(rule) for rule in rules]
        self._step = self._step or min(rule.interval for rule in rules)
        # The alert's own series are usually enough, and make a file that can be read.
        for labels in (without(alert.labels, {n for rule in rules for n in rule.labels}), {}):
            self._write([test := self._test(rules, alert, labels, self._step)])
            if not _run([self._promtool, "test", "rules", str(self._path)]):
                self._tests.append(test)
                return True
        self._path.unlink()
        return False

    def finish(self) -> bool:
        if self._tests:
            self._write(self._tests)
        return bool(self._tests)

    def _write(self, tests: list[Json]) -> None:
        step = format_duration(self._step or MINUTE)
        data = {"rule_files": self._files, "evaluation_interval": step, "tests": tests}
        write_text(self._path, [_HEADING, to_yaml(data)])

    def _test(
        self, rules: Sequence[Rule], alert: JudgedAlert, labels: Labels, step: Millis
    ) -> Json:
        history, name = self._history, rules[0].name
        reach = reach_of(rules, history.names("__name__", None, 0), history.lookback())
        begin, end = (
            alert.start - max(reach.values(), default=0) - MAX_DELAY,
            alert.start + MAX_DELAY,
        )
        # Moving by whole weeks or days keeps what the calendar functions say.
        words = {token.text for rule in rules for token in tokenize(rule.expr)}
        unit = WEEK if "day_of_week" in words else DAY if words & {"hour", "minute"} else step
        zero, recorded = begin - begin % unit, by_name(rules, records=True)
        selected = [
            series
            for selector in selectors_of(rules)
            for series in history.select(matchers_in(selector), begin, end)
            if series.labels["__name__"] not in recorded and agree(labels, series.labels)
        ]
        series = whole_series(selected, begin, end)
        gaps = np.concatenate([[step], *(each.times - zero for each in series)])
        interval = max(int(np.gcd.reduce(gaps)), SECOND)
        about = {**labels, "alertname": name, "alertstate": "firing"}
        watched = format_duration(2 * MAX_DELAY)
        return {
            "name": f"{name} fires for: {self._incident.name}",
            "interval": format_duration(interval),
            "input_series": [
                {
                    "series": s.labels["__name__"] + format_labels(without(s.labels, ["__name__"])),
                    "values": " ".join(_values(s, zero, interval)),
                }
                for s in series
            ],
            # On ALERTS, so that rewording an annotation breaks nothing.
            "promql_expr_test": [
                {
                    "expr": f"max(max_over_time(ALERTS{format_labels(about)}[{watched}]))",
                    "eval_time": format_duration((end - zero) // step * step),
                    "exp_samples": [{"labels": "{}", "value": 1}],
                }
            ],
        }


def _values(series: Samples, zero: Millis, interval: Millis) -> Iterator[str]:
    """Write samples in promtool's notation: `_x3` is three empty slots, and `5x3` four fives."""
    slots, next_slot = (-((zero - series.times) // interval)).tolist(), 0
    is_stale, words = series.values.view(np.int64) == STALE, []
    for slot, value, stale in zip(slots, series.values.tolist(), is_stale, strict=True):
        if slot >= next_slot:
            if slot > next_slot:
                words.append(f"_x{slot - next_slot}")
            text = format_number(value).replace("inf", "Inf").replace("nan", "NaN")
            words.append("stale" if stale else text)
            next_slot = slot + 1
    for word, run in groupby(words):
        times = len(list(run))
        if times > 1 and word.isdigit() and word != "0":
            yield f"{word}x{times - 1}"
        else:
            yield from [word] * times


def _run(command: list[str]) -> str:
    """Run promtool, and return its complaint, or an empty string if it passes."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    complaint = " ".join((done.stderr or done.stdout).split())[:300]
    return (complaint or f"it exited with {done.returncode}") if done.returncode else ""
