"""A feature for things that are known by their colours: flags, labels, coats of arms.

lookalike index FOLDER --feature colour:hues=12
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from lookalike import Bytes, Feature, Floats, Plugin, Traits, hookimpl, option

CELL = 6
VIVID = 0.2
"""The chroma, in CIELAB's units over 100, at which a pixel casts half a vote."""


def hue_votes(lab: Floats, hues: int) -> Floats:
    """Return (..., hues) votes for (..., 3) CIELAB pixels. A grey pixel casts none."""
    chroma = np.hypot(lab[..., 1:2], lab[..., 2:])
    place = np.arctan2(lab[..., 2:], lab[..., 1:2]) * (hues / (2 * np.pi))
    # A vote is shared between the two nearest hues, round the colour wheel.
    distance = np.abs((place - np.arange(hues, dtype=np.float32) + hues / 2) % hues - hues / 2)
    return np.maximum(1 - distance, 0) * (chroma / (chroma + VIVID))


def blocks(values: Floats, side: int) -> Floats:
    """Return (height, width, n) values as (rows, side, columns, side, n)."""
    return values.reshape(len(values) // side, side, -1, side, values.shape[2])


@dataclass(frozen=True)
class Colour(Feature):
    """Each cell's histogram of hues, with its lightness and how much that varies."""

    name = "colour"

    hues: int = option(8, "bins round the colour wheel", low=3, high=36)

    @property
    def traits(self) -> Traits:
        channels = self.hues + 2
        # No channel has a direction, so mirroring leaves each where it is.
        return Traits(CELL, channels, ridge=0.015, margin=0, mirror=tuple(range(channels)))

    def cells(self, pixels: Bytes) -> Floats:
        from skimage.color import rgb2lab  # slow to import, and not needed to list the plugins

        # Colour changes slowly, so a quarter of the pixels will do.
        halved = np.asarray(Image.fromarray(pixels).reduce(2), np.float32)
        lab, side = rgb2lab(halved / 255) / 100, CELL // 2
        votes = blocks(hue_votes(lab, self.hues), side).mean(axis=(1, 3))
        light = blocks(lab[..., :1], side)
        # The root keeps a few sharp edges from outweighing the rest.
        channels = [votes, light.mean(axis=(1, 3)), np.sqrt(light.std(axis=(1, 3)))]
        return np.dstack(channels).astype(np.float32)


@hookimpl
def lookalike_plugins() -> list[type[Plugin]]:
    return [Colour]
