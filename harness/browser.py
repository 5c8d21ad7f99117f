"""Chromium, in Airflow's UI."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, FrameLocator, Page, sync_playwright

from harness.stack import PASSWORD

PATIENCE_MS = 180_000


@contextmanager
def chromium() -> Iterator[Browser]:
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        raise SystemExit("This needs Chromium. Install it, or name its program in $CHROMIUM.")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-sync", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


def log_in(browser: Browser, address: str, user: str = "admin") -> Page:
    """Open ``address``, which leads to the login form and back."""
    page = browser.new_context(viewport={"width": 1440, "height": 860}).new_page()
    page.set_default_timeout(PATIENCE_MS)
    page.goto(address)
    page.locator("input[name=username]").fill(user)
    page.locator("input[name=password]").fill(PASSWORD)
    page.locator("button[type=submit]").click()
    page.get_by_role("link", name="Blocked").first.wait_for()
    return page


def frame(page: Page) -> FrameLocator:
    return page.frame_locator("iframe[title=Blocked]")
