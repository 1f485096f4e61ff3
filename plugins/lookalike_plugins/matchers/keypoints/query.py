"""A query's keypoints, ready to be looked up."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import Arrays, Box, Bytes, Cutout, Doubles, Floats, Ints, resize

from .descriptors import MIRROR
from .extraction import Features, extract, find_peaks, joined
from .vocabulary import Tree, Vectors, encode, nearest_words, project, residuals

_NEAR_SIDE, _NEAR_PEAKS = 400, 550
_FAR_SIDE, _FAR_PEAKS = 128, 200
"""A second view, as a small copy would look: its thin strokes merge, and so have other peaks."""
_FAR_ENOUGH = 0.8
_MOST_ENLARGEMENT = 3.0
_MARGIN = 40
"""The surroundings that are kept, in examined pixels."""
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
    inverses: NDArray[np.complex128]
    """Of each frame's size and angle, as a complex number."""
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
        inverses = np.exp(-1j * frames[:, 3].astype(np.float64)) / frames[:, 2]
        return Lookup(
            frames,
            inverses,
            cells,
            words,
            left,
            signs,
            lengths,
            references,
            weights,
            corners,
            example,
        )

    mirrored = frames.copy()
    mirrored[:, 0], mirrored[:, 3] = -frames[:, 0], math.pi - frames[:, 3]
    return [
        lookup(frames, descriptors, corners),
        lookup(mirrored, descriptors.take(MIRROR, axis=1), np.diag([-1, 1, 1]) @ corners),
    ]


def _features(cutout: Cutout) -> tuple[Features, Box]:
    """Return the keypoints in the box, and the box, at the size of the nearer view."""
    pixels, box = cutout
    side = math.sqrt(box.width * box.height)
    near = min(_NEAR_SIDE / side, _MOST_ENLARGEMENT)
    margin = _MARGIN / near
    left, top = max(int(box.x - margin), 0), max(int(box.y - margin), 0)
    right, bottom = (math.ceil(edge + margin) for edge in box.corners[2:])
    pixels, box = pixels[top:bottom, left:right], box._replace(x=box.x - left, y=box.y - top)
    rows, columns, _ = pixels.shape

    def examine(source: Bytes, factor: float, most: int) -> Features:
        height, width = math.ceil(rows * factor), math.ceil(columns * factor)
        peaks = find_peaks(source, height, width, box.scaled(width / columns, height / rows))
        features = extract(peaks, most, _DIRECTIONS)
        features.frames[:, :3] *= (near * columns / width, near * rows / height, near / factor)
        return features

    views, far = [examine(pixels, near, _NEAR_PEAKS)], _FAR_SIDE / side
    if far < _FAR_ENOUGH:
        shrunk = resize(pixels, math.ceil(rows * far), math.ceil(columns * far))
        views.append(examine(shrunk, 2 * far, _FAR_PEAKS))
    return joined(views), box.scaled(near, near)


def _cells(frames: Floats) -> Ints:
    octaves = np.maximum(np.floor(np.log2(frames[:, 2])), _FINEST_CELLS)
    x, y = np.floor(frames[:, :2].T / (_CELL * 2 ** (octaves + 0.5))).astype(np.int64)
    return np.unique((x * (1 << 20) + y) * 64 + octaves.astype(np.int64), return_inverse=True)[1]
