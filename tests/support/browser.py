"""Chromium, driven by Playwright: `with chromium() as browser, open_page(browser, url) as page`."""

import contextlib
import functools
import hashlib
import subprocess
import tarfile

from platformdirs import user_cache_path
from playwright.sync_api import expect, sync_playwright

from stream_nb.drafts import draft_folder
from tests.support.programs import require_program

# The pages under test are on loopback; the browser has no business with any other host.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 60_000

# Screens, as keywords for `open_page`.
LAPTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}

AXE_VERSION = "4.14.1"
AXE_SHA256 = "e6b0ce02b84d892e2e33e403485e7f3d6c29e2be6df65daf44d89ba564139745"


@contextlib.contextmanager
def chromium(*flags):
    path = require_program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*QUIET, *flags])
        try:
            yield browser
        finally:
            browser.close()


@contextlib.contextmanager
def open_page(browser, url, **context):
    """A page in a fresh profile. A script error or a breach of the page's policy fails the test."""
    faults = []
    with browser.new_context(**context) as profile:
        page = profile.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(url)
        yield page
    assert faults == []


def assert_accessible(page):
    """Run all of axe-core's standard rules on the page as it stands, in light and in dark."""
    page.evaluate(_axe_script())  # Unlike a script tag, this is not subject to the page's policy.
    faults = []
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        for rule in page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]:
            faults += [
                f"{scheme}, {rule['id']}: {node['html']}\n{node['failureSummary']}" for node in rule["nodes"]
            ]
    page.emulate_media(color_scheme="null")
    assert not faults, "\n\n".join(faults)


@functools.cache
def _axe_script():
    """From Deque's npm package, which is downloaded once into the user's cache."""
    npm = require_program("npm")
    archive = user_cache_path("stream-nb", ensure_exists=True) / f"axe-core-{AXE_VERSION}.tgz"
    if not archive.exists():
        with draft_folder(archive.parent) as draft:
            command = [npm, "pack", f"axe-core@{AXE_VERSION}", "--ignore-scripts", "--loglevel=error"]
            subprocess.run(command, cwd=draft, check=True, timeout=180)
            assert hashlib.sha256((draft / archive.name).read_bytes()).hexdigest() == AXE_SHA256
            (draft / archive.name).rename(archive)
    with tarfile.open(archive) as package:
        return package.extractfile("package/axe.min.js").read().decode()
