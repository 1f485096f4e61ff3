"""Which of the masks that the network offers is the box's object."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from lookalike import Box, Flags, Floats, overlaps

Decode = Callable[[Sequence[Box]], tuple[Floats, Floats]]

_QUALITY = 0.25
"""The weight of what the network thinks of a mask, against how well its bounds agree."""
_SPECK = 0.03
"""Pieces and holes below this share of the largest piece are noise."""


def object_in(box: Box, margin: float, exact: bool, decode: Decode) -> Floats:
    """Return the logits of the best mask for a box.

    One prompt often gives a part of the object, or the ground behind it. So prompts of three sizes
    each offer masks, and one is chosen whose bounds agree with the others', or with an exact box.
    """
    shares = (0, margin / 2) if exact else (0, margin, 2 * margin)
    logits, predicted = decode([_grown(box, share) for share in shares])
    masks = np.array([without_specks(each) for each in logits.reshape(-1, *logits.shape[2:])])
    bounds, predicted = [_bounds(mask > 0) for mask in masks], predicted.ravel()
    agreement = overlaps(box, bounds)[0]
    if not exact:
        votes = agreement * predicted + 1e-9
        agreement = overlaps(bounds, bounds) @ votes / votes.sum()
    crispness = (masks > 1).sum(axis=(1, 2)) / np.maximum((masks > -1).sum(axis=(1, 2)), 1)
    return np.asarray(masks[np.argmax(agreement + _QUALITY * (predicted + crispness))])


def _bounds(flags: Flags) -> Box:
    """Return the box round the true cells, in shares of the grid."""
    if not flags.any():
        return Box(0, 0, 0, 0)
    ys, xs = (np.flatnonzero(flags.any(axis=axis)) for axis in (1, 0))
    cells = Box(xs[0], ys[0], xs[-1] + 1 - xs[0], ys[-1] + 1 - ys[0])
    return cells.scaled(1 / flags.shape[1], 1 / flags.shape[0])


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
