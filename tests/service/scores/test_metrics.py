import subprocess
import tempfile

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from alertscore.core.times import MINUTE
from alertscore.service.scores.metrics import Exposition
from alertscore.service.scores.scoreboard import Scoreboard
from tests.support.data import T0, alert, at, event, incident, metric
from tests.support.harness import Harness
from tests.support.servers import program


def test_the_exposition_passes_promtool_and_leaks_no_label(make_app):
    app, name = make_app(), 'odd "name"\\\nwith ü'
    app.post(
        incident(100, 130, title="private"),
        incident(1430),
        alert(105, 140, name, labels={"host": "private"}),
        alert(600, 610),
    )
    text = app.scrape()
    linted = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (linted.returncode, linted.stderr) == (0, "")
    assert "private" not in text and "NaN" not in text
    of_rule = {"rule": name, "window": "1d"}
    assert metric(text, "detection_seconds", statistic="median", **of_rule) == 300
    assert metric(text, "reset_seconds", statistic="worst", **of_rule) == 600
    assert metric(text, "confusion_seconds", cell="tp", **of_rule) == 1500
    assert round(metric(text, "recall_bound_ratio", bound="lower", **of_rule), 2) == 0.21
    assert metric(text, "average_precision_ratio", average="macro", window="1d") == 0.5
    assert (metric(text, "coverage_ratio", window="1d"), metric(text, "open_incidents")) == (1, 1)
    assert metric(text, "events_taken_total", source="api") == 4


def test_with_no_incident_on_record_there_is_no_count_of_misses(make_app):
    app = make_app()
    app.post(alert(1, 2, verdict="real"))
    assert app.metric("precision_ratio", window="1d") == 1
    assert app.metric("recall_ratio") is app.metric("confusion_events", cell="fn") is None


def test_an_idle_rule_costs_one_series_for_each_window(make_app):
    app = make_app(rules={"Idle": {"covers": '{kind="none"}'}})
    app.post(incident(100, 130, labels={"kind": "disk"}))
    lines = [line for line in app.scrape().splitlines() if 'rule="Idle"' in line]
    assert len(lines) == 4 and all(line.startswith("alertscore_finding{") for line in lines)
    app.post(alert(600, 610, "Idle"))
    assert app.metric("confusion_events", rule="Idle", cell="fp", window="1d") == 1


def test_in_a_large_store_new_alerts_may_wait_but_no_label_does(make_app, monkeypatch):
    app = make_app()
    app.post(incident(100, 130), alert(600, 610))
    assert app.metric("confusion_events", cell="fp", window="1d") == 1
    monkeypatch.setattr("alertscore.service.scores.scorecards._LARGE", -1)
    for name in ("_SIDE_EFFECTS", "_AGEING"):
        monkeypatch.setattr(f"alertscore.service.scores.scoreboard.{name}", -1)
    (later,) = app.post(alert(700, 710))
    assert app.metric("confusion_events", cell="fp", window="1d") == 1
    assert app.report()["R"]["events"]["fp"] == 2
    app.patch(later, verdict="noise")
    assert app.metric("confusion_events", cell="fp", window="1d") == 2


MINUTES = st.integers(0, 300)
LABELS = st.sampled_from([{}, {"instance": "a"}, {"instance": "b:1"}])
RULES = st.sampled_from("AB")


class KeptUpScores(RuleBasedStateMachine):
    """Scores kept up incrementally equal a recount from a fresh read of the store."""

    infer = "off"

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.app = Harness(
            f"{self.folder.name}/db",
            windows=["1h", "5h"],
            scoring={"settle": "20m", "infer": self.infer},
            stale_after="30m",
        )
        self.app.now = T0 + 150 * MINUTE

    def teardown(self):
        self.app.close()
        self.folder.cleanup()

    @rule(
        kind=st.sampled_from(["alert", "alert", "incident", "maintenance"]),
        start=MINUTES,
        length=st.none() | st.integers(0, 40),
        labels=LABELS,
        name=RULES,
    )
    def post(self, kind, start, length, labels, name):
        fields = {"alert": {"rule": name}, "incident": {"rules": [name] * (start % 2)}}.get(
            kind, {}
        )
        self.app.post(
            event(kind, start, None if length is None else start + length, labels=labels, **fields)
        )

    @rule(start=MINUTES, length=st.integers(0, 40), labels=LABELS, name=RULES)
    def send(self, start, length, labels, name):
        body = {
            "labels": {"alertname": name, **labels},
            "startsAt": at(start),
            "endsAt": at(start + length),
        }
        self.app.send("/api/v2/alerts", [body])

    @precondition(lambda self: self.app.events())
    @rule(
        pick=st.integers(0, 99),
        change=st.sampled_from(
            [
                None,
                {"verdict": "real"},
                {"verdict": "noise"},
                {"verdict": None},
                {"end": None},
                {"start": at(3)},
                {"rule": "B"},
                {"labels": {"instance": "c"}},
                {"dismissed": True},
            ]
        ),
    )
    def edit(self, pick, change):
        events = self.app.events()
        path = f"/api/v1/events/{events[pick % len(events)]['id']}"
        reply = self.app.client.patch(path, json=change) if change else self.app.client.delete(path)
        assert reply.status_code in (200, 204, 422)

    @rule(minutes=st.integers(-90, 90).filter(lambda n: abs(n) > 2))
    def move_the_clock(self, minutes):
        self.app.now += minutes * MINUTE

    @invariant()
    def equal_a_recount(self):
        app, fresh = self.app, Exposition()
        app.scrape()
        fresh.update(
            Scoreboard(app.db, app.config, lambda: app.now).refresh(),
            {},
            {},
            app.config.scoring.open_incident_limit,
        )
        assert app.service.exposition.text == fresh.text


class KeptUpInferredScores(KeptUpScores):
    infer = "on"


TestKeptUpScores, TestKeptUpInferredScores = KeptUpScores.TestCase, KeptUpInferredScores.TestCase
TestKeptUpScores.settings = TestKeptUpInferredScores.settings = settings(
    max_examples=3, stateful_step_count=25
)
