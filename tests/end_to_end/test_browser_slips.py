"""What people really do on the pages, in Debian's Chromium."""

import json
import time

from playwright.sync_api import expect

from tests.support import servers
from tests.support.servers import until


def alerts(count, rule="R"):
    return [
        {"rule": rule, "start": f"{10 * n + 3}h ago", "end": f"{600 * n + 175}m ago"}
        for n in range(count)
    ]


def test_keys_reach_a_row_off_screen_and_stop_at_the_last(tmp_path, open_page):
    with servers.service(tmp_path) as server:
        server.post("/api/v1/events", alerts(2))
        page = open_page(server.url, 390)
        page.set_viewport_size({"width": 390, "height": 150})
        page.goto(f"{server.url}/review")
        for key in "rrnr":  # the first only brings the row into view
            page.keyboard.press(key)
        expect(page.locator("[data-verdict=noise]")).to_have_count(1)
        expect(page.locator("[data-verdict=real]")).to_have_count(1)
        expect(page.locator("select[name=rule]")).to_contain_text("R (0)")


def test_typed_text_outlasts_another_button_and_a_password_in_the_link(tmp_path, open_page):
    with servers.service(tmp_path) as server:
        times = {"start": "3h ago", "end": "2h ago"}
        server.post(
            "/api/v1/events",
            [{"id": "a", **times}, {"id": "b", "merged_into": "a", "title": "B", **times}],
        )
        address = server.url.replace("://", "://me:secret@")
        page = open_page(server.url)
        page.goto(f"{address}/incident?id=a")
        page.fill("[name=notes]", "Half a thought")
        page.get_by_role("button", name="Split").click()
        expect(page.get_by_role("status")).to_contain_text("Split into 2")
        expect(page.locator("[name=notes]")).to_have_value("Half a thought")


def test_a_run_takes_values_as_typed_and_says_what_it_compared(tmp_path, open_page):
    with servers.service(tmp_path, command="demo") as demo:
        page = open_page(demo.url, 390)
        page.goto(f"{demo.url}/replay?rule=CpuHigh")
        page.get_by_text("Tuning options").click()
        page.fill("[name=thresholds]", "70 80 90")
        page.press("[name=thresholds]", "Enter")
        expect(page.locator(".verdict")).to_be_visible()
        page.goto(f"{demo.url}/replay?rule=CpuHigh")
        page.get_by_role("button", name="Replay").click()
        expect(page.get_by_text("The baseline")).to_be_visible()
        expect(page.get_by_role("heading", name="What would have fired")).to_contain_text("from")
        page.goto(f"{demo.url}/rule?name=CpuHigh")
        heights = page.eval_on_selector_all("li .badge", "all => all.map(b => b.offsetHeight)")
        assert heights and max(heights) < 30
        page.wait_for_load_state("networkidle")  # stopping the demo would cut a request short


def test_the_pages_say_who_was_told_by_a_real_alertmanager(tmp_path, open_page):
    config = {
        "route": {
            "receiver": "phone",
            "routes": [{"receiver": "no", "match": {"alertname": "Lost"}}],
        },
        "receivers": [
            {"name": "phone", "webhook_configs": [{"url": "http://127.0.0.1:1"}]},
            {"name": "no"},
        ],
    }
    (tmp_path / "config.yml").write_text(json.dumps({"sleep_hours": "00:00-23:59"}))
    with (
        servers.alertmanager(tmp_path / "am", config=config) as manager,
        servers.service(
            tmp_path, "--alertmanager", manager.url, "--config", "config.yml"
        ) as server,
    ):
        now = int(time.time())
        for number, name in enumerate(("Heard", "Lost"), 1):
            times = {"start": now - number * 36_000, "end": now - number * 36_000 + 3600}
            events = [
                {"rule": name, **times},
                {"id": name, "title": name, "rules": [name], **times},
            ]
            server.post("/api/v1/events", events)
        until(lambda: "was caught, but" in server.get("/").text)
        page = open_page(server.url, 390)
        page.goto(server.url)
        expect(page.get_by_text("Night is")).to_contain_text(
            "in UTC. Messages at night came from Heard"
        )
        last_column = page.get_by_text("Only false alarms").bounding_box()
        assert last_column["x"] + last_column["width"] <= 390
        for name, told in (("Heard", "phone"), ("Lost", "routed to nobody")):
            page.goto(f"{server.url}/incident?id={name}")
            expect(page.get_by_text("By Alertmanager's routes")).to_contain_text(told)


def test_a_failed_save_stays_in_sight_and_undo_outlasts_being_offline(tmp_path, open_page):
    with servers.service(tmp_path) as server:
        server.post("/api/v1/events", alerts(3))
        page = open_page(server.url)
        page.goto(f"{server.url}/review")

        def press(key, is_offline=False):
            page.context.set_offline(is_offline)
            page.keyboard.press(key)
            expect(page.locator("body")).to_have_attribute("aria-busy", "false")

        press("n", is_offline=True)
        press("r")
        expect(page.get_by_role("status")).to_contain_text("1 alert labelled real.")
        expect(page.get_by_role("alert")).to_contain_text("Not saved: the verdict on R")
        press("u", is_offline=True)
        assert len(server.get("/api/v1/events", verdict="real").json()["events"]) == 1
        press("u")
        assert len(server.get("/api/v1/events", verdict="none").json()["events"]) == 3


def test_incidents_on_two_pages_are_merged_and_the_window_is_kept(tmp_path, open_page):
    with servers.service(tmp_path) as server:
        logged = [{"title": f"I{n}", "start": f"{n + 2}h ago", "end": "1h ago"} for n in range(26)]
        server.post("/api/v1/events", logged + alerts(1))
        page = open_page(server.url)
        page.goto(f"{server.url}/?window=7d")
        page.get_by_role("link", name="Incidents", exact=True).click()
        page.get_by_label("Select I24").check()
        page.get_by_role("link", name="Next").click()
        expect(page.get_by_text("1 ticked on other pages")).to_be_visible()
        page.get_by_label("Select I25").check()
        page.get_by_role("button", name="Merge selected").click()
        expect(page.get_by_text("merged from 2")).to_be_visible()
        page.get_by_role("link", name="Review").click()
        page.goto(f"{server.url}/alert?rule=R")
        page.get_by_role("link", name="R", exact=True).click()
        expect(page.get_by_label("Window").locator("[aria-current]")).to_have_text("7d")


def test_a_rules_page_charts_its_value_against_its_threshold(tmp_path, open_page):
    with servers.service(tmp_path, command="demo") as demo:
        page = open_page(demo.url)
        page.goto(f"{demo.url}/rule?name=CpuHigh&window=7d")
        expect(page.locator("pre.expr")).to_contain_text("cpu_percent >")
        expect(page.locator(".values path.line")).to_have_count(3, timeout=60_000)
        expect(page.locator(".values .legend")).to_contain_text("threshold")
        assert page.locator(".values rect.during").count() > 0
