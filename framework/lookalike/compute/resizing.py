"""Shrink pictures by averaging over areas, fast enough for whole pyramids."""

import numpy as np
from PIL import Image

from lookalike import simd
from lookalike.compute.compiler import kernel
from lookalike.core.arrays import Bytes, Floats, Ints

_TAPS = 3  # shrinking by up to a half, an output pixel covers at most three input pixels


def resize(pixels: Bytes, height: int, width: int) -> Bytes:
    """Return (rows, columns, 3) pixels at another size: averaged, or bilinear where it grows."""
    rows, columns = pixels.shape[:2]
    if (rows, columns) == (height, width):
        return pixels
    if rows > 2 * height or columns > 2 * width:
        halfway = resize(pixels, max(height, -(-rows // 2)), max(width, -(-columns // 2)))
        return resize(halfway, height, width)
    if min(rows, columns) < _TAPS:
        return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BOX))
    # A read-only view, so that one compiled form serves Pillow's arrays and our own.
    source = np.ascontiguousarray(pixels).view()
    source.flags.writeable = False
    return _resize(source, height, width)


@kernel
def _coverage(before: int, after: int) -> tuple[Ints, Floats]:
    """Each output pixel's first input pixel, and the weights of `_TAPS` pixels from there."""
    firsts = np.empty(after, np.int64)
    weights = np.empty((after, _TAPS), np.float32)
    step = before / after
    reach = max(step, 1.0) / 2
    for out in range(after):
        low, high = max((out + 0.5) * step - reach, 0.0), min((out + 0.5) * step + reach, before)
        firsts[out] = min(int(low), before - _TAPS)
        for tap in range(_TAPS):
            edge = firsts[out] + tap
            weights[out, tap] = max(min(high, edge + 1) - max(low, edge), 0.0) / (high - low)
    return firsts, weights


@kernel
def _resize(pixels: Bytes, height: int, width: int) -> Bytes:
    rows, columns, _ = pixels.shape
    tops, down = _coverage(rows, height)
    lefts, across = _coverage(columns, width)
    # A pixel is handled as four lanes, of which the last spills into the next pixel's place.
    blended = np.zeros(3 * columns + 1, np.float32)
    line = np.empty(3 * width + 1, np.float32)
    resized = np.empty((height, 3 * width), np.uint8)
    flat = pixels.reshape(rows, 3 * columns)
    for y in range(height):
        first, second, third = flat[tops[y]], flat[tops[y] + 1], flat[tops[y] + 2]
        a, b, c = down[y, 0], down[y, 1], down[y, 2]
        for i in range(3 * columns):
            blended[i] = (
                a * np.float32(first[i]) + b * np.float32(second[i]) + c * np.float32(third[i])
            )
        for x in range(width):
            left = 3 * lefts[x]
            pixel = (
                simd.load(blended, left, 4) * across[x, 0]
                + simd.load(blended, left + 3, 4) * across[x, 1]
                + simd.load(blended, left + 6, 4) * across[x, 2]
            )
            simd.store(line, 3 * x, pixel)
        for i in range(3 * width):
            resized[y, i] = np.int32(line[i] + np.float32(0.5))
    return resized.reshape(height, width, 3)
