"""Each second look must beat the scan alone, on things of one kind in varied shapes."""

import numpy as np
from PIL import Image

from lookalike import Box, Index, overlaps
from lookalike.core.locations import bundled
from plugin_support import needs_deep
from support import photo, scene


def backdrop(number):
    """Return a scene without the motorcycle or the man."""
    return scene(6 * number + (0, 1, 3, 5)[number % 4])


def collection(folder, things, heights, plain, feature):
    """Return an index of scenes with a stretched thing in each, and the things' boxes."""
    random, truth = np.random.default_rng(0), {}
    (folder / "pictures").mkdir()
    for number, thing in enumerate(things):
        picture, height = backdrop(number), round(random.uniform(*heights))
        size = round(height * thing.width / thing.height * random.uniform(0.7, 1.3)), height
        corner = tuple(random.integers(0, np.subtract(picture.size, size)).tolist())
        picture.paste(thing.resize(size), corner)
        picture.save(folder / f"pictures/{number}.jpg")
        truth[f"{number}.jpg"] = Box(*corner, *size)
    for number in range(plain):
        backdrop(100 + number).save(folder / f"pictures/plain{number}.jpg")
    return Index.build(folder / "pictures", folder / "index.zarr", feature=feature), truth


def fits(hits, truth):
    """Return each hit's IoU with the thing in its picture."""
    return np.array(
        [overlaps(h.box, truth[h.image])[0, 0] if h.image in truth else 0 for h in hits]
    )


def average_precision(hits, truth):
    right = fits(hits, truth) >= 0.5
    return np.sum(right * np.cumsum(right) / np.arange(1, len(hits) + 1)) / len(truth)


def test_texture_ranks_other_peoples_faces_higher(tmp_path):
    greys = np.load(bundled("scikit-image", "lfw_subset.npy"))[:40]
    faces = [Image.fromarray(np.uint8(255 * grey)).resize((100, 100)) for grey in greys]
    index, truth = collection(tmp_path, faces[:30], (80, 160), 30, "hog")
    plain, refined = (
        np.mean([average_precision(index.search(f, top=60, refine=on), truth) for f in faces[30:]])
        for on in (False, True)
    )
    assert refined > plain + 0.1


@needs_deep
def test_outline_fits_boxes_to_other_shapes(tmp_path):
    motorcycle = photo("motorcycle_right.png").crop((70, 75, 645, 455)).resize((400, 400))
    index, truth = collection(tmp_path, [motorcycle] * 6, (170, 250), 0, "dinov2")
    query = photo("motorcycle_left.png"), (115, 75, 575, 380)
    plain, refined = (fits(index.search(*query, refine=on), truth) for on in (False, True))
    assert refined.min() > max(plain.min(), 0.6)
    assert refined.mean() > plain.mean()
