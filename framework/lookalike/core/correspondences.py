"""Correspondences: pairs of points that look alike, in two pictures of a collection."""

import numpy as np
from numpy.typing import ArrayLike

from lookalike.core.arrays import Table

CORRESPONDENCE = np.dtype(
    [("pictures", np.int32, (2,)), ("frames", np.float16, (2, 4)), ("weight", np.float16)]
)


def make_correspondences(pictures: ArrayLike, frames: ArrayLike, weight: ArrayLike) -> Table:
    """Return what `Matcher.correspond` does, with one row for each weight.

    pictures : (n, 2) numbers, the lower first
    frames : (n, 2, 4). In each picture, x and y as shares of its sides; the point's scale σ, as a
        share of the root of its area; and its direction, in radians from x towards y.
    weight : up to 1, and less for a point that has its like in its own picture
    """
    table = np.zeros(np.size(weight), CORRESPONDENCE)
    table["pictures"], table["weight"] = np.reshape(pictures, (-1, 2)), weight
    table["frames"] = np.reshape(frames, (-1, 2, 4))
    return table
