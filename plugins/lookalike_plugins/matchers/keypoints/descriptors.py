"""Keypoints' directions (Lowe, 2004) and RootSIFT descriptors (Arandjelović and Zisserman, 2012).

Both come from a patch of 16 x 16 samples that follows the keypoint's size and direction, so that
the weights are fixed and a row of the patch is one vector.
"""

import math
from typing import Any

import numpy as np

from lookalike import Floats, Ints, inner_kernel, kernel, simd

from .detection import LAYER, vertex
from .scale_space import SIGMA, STEPS, Plane

LENGTH = 128
SIDE = 16
SPACING = 0.85
"""From one sample of a descriptor's patch to the next, in the keypoint's sigmas."""
_DIRECTION_SPACING = 0.7
_BINS = 32
_BIN_NUMBERS = np.arange(_BINS, dtype=np.int32)
_RIVAL = 0.7
"""The share of the best direction's votes that another needs."""

_SAMPLES = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
_BETWEEN = np.arange(SIDE) - (SIDE - 2) / 2  # where gradients lie; the last lane is spare
_WINDOW = np.float32(np.maximum(1 - (_BETWEEN**2 + _BETWEEN[:, None] ** 2) / 7.5**2, 0) ** 2)
POOLING = np.asarray(
    np.maximum(1 - np.abs(_BETWEEN / 3.2 - np.arange(-1.5, 2)[:, None]), 0)
    * np.exp(-0.5 * (_BETWEEN / 7) ** 2),
    np.float32,
)
"""(4, SIDE): the weight of each row or column of gradients in each row or column of cells."""

_CELLS = np.arange(LENGTH).reshape(4, 4, 8)
MIRROR = _CELLS[::-1, :, -np.arange(8)].ravel()
"""The order that turns a keypoint's descriptor into its mirror image's."""


@kernel
def describe(layers: Plane, peaks: Floats, most: int) -> tuple[Ints, Floats, Floats]:
    """Return the peak, angle and descriptor of up to `most` directions for each of `detect`'s.

    Angles are in radians, from x towards y.
    """
    owners = np.empty(len(peaks) * most, np.int64)
    angles = np.empty(len(owners), np.float32)
    descriptors = np.empty((len(owners), LENGTH), np.float32)
    patch = np.zeros((SIDE + 1, SIDE), np.float32)
    votes, bins = np.empty((SIDE * 8, SIDE), np.float32), np.empty((SIDE, SIDE), np.int32)
    histograms = np.empty((2, 2 * _BINS), np.float32)
    count = 0
    for peak in range(len(peaks)):
        x, y, layer = peaks[peak, 0], peaks[peak, 1], peaks[peak, LAYER]
        plane, sigma = layers[int(layer)], SIGMA * 2 ** (layer / STEPS)
        _sample(plane, x, y, _DIRECTION_SPACING * sigma, 0.0, patch)
        _count_directions(patch, votes, bins, histograms)
        for found in range(count, count + _best_directions(histograms[0], angles[count:], most)):
            _sample(plane, x, y, SPACING * sigma, np.float64(angles[found]), patch)
            _pool(patch, votes, descriptors[found])
            owners[found] = peak
            count += 1
    return owners[:count], angles[:count], descriptors[:count]


@inner_kernel
def _clamped(values: Any, limit: float) -> Any:
    return simd.where(values > 0, simd.where(values < limit, values, limit), 0)


@inner_kernel
def _sample(plane: Plane, x: float, y: float, step: float, angle: float, patch: Floats) -> None:
    """Interpolate a patch bilinearly, repeating the plane's edges."""
    rows, columns = plane.shape
    cos, sin = np.float32(step * math.cos(angle)), np.float32(step * math.sin(angle))
    along = simd.load(_SAMPLES, 0, SIDE)
    for row in range(SIDE):
        xs = _clamped(along * cos + (x - sin * _SAMPLES[row]), columns - 1)
        ys = _clamped(along * sin + (y + cos * _SAMPLES[row]), rows - 1)
        left, top = simd.convert(xs, np.int32), simd.convert(ys, np.int32)
        right, down = xs - simd.convert(left, np.float32), ys - simd.convert(top, np.float32)
        upper = _between(simd.gather_words(plane, top * columns + left), right)
        lower = _between(simd.gather_words(plane[1:], top * columns + left), right)
        simd.store(patch, row * SIDE, upper + (lower - upper) * down)


@inner_kernel
def _between(pairs: Any, share: Any) -> Any:
    first = simd.convert(pairs & 0xFFFF, np.float32)
    return first + (simd.convert(pairs >> 16, np.float32) - first) * share


@inner_kernel
def _gradients(patch: Floats, row: int) -> tuple[Any, Any]:
    """Return magnitudes, and directions in turns from 0 to 1, between this row and the next."""
    at = row * SIDE
    falling = simd.load(patch, at + SIDE + 1, SIDE) - simd.load(patch, at, SIDE)
    rising = simd.load(patch, at + 1, SIDE) - simd.load(patch, at + SIDE, SIDE)
    dx, dy = falling + rising, falling - rising
    run, rise = simd.absolute(dx), simd.absolute(dy)
    slope = (rise - run) / (rise + run + 1e-20)
    turns = slope * (0.1547 - 0.0297 * slope * slope) + 0.125  # the arctangent, to half a degree
    turns = simd.where(dx < 0, 0.5 - turns, turns)
    return simd.sqrt(dx * dx + dy * dy), simd.where(dy < 0, 1 - turns, turns)


@inner_kernel
def _count_directions(patch: Floats, votes: Floats, bins: Any, histograms: Floats) -> None:
    """Leave a smoothed histogram in `histograms[0, :_BINS]`."""
    for row in range(SIDE - 1):
        magnitude, turns = _gradients(patch, row)
        simd.store(votes, row * SIDE, magnitude * simd.load(_WINDOW, row * SIDE, SIDE))
        simd.store(bins, row * SIDE, simd.convert(turns * _BINS + 0.5, np.int32) & (_BINS - 1))
    histograms[:] = 0
    for row in range(SIDE - 1):
        for column in range(SIDE - 1):
            # Neighbours vote alike, and would wait for each other in one histogram.
            histograms[column & 1, np.uint32(bins[row, column])] += votes[row, column]
    both = simd.load(histograms, 0, _BINS) + simd.load(histograms, 2 * _BINS, _BINS)
    simd.store(histograms, 2 * _BINS, both)
    simd.store(histograms, 3 * _BINS, both)
    smooth = both * 20
    for shift, weight in ((1, 15), (2, 6), (3, 1)):
        after = simd.load(histograms, 2 * _BINS + shift, _BINS)
        smooth += (after + simd.load(histograms, 3 * _BINS - shift, _BINS)) * weight
    simd.store(histograms, 0, smooth)


@inner_kernel
def _best_directions(histogram: Floats, angles: Floats, most: int) -> int:
    """Write the angles of the highest peaks, and return how many there are."""
    heights = simd.load(histogram, 0, _BINS)
    height = simd.largest(heights)
    floor, count = _RIVAL * height, 0
    while count < most and height > floor:
        lower = heights < height
        top = simd.lowest_bit(~simd.bits(lower))
        before, after = histogram[(top - 1) % _BINS], histogram[(top + 1) % _BINS]
        if height >= max(before, after):
            angles[count] = (top + vertex(before, height, after)) * (2 * math.pi / _BINS)
            count += 1
        heights = simd.where((simd.load(_BIN_NUMBERS, 0, _BINS) ^ top) > 0, heights, 0)
        height = simd.largest(heights)
    return count


@inner_kernel
def _pool(patch: Floats, votes: Floats, descriptor: Floats) -> None:
    """Sum the gradients in 4 x 4 cells and 8 directions, and take the roots of their shares."""
    for row in range(SIDE - 1):
        magnitude, turns = _gradients(patch, row)
        for direction in range(8):
            nearness = simd.absolute(simd.absolute(turns * 8 - direction) - 4) - 3
            vote = simd.where(nearness > 0, nearness, 0) * magnitude
            simd.store(votes, (row * 8 + direction) * SIDE, vote)
    for down in range(4):
        for direction in range(8):
            band = simd.full(SIDE, np.float32(0))
            for row in range(SIDE - 1):
                if POOLING[down, row] > 0:
                    vote = simd.load(votes, (row * 8 + direction) * SIDE, SIDE)
                    band += vote * POOLING[down, row]
            for across in range(4):
                cell = simd.total(band * simd.load(POOLING, across * SIDE, SIDE))
                descriptor[(down * 4 + across) * 8 + direction] = cell
    cells = simd.load(descriptor, 0, LENGTH)
    simd.store(descriptor, 0, simd.sqrt(cells * (1 / (simd.total(cells) + 1e-20))))
