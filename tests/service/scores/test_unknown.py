"""What nobody has judged is never shown as 0, as 1.00 or as healthy, and all presenters agree."""

import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alertscore.core.times import DAY, HOUR, MINUTE, SECOND, describe_duration
from alertscore.service import clock
from alertscore.service.formats.numbers import number
from alertscore.service.store import checkpoints
from tests.support.data import T0, alert, at, incident, metric, metrics_csv, rule, rule_file
from tests.support.harness import Harness
from tests.support.inferring import WEEKS, chatter, on, outage

NOW = 10 * 1440
RATIOS = ("precision", "recall", "f1")

STARTS = st.one_of(st.integers(0, NOW), st.integers(NOW - 200, NOW))
LENGTHS = st.sampled_from([5, 30, 2000, 9000, None])
HOSTS = st.sampled_from(["nas", "pi"])
ALERTS = st.builds(
    lambda start, length, name, host, verdict: alert(
        start, length and start + length, name, labels={"instance": host}, verdict=verdict
    ),
    STARTS,
    LENGTHS,
    st.sampled_from("AB"),
    HOSTS,
    st.sampled_from([None, None, None, "real", "noise"]),
)
INCIDENTS = st.builds(
    lambda start, host: incident(start, start + 40, labels={"instance": host}), STARTS, HOSTS
)


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


def as_shown(entry, name):
    value = entry["events"][name]
    return ("~" if name in entry["partial"] else "") + number(value)


@settings(max_examples=40)
@given(
    alerts=st.lists(ALERTS, min_size=1, max_size=12),
    incidents=st.lists(INCIDENTS, max_size=3),
    window=st.sampled_from(["1d", "7d", "30d"]),
    infer=st.booleans(),
)
def test_pages_report_and_metrics_agree(tmp_path_factory, alerts, incidents, window, infer):
    app = Harness(str(tmp_path_factory.mktemp("agree") / "a.db"), scoring={"infer": infer})
    try:
        app.now = T0 + NOW * MINUTE
        app.post(*alerts, *incidents)
        report = app.send("/api/v1/report", None, "GET", params={"window": window})
        scraped = app.scrape()
        overview = text_of(app.client.get("/", params={"window": window}).text)
        for name in (entry["rule"] for entry in report["rules"]):
            entry = app.report(window=window, rule=name)[name]
            page = text_of(app.client.get("/rule", params={"name": name, "window": window}).text)
            check_agreement(entry, scraped, overview, page, window)
            check_nothing_is_guessed(entry)
    finally:
        app.close()
    overall = {"events": report["overall"]["micro"], "partial": report["overall"]["partial"]}
    precision, recall, f1 = (as_shown(overall, name) for name in RATIOS)
    assert f"F1, all rules {f1} precision {precision} recall {recall}" in overview
    for name in RATIOS:
        exported = metric(scraped, f"average_{name}_ratio", window=window, average="micro")
        assert exported == overall["events"][name]


def check_agreement(entry, scraped, overview, page, window):
    name, events, labels = entry["rule"], entry["events"], {"rule": entry["rule"], "window": window}
    for ratio in RATIOS:
        assert metric(scraped, f"{ratio}_ratio", **labels) == events[ratio]
    if entry["alerts"]:
        assert metric(scraped, "false_pages", **labels) == entry["false_pages"]
        hides_misses = "fn" in entry["partial"]
        assert bool(metric(scraped, "recall_partial", **labels)) == hides_misses
        unjudged = set(entry["partial"]) - ({"recall", "f1"} if hides_misses else set())
        if unjudged & {*RATIOS, "false_pages"}:
            assert metric(scraped, "partial", **labels) == 1
        if not any(each["outcome"] in ("pending", "unreviewed") for each in entry["alerts"]):
            assert metric(scraped, "partial", **labels) == ("false_pages" in entry["partial"]) or (
                entry["false_pages"] is None
            )
        for cell in ("tp", "fp", "fn"):
            known = None if cell in entry["unknown"]["events"] else events[cell]
            assert metric(scraped, "confusion_events", cell=cell, **labels) == known
    ratios = " .*?".join(
        f"{title} {re.escape(as_shown(entry, ratio))}"
        for title, ratio in zip(("Precision", "Recall", "F1"), RATIOS, strict=True)
    )
    assert re.search(ratios, page)
    if entry["finding"]["kind"] != "quiet":
        row = overview.partition(f" {name} {entry['finding']['kind']} ")[2].partition("False pages")
        assert re.search(ratios, row[0])
    listed = [each["outcome"] for each in entry["alerts"] + entry["incidents"]]
    assert [listed.count(word) for word in ("caught", "false", "missed")] == [
        events[cell] for cell in ("tp", "fp", "fn")
    ]
    if entry["time"]["fp"]:
        assert entry["alerts"]


def check_nothing_is_guessed(entry):
    events, outcomes = entry["events"], entry["outcomes"]
    if outcomes["unreviewed"]:
        assert 1 not in (events["precision"], events["f1"])
        assert 0 not in (entry["false_pages"], entry["false_alarms_per_week"])
    if outcomes["unreviewed"] or outcomes["pending"]:
        assert events["precision"] is None or "precision" in entry["partial"]
    if entry["finding"]["kind"] == "healthy":
        right = outcomes["hit"] + outcomes["repeat"] + outcomes["collateral"]
        assert right >= max(1, events["fp"])


@pytest.fixture
def weeks(make_app, monkeypatch):
    app = make_app(scoring={"infer": True})
    app.now = T0 + WEEKS * MINUTE
    monkeypatch.setattr(clock, "now", lambda: app.now)
    return app


def test_an_alert_from_before_the_window_is_noise_in_it(weeks, cli):
    weeks.post(outage(100, 160), on("pi", 5000, None, "Stuck"), *chatter(count=12))
    entry = weeks.report(window="7d", rule="Stuck")["Stuck"]
    assert (entry["events"]["fp"], entry["false_pages"]) == (0, 42)
    assert [each["outcome"] for each in entry["alerts"]] == ["outside_range"]
    assert "pages come from Stuck" in cli("report", window="7d", infer=True, db=weeks.config.db).out
    assert "Noise from 1 rule" in weeks.client.get("/?window=7d").text


def test_with_no_log_its_false_pages_are_unknown(weeks):
    weeks.post(on("pi", 5000, None, "Stuck"))
    assert weeks.report(window="7d")["Stuck"]["false_pages"] is None
    assert weeks.metric("false_pages", rule="Stuck", window="7d") is None


def test_days_of_firing_are_no_side_effect_of_a_short_incident(weeks):
    weeks.post(outage(5000, 5100, "nas"), on("nas", 5001, 5100, "Down"))
    weeks.post(on("pi", 5010, 5010 + 6 * 1440, "Stuck"))
    entry = weeks.report(window="30d", rule="Stuck")["Stuck"]
    assert (entry["outcomes"]["false"], entry["finding"]["kind"]) == (1, "stuck")


def test_false_alarms_alone_are_not_health(weeks):
    recent = [on("nas", WEEKS - n, WEEKS - n + 5) for n in (200, 700)]
    weeks.post(outage(100, 160), *chatter(length=5)[:20], *recent)
    entry = weeks.report(window="1d")["R"]
    assert entry["events"]["fp"] >= 2
    assert entry["finding"]["kind"] != "healthy"


def test_no_rule_is_healthy_while_the_first_history_is_read(weeks):
    weeks.post(outage(1000, 1060), on("nas", 1001, 1060))
    assert weeks.metric("finding", rule="R", window="30d", kind="healthy") == 1
    with weeks.db.write() as tx:
        checkpoints.put(tx, checkpoints.READING_HISTORY, ["server"])
        tx.announce()
    assert weeks.metric("finding", rule="R", window="30d", kind="too little evidence") == 1
    assert "still being read" in weeks.client.get("/").text


def test_rows_are_sorted_with_the_unknown_last(weeks):
    weeks.post(outage(1000, 1060), on("nas", 1001, 1060, "Good"), on("pi", 9000, 9030, "Asked"))
    weeks.post(*chatter(rule="Noisy"))

    def order(sort):
        page = weeks.client.get("/", params={"sort": sort}).text
        return re.findall(r'<h2><a href="./rule\?name=(\w+)', page)

    assert order("precision") == ["Noisy", "Good", "Asked"]
    assert order("name") == ["Asked", "Good", "Noisy"]


def test_replay_leads_with_one_table_and_names_incidents(cli, write):
    values = [90 if 100 <= n < 130 else 10 for n in range(600)]
    log = [incident(start, start + 30, title=t) for start, t in ((100, "Fire"), (400, "Flood"))]
    text = cli(
        "replay",
        write("r.yml", rule_file(rule("cpu > 80"))),
        metrics=write("m.csv", metrics_csv({"cpu": values})),
        incidents=write("log.json", log),
        end=at(600),
    ).out
    assert 'R caught "Fire"; missed "Flood".' in text
    assert text.count("Rule ") == 1


@pytest.mark.parametrize(
    ("length", "text"),
    [(29 * DAY + 34 * SECOND, "29d"), (DAY + HOUR + MINUTE, "1d1h"), (HOUR + 5 * SECOND, "1h")],
)
def test_a_length_has_two_neighbouring_units(length, text):
    assert describe_duration(length) == text


def test_a_rule_that_fires_in_suggested_outages_is_not_asked_about_as_noise(weeks):
    for n, start in enumerate(range(1000, 26_000, 5300)):
        weeks.post(on("nas", start, start + 30, f"Rare{n}"), on("nas", start + 2, start + 30))
    weeks.post(*chatter(rule="Noisy"))
    asked = weeks.send("/api/v1/suggestions", None, "GET")
    assert (len(asked["suggestions"]), [each["rule"] for each in asked["rules"]]) == (5, ["Noisy"])


def test_with_no_log_a_few_false_alarms_give_no_precision(weeks):
    weeks.post(on("nas", 1000, 1010, verdict="noise"), on("nas", 9000, 9010))
    assert weeks.metric("precision_ratio", rule="R", window="30d") is None
    for average in ("micro", "macro"):
        assert weeks.metric("average_precision_ratio", window="30d", average=average) is None


def loaded_rule(*versions, **fields):
    """A rule as an export has it, from (minute, expression, `for`) for each version."""
    files = [
        {"at": at(minute), "rule_file": rule_file(rule(expr, "R", *hold))}
        for minute, expr, *hold in versions
    ]
    known = {"type": "rule", "rule": "R", "loaded": True, "since": at(0), "versions": files}
    return known | fields


def test_time_in_which_a_rule_was_not_loaded_is_not_counted_as_quiet(cli, write):
    week = 7 * 1440
    alarms = [
        alert(start, start + 10, verdict="noise") for start in range(3 * week + 99, 4 * week, 1500)
    ]
    known = loaded_rule((0, "x > 1"), absences=[[at(0), at(3 * week)]])
    cli("import", write("e.json", [known, incident(100, 130), *alarms]))
    (entry,) = cli("report", window="28d", at=at(4 * week), format="json").json["rules"]
    assert entry["events"]["fp"] == entry["false_alarms_per_week"] == 7
    assert sum(entry["time"].values()) == 60 * week


def test_the_finding_and_the_table_agree_on_the_time_before_a_change(cli, write):
    alarms = [alert(day * 1440, day * 1440 + 10, verdict="noise") for day in range(1, 45)]
    known = loaded_rule((0, "x > 1"), (45 * 1440 - 1, "x > 2"))
    cli("import", write("e.json", [known, *alarms]))
    (entry,) = cli("report", at=at(70 * 1440), format="json").json["rules"]
    assert entry["change"]["before"]["events"]["fp"] == 30
    assert "30d before its last change: 30 alerts, 30 of them false" in entry["finding"]["summary"]


def reported_rule(cli, write, *events):
    cli("import", write("e.json", list(events)), db=(db := f"{len(str(events))}.db"))
    (entry,) = cli("report", "--alerts", at=at(WEEKS), db=db, format="json").json["rules"]
    return entry


def test_an_edit_that_was_undone_at_once_keeps_the_rules_finding(cli, write):
    undone = loaded_rule((0, "x > 1"), (WEEKS - 9, "x > 2"), (WEEKS - 5, "x > 1"))
    entry = reported_rule(cli, write, undone, outage(100, 130), *chatter())
    assert entry["finding"]["kind"] == "noisy" and "change" not in entry


def test_a_removed_rule_is_not_to_be_fixed(cli, write):
    removed = loaded_rule((0, "x > 1"), loaded=False, absences=[[at(WEEKS - 9), None]])
    finding = reported_rule(cli, write, removed, outage(100, 130), *chatter())["finding"]
    assert finding["kind"] == "noisy" and "has been removed" in finding["next_step"]


def test_a_new_for_changes_no_earlier_alerts_outcome(cli, write):
    # With a `for` of 90m, the alert's condition would have begun with the incident.
    events = outage(1000, 1100), on("nas", 1090, 1100), *chatter()
    as_it_was = reported_rule(cli, write, loaded_rule((0, "x > 1")), *events)
    edited = loaded_rule((0, "x > 1"), (WEEKS - 9, "x > 1", "90m"))
    assert reported_rule(cli, write, edited, *events)["alerts"] == as_it_was["alerts"]


def test_an_incident_older_than_the_alerts_is_pointed_out(cli, write):
    cli("import", write("e.json", [loaded_rule((0, "x > 1"))]))
    said = cli("import", write("old.json", [incident(-9000, -8900), incident(100, 130)]))
    assert (said.out + said.err).count("older than the alerts on record") == 1
    assert "left out: it began before the scored history" in cli("incident", "list").out


def test_a_rule_that_fires_although_it_is_not_listed_is_scored_for_that_time(cli, write):
    removed = loaded_rule((0, "x > 1"), loaded=False, absences=[[at(600), None]])
    assert reported_rule(cli, write, removed, on("nas", 10, 3000))["firing_share"] <= 1
    entry = reported_rule(cli, write, removed, outage(100, 130), *chatter())
    assert entry["false_alarms_per_week"] == pytest.approx(40 / 3, rel=0.1)
    assert "removed" not in entry["finding"]["next_step"]


def test_an_incident_that_comes_with_its_alerts_is_not_called_too_old(cli, write):
    cli("import", write("e.json", [loaded_rule((0, "x > 1"))]))
    said = cli("import", write("old.json", [incident(-900, -800), alert(-900, -800, "Other")]))
    assert "older than" not in said.out + said.err
