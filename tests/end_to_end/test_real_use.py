"""What people really do in a browser: quick keys on a slow link, double taps, Back, other zones."""

import json
import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support import servers
from tests.support.data import ROOT
from tests.support.servers import until


@pytest.fixture
def server(tmp_path):
    with servers.service(tmp_path) as started:
        alerts = [
            {"rule": "R", "labels": {"n": n}, "start": f"{n + 2}h ago", "end": f"{n + 2}h ago"}
            for n in range(60)
        ]
        started.post("/api/v1/events", alerts)
        yield started


def verdicts(server):
    events = server.get("/api/v1/events", type="alert").json()["events"]
    return {int(e["labels"]["n"]): e["verdict"] for e in events if e["verdict"]}


def incidents(server):
    return server.get("/api/v1/events", type="incident").json()["events"]


def slow(page):
    session = page.context.new_cdp_session(page)
    conditions = {
        "offline": False,
        "latency": 300,
        "downloadThroughput": -1,
        "uploadThroughput": -1,
    }
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", conditions)


def settle(page):
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")


def test_keys_and_taps_land_on_the_row_that_was_meant(server, open_page):
    page = open_page(server.url)
    page.goto(server.url + "/review")
    slow(page)
    page.keyboard.type("jjjjnurnni")
    expect(page.get_by_role("status")).to_contain_text("Saving")
    settle(page)
    assert verdicts(server) == {4: "real", 5: "noise", 6: "noise", 7: "ignore"}
    page.locator("[data-row]").first.get_by_role("button", name="Noise").dblclick()
    settle(page)
    assert len(verdicts(server)) == 5
    page.get_by_role("button", name="Undo").click()
    settle(page)
    assert len(verdicts(server)) == 4
    page.get_by_role("link", name="Next").click()
    expect(page.locator("[data-row]").first).to_contain_text("n=25")


def test_a_double_tap_adds_one_incident_and_enter_on_a_tick_does_nothing(server, open_page):
    page = open_page(server.url, 390, has_touch=True)
    page.goto(server.url + "/incidents")
    for title in ("first", "second"):
        page.fill("[name=title]", title)
        page.get_by_role("button", name="Add incident").dblclick()
        expect(page.get_by_role("link", name=title)).to_be_visible()
    page.get_by_label("Select first").check()
    page.keyboard.press("Enter")
    settle(page)
    assert [(e["title"], e.get("dismissed")) for e in incidents(server)] == [
        ("second", None),
        ("first", None),
    ]
    page.add_style_tag(
        content="html, body, button, select, .top nav a { font-size: 24px !important }"
    )
    boxes = [link.bounding_box() for link in page.locator(".top nav a").all()]
    assert all(b["y"] > a["y"] or b["x"] > a["x"] + a["width"] + 8 for a, b in pairwise(boxes))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_an_upload_is_previewed_in_the_users_zone(server, open_page, write):
    page = open_page(server.url, timezone_id="America/New_York")

    def upload(text):
        page.goto(server.url + "/incidents")
        page.set_input_files("[name=file]", write("log.csv", text))
        page.get_by_role("button", name="Upload").click()

    upload("title,start\na,soon\nb,2026-01-02 10:00\nc,later\n")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("line 2.*line 4"))
    upload("title,start\nOutage,03/02/2026 23:30\n")
    expect(page.get_by_role("alert")).to_contain_text("choose the order of dates")
    page.select_option("[name=date_order]", "dmy")
    expect(page.locator("table")).to_contain_text("03 Feb 2026, 23:30")
    assert incidents(server) == []
    page.get_by_role("button", name="Store").click()
    expect(page.get_by_role("status")).to_contain_text("1 new")
    assert incidents(server)[0]["start"] == "2026-02-04T04:30:00Z"
    page.locator(".picker").first.fill("2026-02-05T10:00")
    expect(page.locator("[name=start]")).to_have_value("2026-02-05 10:00")


def test_the_place_survives_an_action_a_tab_and_back(server, open_page):
    server.post(
        "/api/v1/events", [{"title": f"i{n}", "start": f"{n + 99}h ago"} for n in range(60)]
    )
    page = open_page(server.url)

    def tab(name):
        page.locator(".top nav").get_by_role("link", name=name).dispatch_event("click")
        expect(page.locator(".top nav [aria-current]")).to_contain_text(name)
        page.wait_for_load_state()

    def place():
        ticks = page.eval_on_selector_all(
            "[name=selected]:checked", "boxes => boxes.map(b => b.ariaLabel)"
        )
        return "page=2" in page.url, page.evaluate("Math.round(scrollY)"), ticks

    page.goto(server.url + "/?window=7d")
    page.goto(server.url + "/incidents?page=2")
    page.get_by_label("Select i45").check()
    before = place()
    assert before[1] > 0
    page.locator("li", has_text="i44").get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("status")).to_contain_text("Dismissed")
    assert place() == before
    tab("Overview")
    expect(page.locator("[aria-label=Window] [aria-current]")).to_have_text("7d")
    tab("Incidents")
    until(lambda: place() == before, 10)
    page.get_by_role("link", name="i46").click()
    page.wait_for_url("**/incident?*")
    page.go_back()
    until(lambda: place() == before, 10)


def test_every_link_of_a_grouped_notification_opens_its_own_alert(tmp_path, server):
    began = (datetime.now(UTC) - timedelta(minutes=5)).isoformat()
    alerts = [
        {
            "labels": {"alertname": "Down", "instance": f"h:{port}", "note": "c&d e"},
            "startsAt": began,
        }
        for port in (9100, 9200, 9300)
    ]
    server.post("/api/v2/alerts", alerts)
    (text,) = re.findall(r"```text\n(.*?)\n```", (ROOT / "docs/pages.md").read_text(), re.DOTALL)
    with servers.mock_server(lambda *_: (200, b"ok")) as (url, sent):
        manager = servers.alertmanager(tmp_path / "am")
        config = {
            "templates": [str(ROOT / "deploy/alertmanager/alertscore.tmpl")],
            "route": {"receiver": "chat", "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "chat", "slack_configs": [{"api_url": url, "text": text}]}],
        }
        (tmp_path / "am/alertmanager.yml").write_text(json.dumps(config))
        with manager:
            manager.post("/api/v2/alerts", alerts)
            until(lambda: sent and sent[-1][1]["body"].count("Was it real") == 3)
    message = json.loads(sent[-1][1]["body"])["attachments"][0]["text"]
    links = re.findall(r"http://localhost:9877(\S+)", message)
    pages = [servers.http.get(server.url + link).text for link in links]
    assert [re.findall(r"h:(\d+)", page) for page in pages] == [["9100"], ["9200"], ["9300"]]
