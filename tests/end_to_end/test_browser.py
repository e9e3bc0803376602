"""The pages, in Debian's Chromium."""

import re
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import servers
from tests.support.data import incident, metric, metrics_csv, rule, rule_file
from tests.support.servers import until

MARKUP = "<img src=x onerror=alert(1)>'\"</script>"


@pytest.mark.parametrize("width", [390, 1280])
def test_label_add_replay_and_tune(tmp_path, open_page, width):
    with servers.service(tmp_path, command="demo") as demo:
        page = open_page(demo.url, width, timezone_id="Asia/Tokyo")

        def click(name, role="link"):
            page.get_by_role(role, name=name).first.click()
            page.wait_for_load_state()
            expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")
            assert page.evaluate("document.documentElement.scrollWidth") <= width

        def assert_matrix(*expected):
            click("Overview")
            click("CpuHigh")
            expect(page.locator("#event-matrix a b")).to_have_text(list(map(str, expected)))
            cells = (
                {"rule": "CpuHigh", "window": "30d", "cell": cell} for cell in ("tp", "fp", "fn")
            )
            for labels, count in zip(cells, expected, strict=True):
                until(
                    lambda labels=labels, count=count: (
                        metric(demo.get("/metrics").text, "confusion_events", **labels) == count
                    )
                )

        page.goto(demo.url)
        assert_matrix(12, 69, 0)
        click("Review")
        questions = page.locator("#questions li")
        asked = questions.count()
        questions.first.get_by_role("button", name="Yes").dblclick()
        expect(page.get_by_role("status")).to_contain_text("Recorded the incident")
        expect(questions).to_have_count(asked - 1)
        click("Undo", "button")
        expect(questions).to_have_count(asked)
        page.locator("[data-row]", has_text="CpuHigh").first.get_by_role(
            "button", name="Real"
        ).click()
        expect(page.get_by_role("status")).to_have_text("1 alert labelled real.Undo")

        click("Incidents")
        start = int(time.time()) - 7200
        tokyo = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(start + 9 * 3600))
        for name, text in {
            "title": "Router on fire",
            "start": tokyo,
            "labels": "instance=router",
            "rules": "CpuHigh",
        }.items():
            page.fill(f"[name={name}]", text)
        click("Add incident", "button")
        click("Router on fire")
        expect(page.locator("[name=start]")).to_have_value(tokyo)
        page.fill("[name=end]", "1h ago")
        click("Save", "button")
        expect(page.locator(".timeline")).to_contain_text("missed")
        (added,) = demo.get("/api/v1/events", label="instance=router").json()["events"]
        assert (added["start"], added["corrected"]) == (
            time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start)),
            ["end"],
        )
        assert_matrix(13, 68, 1)
        page.locator("#event-matrix a.fn").click()
        expect(page.locator("#events li")).to_contain_text(["Router on fire"])

        click("Replay or tune")
        page.fill("textarea", page.input_value("textarea").replace("for: 1m", "for: 10m"))
        click("Replay", "button")
        expect(page.locator(".verdict")).to_contain_text("False alarms: ")
        expect(page.locator("svg.lane")).to_have_count(3)
        click("Edit and run again")
        expect(page.locator("textarea")).to_have_value(re.compile("for: 10m"))
        page.get_by_text("Tuning options").click()
        page.press("[name=thresholds]", "Enter")
        expect(page.locator(".verdict")).to_contain_text("Change it to threshold")
        click("Copy", "button")
        expect(page.locator("[data-copy]")).to_have_text("Copied")
        assert demo.stop() == 0
    assert not Path(demo.log.read_text().partition("storing in ")[2].split()[0]).exists()


def test_markup_stays_text_and_a_script_link_is_no_link(tmp_path, open_page):
    with servers.service(tmp_path) as server:
        fields = {
            "start": "3h ago",
            "end": "2h ago",
            "labels": {MARKUP: MARKUP},
            "link": "javascript:alert(1)",
        }
        events = [
            {"rule": MARKUP, **fields, "start": "9h ago"},
            {"rule": MARKUP, **fields},
            {"id": MARKUP, "title": MARKUP, "rules": [MARKUP], **fields},
        ]
        server.post(
            "/api/v1/events", [*events, {"title": MARKUP, "start": "20h ago", "end": "19h ago"}]
        )
        page, queue, seen = open_page(server.url), [server.url + "/"], set()
        while queue:
            page.goto(address := queue.pop())
            seen.add(address)
            links = page.eval_on_selector_all("a", "links => links.map(a => a.href.split('#')[0])")
            assert page.locator("main img, main script").count() == 0
            assert all(link.startswith(server.url) for link in links)
            queue += (
                {
                    link
                    for link in links
                    if not any(
                        part in link
                        for part in ("window=1d", "window=7d", "window=90d", "metrics", "openapi")
                    )
                }
                - seen
                - set(queue)
            )
        assert {address.split("/")[3].split("?")[0] for address in seen} == {
            "",
            "rule",
            "alert",
            "review",
            "incidents",
            "incident",
            "replay",
            "docs",
            "drills",
            "advice",
        }
        page.goto(server.url)
        expect(page.locator(".rules h2 a")).to_have_text(MARKUP)


@pytest.mark.parametrize("command", ["replay", "tune"])
def test_a_saved_page_stands_alone(cli, write, open_page, command):
    values = ([10] * 100 + [99] * 10) * 8
    incidents = [incident(n, n + 5, title=MARKUP) for n in range(45, 800, 55)]
    files = {
        "metrics": write("m.csv", metrics_csv({"<img src=x>": values})),
        "incidents": write("i.json", incidents),
    }
    cli(command, write("r.yml", rule_file(rule("x > 50", MARKUP))), html="page.html", **files)
    page = open_page(address := Path("page.html").resolve().as_uri())
    page.goto(address)
    expect(page.locator("h1")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0 and page.locator("svg.lane rect").count() > 10
    assert page.locator("svg.plot").count() == {"replay": 1, "tune": 3}[command]
