"""Packages as pip leaves them, the networks' extra, and collections of one kind of thing."""

import importlib.util
import os

import numpy as np
import pytest
from PIL import Image

from lookalike import Box, Index, overlaps
from lookalike.core.locations import bundled
from support import scene

needs_deep = pytest.mark.skipif(
    not importlib.util.find_spec("torch") and os.environ.get("CI") != "true",
    reason="needs the extra `deep`",
)


def record_package(site, package, module):
    """Write the record of an installed package whose `lookalike` entry point is a module."""
    record = site / f"{package.replace('-', '_')}-1.dist-info"
    record.mkdir(exist_ok=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[lookalike]\nplugins = {module}\n")


def faces():
    """Return a hundred different people's faces."""
    greys = np.load(bundled("scikit-image", "lfw_subset.npy"))[:100]
    return [Image.fromarray(np.uint8(255 * grey)).resize((100, 100)) for grey in greys]


def backdrop(number):
    """Return a scene without the motorcycle or the man."""
    return scene(6 * number + (0, 1, 3, 5)[number % 4])


def varied(folder, things, heights, plain, feature):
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
    """Return each hit's best IoU with a thing in its picture."""
    return np.array(
        [overlaps(h.box, truth[h.image]).max() if h.image in truth else 0 for h in hits]
    )
