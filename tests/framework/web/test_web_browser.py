# ruff: noqa: F401, F811
"""The page, used as a person would use it."""

import json
import re
import sys
import zipfile
from urllib.parse import parse_qs

import numpy as np
import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect

from browser_support import (
    PHONE,
    browsers,
    card,
    choose,
    download,
    downloaded,
    drag,
    draw,
    drawn,
    found,
    holding,
    name_label,
    needs_chromium,
    on_screen,
    open_search,
    page,
    scrolled,
    settled,
    swipe,
)
from lookalike import Box, formats, overlaps
from lookalike.labels import annotations
from lookalike.web import responses
from lookalike.web.service import SearchService
from lookalike.web.uploads import UploadStore
from plugin_support import needs_deep
from support import FACE, QUERY, plant, scene
from web_support import (
    MARKUP,
    NOT_UTF8,
    archive,
    few_pictures,
    gated,
    own_site,
    serving,
    site,
    swap,
    until,
)

pytestmark = pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")


@pytest.fixture(autouse=True)
def no_labels_left(site):
    yield
    site.labels.path.unlink(missing_ok=True)


@pytest.mark.parametrize("name", ["face3.jpg", "turned.jpg", MARKUP, "book.tif, page 2"])
def test_draw_find_give_feedback_and_export(page, site, archive, name):
    choose(page, site, name)
    box = archive.truth[name.removesuffix(", page 2")]
    draw(page, box)
    np.testing.assert_allclose(drawn(page), box, atol=1)
    expect(page.locator(".hit")).to_have_count(len(site.index))
    expect(card(page, MARKUP).locator("img")).to_have_js_property("naturalWidth", 400)
    expect(card(page, "turned.jpg").locator("img")).to_have_js_property("naturalHeight", 300)
    expect(card(page, "caf\\xe9.jpg")).to_have_count(int(NOT_UTF8))
    before = download(page)
    assert found(before[:8], archive.truth) == set(archive.truth)

    card(page, "face0.jpg").get_by_role("button", name="Right").click()
    wrong = next(row["image"] for row in before if row["image"].startswith("plain"))
    card(page, wrong).get_by_role("button", name="Wrong").click()
    expect(page.locator("#mark-list li")).to_have_count(2)
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    expect(card(page, "face0.jpg").locator(".right[aria-pressed=true]")).to_have_count(1)
    after = download(page)
    old, new = ({row["image"]: float(row["score"]) for row in rows} for rows in (before, after))
    assert new["face0.jpg"] > old["face0.jpg"]
    # Another window of the picture may take the marked one's place.
    marked, now = (
        [[float(row[side]) for side in Box._fields] for row in rows if row["image"] == wrong]
        for rows in (before, after)
    )
    assert (overlaps(marked, now) < 0.5).all() or new[wrong] < old[wrong]
    assert found(after[:8], archive.truth) == set(archive.truth)


def test_collected_boxes_hold_still_and_are_downloaded_as_marked(page, site, archive):
    page.goto(f"{site.server.url}#id={site.id('face0.jpg')}&top=4&per_image=1")
    expect(page.locator("#title")).to_have_text("face0.jpg")
    draw(page, archive.truth["face0.jpg"])
    cards = page.locator(".hit")
    with page.expect_response("**/api/search?*"):
        cards.first.locator(".wrong").click()
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    expect(cards).to_have_count(4)  # another has taken its place
    page.get_by_role("button", name="Forget all").click()
    settled(page)
    first = download(page)[0]
    cards.first.locator(".right").click()
    page.get_by_label("Collect boxes").check()
    with page.expect_response("**/api/search?*"):
        page.get_by_role("button", name="Next round").click()
    expect(card(page, first["image"]).locator(".right[aria-pressed=true]")).to_have_count(0)
    settled(page)
    expect(cards).to_have_count(4)

    searches, names = [], cards.locator(".name").all_text_contents()
    page.on("request", lambda sent: "search?" in sent.url and searches.append(sent))
    cards.nth(0).locator(".wrong").click()
    cards.nth(0).locator(".right").click()
    expect(cards.locator("[aria-pressed=true]")).to_have_text(["Right"])
    cards.nth(1).locator(".frame").click()
    page.locator("#detail .wrong").click()
    page.get_by_label("Next match").click()
    page.locator("#detail .right").click()
    page.keyboard.press("Escape")
    expect(cards.locator("[aria-pressed=true]")).to_have_text(["Right", "Wrong", "Right"])
    assert (searches, cards.locator(".name").all_text_contents()) == ([], names)

    page.get_by_role("button", name="Next round").click()
    expect(cards.locator("[aria-pressed=true]")).to_have_count(0)
    expect(cards).to_have_count(4)
    name_label(page, "face")
    page.locator("#download summary").click()
    expect(page.locator("#chosen")).to_have_text("3 boxes marked right")
    page.reload()
    rows = download(page)
    assert first | {"query": "face"} in rows
    assert len(rows) == 3


def test_marks_follow_an_adjusted_box_and_not_another(page, site):
    choose(page, site, "face0.jpg")
    draw(page, Box(30, 40, 80, 100))
    page.locator(".hit .right").first.click()
    drag(page, (70, 90), (80, 95))
    expect(page).to_have_url(re.compile("box=40,45.*name=unnamed"))
    drag(page, (250, 150), (350, 280))
    expect(page.locator("#mark-list li")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("“unnamed 1” is saved")
    expect(page).to_have_url(re.compile("box=250,150"))
    page.go_back()
    expect(page.locator("#mark-list li")).to_have_count(1)


def test_more_marks_than_a_search_takes_are_all_downloaded(page, site, monkeypatch):
    monkeypatch.setattr(annotations, "MOST_LESSONS", 2)
    marks = "".join(f"&right={site.id(f'face{n}.jpg')},10,20,80,100,0,0,{n}" for n in range(4))
    page.goto(f"{site.server.url}#id={site.id('face0.jpg')}&box=30,40,80,100&collect=true{marks}")
    expect(page.locator(".hit").first).to_be_visible()
    assert [row["image"] for row in download(page)] == [f"face{n}.jpg" for n in (3, 2, 1, 0)]
    offered = page.locator("#formats button").evaluate_all("all => all.map(each => each.value)")
    assert sorted(offered) == sorted(formats.FORMATS)


def test_a_hit_becomes_the_query_and_back_and_reload_keep_searches(page, site, archive):
    choose(page, site, "face0.jpg")
    draw(page, archive.truth["face0.jpg"])
    with page.expect_response(lambda sent: "unnamed" in (sent.request.post_data or "")):
        card(page, "face2.jpg").get_by_role("button", name="Right").click()
    settled(page)
    scores = [f"{float(row['score']):.2f}" for row in download(page)]
    page.reload()
    expect(page.locator(".score")).to_have_text(scores)
    card(page, "face3.jpg").get_by_role("button", name="Search for this").click()
    expect(page.locator("#title")).to_have_text("face3.jpg")
    expect(card(page, "face3.jpg")).to_be_visible()
    assert overlaps(drawn(page), archive.truth["face3.jpg"]) > 0.5
    page.go_back()
    expect(page.locator(".score")).to_have_text(scores)
    expect(page.locator("#mark-list li")).to_have_count(1)
    for _ in range(2):
        page.go_back()
    expect(page.locator(".tile")).to_have_count(len(site.index))


def test_the_slider_the_whole_picture_and_a_strangers_model(page, site, archive):
    choose(page, site, "face0.jpg")
    draw(page, archive.truth["face0.jpg"])
    card(page, "face1.jpg").locator(".frame").click()
    expect(page.locator("#detail canvas")).to_have_count(2)
    expect(page.locator("#facts")).to_contain_text("mirrored")
    frame, outline = (
        page.locator(f"#detail-picture {part}").last.bounding_box()
        for part in (".frame", ":is(.outline, polygon)")
    )
    shown = Box(outline["x"] - frame["x"], outline["y"] - frame["y"], *list(outline.values())[2:])
    assert overlaps(shown.scaled(*[400 / frame["width"]] * 2), archive.truth["face1.jpg"]) > 0.5
    page.keyboard.press("Escape")

    page.locator("#lowest").press("End")
    expect(page.locator(".hit:visible")).to_have_count(1)
    assert len(download(page)) == 1
    page.goto(page.url.rpartition("lowest=")[0] + "lowest=999&per_image=1")
    expect(page.locator("#search-message")).to_contain_text("No match scores 999 or more")

    best = page.locator(".score").first.text_content()
    page.locator("#options summary").click()
    page.get_by_label("Model").select_option("borrowed")
    expect(page.locator("#model-about")).to_have_text("A stranger's model.")
    expect(page.locator(".score").first).not_to_have_text(best)
    expect(page.locator(".hit:visible")).to_have_count(len(site.index))
    page.goto(page.url + "&top=2")
    expect(page.locator(".hit")).to_have_count(2)
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator(".hit")).to_have_count(4)


def test_the_mouse_zooms_draws_moves_and_resizes(page, site, archive):
    choose(page, site, "large.jpg")
    page.mouse.move(*on_screen(page, 1600, 900, 2400))
    page.mouse.wheel(0, -450)
    expect(page.locator("#fine")).to_be_visible()
    assert page.locator("#sheet").bounding_box()["width"] > 1000
    draw(page, Box(1300, 600, 400, 500), 2400)
    drag(page, (1500, 800), (1550, 700), 2400)
    np.testing.assert_allclose(drawn(page), (1350, 500, 400, 500), atol=3)
    drag(page, (1750, 1000), (1950, 1300), 2400)
    np.testing.assert_allclose(drawn(page), (1350, 500, 600, 800), atol=3)
    expect(card(page, "large.jpg").first).to_be_visible()


def test_the_keyboard_does_it_all(page, site):
    page.goto(site.server.url)
    page.get_by_label("Filter").fill("face")
    expect(page.locator(".tile")).to_have_count(4)
    for key in ("Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#title")).to_have_text("face1.jpg")
    expect(page.locator("#stage")).to_be_focused()
    page.keyboard.press("Enter")
    first = drawn(page)
    for key in ("ArrowRight", "Shift+ArrowDown"):
        page.keyboard.press(key)
    box = drawn(page)
    assert np.sign(np.subtract(box, first)).tolist() == [1, 0, 0, 1]
    expect(page).to_have_url(re.compile(f"box={box}"))
    expect(card(page, "face1.jpg").first).to_be_visible()


@needs_chromium
@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_fingers_draw_and_pinch_on_a_phone(page, site, archive):
    choose(page, site, "face0.jpg")
    box = archive.truth["face0.jpg"]

    def touch(*steps):
        swipe(page, *([on_screen(page, *point) for point in points] for points in steps))

    touch([box.corners[:2]], [box.corners[2:]])
    expect(card(page, "face0.jpg")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    before = page.locator("#sheet").bounding_box()["width"]
    touch([(200, 200), (260, 200)], [(170, 200), (290, 200)])
    assert page.locator("#sheet").bounding_box()["width"] == pytest.approx(2 * before, rel=0.05)
    np.testing.assert_allclose(drawn(page), box, atol=2)

    page.locator("#annotate").tap()
    page.get_by_label("Zoom out").tap()
    page.get_by_label("Zoom out").tap()
    touch([(100, 100)], [(250, 250)])
    touch([(175, 175)], [(205, 175)])
    holding(page, site, [("unnamed 1", (130, 100, 150, 150))], 2)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.parametrize("how", ["choose", "drop", "paste"])
def test_a_picture_from_elsewhere(page, site, archive, how):
    page.goto(site.server.url)
    expect(page.locator(".tile").first).to_be_visible()
    if how == "choose":
        page.set_input_files("#file", QUERY)
    else:
        page.evaluate(
            """([how, text]) => {
              const data = new DataTransfer();
              const bytes = Uint8Array.from(text, (letter) => letter.charCodeAt());
              data.items.add(new File([bytes], "astronaut.png"));
              dispatchEvent(how === "drop" ? new DragEvent(how, { dataTransfer: data })
                                           : new ClipboardEvent(how, { clipboardData: data }));
            }""",
            [how, QUERY.read_bytes().decode("latin-1")],
        )
    expect(page.locator("#title")).to_have_text("astronaut.png")
    draw(page, FACE, 512)
    assert found(download(page)[:8], archive.truth) == set(archive.truth)


def test_a_newer_box_cancels_a_slow_search(page, site, archive, gated):
    page.goto(f"{site.server.url}#id={site.id('face0.jpg')}&box=200,100,150,150&searcher=gated")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    box = archive.truth["face0.jpg"]
    with page.expect_event("requestfailed", lambda sent: "200,100,150" in (sent.post_data or "")):
        drag(page, box.corners[:2], box.corners[2:])
    gated.gate.set()
    expect(page.locator(".hit").first).to_be_visible()
    assert found(download(page)[:8], archive.truth) == set(archive.truth)
    assert Box.of(parse_qs(page.url)["box"][0]) == drawn(page)


def test_a_box_at_rest_is_searched_early_and_used_only_if_it_stays(page, site):
    choose(page, site, "face0.jpg")
    boxes = []
    page.on(
        "request", lambda sent: "search?" in sent.url and boxes.append(sent.post_data_json["box"])
    )
    page.mouse.move(*on_screen(page, 30, 40))
    page.mouse.down()
    for corner in ((200, 200), (111, 140)):
        with page.expect_response("**/api/search?*"):
            page.mouse.move(*on_screen(page, *corner))
    expect(page.locator(".hit")).to_have_count(0)
    page.mouse.up()
    expect(page.locator(".hit").first).to_be_visible()
    assert boxes == [[30, 40, 170, 160], [30, 40, 81, 100]]
    best = site.search("face0.jpg", boxes[1]).json()["hits"][0]["score"]
    expect(page.locator(".score").first).to_have_text(f"{best:.2f}")


def test_notes_and_errors_are_shown(page, site):
    choose(page, site, "face0.jpg")
    page.locator("#options summary").click()
    page.get_by_label("Search with").select_option("hog")  # keypoints would find it however small
    draw(page, Box(50, 70, 24, 24))
    expect(page.locator("#notes")).to_contain_text("--min-size")
    page.set_input_files("#file", {"name": "a.txt", "mimeType": "text/plain", "buffer": b"words"})
    expect(page.get_by_role("alert")).to_contain_text("a.txt: not an image")
    page.goto(f"{site.server.url}#id=gone")
    expect(page.locator("#search-message")).to_contain_text("not in the collection")
    page.get_by_role("button", name="Back to the collection").click()
    page.get_by_label("Filter").fill("zebra")
    expect(page.locator("#browse-message")).to_contain_text("No name has those words")


def test_an_update_a_lost_original_and_a_stopped_server(
    page, own_site, archive, tmp_path, monkeypatch
):
    choose(page, own_site, "face0.jpg")
    draw(page, archive.truth["face0.jpg"])
    monkeypatch.setattr(SearchService, "is_idle", False)  # so that it makes no preview
    scene(60).save(tmp_path / "pictures" / "new.jpg")
    own_site.update()
    (tmp_path / "pictures" / "new.jpg").unlink()
    page.get_by_role("button", name="Search again").click()
    expect(card(page, "new.jpg").locator(".missing")).to_be_visible()
    expect(page.locator("#about")).to_contain_text("5 pictures")
    own_site.server.stop()
    expect(page.locator("#about")).to_contain_text("not answering")
    page.get_by_role("button", name="Select all").click()
    expect(page.locator("#search-message")).to_contain_text("lookalike serve")


def test_a_long_list_has_few_tiles_and_an_end(page, site):
    total, id = 1_000_000, site.id("face0.jpg")

    def listing(route):
        start = int(parse_qs(route.request.url)["start"][0])
        numbers = range(start, min(start + 200, total))
        pictures = [{"id": id, "name": f"scan {number}", "pages": 1} for number in numbers]
        route.fulfill(json={"total": total, "pictures": pictures})

    page.route("**/api/pictures?*", listing)
    page.goto(site.server.url)
    expect(page.get_by_title("scan 0")).to_be_in_viewport()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(page.get_by_title("scan 999999")).to_be_in_viewport(ratio=0.9)
    assert page.locator(".tile").count() < 100
    page.get_by_title("scan 999999").click()
    expect(page.locator("#title")).to_have_text("face0.jpg")
    page.go_back()
    expect(page.get_by_title("scan 999999")).to_be_in_viewport()


@pytest.mark.parametrize("indexed", [False, True])
def test_marks_and_the_address_outlive_renames(page, own_site, archive, tmp_path, indexed):
    folder = tmp_path / "pictures"
    open_search(page, own_site, archive, "&collect=true")
    card(page, "face2.jpg").locator(".right").click()
    (before,) = download(page)
    swap(folder / "face2.jpg", folder / "plain0.jpg")
    (folder / "face0.jpg").rename(folder / "query.jpg")
    if indexed:
        own_site.update()
    page.reload()
    expect(page.locator(".hit").first).to_be_visible()
    expect(page.locator("#mark-list img")).to_have_js_property("naturalWidth", 400)
    (after,) = download(page)
    assert after["image"] == "plain0.jpg"
    assert [after[key] for key in Box._fields] == [before[key] for key in Box._fields]
    page.get_by_label("Collect boxes").uncheck()
    marked = card(page, "plain0.jpg" if indexed else "face2.jpg")
    expect(marked.locator(".right")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#notes")).to_be_empty()


def test_advice_names_controls_that_are_there(page, site, archive):
    open_search(page, site, archive, "&model=uncalibrated")
    page.locator("#options summary").click()
    page.get_by_label("Matches in each picture").select_option("all")
    message = page.locator("#search-message")
    expect(message).to_contain_text("“Matches in each picture: Every likely one” (in Options)")
    expect(message).to_contain_text("“Score that counts as likely” (in Options)")
    page.get_by_label("Score that counts as likely").fill("1")
    page.keyboard.press("Enter")
    expect(page.locator(".hit").first).to_be_visible()
    assert min(float(row["score"]) for row in download(page)) >= 1


@needs_chromium
def test_a_spreadsheets_cell_is_pasted_as_text(page, site, archive):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_search(page, site, archive)
    page.evaluate(
        """async () => {
          const canvas = new OffscreenCanvas(80, 20);
          canvas.getContext("2d").fillText("face", 2, 12);
          const cell = { "image/png": await canvas.convertToBlob(), "text/plain": "face" };
          await navigator.clipboard.write([new ClipboardItem(cell)]);
        }"""
    )
    page.locator("#name").press("ControlOrMeta+v")
    expect(page.locator("#name")).to_have_value("face")
    assert {row["query"] for row in download(page)} == {"face"}
    expect(page.locator("#title")).to_have_text("face0.jpg")


@pytest.mark.parametrize("how", ["drag", "keys"])
def test_selected_text_does_not_stop_a_box(page, site, how):
    choose(page, site, "face0.jpg")
    if how == "keys":
        page.keyboard.press("ControlOrMeta+a")
    else:
        title = page.locator("#title").bounding_box()
        page.mouse.move(title["x"] + 20, title["y"] + 5)
        page.mouse.down()
        page.mouse.move(*on_screen(page, 500, 400), steps=4)
        page.mouse.up()
    assert page.evaluate("String(getSelection())")
    draw(page, Box(30, 40, 80, 100))
    np.testing.assert_allclose(drawn(page), (30, 40, 80, 100), atol=1)
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize("link", ["Collection", "lookalike"])
def test_options_stay_through_the_collection(page, site, link):
    choose(page, site, "face0.jpg")
    page.locator("#options summary").click()
    page.get_by_label("Turns to try").select_option("all")
    page.get_by_role("link", name=link).click()
    page.get_by_title("face2.jpg").click()
    expect(page.locator("#title")).to_have_text("face2.jpg")
    with page.expect_request("**/api/search?*") as sent:
        page.get_by_role("button", name="Select all").click()
    assert sent.value.post_data_json["angles"] == list(range(0, 360, 10))


SHORT = {"viewport": {"width": 1000, "height": 560}}


@pytest.mark.parametrize("page", [SHORT], indirect=True)
def test_back_returns_to_the_list_where_it_was_and_a_new_box_to_its_top(page, site, archive):
    open_search(page, site, archive)
    address, last = page.url, page.locator(".hit").last
    last.locator(".frame").click()
    expect(page.locator("#detail")).to_be_visible()
    place = page.evaluate("scrollY")
    assert place > 300
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    assert (page.url, page.evaluate("scrollY")) == (address, place)

    last.locator(".frame").click()
    page.locator("#detail").get_by_role("button", name="Search for this").click()
    expect(page.locator("#title")).not_to_have_text("face0.jpg")
    settled(page)
    scrolled(page, 0)
    page.go_back()
    expect(page).to_have_url(address)
    scrolled(page, place)

    drag(page, (250, 150), (350, 280))
    scrolled(page, 0)
    settled(page)
    page.locator(".hit .frame").first.click()
    page.keyboard.press("Escape")
    page.go_back()  # one press, although the match had a step of its own
    expect(page).to_have_url(address)


def test_the_last_file_given_wins(page, site, archive):
    page.goto(site.server.url)
    expect(page.locator(".tile").first).to_be_visible()
    page.route("**/api/uploads?name=large.jpg", lambda _: None)  # it is still on its way
    with page.expect_request("**/api/uploads?*"):
        page.set_input_files("#file", archive.folder / "large.jpg")
    with page.expect_event("requestfailed", lambda sent: "large.jpg" in sent.url):
        page.set_input_files("#file", archive.folder / "face0.jpg")
    expect(page.locator("#title")).to_have_text("face0.jpg")
    expect(page.get_by_role("alert")).to_be_hidden()


@needs_chromium
def test_a_dropped_folder_or_cut_file_is_named_and_costs_no_work(page, site, archive, tmp_path):
    open_search(page, site, archive)
    address, session = page.url, page.context.new_cdp_session(page)
    (tmp_path / "cut.jpg").write_bytes((archive.folder / "face2.jpg").read_bytes()[:4000])
    for path, cause in (
        (archive.folder, "pictures is a folder"),
        (tmp_path / "cut.jpg", "cut.jpg: cut short"),
    ):
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for type in ("dragEnter", "dragOver", "drop"):
            session.send(
                "Input.dispatchDragEvent", {"type": type, "x": 200, "y": 300, "data": data}
            )
        expect(page.get_by_role("alert")).to_contain_text(cause)
    assert page.url == address


@needs_chromium
def test_a_slow_double_click_makes_one_mark(page, site, archive):
    open_search(page, site, archive)
    session, place = page.context.new_cdp_session(page), page.locator(".hit .wrong").nth(2)
    place.scroll_into_view_if_needed()
    box = place.bounding_box()
    click = {"x": box["x"] + 9, "y": box["y"] + 9, "button": "left", "clickCount": 1}
    started = page.evaluate("Date.now()") / 1000
    for delay in (0, 0.7):  # by the events' own clock, however busy this machine is
        for type in ("mousePressed", "mouseReleased"):
            event = click | {"type": type, "timestamp": started + delay}
            session.send("Input.dispatchMouseEvent", event)
        settled(page)
    expect(page.locator("#tally")).to_have_text("0 right, 1 wrong")


def test_a_download_during_a_search_leaves_out_what_is_marked_wrong(page, site, archive, gated):
    gated.gate.set()
    open_search(page, site, archive, "&searcher=gated")
    gated.gate.clear()
    card(page, "face2.jpg").locator(".wrong").click()
    names = [row["image"] for row in download(page)]
    expect(page.locator("#results")).to_have_attribute("aria-busy", "true")
    assert len(names) == len(site.index) - 1
    assert "face2.jpg" not in names


def test_next_follows_the_filter_and_an_update(page, own_site, tmp_path):
    page.goto(own_site.server.url)
    page.get_by_label("Filter").fill("face")
    page.get_by_title("face0.jpg").click()
    expect(page.get_by_label("Next picture")).to_be_enabled()
    (tmp_path / "pictures" / "face2.jpg").unlink()
    own_site.update()
    page.get_by_label("Next picture").click()
    expect(page.locator("#title")).to_have_text("face3.jpg")
    expect(page.get_by_label("Next picture")).to_be_disabled()
    scene(61).save(tmp_path / "pictures" / "face4.jpg")
    own_site.update()
    page.get_by_label("Next picture").click()
    expect(page.locator("#title")).to_have_text("face4.jpg")


@pytest.mark.parametrize("upload", [False, True])
def test_a_page_is_reached_by_its_number(page, site, archive, upload):
    choose(page, site, "face0.jpg" if upload else "book.tif, page 1")
    if upload:
        expect(page.get_by_label("Go to page")).to_be_hidden()
        page.set_input_files("#file", archive.folder / "book.tif")
    for number in ("2", "9"):
        page.get_by_label("Go to page").fill(number)
        page.keyboard.press("Enter")
        expect(page.locator("#title")).to_have_text("book.tif, page 2")
    expect(page.get_by_role("alert")).to_contain_text("no page 9")
    expect(page.get_by_label("Go to page")).to_have_value("2")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only one loopback address")
def test_the_bare_address_of_a_server_with_a_token_explains(page, tmp_path):
    (tmp_path / "pictures").mkdir()
    scene(1).save(tmp_path / "pictures" / "one.jpg")
    with serving(tmp_path / "pictures", "127.0.0.2") as site:
        assert page.goto(site.server.origin).status == 401
        expect(page.get_by_role("heading")).to_have_text("These pictures are private")
        expect(page.locator("p")).to_contain_text("whole address that lookalike serve printed")
        page.goto(site.server.url)
        expect(page.get_by_title("one.jpg")).to_be_visible()


def test_a_picture_from_elsewhere_is_kept_only_with_its_marks(page, site, monkeypatch):
    page.goto(site.server.url)
    expect(page.locator(".tile").first).to_be_visible()
    page.set_input_files("#file", QUERY)
    expect(page.locator("#title")).to_have_text(QUERY.name)
    draw(page, FACE, 512)
    expect(page).to_have_url(re.compile("box="))
    monkeypatch.setattr(site.server.service, "uploads", UploadStore())  # as a restart does
    page.reload()
    expect(page.locator("#search-message")).to_contain_text("Open, drop or paste it again")
    page.set_input_files("#file", QUERY)
    page.locator(".hit .right").first.click()
    expect(page.locator("#mark-list li")).to_have_count(1)
    monkeypatch.setattr(site.server.service, "uploads", UploadStore())
    page.goto(site.server.url)
    page.locator("#to-labels").click()
    page.get_by_role("button", name="Find more").click()
    expect(page.locator("#title")).to_have_text(QUERY.name)
    expect(page.locator(".hit").first).to_be_visible()
    np.testing.assert_allclose(drawn(page), FACE, atol=1)


def test_a_fax_has_the_shape_that_a_viewer_gives_it(page, own_site, archive, tmp_path):
    fax = Image.open(archive.folder / "face0.jpg").resize((400, 150))
    fax.save(tmp_path / "pictures" / "fax.tif", dpi=(200, 100))
    own_site.update()
    choose(page, own_site, "fax.tif")
    expect(page.locator("#coarse")).to_have_js_property("naturalHeight", 300)
    box = archive.truth["face0.jpg"]
    draw(page, box)
    np.testing.assert_allclose(drawn(page), box.scaled(1, 0.5), atol=1)
    card(page, "fax.tif").locator(".frame").click()
    expect(page.locator("#detail canvas")).to_have_count(2)
    for part in (card(page, "fax.tif"), page.locator("#detail-picture")):
        shown = part.locator("img").first.bounding_box()
        assert shown["width"] / shown["height"] == pytest.approx(4 / 3, rel=0.01)


def test_a_turned_copy_is_shown_and_downloaded_as_the_same_thing(page, own_site, archive, tmp_path):
    original = Image.open(archive.folder / "face0.jpg")
    turned = ImageOps.mirror(original).rotate(37, Image.Resampling.BICUBIC, expand=True)
    turned.save(tmp_path / "pictures" / "aslant.png")
    own_site.update()
    left, top, right, bottom = archive.truth["face0.jpg"].corners
    # As complex numbers about the centre, with y down: mirrored, and then turned anticlockwise.
    points = np.array([left, right, right, left]) + 1j * np.array([top, top, bottom, bottom])
    points = -(points - complex(*original.size) / 2).conj() * np.exp(-1j * np.radians(37))
    truth = (points + complex(*turned.size) / 2).view(float).reshape(4, 2)

    open_search(page, own_site, archive, "&collect=true")
    copy, other = card(page, "aslant.png"), card(page, "plain0.jpg")
    expect(copy.locator(".remark")).to_have_text("Same, mirrored, 37° left")
    expect(other).not_to_contain_text("Same")
    assert other.bounding_box()["y"] > copy.bounding_box()["y"]
    copy.locator(".frame").click()
    expect(page.locator("#facts")).to_contain_text("Same, mirrored, turned 37° left")
    frame = page.locator("#detail-picture .frame").bounding_box()
    shown = page.locator("#detail-picture polygon").last.evaluate(
        """(shape) => [...shape.points]
             .map((point) => point.matrixTransform(shape.getScreenCTM()))
             .map(({ x, y }) => [x, y])"""
    )
    shown = np.subtract(shown, (frame["x"], frame["y"])) * turned.width / frame["width"]
    np.testing.assert_allclose(shown, truth, atol=2)

    page.locator("#detail .right").click()
    expect(page.locator("#mark-list li")).to_have_count(1)
    page.reload()
    page.locator("#download summary").click()
    (row,) = json.loads(downloaded(page, "A list of records").read_text())
    assert (row["verified"], row["mirrored"], round(row["angle"])) == (True, True, 37)
    np.testing.assert_allclose(row["corners"], truth, atol=2)


def test_words_are_searched_and_say_what_the_index_lacks(page, site):
    page.goto(site.server.url)
    page.get_by_label("Search by words").fill("a <b>red</b> door")
    page.keyboard.press("Enter")
    expect(page.locator("#search-message")).to_contain_text("--add owlvit")
    expect(page.locator("#stage")).to_be_hidden()
    page.reload()
    expect(page.get_by_label("Search by words")).to_have_value("a <b>red</b> door")
    page.get_by_role("link", name="Collection").click()
    expect(page.get_by_label("Search by words")).to_be_empty()


def test_marks_stay_wherever_the_user_goes_and_reach_another_tab(page, site, archive):
    open_search(page, site, archive, "&collect=true")
    other = page.context.new_page()
    other.goto(f"{site.server.url}#review=true")
    page.bring_to_front()
    card(page, "face2.jpg").locator(".right").click()
    name_label(page, "face")
    for leave in (
        card(page, "face3.jpg").get_by_label("Search for this").click,
        lambda: page.locator("#stage").press("Backspace"),
        page.go_back,
        page.get_by_role("button", name="Clear").click,
        page.get_by_label("Next picture").click,
        lambda: (page.locator("#home").click(), page.get_by_title("face1.jpg").click()),
        page.reload,
    ):
        leave()
        expect(page.locator("#tally")).to_have_text("1 right, 0 wrong")
        expect(page.locator("#name")).to_have_value("face")
    other.bring_to_front()
    other.get_by_label("Delete this box").click()
    page.bring_to_front()
    expect(page.locator("#tally")).to_have_text("0 right, 0 wrong")
    other.keyboard.press("ControlOrMeta+z")
    expect(other.locator(".boxed")).to_have_text(["face2.jpg"])


def test_two_labels_from_one_picture_are_marked_quickly_and_exported(page, site, archive):
    open_search(page, site, archive)
    cards = page.locator(".hit")
    names = cards.locator(".name").all_text_contents()
    for key in "mrw":
        page.keyboard.press(key)
    expect(cards.locator("[aria-pressed=true]")).to_have_text(["Right", "Wrong"])
    assert cards.locator(".name").all_text_contents() == names
    page.get_by_role("button", name="Accept the same").click()
    same = page.locator(".hit.same").count()
    assert 2 < same < len(names)
    expect(page.locator("#tally")).to_have_text(f"{same - 1} right, 1 wrong")
    page.keyboard.press("ControlOrMeta+z")
    expect(page.locator("#tally")).to_have_text("1 right, 1 wrong")
    cards.nth(3).locator(".right").click(modifiers=["Shift"])
    expect(page.locator("#tally")).to_have_text("3 right, 1 wrong")
    name_label(page, "face")

    with page.expect_response("**/api/search?*"):
        drag(page, (250, 150), (350, 280))
    settled(page)
    cards.first.locator(".right").click()
    name_label(page, "corner")
    assert site.labels.tallies() == {"corner": (1, 1, 0), "face": (3, 3, 1)}

    page.locator("#to-labels").click()
    page.locator("#tabs").get_by_text("face").click()
    expect(page.locator(".boxed")).to_have_count(3)
    page.locator(".boxed .frame").first.click()
    expect(page.locator(".labelled.selected")).to_have_text("face")
    page.keyboard.press("c")
    expect(page.locator("#label-about")).to_have_text("3 boxes in 3 pictures, 1 complete")
    page.locator("#export summary").click()
    path = downloaded(page, "Training set")
    expect(page.get_by_role("alert")).to_contain_text("Left out 2 of 3 pictures")
    with zipfile.ZipFile(path) as packed:
        assert packed.read("classes.txt") == b"corner\nface\n"


def test_boxes_are_corrected_added_and_deleted_on_a_matchs_picture(page, site, archive):
    open_search(page, site, archive, "&name=face")
    card(page, "face2.jpg").get_by_label("Correct the box").click()
    expect(page.locator("#title")).to_have_text("face2.jpg")
    expect(page.locator(".labelled.selected")).to_be_attached()
    expect(page.locator("#box")).to_be_visible()
    box = drawn(page)
    drag(page, box.corners[2:], (box.x + 50, box.y + 60))
    drag(page, (box.x + 25, box.y + 30), (45, 40))
    holding(page, site, [("face", (20, 10, 50, 60))], 2)
    expect(card(page, "face2.jpg").locator(".right")).to_have_attribute("aria-pressed", "true")

    drag(page, (200, 150), (300, 250))
    page.locator("#pen").fill("hat")
    page.keyboard.press("Enter")
    page.keyboard.press("Shift+ArrowRight")
    holding(page, site, [("face", (20, 10, 50, 60)), ("hat", (200, 150, 107, 100))], 2)
    page.keyboard.press("Escape")
    drag(page, (205, 155), (300, 250))
    page.keyboard.press("1")
    expect(page.locator(".labelled.shared")).to_have_text(
        ["hat, also labelled “face”", "face, also labelled “hat”"]
    )
    page.keyboard.press("Delete")
    page.mouse.click(*on_screen(page, 40, 40))
    page.get_by_role("button", name="Delete", exact=True).click()
    holding(page, site, [("hat", (200, 150, 107, 100))], 2)
    page.get_by_role("button", name="Done").click()
    expect(page.locator("#title")).to_have_text("face0.jpg")
    assert drawn(page) == archive.truth["face0.jpg"]


def test_weak_matches_are_apart_and_a_folder_narrows_them(page, own_site, archive, tmp_path):
    (tmp_path / "pictures" / "twins").mkdir()
    twins = scene(70)
    for x in (20, 220):
        plant(twins, x, 60, 130)
    twins.save(tmp_path / "pictures" / "twins" / "both.jpg")
    own_site.update()
    open_search(page, own_site, archive)
    expect(page.locator(".hit.weak .name")).to_have_text(["plain0.jpg"])
    expect(page.locator("#count")).to_have_text("5 matches")
    assert page.locator("#weaker").bounding_box()["y"] < page.locator(".weak").bounding_box()["y"]
    page.locator("#download summary").click()
    expect(page.get_by_label("And 1 weak match")).not_to_be_checked()
    assert set(re.findall(r"both|plain0", downloaded(page, "Plain text").read_text())) == {"both"}
    page.locator("#options summary").click()
    page.get_by_label("Only in the folder").fill("twins")
    page.keyboard.press("Enter")
    expect(page.locator(".hit .name")).to_have_text(["twins/both.jpg"] * 2)


@pytest.mark.parametrize(
    ("page", "feature"),
    [({"browser": "firefox"}, None), pytest.param({}, "dinov2", marks=needs_deep)],
    indirect=["page"],
    ids=["firefox", "dinov2"],
)
def test_from_a_box_to_a_labelled_set(page, archive, few_pictures, feature):
    with serving(few_pictures, feature=feature) as site:
        choose(page, site, "face0.jpg")
        draw(page, archive.truth["face0.jpg"])
        settled(page)
        assert found(download(page)[:3], archive.truth) == {f"face{n}.jpg" for n in (0, 2, 3)}
        card(page, "face2.jpg").first.locator(".frame").click()
        expect(page.locator("#why canvas")).to_have_count(2)
        page.locator("#detail").get_by_role("button", name="Correct the box").click()
        expect(page.locator("#title")).to_have_text("face2.jpg")
        expect(page.locator("#box")).to_be_visible()
        box = drawn(page)
        drag(page, box.corners[2:], (box.x + 50, box.y + 60))
        page.keyboard.press("c")
        name_label(page, "face")
        holding(page, site, [("face", (box.x, box.y, 50, 60))], 2)
        page.get_by_role("button", name="Next round").click()
        expect(card(page, "face2.jpg")).to_have_count(0)
        expect(card(page, "face3.jpg").first).to_be_visible()
        page.locator("#to-labels").click()
        expect(page.locator("#label-about")).to_have_text("1 box in 1 picture, 1 complete")


@pytest.mark.parametrize(("name", "pointing"), [("large.jpg", False), ("face0.jpg", True)])
def test_early_hits_hold_still_and_end_as_pythons(page, site, archive, monkeypatch, name, pointing):
    monkeypatch.setattr(responses, "QUICK_SCAN", 1)
    waiting, query = [], (archive.folder / name, archive.truth[name])

    def hold_the_scan(route):
        if route.request.post_data_json.get("quick"):
            answer = route.fetch().json()
            route.fulfill(json=answer | {"hits": answer["hits"][2::-2]})  # two, and out of order
        else:
            waiting.append(route)

    page.route("**/api/search?*", hold_the_scan)
    page.goto(f"{site.server.url}#id={site.id(name)}&box={query[1]}")
    expect(page.locator("#count")).to_have_text("2 matches so far")
    cards = page.locator(".hit")
    expect(cards).to_have_count(2)
    expect(page.locator("#download")).to_be_hidden()
    early = [(each.text_content(), each.bounding_box()) for each in cards.all()]
    if pointing:
        cards.first.hover()
    until(lambda: page.wait_for_timeout(10) or waiting)
    waiting[0].continue_()
    settled(page)
    hits = site.index.search(*query, per_image="all", weak=True, fold_duplicates=True)
    if pointing:
        expect(page.locator("#unordered")).to_be_visible()
        assert [(each.text_content(), each.bounding_box()) for each in cards.all()[:2]] == early
        expect(cards).to_have_count(len(hits))
        page.locator("#stage").hover()
    expect(cards.locator(".score")).to_have_text([f"{hit.score:.2f}" for hit in hits])
    expect(page.locator("#unordered")).to_be_hidden()
