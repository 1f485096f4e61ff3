"""Gaussian scale spaces of a picture's brightness and colour, in 16-bit fixed point."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import Bytes, Floats, kernel, resize, simd

Plane = NDArray[np.uint16]

GREY_LEVEL = 128
"""A plane's units to one grey level. The sum of two values fits in 16 bits."""
STEPS = 3
"""Layers from one octave to the next."""
SIGMA = 1.2
"""The blur of an octave's first layer, in its own pixels."""
_OWN_BLUR = 0.6
_SMALLEST_SIDE = 10
_LANES = 32
_LUMA = (38, 75, 15, 0)
_CHROMA = ((64, -64, 0, 128), (-32, -32, 64, 128))
_FLAT = 4 * GREY_LEVEL


class Octave(NamedTuple):
    """Layer i is blurred by SIGMA * 2 ** (i / STEPS)."""

    layers: Plane
    """(STEPS + 2, rows, columns), with room for a vector after the end."""
    step: tuple[float, float]
    """The width and height of its pixels, in those of the examined picture."""
    origin: tuple[float, float]
    """Where the middle of its first pixel lies."""
    is_chroma: bool


def octaves(pixels: Bytes, height: int, width: int) -> Iterator[Octave]:
    """Yield the octaves of RGB pixels examined at this size. Colour starts at half of it."""
    if min(height, width) < _SMALLEST_SIDE:
        return
    yield from _pyramid(_mix(_read_only(resize(pixels, height, width)), _LUMA), 1.0, 1.0, False)
    halved = _read_only(resize(pixels, height // 2, width // 2))
    for weights in _CHROMA:
        plane = _mix(halved, weights)
        if np.ptp(plane) > _FLAT:
            yield from _pyramid(plane, width / (width // 2), height / (height // 2), True)


def _pyramid(plane: Plane, across: float, down: float, is_chroma: bool) -> Iterator[Octave]:
    origin, first = (across / 2, down / 2), True
    while min(plane.shape) >= _SMALLEST_SIDE:
        size = (STEPS + 2) * plane.size
        room = np.empty(size + 2 * _LANES, np.uint16)
        room[size:] = 0
        layers = room[:size].reshape(-1, *plane.shape)
        if first:
            blur(plane, _FIRST_TAPS, layers[0])
        else:
            layers[0] = plane
        for layer, taps in enumerate(_TAPS):
            blur(layers[layer], taps, layers[layer + 1])
        yield Octave(layers, (across, down), origin, is_chroma)
        plane, across, down, first = layers[STEPS, ::2, ::2], 2 * across, 2 * down, False


def gaussian_taps(sigma: float) -> Floats:
    """Return a Gaussian's weights from its middle outwards."""
    taps = np.exp(-0.5 * (np.arange(round(3 * sigma) + 1) / sigma) ** 2)
    return np.asarray(taps / (2 * taps.sum() - taps[0]), np.float32)


_FIRST_TAPS = gaussian_taps(math.sqrt(SIGMA**2 - _OWN_BLUR**2))
_TAPS = [
    gaussian_taps(SIGMA * 2 ** (layer / STEPS) * math.sqrt(2 ** (2 / STEPS) - 1))
    for layer in range(STEPS + 1)
]


def _read_only(pixels: Bytes) -> Bytes:
    view = np.ascontiguousarray(pixels).view()
    view.flags.writeable = False  # one compiled form for every caller
    return view


@kernel
def _mix(pixels: Bytes, weights: tuple[int, int, int, int]) -> Plane:
    """Return a weighted sum of red, green and blue, plus so many grey levels."""
    rows, columns, _ = pixels.shape
    plane, flat = np.zeros(rows * columns + _LANES, np.uint16), pixels.reshape(-1)
    red, green, blue = np.int16(weights[0]), np.int16(weights[1]), np.int16(weights[2])
    offset = np.int16(weights[3] * GREY_LEVEL)
    for at in range(rows * columns):
        plane[at] = red * flat[3 * at] + green * flat[3 * at + 1] + blue * flat[3 * at + 2] + offset
    return plane[: rows * columns].reshape(rows, columns)


@kernel
def blur(plane: Plane, taps: Floats, out: Plane) -> None:
    """Convolve both ways, repeating the edges. Both planes need room for a vector after them."""
    rows, columns = plane.shape
    reach = len(taps) - 1
    line = np.zeros(columns + 2 * reach + _LANES, np.float32)
    for y in range(rows):
        for x in range(0, columns, _LANES):
            total = simd.convert(simd.load(plane, y * columns + x, _LANES), np.float32) * taps[0]
            for tap in range(1, reach + 1):
                pair = simd.load(plane, max(y - tap, 0) * columns + x, _LANES)
                pair += simd.load(plane, min(y + tap, rows - 1) * columns + x, _LANES)
                total += simd.convert(pair, np.float32) * taps[tap]
            simd.store(line, reach + x, total)
        for tap in range(reach):
            line[tap], line[reach + columns + tap] = line[reach], line[reach + columns - 1]
        for x in range(0, columns, _LANES):
            middle = reach + x
            total = simd.load(line, middle, _LANES) * taps[0] + 0.5
            for tap in range(1, reach + 1):
                both = simd.load(line, middle - tap, _LANES) + simd.load(line, middle + tap, _LANES)
                total += both * taps[tap]
            simd.store(out, y * columns + x, simd.convert(simd.convert(total, np.int32), np.uint16))
