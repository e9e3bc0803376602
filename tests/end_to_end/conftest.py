import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import servers

expect.set_options(timeout=60_000)

# A refused form, and a test that takes the browser offline.
EXPECTED = re.compile("status of 422|ERR_INTERNET_DISCONNECTED")
# Tests click sooner than a person can. Where two buttons happen to lie on one spot, the page would
# take their clicks for a double tap, and drop the second. A real double click has a detail of 2.
UNHURRIED = "addEventListener('mousedown', ({ detail }) => detail === 1 && (lastTap = {}), true)"


@pytest.fixture(scope="module")
def browser():
    path = servers.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    problems, contexts = [], []

    def watch(origin, width=1280, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **options))
        page = contexts[-1].new_page()
        page.add_init_script(UNHURRIED)
        page.on("console", lambda said: EXPECTED.search(said.text) or problems.append(said.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda sent: (
                sent.url.replace("me:secret@", "").startswith((origin, "data:"))
                or problems.append(sent.url)
            ),
        )
        return page

    yield watch
    for context in contexts:
        context.close()
    assert problems == []
