"""Each second look must beat the scan alone, on things of one kind in varied shapes."""

import numpy as np
import pytest

from lookalike import Box, Index
from plugin_support import backdrop, faces, fits, needs_deep, varied
from support import photo

MAN = Box(0, 60, 340, 452)


def average_precision(hits, truth):
    right = fits(hits, truth) >= 0.5
    return np.sum(right * np.cumsum(right) / np.arange(1, len(hits) + 1)) / len(truth)


def test_texture_ranks_other_peoples_faces_higher(tmp_path):
    index, truth = varied(tmp_path, faces()[:30], (80, 160), 30, "hog")
    plain, refined = (
        np.mean(
            [average_precision(index.search(f, top=60, refine=on), truth) for f in faces()[30:]]
        )
        for on in (False, True)
    )
    assert refined > plain + 0.1


@needs_deep
def test_outline_fits_boxes_to_other_shapes(tmp_path):
    motorcycle = photo("motorcycle_right.png").crop((70, 75, 645, 455)).resize((400, 400))
    index, truth = varied(tmp_path, [motorcycle] * 6, (170, 250), 0, "dinov2")
    query = photo("motorcycle_left.png"), (115, 75, 575, 380)
    plain, refined = (fits(index.search(*query, refine=on), truth) for on in (False, True))
    assert refined.min() > max(plain.min(), 0.6)
    assert refined.mean() > plain.mean()


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Three of the cameraman side by side in each picture, and their boxes."""
    folder, man, truth = tmp_path_factory.mktemp("rows"), photo("camera.png").crop(MAN.corners), {}
    (folder / "pictures").mkdir()
    for number, height in enumerate((150, 165, 180, 195)):
        picture, width = backdrop(number).resize((500, 375)), round(height * MAN.width / MAN.height)
        boxes = [Box(10 + n * (width + 8), 60 + 20 * number, width, height) for n in range(3)]
        for box in boxes:
            picture.paste(man.resize((width, height)), (box.x, box.y))
        picture.save(folder / f"pictures/{number}.jpg")
        truth[f"{number}.jpg"] = boxes
    return Index.build(folder / "pictures", folder / "index.zarr", feature="dinov2"), truth


@needs_deep
def test_outline_boxes_one_of_several_neighbours(rows):
    index, truth = rows
    hits = index.search(photo("camera.png"), MAN, refiners=["outline:copy=0"])  # as if not copies
    assert fits(hits, truth).min() > 0.5


@needs_deep
def test_more_matches_in_a_picture_leave_the_first_ones_as_they_are(rows):
    index, truth = rows
    one, three, every = (
        index.search(photo("camera.png"), MAN, per_image=count, min_score=-99)
        for count in (1, 3, "all")
    )
    assert len(one) == len(truth)
    assert np.sum(fits(three, truth) > 0.5) > 2 * len(truth)
    for fewer, more in (one, three), (three, every):
        assert {(h.image, h.box, h.score) for h in fewer} <= {
            (h.image, h.box, h.score) for h in more
        }
