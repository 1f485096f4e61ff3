"""From a picture to its few best windows."""

import numpy as np

from lookalike import Bytes, Doubles, LookalikeError, suppress

from .bayes import Parameters, shipped
from .cues import as_boxes

OVERLAP = 0.4


def propose(
    pixels: Bytes,
    count: int = 25,
    *,
    overlap: float = OVERLAP,
    parameters: Parameters | None = None,
) -> tuple[Doubles, Doubles]:
    """Return up to `count` boxes that are likely to hold an object, best first, and their scores.

    pixels : (rows, columns, 3) uint8 RGB, of any size
    overlap : the most intersection over union that two of the boxes may have
    Boxes are (n, 4) x, y, width, height in fractions of the picture. Scores are (n,), 0 to 1.
    """
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise LookalikeError(
            f"Objectness needs (rows, columns, 3) uint8 pixels; got {pixels.shape} {pixels.dtype}."
            " Use read_picture to convert them."
        )
    if count < 1:
        raise LookalikeError(f"`count=` must be 1 or more; got {count}.")
    if not 0 <= overlap < 1:
        raise LookalikeError(f"`overlap=` must be at least 0 and under 1; got {overlap}.")
    parameters = parameters or shipped()
    log_odds = parameters.log_odds(pixels)
    kept = suppress(as_boxes(parameters.windows), log_odds, overlap, count)
    return as_boxes(parameters.windows[kept]), 1 / (1 + np.exp(-log_odds[kept], dtype=np.float64))
