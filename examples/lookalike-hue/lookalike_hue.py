"""A refiner that puts red cars before blue ones, if the query's is red. HOG cannot tell them apart.

lookalike search car.jpg --box 11,90,484,217 --refiner texture --refiner align --refiner hue
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from lookalike import Box, Bytes, Context, Doubles, Plugin, Refiner, Table, hookimpl, option

SIDE, HUES = 24, 12
VIVID = 0.25
"""The chroma from which a pixel counts wholly for its hue, and not at all as grey."""


def histogram(pixels: Bytes, box: Box) -> Doubles:
    """Return the shares of a box that have each hue, and then the share that is grey."""
    patch = Image.fromarray(pixels).transform((SIDE, SIDE), Image.Transform.EXTENT, box.corners)
    hue, saturation, value = np.reshape(patch.convert("HSV"), (-1, 3)).T / 255
    vivid = np.minimum(saturation * value / VIVID, 1)
    # A vote is shared between the two nearest hues, round the colour wheel.
    distance = np.abs((HUES * hue[:, np.newaxis] - np.arange(HUES) + HUES / 2) % HUES - HUES / 2)
    return np.append(vivid @ np.maximum(1 - distance, 0), np.sum(1 - vivid)) / SIDE**2


@dataclass(frozen=True)
class Hue(Refiner):
    """Lowers the scores of candidates whose colours are unlike the query's."""

    name = "hue"

    weight: float = option(4.0, "what a candidate loses if it shares no colour", low=0, high=10)

    def refine(self, context: Context, candidates: Table, apart: bool) -> Table:
        wanted = np.array([histogram(*example) for example in context.examples])

        def unlikeness(candidate: np.void) -> float:
            box = Box(*candidate["box"])
            picture = context.pixels(candidate, box, scale=SIDE / min(box.width, box.height))
            if picture is None:  # its drive is not connected
                return 0
            found = histogram(picture.pixels, picture.in_pixels(box))
            return 1 - np.minimum(found, wanted).sum(axis=1).max()

        candidates["score"] -= self.weight * np.array(context.map(unlikeness, candidates))
        return candidates


@hookimpl
def lookalike_plugins() -> list[type[Plugin]]:
    return [Hue]
