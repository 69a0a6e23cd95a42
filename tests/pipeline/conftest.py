import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def browser():
    browser_path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not browser_path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=browser_path, args=[only_loopback, "--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """In a zone west of UTC, where midnight in UTC is still the day before."""
    page = browser.new_page(viewport={"width": 1440, "height": 900}, locale="en-US", timezone_id="America/New_York")
    page.set_default_timeout(120_000)
    return page
