"""A query's keypoints, ready to be looked up."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import Arrays, Box, Cutout, Doubles, Floats, Ints

from .descriptors import MIRROR
from .extraction import Features, extract, find_peaks
from .vocabulary import Tree, Vectors, encode, nearest_words, project, residuals

_BOX_PIXELS = 400**2
_MOST_ENLARGEMENT = 3.0
_MARGIN = 40
"""The surroundings that are kept, in examined pixels."""
_PEAKS = 500
_DIRECTIONS = 2
"""An index keeps one direction for a peak, which may be either of two that nearly tie."""
_BEAM = 6
_PROBES = 8
_USUAL_REFERENCE = 10_000
_PLAINNESS = 4
"""Keypoints with less than the usual reference, mostly edges and corners, fade by this power."""
_CELL = 3.0
"""Keypoints of one octave within a square of so many sigmas see the same pixels."""
_FINEST_CELLS = 2
"""Finer octaves share this one's cells."""


class Lookup(NamedTuple):
    """The keypoints of one example, or of its mirror image."""

    frames: Floats
    """(n, 4) as in `Features`, from the middle of the box."""
    cells: Ints
    """Keypoints with the same number, which is under n, count as one."""
    words: Ints
    """(n, probes), nearest first."""
    residuals: Vectors
    """(n, probes, DIMENSIONS)."""
    signs: NDArray[np.uint64]
    lengths: Ints
    """The residuals' squared lengths."""
    references: Floats
    """The squared distance to the last word probed, which says how crowded the space is there."""
    weights: Floats
    corners: Doubles
    """(3, 3): the map from shares of the query's box to the frames' coordinates."""
    example: int


def lookups_of(cutout: Cutout, example: int, vocabulary: Arrays) -> list[Lookup]:
    """Return an example's keypoints as they are and mirrored, or nothing if it has too few."""
    (frames, descriptors, _), box = _features(cutout)
    if len(frames) < 2:
        return []
    frames[:, :2] -= (box.x + box.width / 2, box.y + box.height / 2)
    corners = np.array(
        [[box.width, 0, -box.width / 2], [0, box.height, -box.height / 2], [0, 0, 1]]
    )
    tree, cells = Tree.of(vocabulary), _cells(frames)

    def lookup(frames: Floats, descriptors: Floats, corners: Doubles) -> Lookup:
        vectors = project(descriptors, vocabulary)
        words, lengths = nearest_words(vectors, tree, _BEAM, _PROBES)
        left = residuals(vectors, words, tree)
        signs = encode(left.reshape(words.size, -1))[0].reshape(words.shape)
        references = lengths[:, -1].astype(np.float32)
        weights = np.minimum(references / _USUAL_REFERENCE, 1) ** _PLAINNESS
        return Lookup(
            frames, cells, words, left, signs, lengths, references, weights, corners, example
        )

    mirrored = frames.copy()
    mirrored[:, 0], mirrored[:, 3] = -frames[:, 0], math.pi - frames[:, 3]
    return [
        lookup(frames, descriptors, corners),
        lookup(mirrored, descriptors.take(MIRROR, axis=1), np.diag([-1, 1, 1]) @ corners),
    ]


def _features(cutout: Cutout) -> tuple[Features, Box]:
    """Return the keypoints in the box, and the box, at the size at which it is examined."""
    pixels, box = cutout
    factor = min(math.sqrt(_BOX_PIXELS / (box.width * box.height)), _MOST_ENLARGEMENT)
    margin = _MARGIN / factor
    left, top = max(int(box.x - margin), 0), max(int(box.y - margin), 0)
    right, bottom = (math.ceil(edge + margin) for edge in box.corners[2:])
    pixels = pixels[top:bottom, left:right]
    rows, columns, _ = pixels.shape
    height, width = round(rows * factor), round(columns * factor)
    box = box._replace(x=box.x - left, y=box.y - top).scaled(width / columns, height / rows)
    return extract(find_peaks(pixels, height, width, box), _PEAKS, _DIRECTIONS), box


def _cells(frames: Floats) -> Ints:
    octaves = np.maximum(np.floor(np.log2(frames[:, 2])), _FINEST_CELLS)
    x, y = np.floor(frames[:, :2].T / (_CELL * 2 ** (octaves + 0.5))).astype(np.int64)
    return np.unique((x * (1 << 20) + y) * 64 + octaves.astype(np.int64), return_inverse=True)[1]
