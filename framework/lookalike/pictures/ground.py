"""Choose what to lay a picture with clear parts on, so that its shapes can be seen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

WHITE = 255
_GROUNDS = (WHITE, 0, 128)
_CONTRAST = 64
"""The least step, of 255, that counts as an edge."""
_MOST_HIDDEN = 0.05


def choose_ground(image: Image.Image) -> int:
    """Return the first of white, black and grey that hides next to none of an RGBA image's edges.

    An edge is hidden where opacity changes and the result does not. The edges inside the opaque
    parts count too, so a pale photograph with clear corners stays on white.
    """
    outline = _local_range(np.asarray(image.getchannel("A")), 1)
    hidden = {}
    for ground in _GROUNDS:
        shown = np.asarray(laid_on(ground, image).convert("RGB"))
        # Looks past the pale fringe of a shape that was cut out of a white page.
        contrast = np.maximum.reduce([_local_range(shown[..., at], 2) for at in range(3)])
        lost = outline[contrast < outline * np.float32(_CONTRAST / 255)].sum()
        inner = np.count_nonzero((contrast >= _CONTRAST) & (outline == 0))
        hidden[ground] = lost / max(outline.sum() + 128 * inner, 1)  # inner ones are twice as wide
        if hidden[ground] <= _MOST_HIDDEN:
            return ground
    return min(hidden, key=hidden.__getitem__)


def laid_on(ground: int, image: Image.Image) -> Image.Image:
    """Return an RGBA image over a plain grey level."""
    return Image.alpha_composite(Image.new("RGBA", image.size, (ground,) * 3), image)


def _local_range(values: NDArray[Any], radius: int) -> NDArray[Any]:
    """Return the greatest less the least value in the square round each pixel."""
    least = most = np.pad(values, radius, mode="edge")
    for _ in range(2 * radius):
        least, most = np.minimum(least[1:], least[:-1]), np.maximum(most[1:], most[:-1])
        least, most = np.minimum(least[:, 1:], least[:, :-1]), np.maximum(most[:, 1:], most[:, :-1])
    return np.asarray(most - least)
