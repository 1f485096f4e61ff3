# ruff: noqa: F401, F811
"""The page in an archive: comparing, duplicates, catalogue data, records, folders and groups."""

import io
import re
import shutil
import threading
from base64 import b64decode

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from browser_support import (
    PHONE,
    browsers,
    card,
    download,
    downloaded,
    needs_chromium,
    open_search,
    page,
    swipe,
)
from lookalike import Index, join_catalogue, repeat
from support import scene
from web_support import archive, serving

pytestmark = pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")


@pytest.fixture(scope="module")
def site(archive, tmp_path_factory):
    """A face that is also saved again, and copied larger with a blot in its top left quarter."""
    folder = tmp_path_factory.mktemp("fonds") / "pictures"
    (folder / "old scans").mkdir(parents=True)
    for name in ("face0.jpg", "face2.jpg", "plain0.jpg"):
        Image.open(archive.folder / name).save(folder / name, quality=95)
    Image.open(folder / "face2.jpg").resize((300, 225)).save(folder / "old scans/small.png")
    face = Image.open(folder / "face0.jpg").crop(archive.truth["face0.jpg"].corners)
    face = face.resize((round(face.width * 1100 / face.height), 1100), Image.Resampling.BICUBIC)
    x, y = 0.4 * face.width, 0.35 * face.height
    ImageDraw.Draw(face).ellipse((x - 30, y - 30, x + 30, y + 30), "black")
    blotted = scene(40, (1800, 1400))
    blotted.paste(face, (500, 150))
    blotted.save(folder / "blotted.jpg", quality=90)
    catalogue = folder.with_name("catalogue.csv")
    catalogue.write_text(
        "file,shelfmark,date,link\n"
        "face0.jpg,MS 10,1901,https://example.org/10\n"
        "blotted.jpg,<b>MS 2</b>,1850-03-02,javascript:alert(1)\n"
        "plain0.jpg,Roll 7,1870,\n"
    )
    with serving(folder) as running:
        join_catalogue(running.index, catalogue)
        yield running


def test_a_copy_is_compared_in_three_ways_down_to_its_own_detail(page, site, archive):
    open_search(page, site, archive)
    expect(card(page, "face0.jpg").locator(".remark")).to_have_text("Your box")
    with page.expect_response("**/api/compare?*") as first:
        card(page, "blotted.jpg").get_by_role("button", name="Compare").click()
    assert first.value.json()["height"] == pytest.approx(1100, rel=0.02)
    difference = np.asarray(Image.open(io.BytesIO(b64decode(first.value.json()["difference"]))))
    is_blue = difference[..., 2] - difference[..., 0].astype(int) > 150
    assert is_blue[round(0.35 * len(is_blue)), round(0.4 * is_blue.shape[1])]
    assert is_blue.mean() < 0.05

    panes = page.locator(".pane")
    shown = page.locator(".pane img.coarse:visible")
    expect(shown).to_have_class(["coarse of-query", "coarse of-hit"])
    panes.last.hover()
    with page.expect_response("**/api/compare?*box=*"):
        page.mouse.wheel(0, -700)
    expect(page.locator(".pane img.fine:visible")).to_have_count(2)
    before = shown.first.bounding_box()
    page.locator("#panes").press("ArrowRight")
    left, right = (each.bounding_box() for each in shown.all())
    assert left["x"] == pytest.approx(before["x"] - 40, abs=1)
    apart = panes.last.bounding_box()["x"] - panes.first.bounding_box()["x"]
    assert right == pytest.approx(left | {"x": left["x"] + apart}, abs=1)

    page.get_by_role("button", name="Flip", exact=True).click()
    expect(page.locator("#compare.flipped")).to_be_attached()
    page.get_by_role("button", name="Keep flipping").click()
    top = shown.last.get_attribute("class")
    page.locator("#panes").press(" ")
    assert {top, shown.last.get_attribute("class")} == {"coarse of-query", "coarse of-hit"}
    page.get_by_role("button", name="Difference").click()
    expect(shown).to_have_class(["coarse of-difference"])


@needs_chromium
@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_fingers_zoom_a_comparison(page, site, archive):
    open_search(page, site, archive)
    page.get_by_role("button", name="Compare").last.tap()
    image = page.locator(".pane img.coarse").first
    expect(image).to_be_visible()
    before = image.bounding_box()
    x, y = before["x"] + before["width"] / 2, before["y"] + before["height"] / 2
    swipe(page, [(x - 20, y), (x + 20, y)], [(x - 35, y), (x + 35, y)])
    assert image.bounding_box()["width"] == pytest.approx(1.75 * before["width"], rel=0.05)
    assert page.evaluate("document.querySelector('#detail').scrollWidth") <= 320


def test_duplicates_are_folded_into_a_count_that_opens(page, site, archive):
    open_search(page, site, archive)
    expect(page.locator(".hit")).to_have_count(len(site.index) - 1)
    ((name, other),) = ((r["image"], r["duplicates"]) for r in download(page) if r["duplicates"])
    assert {name, other} == {"face2.jpg", "old scans/small.png"}
    card(page, name).get_by_role("button", name="Show its 1 duplicate").click()
    page.locator("#copies").get_by_title(other).click()
    expect(page.locator("#title")).to_have_text(other)
    page.go_back()
    page.locator("#options summary").click()
    page.get_by_label("Fold duplicates").uncheck()
    expect(page.locator(".hit")).to_have_count(len(site.index))


def test_catalogue_data_shows_filters_sorts_and_stays_text(page, site, archive):
    open_search(page, site, archive)
    expect(card(page, "face0.jpg").locator(".caption")).to_have_text("MS 10 · 1901")
    card(page, "face0.jpg").locator(".frame").click()
    expect(page.locator("#fields a")).to_have_attribute("href", "https://example.org/10")
    page.keyboard.press("Escape")
    card(page, "blotted.jpg").locator(".frame").click()
    fields = page.locator("#fields")
    expect(fields.locator("dd")).to_have_text(["<b>MS 2</b>", "1850-03-02", "javascript:alert(1)"])
    expect(fields.locator("a, b")).to_have_count(0)
    page.keyboard.press("Escape")

    names = page.locator(".hit .name")
    page.locator("#options summary").click()
    page.get_by_label("Only where").fill("ms")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["face0.jpg", "blotted.jpg"])
    page.locator("#sort").select_option(label="date, earliest first")
    expect(names).to_have_text(["blotted.jpg", "face0.jpg"])
    assert [row["catalogue.date"] for row in download(page)] == ["1850-03-02", "1901"]
    page.locator("#options summary").click()
    page.get_by_label("Column of the catalogue").select_option("date")
    page.get_by_label("Only where").fill("soon")
    page.keyboard.press("Enter")
    expect(page.locator("#search-message")).to_contain_text("Write it like 1850")
    page.get_by_role("button", name="Remove: date=soon").click()
    expect(names).to_have_count(2)

    page.get_by_role("link", name="Collection").click()
    page.get_by_label("Filter by name, folder or catalogue").fill("roll jpg")
    expect(page.locator(".tile")).to_have_text(["plain0.jpg"])


@pytest.mark.parametrize("name", ["Record", "Web page"])
def test_a_download_can_be_repeated(page, site, archive, name):
    open_search(page, site, archive, "&name=sitter&mirror=false")
    page.locator("#download summary").click()
    again = repeat(downloaded(page, re.compile(f"^{name}")), site.index)
    assert (again.same_collection, again.same_hits, again.hits.queries) == (True, True, ("sitter",))


def test_two_folders_are_one_collection(archive, tmp_path):
    folders = [tmp_path / "scans", tmp_path / "old scans"]
    for folder, name in zip(folders, ("face0.jpg", "face2.jpg"), strict=True):
        folder.mkdir()
        shutil.copy(archive.folder / name, folder)
    with serving(folders[0]) as site:
        Index.build(folders, site.index.path)
        assert site.http.get("/api/filters").json()["folders"] == ["old scans/", "scans/"]
        listed = site.http.get("/api/pictures?filter=scans/").json()["pictures"]
        assert [picture["name"] for picture in listed] == ["scans/face0.jpg"]
        answer = site.search("scans/face0.jpg", archive.truth["face0.jpg"], include="old scans/")
        (hit,) = answer.json()["hits"]
        assert hit["name"] == "old scans/face2.jpg"
        assert site.http.get(f"/api/pictures/{hit['id']}/region").is_success


def test_groups_are_discovered_and_become_a_search_or_a_label(page, site, archive, monkeypatch):
    gate, discover = threading.Event(), site.index.discover

    def held(progress, **options):
        while not gate.wait(0.01):
            progress("Pairing pictures", 1, 4)
        return discover(progress=progress, **options)

    monkeypatch.setattr(site.index, "discover", held)
    page.goto(site.server.url)
    page.get_by_role("link", name="Discover").click()
    page.get_by_role("button", name="Discover").click()
    expect(page.locator("#discovering")).to_contain_text("Pairing pictures…")
    page.get_by_role("button", name="Stop").click()
    page.get_by_role("button", name="Discover").click()
    page.reload()
    expect(page.locator("#discovering progress")).to_have_js_property("value", 0.25)
    gate.set()
    group = page.locator("#group-list li").first
    expect(group).to_be_visible()
    motif = site.index.discovered(fold_duplicates=True).motifs[0]
    expect(group.locator(".name")).to_have_text([hit.image for hit in motif])
    page.locator("#export-groups summary").click()
    assert downloaded(page, "Spreadsheet").read_text().count("motif-1,") == len(motif) > 1

    page.get_by_role("link", name="Duplicates").click()
    expect(group.locator(".name")).to_have_text(["face2.jpg", "old scans/small.png"])
    page.go_back()
    group.get_by_role("button", name="Search").click()
    expect(page.locator("#title")).to_have_text(motif[0].image)
    expect(card(page, motif[0].image).locator(".remark")).to_have_text("Your box")
    expect(page).to_have_url(re.compile(f"box={motif[0].box}"))
    page.go_back()
    group.get_by_role("button", name="Label").click()
    expect(page.locator("#rename")).to_be_focused()
    page.keyboard.type("sitter\n")
    expect(page).to_have_url(re.compile("name=sitter"))
    assert [hit.box for hit in site.labels.boxes("sitter")] == [hit.box for hit in motif]
    site.labels.path.unlink()


def test_a_folded_list_that_ends_in_weak_hits_takes_one_scan(site, archive):
    def scans(**options):
        reports = []
        query = archive.folder / "face0.jpg", archive.truth["face0.jpg"]
        site.index.search(*query, progress=lambda *report: reports.append(report), **options)
        return [stage for stage, done, total in reports if done == total].count("Reading queries")

    cut = site.index.search(archive.folder / "face0.jpg", archive.truth["face0.jpg"])[1].score
    assert scans(top=4, fold_duplicates=True) == 2
    assert scans(top=4, fold_duplicates=True, weak=True, min_score=cut) == 1
