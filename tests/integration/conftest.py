"""Browser fixtures, for the tests of the web page and of the HTML reports."""

import pytest
from playwright.sync_api import sync_playwright
from support.browser import launch_chromium


@pytest.fixture(scope="module")  # while Playwright is open, its event loop makes `asyncio.run` fail
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def page(browser):
    """A new tab. The test fails if a script on it raises an error."""
    script_errors = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: script_errors.append(error))
        yield page
    assert script_errors == []
