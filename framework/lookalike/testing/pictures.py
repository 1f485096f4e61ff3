"""Pictures with a known object in them, made from the photographs that scikit-image installs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from lookalike.core.boxes import Box, overlaps
from lookalike.core.hits import Hit
from lookalike.core.locations import bundled

SCENES = (
    "coffee.png",
    "rocket.jpg",
    "motorcycle_right.png",
    "chelsea.png",
    "camera.png",
    "ihc.png",
)
QUERY = bundled("scikit-image", "astronaut.png")
FACE = Box(160, 50, 130, 160)


@cache
def photo(name: str) -> Image.Image:
    """Return one of the photographs. It is shared, so never changed."""
    return Image.open(bundled("scikit-image", name)).convert("RGB")


def scene(seed: int, size: tuple[int, int] = (400, 300)) -> Image.Image:
    """Return a different crop of a photograph for every seed."""
    source, random = photo(SCENES[seed % len(SCENES)]), np.random.default_rng(seed)
    left, top, right, bottom = random.uniform(0, 0.2, 4) * [*source.size, *source.size]
    return source.resize(size, box=(left, top, source.width - right, source.height - bottom))


def plant(
    picture: Image.Image,
    x: int,
    y: int,
    height: int,
    *,
    mirrored: bool = False,
    light: float = 1.0,
    angle: float = 0,
) -> Box:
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
    def make(cls, folder: Path, plain: int = 12) -> Self:
        """Write four pictures with the face, one of them mirrored, and some without."""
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

    def found(self, hits: Iterable[Hit], overlap: float = 0.5) -> set[str]:
        """Return the names of the planted pictures that these hits box rightly."""
        return {
            hit.image
            for hit in hits
            if hit.image in self.truth and overlaps(hit.box, self.truth[hit.image])[0, 0] >= overlap
        }
