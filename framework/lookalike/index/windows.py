"""Read windows out of a segment: as values, or straight into their products with a template."""

from typing import TYPE_CHECKING

import numpy as np

from lookalike import simd
from lookalike.arrays import Bytes, Floats, Ints, Shape, Table, Words
from lookalike.compiling import kernel
from lookalike.index.packing import LANES, WIDE, unpack

if TYPE_CHECKING:
    from lookalike.index.segment import Segment


def positions(levels: Ints, shape: Shape, padding: int) -> tuple[Ints, Ints]:
    """Return how many places a template has in each level, down and across."""
    down = np.maximum(levels[:, 1] + 2 * padding - shape[0] + 1, 0)
    return down, np.maximum(levels[:, 2] + 2 * padding - shape[1] + 1, 0)


def cut(segment: "Segment", windows: Table, shape: Shape) -> Floats:
    """Return the windows' cells, (n, rows, columns, principal channels)."""
    codec = segment.codec
    low, step = codec.quantisers
    out = np.empty((len(windows), *shape, len(low)), np.float32)
    _cut(*_locate(segment, windows, shape), low, step, out)
    return out[..., : codec.channels]


def products(segment: "Segment", windows: Table, weights: Floats) -> Floats:
    """Return weights . x for each window."""
    factors, constant = segment.codec.on_codes(weights)
    shape = weights.shape[0], weights.shape[1]
    spare = np.concatenate([factors.ravel(), np.zeros(WIDE, np.float32)])
    return _products(*_locate(segment, windows, shape), *shape, spare) + np.float32(constant)


def _locate(segment: "Segment", windows: Table, shape: Shape) -> tuple[Words, Ints, Ints, Floats]:
    """Return the checked words, the groups, and each window's level and placement."""
    places = np.empty((len(windows), 4), np.float32)
    for column, key in enumerate(("y", "x", "y_step", "x_step")):
        places[:, column] = windows[key]
    levels = segment.levels.take(windows["level"], axis=0)
    return segment.words(*_spans(levels, places, shape[0])), segment.codec.groups, levels, places


@kernel
def _spans(levels: Ints, places: Floats, height: int) -> tuple[Ints, Ints]:
    """Return where the rows that each window may read start and stop."""
    starts, stops = np.empty(len(levels), np.int64), np.empty(len(levels), np.int64)
    for window in range(len(levels)):
        first, rows, columns = levels[window, 0], levels[window, 1], levels[window, 2]
        top, bottom = places[window, 0] - 1, places[window, 0] + height * places[window, 2] + 2
        starts[window] = first + min(max(int(top), 0), rows) * columns
        stops[window] = first + min(max(int(bottom), 0), rows) * columns
    return starts, stops


@kernel
def _is_warped(place: Floats) -> bool:
    return bool(place[2] != 1 or place[3] != 1 or place[0] % 1 != 0 or place[1] % 1 != 0)


@kernel
def _read_codes(
    words: Words,
    groups: Ints,
    level: Ints,
    place: Floats,
    height: int,
    width: int,
    scratch: Words,
    out: Floats,
) -> None:
    """Write a window's codes as (groups, height, width, 4), bilinear where it is off the grid."""
    if not _is_warped(place):
        unpack(words, groups, level, int(place[0]), int(place[1]), height, width, scratch)
        codes = scratch.view(np.uint8)
        for at in range(0, 4 * len(groups) * height * width, LANES):
            simd.store(out, at, simd.convert(simd.load(codes, at, LANES), np.float32))
        return
    top, left = int(np.floor(place[0])) - 1, int(np.floor(place[1])) - 1
    rows, columns = int(height * place[2]) + 4, int(width * place[3]) + 4
    block = np.empty(len(groups) * rows * columns + LANES, np.uint32)
    unpack(words, groups, level, top, left, rows, columns, block)
    codes = block.view(np.uint8)
    line = np.empty(4 * columns + LANES, np.float32)
    lefts = (place[1] - left + (np.arange(width) + 0.5) * place[3] - 0.5).astype(np.float32)
    for group in range(len(groups)):
        for y in range(height):
            above = place[0] - top + (y + 0.5) * place[2] - 0.5
            _blend_rows(
                codes, 4 * (group * rows + int(above)) * columns, 4 * columns, above % 1, line
            )
            for x in range(width):
                whole = int(lefts[x])
                first, second = simd.load(line, 4 * whole, 4), simd.load(line, 4 * whole + 4, 4)
                cell = first + (second - first) * (lefts[x] - np.float32(whole))
                simd.store(out, 4 * ((group * height + y) * width + x), cell)


@kernel
def _blend_rows(codes: Bytes, start: int, length: int, share: float, out: Floats) -> None:
    for at in range(0, length, LANES):
        first = simd.convert(simd.load(codes, start + at, LANES), np.float32)
        second = simd.convert(simd.load(codes, start + length + at, LANES), np.float32)
        simd.store(out, at, first + (second - first) * share)


@kernel
def _prefetch(words: Words, level: Ints, place: Floats, height: int, width: int) -> None:
    for plane in range(len(words)):
        at = plane * words.shape[1] + level[0] + int(place[0]) * level[2] + int(place[1])
        for y in range(height):
            simd.prefetch(words, at + y * level[2])
            simd.prefetch(words, at + y * level[2] + width - 1)


@kernel
def _cut(
    words: Words, groups: Ints, levels: Ints, places: Floats, low: Floats, step: Floats, out: Floats
) -> None:
    count, height, width, channels = out.shape
    area = height * width
    scratch = np.zeros(len(groups) * area + LANES, np.uint32)
    codes = np.empty(4 * len(scratch), np.float32)
    for window in range(count):
        _read_codes(words, groups, levels[window], places[window], height, width, scratch, codes)
        for cell in range(area):
            for first in range(0, channels, 4):
                values = simd.load(codes, first * area + 4 * cell, 4) * simd.load(step, first, 4)
                at = (window * area + cell) * channels + first
                simd.store(out, at, values + simd.load(low, first, 4))


@kernel
def _products(
    words: Words,
    groups: Ints,
    levels: Ints,
    places: Floats,
    height: int,
    width: int,
    factors: Floats,
) -> Floats:
    scratch = np.zeros(len(groups) * height * width + LANES, np.uint32)
    codes = np.zeros(len(factors), np.float32)
    out = np.empty(len(levels), np.float32)
    for window in range(len(levels)):
        if window + 1 < len(levels):
            _prefetch(words, levels[window + 1], places[window + 1], height, width)
        _read_codes(words, groups, levels[window], places[window], height, width, scratch, codes)
        sums = simd.full(WIDE, np.float32(0))
        for at in range(0, len(factors) - WIDE, WIDE):
            sums += simd.load(codes, at, WIDE) * simd.load(factors, at, WIDE)
        out[window] = simd.total(sums)
    return out
