"""Blobs and saddles: peaks of the Hessian's determinant over place and scale (Lindeberg, 1998)."""

import math
from typing import Any

import numpy as np

from lookalike import Floats, inner_kernel, kernel, simd

from .scale_space import GREY_LEVEL, SIGMA, STEPS, Plane

LAYER, STRENGTH = 2, 3
"""The columns of a peak that follow x and y."""
_LANES = 16
_LAYERS = STEPS + 2


@kernel
def detect(layers: Plane, faintest: float) -> Floats:
    """Return (n, 4): x, y, layer and strength of an octave's peaks, refined between samples.

    Strength is sigma^2 sqrt|det H| in grey levels: a quarter of a Gaussian blob's contrast.
    """
    _, rows, columns = layers.shape
    length = columns + 2 * _LANES
    responses = np.zeros((3, _LAYERS, length), np.float32)  # a ring of three rows
    peaks, count = np.empty((1024, 4), np.float32), 0
    for y in range(1, rows - 1):
        _respond(layers, y, responses)
        if y < 3:
            continue
        if count + STEPS * columns > len(peaks):
            peaks = np.concatenate((peaks, np.empty((count + STEPS * columns, 4), np.float32)))
        count = _find_peaks(responses, y - 1, columns, np.float32(faintest**2), peaks, count)
    return peaks[:count]


@inner_kernel
def _values(layers: Plane, at: int) -> Any:
    return simd.convert(simd.load(layers, at, _LANES), np.float32)


@inner_kernel
def _respond(layers: Plane, y: int, responses: Floats) -> None:
    _, rows, columns = layers.shape
    for layer in range(_LAYERS):
        gain = np.float32((SIGMA * 2 ** (layer / STEPS)) ** 4 / GREY_LEVEL**2)
        out = (y % 3 * _LAYERS + layer) * responses.shape[2]
        for x in range(1, columns - 1, _LANES):
            at = (layer * rows + y) * columns + x
            above, below, twice = at - columns, at + columns, _values(layers, at) * 2
            xx = _values(layers, at - 1) + _values(layers, at + 1) - twice
            yy = _values(layers, above) + _values(layers, below) - twice
            falling = simd.load(layers, above - 1, _LANES) + simd.load(layers, below + 1, _LANES)
            rising = simd.load(layers, above + 1, _LANES) + simd.load(layers, below - 1, _LANES)
            xy = (simd.convert(falling, np.float32) - simd.convert(rising, np.float32)) * 0.25
            simd.store(responses, out + x, simd.absolute(xx * yy - xy * xy) * gain)


@inner_kernel
def _highest(responses: Floats, at: int, best: Any) -> Any:
    """Raise `best` to the three responses round each place in a row."""
    for shift in range(-1, 2):
        other = simd.load(responses, at + shift, _LANES)
        best = simd.where(other > best, other, best)
    return best


@inner_kernel
def _find_peaks(
    responses: Floats, y: int, columns: int, floor: np.float32, peaks: Floats, count: int
) -> int:
    length = responses.shape[2]
    up, level, down = (y - 1) % 3, y % 3, (y + 1) % 3
    for layer in range(1, STEPS + 1):
        above, middle = (up * _LAYERS + layer) * length, (level * _LAYERS + layer) * length
        below = (down * _LAYERS + layer) * length
        for x in range(2, columns - 2, _LANES):
            value = simd.load(responses, middle + x, _LANES)
            best = _highest(responses, middle + x, simd.full(_LANES, floor))
            best = _highest(responses, below + x, _highest(responses, above + x, best))
            if simd.bits(value < best) == (1 << _LANES) - 1:
                continue
            for row in (above, middle, below):
                best = _highest(responses, row + x - length, best)
                best = _highest(responses, row + x + length, best)
            found = simd.bits(value < best) ^ np.uint64((1 << _LANES) - 1)
            while found:
                at = x + simd.lowest_bit(found)
                found &= found - np.uint64(1)
                peak = responses[level, layer, at]
                left, over = responses[level, layer, at - 1], responses[up, layer, at]
                if at >= columns - 2 or peak in (left, over):  # of equals, the first counts
                    continue
                xx = 2 * peak - left - responses[level, layer, at + 1]
                yy = 2 * peak - over - responses[down, layer, at]
                finer, coarser = responses[level, layer - 1, at], responses[level, layer + 1, at]
                peaks[count, 0] = at + (responses[level, layer, at + 1] - left) / (2 * xx)
                peaks[count, 1] = y + (responses[down, layer, at] - over) / (2 * yy)
                peaks[count, LAYER] = layer + (coarser - finer) / (
                    2 * (2 * peak - finer - coarser) + 1e-9
                )
                peaks[count, STRENGTH] = math.sqrt(peak)
                count += 1
    return count
