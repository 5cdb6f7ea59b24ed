"""Opens a replay page in headless Chromium, with no network."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)


@contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


def opened(browser: Any, path: Path, size: tuple[int, int] = (1080, 640)) -> tuple[Any, list[str]]:
    """The page, and a list that gathers its errors and whatever it tries to load."""
    page = browser.new_page(viewport={"width": size[0], "height": size[1]}, offline=True)
    faults: list[str] = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda x: faults.extend({x.url} - {path.as_uri()}))
    page.goto(path.as_uri())
    return page, faults
