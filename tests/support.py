"""Pictures for tests, made from the photographs that scikit-image and scikit-learn install."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from lookalike import Box, overlaps
from lookalike.pictures.reading import open_pages
from lookalike.samples import bundled

SCENES = (
    "coffee.png",
    "rocket.jpg",
    "motorcycle_right.png",
    "chelsea.png",
    "camera.png",
    "ihc.png",
)
QUERY = bundled("skimage", "data/astronaut.png")
FACE = Box(160, 50, 130, 160)


@cache
def photo(name):
    return Image.open(bundled("skimage", f"data/{name}")).convert("RGB")


def scene(seed, size=(400, 300)):
    """A different crop of a photograph for every seed."""
    source, random = photo(SCENES[seed % len(SCENES)]), np.random.default_rng(seed)
    left, top, right, bottom = random.uniform(0, 0.2, 4) * [*source.size, *source.size]
    return source.resize(size, box=(left, top, source.width - right, source.height - bottom))


def plant(picture, x, y, height, *, mirrored=False, light=1.0, angle=0):
    """Paste the astronaut's face into a picture, and return where it is."""
    face = photo("astronaut.png").crop(FACE.corners)
    face = face.resize((round(height * FACE.width / FACE.height), height))
    face = ImageEnhance.Brightness(ImageOps.mirror(face) if mirrored else face).enhance(light)
    face = face.convert("RGBA").rotate(angle, Image.Resampling.BICUBIC, expand=True)
    picture.paste(face, (x, y), face)
    return Box(x, y, *face.size)


@dataclass
class Planted:
    """A folder in which some pictures hold the face of `QUERY`."""

    folder: Path
    truth: dict[str, Box]

    @classmethod
    def make(cls, folder, plain=12):
        folder.mkdir(parents=True)
        truth = {}
        places = [(30, 40, 100), (200, 90, 160), (120, 20, 240), (260, 150, 125)]
        for seed, (x, y, height) in enumerate(places):
            picture = scene(seed)
            truth[f"face{seed}.jpg"] = plant(
                picture, x, y, height, mirrored=seed == 1, light=0.7 + 0.15 * seed
            )
            picture.save(folder / f"face{seed}.jpg", quality=90)
        for seed in range(plain):
            scene(100 + seed).save(folder / f"plain{seed}.jpg", quality=90)
        return cls(folder, truth)

    def found(self, hits, overlap=0.5):
        """The names of the planted pictures that these hits box rightly."""
        return {
            hit.image
            for hit in hits
            if hit.image in self.truth and overlaps(hit.box, self.truth[hit.image])[0, 0] >= overlap
        }


def run(*words, **options):
    """Run the command line in a new process."""
    command = [sys.executable, "-m", "lookalike", *map(str, words)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


def read_pages(source, scale=None):
    with open_pages(source) as pages:
        return [pages.read(page, scale) for page in range(1, pages.count + 1)]


def picture_size(source, page=1):
    with open_pages(source) as pages:
        return pages.size(page)
