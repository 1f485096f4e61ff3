"""Blobs and saddles: peaks of the Hessian's determinant over place and scale."""

import math
from typing import Any

import numpy as np

from lookalike import Floats, inner_kernel, kernel, simd

from .scale_space import GREY_LEVEL, SIGMA, STEPS, Plane

LAYER, STRENGTH = 2, 3
"""The columns of a peak that follow x and y."""
_LANES = 32
_LAYERS = STEPS + 2
_GAINS = (SIGMA * 2 ** (np.arange(_LAYERS, dtype=np.float32) / STEPS)) ** 4 / GREY_LEVEL**2


@kernel
def detect(layers: Plane, faintest: float) -> Floats:
    """Return (n, 4): x, y, layer and strength of an octave's peaks, refined between samples.

    Strength is sigma^2 sqrt|det H| in grey levels: a quarter of a Gaussian blob's contrast.
    """
    _, rows, columns = layers.shape
    # Rings of three rows: the responses, and the highest of each three side by side.
    responses = np.zeros((3, _LAYERS, (columns // _LANES + 3) * _LANES), np.float32)
    highest = np.zeros_like(responses)
    peaks, count = np.empty((1024, 4), np.float32), 0
    for y in range(1, rows - 1):
        _respond(layers, y, responses, highest)
        if y < 3:
            continue
        if count + STEPS * columns > len(peaks):
            peaks = np.concatenate((peaks, np.empty((count + STEPS * columns, 4), np.float32)))
        floor = np.float32(faintest**2)
        count = _find_peaks(responses, highest, y - 1, columns, floor, peaks, count)
    return peaks[:count]


@inner_kernel
def _signed(difference: Any) -> Any:
    """A blurred plane's differences fit in 16 bits, whatever wrapped round on the way."""
    return simd.convert(simd.convert(difference, np.int16), np.float32)


@inner_kernel
def _highest(values: Floats, at: int, step: int) -> Any:
    first, second = simd.load(values, at, _LANES), simd.load(values, at + step, _LANES)
    return _higher(_higher(first, second), simd.load(values, at + 2 * step, _LANES))


@inner_kernel
def _higher(first: Any, second: Any) -> Any:
    return simd.where(first > second, first, second)


@inner_kernel
def _respond(layers: Plane, y: int, responses: Floats, highest: Floats) -> None:
    """Put row y in the rings, with its first value for column 1 and column 2 respectively."""
    _, rows, columns = layers.shape
    for layer in range(_LAYERS):
        out = (y % 3 * _LAYERS + layer) * responses.shape[2]
        for x in range(0, columns - 2, _LANES):
            at = (layer * rows + y) * columns + x + 1
            above, below, twice = at - columns, at + columns, simd.load(layers, at, _LANES) * 2
            xx = simd.load(layers, at - 1, _LANES) + simd.load(layers, at + 1, _LANES) - twice
            yy = simd.load(layers, above, _LANES) + simd.load(layers, below, _LANES) - twice
            falling = simd.load(layers, above - 1, _LANES) + simd.load(layers, below + 1, _LANES)
            rising = simd.load(layers, above + 1, _LANES) + simd.load(layers, below - 1, _LANES)
            xy = _signed(falling - rising) * 0.25
            determinant = _signed(xx) * _signed(yy) - xy * xy
            simd.store(responses, out + x, simd.absolute(determinant) * _GAINS[layer])
        for x in range(0, columns - 4, _LANES):
            simd.store(highest, out + x, _highest(responses, out + x, 1))


@inner_kernel
def _find_peaks(
    responses: Floats,
    highest: Floats,
    y: int,
    columns: int,
    floor: np.float32,
    peaks: Floats,
    count: int,
) -> int:
    length, ring = responses.shape[2], _LAYERS * responses.shape[2]
    up, level, down = (y - 1) % 3, y % 3, (y + 1) % 3
    for x in range(0, columns - 4, _LANES):
        inside = np.uint64((1 << min(columns - 4 - x, _LANES)) - 1)
        own, coarser = _highest(highest, x, ring), _highest(highest, length + x, ring)
        for layer in range(1, STEPS + 1):
            finer, own, coarser = own, coarser, _highest(highest, (layer + 1) * length + x, ring)
            value = simd.load(responses, level * ring + layer * length + x + 1, _LANES)
            beaten = simd.bits(value < _higher(_higher(finer, own), coarser))
            found = simd.bits(value > floor) & ~beaten & inside
            while found:
                at = x + 1 + simd.lowest_bit(found)
                found &= found - np.uint64(1)
                peak = responses[level, layer, at]
                left, over = responses[level, layer, at - 1], responses[up, layer, at]
                if max(left, over) == peak:  # of equals, the first counts
                    continue
                before, after = responses[level, layer - 1, at], responses[level, layer + 1, at]
                peaks[count, 0] = at + 1 + vertex(left, peak, responses[level, layer, at + 1])
                peaks[count, 1] = y + vertex(over, peak, responses[down, layer, at])
                peaks[count, LAYER] = layer + vertex(before, peak, after)
                peaks[count, STRENGTH] = math.sqrt(peak)
                count += 1
    return count


@inner_kernel
def vertex(before: float, peak: float, after: float) -> float:
    """Return how far past the middle one of three samples their parabola is highest."""
    return (after - before) / max(2 * ((peak - before) + (peak - after)), 1e-9)
