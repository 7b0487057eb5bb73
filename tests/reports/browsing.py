"""The page in a real Chromium."""

import csv
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.needs import require

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_QUIET += ["--disable-gpu", "--disable-quic", "--no-first-run"]


@contextmanager
def opened(path, **options):
    """Fails if the page logs an error, opens a dialog or asks for anything but a local file."""
    require(shutil.which("chromium"), "Chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=_QUIET
        ) as browser,
    ):
        page = browser.new_page(offline=True, **options)
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith("file:") or problems.append(sent.url))
        page.goto(Path(path).absolute().as_uri())
        yield page
        assert not problems


def download(page):
    """Saves ticked.csv in the working directory, and returns its rows."""
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(started.value.suggested_filename)
    with Path("ticked.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))
