"""Group exemplars that look alike, whichever way they face."""

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Floats

Members = NDArray[np.int8]
"""(clusters, exemplars): 1 for a member, -1 for one that is mirrored first, and otherwise 0."""

_MOST_ROUNDS = 12


def summed(members: Members, sides: Floats) -> Floats:
    """Return each cluster's sum of (sides, exemplars, d) vectors. A second side is mirrored."""
    chosen = [members > 0, members < 0][: len(sides)]
    return np.asarray(np.hstack(chosen).astype(np.float32) @ sides.reshape(-1, sides.shape[2]))


def cluster(normals: Floats, offsets: Floats, count: int) -> Members:
    """Return up to `count` clusters, by spherical k-means in whitened space.

    offsets : (sides, exemplars, d), each window less the mean, and then any mirror image
    normals : the same times the inverse covariance. Both are scaled so that their product is 1.
    """
    sides, exemplars, _ = normals.shape
    if count >= exemplars:
        return np.eye(exemplars, dtype=np.int8)
    every, random = np.arange(exemplars), np.random.default_rng(0)
    members = np.zeros((count, exemplars), np.int8)
    members[np.arange(count), random.choice(exemplars, count, replace=False)] = 1
    across = np.einsum("nd,nd->n", normals[0], offsets[-1])  # with its own mirror image
    for step in range(_MOST_ROUNDS):
        products = summed(members, normals) @ offsets.reshape(sides * exemplars, -1).T
        products = products.reshape(len(members), sides, exemplars)
        chosen = np.stack([members > 0, members < 0][:sides], axis=1)
        squares = np.sum(products * chosen, axis=(1, 2))[:, np.newaxis, np.newaxis]
        # With thousands of dimensions an exemplar is nearest to whatever holds it, so it is
        # compared with the rest of its cluster. A lone one stays.
        inside = (members != 0) & (np.count_nonzero(members, axis=1) > 1)[:, np.newaxis]
        own = np.sum(products * chosen, axis=1, keepdims=True)
        squares = squares - inside[:, np.newaxis] * (2 * own - 1)
        products -= inside[:, np.newaxis] * np.where(chosen, 1, across)
        cosines = products / np.sqrt(np.maximum(squares, 1e-6))
        nearest, side = np.divmod(cosines.reshape(-1, exemplars).argmax(axis=0), sides)
        moved = np.zeros_like(members)
        moved[nearest, every] = 1 - 2 * side
        # Only half move at once, or two exemplars would swap places for ever.
        moved = np.where((random.random(exemplars) < 0.5) | (step == 0), moved, members)
        members = moved[moved.any(axis=1)]
    return members
