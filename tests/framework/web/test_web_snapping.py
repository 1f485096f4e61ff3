# ruff: noqa: F401, F811
"""Snapping on the page, with a stand-in for the network that outlines the middle of any box."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from browser_support import browsers, card, drag, drawn, holding, open_search, page
from lookalike import Box, LookalikeError, Mask
from lookalike.web import snapping
from web_support import archive, few_pictures, own_site, until

pytestmark = pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")


def shrunk(box):
    return Box(box[0] + 6, box[1] + 6, box[2] - 12, box[3] - 12)


@pytest.fixture
def network(own_site, monkeypatch):
    network = SimpleNamespace(gate=threading.Event(), error=None)

    def snap(hits, keep_boxes, **_):
        assert network.gate.wait(60)
        if network.error:
            raise LookalikeError(network.error)
        boxes = [hit.box if keep_boxes else shrunk(hit.box) for hit in hits]
        return [replace(h, box=b, mask=Mask.filling(b)) for h, b in zip(hits, boxes, strict=True)]

    monkeypatch.setattr(snapping, "snap", snap)
    own_site.server.snaps.is_available = True
    yield network
    network.gate.set()


def test_matches_are_snapped_ahead_and_drawn_boxes_only_on_request(
    page, own_site, archive, network
):
    network.gate.set()
    open_search(page, own_site, archive, "&name=face")
    expect(page.locator(".mask")).to_have_count(0)
    page.get_by_label("Collect boxes").check()
    expect(page.locator(".hit .mask")).to_have_count(4)
    hits = own_site.search("face0.jpg", archive.truth["face0.jpg"]).json()["hits"]
    (box,) = (hit["box"] for hit in hits if hit["name"] == "face2.jpg")
    with page.expect_response("**/api/labels?*") as saving:
        card(page, "face2.jpg").get_by_label("Correct the box").click()
    assert saving.value.json()["marks"][0]["box"] == list(shrunk(box))
    expect(page.locator(".labelled .mask")).to_have_count(1)
    page.keyboard.press("Delete")
    expect(page.locator(".labelled")).to_have_count(0)

    drag(page, (20, 20), (120, 100))
    expect(page.locator(".labelled .mask")).to_have_count(1)
    holding(page, own_site, [("face", box := drawn(page))], 0)
    page.keyboard.press("s")
    expect(page.locator("#numbers")).to_have_text("{}, {} · {} × {}".format(*shrunk(box)))
    page.keyboard.press("ControlOrMeta+z")
    holding(page, own_site, [("face", box)], 0)
    page.get_by_label("Masks").uncheck()
    page.locator("#stage").press("]")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".mask")).to_have_count(0)

    network.error = "The model is away."
    page.goto(f"{own_site.server.url}#id={own_site.id('face3.jpg')}&box=9,9,99,99&collect=true")
    expect(page.get_by_role("alert")).to_have_text("Boxes cannot be snapped. The model is away.")
    expect(page.locator("#snap")).not_to_be_checked()


def test_marks_do_not_wait_and_no_correction_is_lost(own_site, network):
    def save(**change):
        answer = own_site.http.post("/api/labels?label=head", json={"snap": True} | change)
        return answer.raise_for_status().json()

    def boxes():
        return {hit.image: (hit.box, bool(hit.mask)) for hit in own_site.labels.boxes()}

    box, moved = Box(20, 20, 100, 120), Box(25, 20, 100, 120)
    first, second, third = ({"id": own_site.id(f"face{n}.jpg"), "box": box} for n in (0, 2, 3))
    assert save(label="face", right=[first, second, third])["snapping"] == 3
    save(label="face", rename="head")
    save(label="head", remove=[first | {"label": "head"}], drawn=first | {"box": moved})
    assert own_site.search("face0.jpg", box).json()["hits"]
    notes = own_site.http.post("/api/labels/export/csv").headers["lookalike-notes"]
    assert "yet to reach 4 of the boxes" in notes
    network.gate.set()
    until(lambda: not own_site.server.snaps)
    snapped = shrunk(box), True
    assert boxes() == {"face0.jpg": (moved, True), "face2.jpg": snapped, "face3.jpg": snapped}

    # The client has not yet heard that this one was snapped.
    late = {"remove": [second | {"label": "head"}], "drawn": second | {"box": moved}}
    save(label="head", snap=False, **late)
    assert boxes()["face2.jpg"] == (moved, False)
    for _ in range(4):
        save(history="undo")
    assert not boxes()
