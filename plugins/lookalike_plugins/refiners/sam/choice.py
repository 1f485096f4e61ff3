"""Which of the masks that the network offers is the box's object."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from lookalike import Box, Flags, Floats

Decode = Callable[[Sequence[Box]], tuple[Floats, Floats]]

_SPECK = 0.03
"""Pieces and holes below this share of the largest piece are noise."""


def object_in(box: Box, margin: float, decode: Decode) -> Floats:
    """Return the logits of the mask that the network trusts most."""
    (masks,), (qualities,) = decode([_grown(box, margin)])
    return without_specks(masks[qualities.argmax()])


def _grown(box: Box, share: float) -> Box:
    x, y, width, height = box
    return Box(x - share * width, y - share * height, *np.multiply(box[2:], 1 + 2 * share))


def without_specks(logits: Floats) -> Floats:
    """Return logits with tiny pieces taken away, and tiny holes filled."""
    pieces = _areas(logits > 0)
    least = _SPECK * pieces.max()
    logits = np.where((pieces > 0) & (pieces < least), -1, logits)
    holes = _areas(logits <= 0)
    return np.where((holes > 0) & (holes < least / 4), 1, logits)


def _areas(flags: Flags) -> Floats:
    """Return at each true cell the area of its connected piece."""
    labels = ndimage.label(flags)[0]
    return np.asarray(np.bincount(labels.ravel())[labels] * flags)
