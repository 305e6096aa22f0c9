"""Pages are written by real runs, and opened from their files in Chromium."""

import contextlib
import os
import shutil

import pytest

import pypto
from pypto.runtime import RunConfig
from pypto_core import RunError

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")


def missing(what):
    if os.environ.get("PYPTO_TEST_NEEDS_BROWSER"):
        pytest.fail(what)
    pytest.skip(what)


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        missing("the run page is not tested, since there is no browser: put chromium or google-chrome on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("the run page is not tested without Playwright: pip install playwright")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="session")
def tab(browser):
    return browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)


class Page:
    """A tab, with what tests need to aim at its canvases."""

    def __init__(self, tab):
        self._tab = tab

    def __getattr__(self, name):
        return getattr(self._tab, name)

    def text(self, selector):
        return self.inner_text(selector)

    def texts(self, selector):
        return self.locator(selector).all_inner_texts()

    def keys(self, *keys):
        for key in keys:
            self.keyboard.press(key)

    def painted(self):
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def bars(self, chart="timeline"):
        """Each bar's row, label, times, and the box in which it is drawn, in the window's pixels."""
        self.painted()
        return self.evaluate(
            """(chart) => {
              const corner = chart.canvas.getBoundingClientRect();
              return chart.rows.filter((row) => !row.isChain).flatMap((row) => (row.bars ?? []).map((bar) => ({
                row: row.name, label: chart.owner.label(bar), start: bar.start, end: bar.end,
                x: corner.x + chart.xOf((bar.start + bar.end) / 2), y: corner.y + chart.yOf(row) + row.height / 2,
                width: chart.xOf(bar.end) - chart.xOf(bar.start),
              })));
            }""",
            self.evaluate_handle(chart),
        )

    def bar(self, label):
        return next(bar for bar in self.bars() if bar["label"] == label)

    def colour_at(self, x, y):
        """Of the timeline's canvas, as it has really been painted."""
        self.painted()
        return self.evaluate(
            """([x, y]) => {
              const corner = timeline.canvas.getBoundingClientRect();
              return [...timeline.canvas.getContext("2d").getImageData(x - corner.x, y - corner.y, 1, 1).data];
            }""",
            [x, y],
        )

    def marked_source(self):
        return [line.strip() for line in self.texts("#source .current")]


@pytest.fixture
def opened(tab):
    """Open a page. It may not fail, log anything, raise a dialog or ask for any other file."""
    trouble = []
    listeners = {
        "pageerror": lambda error: trouble.append(error.stack),
        "console": lambda message: "willReadFrequently" in message.text or trouble.append(message.text),
        "dialog": lambda dialog: (trouble.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.is_navigation_request() or trouble.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_default_timeout(15_000)
    tab.emulate_media(color_scheme="light")

    def open_page(path):
        tab.mouse.move(0, 0)
        tab.goto(path.as_uri())
        return Page(tab)

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert trouble == []


@pytest.fixture
def traced(opened, tmp_path):
    """Run a program with a trace, however that ends, and open its first page."""

    def trace(program, *args, **options):
        with contextlib.suppress(pypto.CheckError, RunError):
            program(*args, config=RunConfig(trace_dir=tmp_path, **options))
        return opened(min(tmp_path.glob("*.html")))

    return trace
