"""Browsers, and what a person does with the page.

Tests run in Chromium unless they name Firefox. `TEST_BROWSER=firefox` runs all that can in it.
"""

import csv
import os
import re
import shutil
from functools import cache

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from lookalike import Box, overlaps
from web_support import until

expect.set_options(timeout=60_000)  # the first search may have to compile

BROWSER = os.environ.get("TEST_BROWSER", "chromium")
PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "is_mobile": True}
needs_chromium = pytest.mark.skipif(BROWSER != "chromium", reason="needs Chromium's own protocol")


@pytest.fixture(scope="module")
def browsers(tmp_path_factory):
    @cache
    def launch(name):
        path = shutil.which(name) or shutil.which(f"{name}-esr")
        if not path:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no {name} on PATH")
        if name == "chromium":
            return playwright.chromium.launch(executable_path=path)
        folder = tmp_path_factory.mktemp("downloads")  # of which Firefox tells Playwright nothing
        choices = {"browser.download.folderList": 2, "browser.download.dir": str(folder)}
        firefox = playwright.firefox.launch(
            executable_path=path, channel="moz-firefox", firefox_user_prefs=choices
        )
        firefox.downloads = folder
        return firefox

    with sync_playwright() as playwright:
        yield launch


@pytest.fixture
def page(browsers, request):
    """A tab. A script's error, a breach of the policy or a request elsewhere fails the test."""
    options = {"viewport": {"width": 1280, "height": 800}} | getattr(request, "param", {})
    with browsers(options.pop("browser", BROWSER)).new_context(**options) as context:
        tab, faults, urls = context.new_page(), [], []
        tab.set_default_timeout(60_000)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("dialog", lambda dialog: faults.append(dialog.message))
        tab.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        tab.on("request", lambda sent: urls.append(sent.url))
        yield tab
    assert not faults
    assert all(re.match(r"data:|(blob:)?http://127\.0\.0\.[12]:", url) for url in urls)


def choose(page, site, name):
    page.goto(site.server.url)
    page.get_by_title(name, exact=True).click()
    expect(page.locator("#title")).to_have_text(name)


def on_screen(page, x, y, width=400):
    sheet = page.locator("#sheet").bounding_box()
    return sheet["x"] + x * sheet["width"] / width, sheet["y"] + y * sheet["width"] / width


def drag(page, start, end, width=400):
    page.mouse.move(*on_screen(page, *start, width))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end, width), steps=2)
    page.mouse.up()


def draw(page, box, width=400):
    drag(page, box.corners[:2], box.corners[2:], width)
    expect(page.locator(".hit").first).to_be_visible()


def settled(page):
    """Wait for all of a search's cards. The first row comes a frame before the rest."""
    for _ in range(5):
        expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#hits.old")).to_have_count(0)
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done, 20)))")


def drawn(page):
    return Box(*map(int, re.findall(r"\d+", page.locator("#numbers").text_content())))


def card(page, name):
    return page.locator(".hit").filter(has=page.get_by_text(name, exact=True))


def name_label(page, name):
    page.locator("#name").fill(name)
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(f"name={name}"))


def downloaded(page, name):
    """Press a button of an open menu, and return the file that the browser saves."""
    button = page.locator(".menu[open]").get_by_role("button", name=name)
    if folder := getattr(page.context.browser, "downloads", None):
        before = set(folder.iterdir())
        button.click()
        until(lambda: [f.stat().st_size > 0 for f in set(folder.iterdir()) - before] == [True])
        return (set(folder.iterdir()) - before).pop()
    with page.expect_download() as coming:
        button.click()
    return coming.value.path().rename(
        coming.value.path().with_name(coming.value.suggested_filename)
    )


def download(page):
    """Return the rows of the spreadsheet, with any weak matches."""
    page.locator("#download summary").click()
    page.locator("#with-weak").evaluate("(box) => (box.checked = true)")
    path = downloaded(page, "Spreadsheet")
    assert path.match("lookalike*.csv")
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def holding(page, site, expected, slack=1):
    """Wait until the store has just these labels and boxes."""

    def has_them():
        page.wait_for_timeout(20)
        boxes = sorted((hit.query, hit.box) for hit in site.labels.boxes())
        return [label for label, _ in boxes] == [label for label, _ in expected] and all(
            np.allclose(box, wanted, atol=slack)
            for (_, box), (_, wanted) in zip(boxes, expected, strict=True)
        )

    until(has_them)


def found(rows, truth):
    boxes = {(row["image"], *(int(row[key]) for key in Box._fields)) for row in rows}
    return {name for name, *box in boxes if name in truth and overlaps(box, truth[name]) >= 0.5}


def open_search(page, site, archive, more=""):
    page.goto(f"{site.server.url}#id={site.id('face0.jpg')}&box={archive.truth['face0.jpg']}{more}")
    expect(page.locator(".hit, .failed:visible").first).to_be_visible()
    assert not page.locator(".failed:visible").all_inner_texts()
    settled(page)


def scrolled(page, to):
    page.wait_for_function("(to) => Math.abs(scrollY - to) < 2", arg=to)


def swipe(page, starts, ends):
    """Move fingers between points of the window."""
    session = page.context.new_cdp_session(page)
    for kind, points in zip(("Start", "Move", "End"), (starts, ends, []), strict=True):
        touches = [{"x": x, "y": y, "id": id} for id, (x, y) in enumerate(points)]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})
