"""Masks, against the readers of the sets that they go into."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from scipy import ndimage

from lookalike import Box, Hit, Hits, LookalikeWarning, Mask
from lookalike.evaluation import read_set
from lookalike.search.snapping import traced, view_of
from support import scene

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
SIZE, BOX = (400, 300), Box(40, 30, 240, 200)


def blobs(seed):
    """Return a mask of several pieces, with holes, and the pixels that it was traced from."""
    grid = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(200, 240)), 9)
    return Mask.of(BOX, traced(grid, BOX)), grid > 0


def pasted(pixels):
    return np.pad(pixels, ((30, 70), (40, 120)))


@pytest.fixture
def hits(tmp_path):
    for number in range(2):
        scene(number).save(tmp_path / f"{number}.png")
    bare = Hit("thing", "0.png", BOX, 1.0, tmp_path / "0.png", SIZE)
    inner = Mask.of(BOX, [[[(100, 100), (200, 100), (150, 180)]]])
    elsewhere = {"image": "1.png", "path": tmp_path / "1.png", "mask": inner}
    masked = replace(bare, mask=blobs(0)[0])
    return Hits([masked, replace(bare, box=Box(300, 10, 50, 60)), replace(bare, **elsewhere)])


@pytest.mark.parametrize("seed", range(3))
def test_a_traced_mask_has_the_pixels_that_it_came_from(seed):
    mask, pixels = blobs(seed)
    assert len(mask.pieces) > 1
    assert np.mean(mask.pixels() != pixels) < 0.004
    assert mask.area == pytest.approx(pixels.sum(), rel=0.01)


def test_a_mask_goes_when_its_box_moves(hits):
    assert replace(hits[0], score=2).mask
    assert replace(hits[0], box=BOX.grown(1)).mask is None


def test_pycocotools_reads_pieces_holes_and_bare_boxes(hits, tmp_path):
    assert any(len(piece) > 1 for piece in hits[0].mask.pieces)
    with pytest.warns(LookalikeWarning, match="1 of the 3 boxes have no mask"):
        hits.save(tmp_path / "set.json", "coco")
    coco = COCO(tmp_path / "set.json")
    masked, bare, _ = coco.loadAnns([1, 2, 3])
    assert np.sum(coco.annToMask(masked) != pasted(blobs(0)[1])) < 0.01 * masked["area"]
    assert coco.annToMask(bare).sum() == coco.annToMask(bare)[10:70, 300:350].sum() == bare["area"]


def test_a_set_without_masks_has_plain_boxes(hits, tmp_path):
    hits[1:2].save(tmp_path / "set.json", "coco")
    assert json.loads((tmp_path / "set.json").read_text())["annotations"][0]["segmentation"] == []


@pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")
def test_a_yolo_polygon_has_the_mask_inside_and_the_box_round_it(hits, tmp_path):
    from pycocotools import mask as rle

    hits.save(tmp_path / "set", "yolo")
    files = sorted((tmp_path / "set/labels").glob("*/*.txt"), key=lambda path: path.name)
    lines = [line.split()[1:] for path in files for line in path.read_text().splitlines()]
    for hit, line in zip(hits, lines, strict=True):
        points = np.array(line, float).reshape(-1, 2) * SIZE
        assert [*points.min(axis=0), *points.max(axis=0)] == pytest.approx(
            hit.box.corners, abs=0.01
        )
        area = rle.area(rle.frPyObjects([points.ravel().tolist()], 300, 400))[0]
        assert area == pytest.approx((hit.mask or Mask.filling(hit.box)).area, rel=0.01)
    again = [
        box.box for split in ("train", "val") for box in read_set(tmp_path / "set", split).boxes
    ]
    assert np.allclose(sorted(np.round(again).tolist()), sorted(hits.boxes.tolist()))


@given(st.tuples(*[st.integers(16, 20_000)] * 2), st.tuples(*[st.floats(0, 1)] * 4))
def test_a_view_holds_its_box_and_shows_it_large(size, shares):
    width, height = (
        max(round(whole * share**3), 1) for whole, share in zip(size, shares, strict=False)
    )
    box = Box(
        round((size[0] - width) * shares[2]), round((size[1] - height) * shares[3]), width, height
    )
    view = view_of(box, size)
    assert view.clipped(*size) == view
    assert box._replace(x=box.x - view.x, y=box.y - view.y).clipped(*view[2:])[2:] == box[2:]
    assert max(view[2:]) <= 8 * max(box[2:]) + 1
