"""Read windows out of a segment: as values, or straight into their products with a template."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from lookalike import simd
from lookalike.compute.compiler import kernel
from lookalike.core.arrays import Bytes, Floats, Ints, Shape, Table, Words
from lookalike.store.codec import Codec
from lookalike.store.packing import LANES, WIDE, unpack


class Coded(Protocol):
    """A segment, as far as reading its windows goes."""

    codec: Codec

    @property
    def levels(self) -> Ints: ...
    def words(self, starts: Ints, stops: Ints) -> Words: ...


def cut(segment: Coded, windows: Table, shape: Shape) -> Floats:
    """Return the windows' cells, (n, rows, columns, principal channels)."""
    codec = segment.codec
    low, step = codec.quantisers
    out = np.empty((len(windows), *shape, len(low)), np.float32)
    _cut(*_locate(segment, windows, shape[0]), low, step, out)
    return out[..., : codec.channels]


def products(
    segment: Coded, windows: Table, filters: Sequence[Floats], chosen: Ints, *, energies: bool
) -> Floats:
    """Return (2, n): w . x for each window and its chosen filter, and |x|^2 if it is asked for.

    It is quickest when the windows of one filter come together.
    """
    shapes = np.array([weights.shape for weights in filters])
    flat = np.concatenate([weights.ravel() for weights in filters], dtype=np.float32)
    located = _locate(segment, windows, int(shapes[:, 0].max()))
    return _products(*located, *segment.codec.quantisers, flat, shapes, chosen, energies)


def _locate(segment: Coded, windows: Table, height: int) -> tuple[Words, Ints, Ints, Floats]:
    """Return the checked words, the groups, and each window's level and placement."""
    places = np.empty((len(windows), 4), np.float32)
    for column, key in enumerate(("y", "x", "y_step", "x_step")):
        places[:, column] = windows[key]
    levels = segment.levels.take(windows["level"], axis=0)
    return segment.words(*_spans(levels, places, height)), segment.codec.groups, levels, places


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
def _on_codes(weights: Floats, low: Floats, step: Floats) -> tuple[Floats, float]:
    """For (cells, channels) weights, return three rows that lie as a window's codes do.

    They are each code's factor, its step and its low value. The constant completes w . x.
    """
    area, channels = weights.shape
    rows, constant = np.zeros((3, len(low) * area + WIDE), np.float32), 0.0
    for channel in range(channels):
        for cell in range(area):
            at = 4 * (channel // 4 * area + cell) + channel % 4
            rows[0, at] = weights[cell, channel] * step[channel]
            rows[1, at], rows[2, at] = step[channel], low[channel]
            constant += np.float64(weights[cell, channel]) * low[channel]
    return rows, constant


@kernel
def _products(
    words: Words, groups: Ints, levels: Ints, places: Floats, low: Floats, step: Floats,
    weights: Floats, shapes: Ints, chosen: Ints, energies: bool,
) -> Floats:  # fmt: skip
    out, area = np.zeros((2, len(levels)), np.float32), 0
    starts = np.zeros(len(shapes) + 1, np.int64)
    for number in range(len(shapes)):
        area = max(area, shapes[number, 0] * shapes[number, 1])
        starts[number + 1] = (
            starts[number] + shapes[number, 0] * shapes[number, 1] * shapes[number, 2]
        )
    scratch = np.zeros(len(groups) * area + LANES, np.uint32)
    codes = np.zeros(len(low) * area + WIDE, np.float32)
    for window in range(len(levels)):
        number = chosen[window]
        height, width = shapes[number, 0], shapes[number, 1]
        if window == 0 or number != chosen[window - 1]:
            own = weights[starts[number] : starts[number + 1]].reshape(height * width, -1)
            rows, constant = _on_codes(own, low, step)
        if window + 1 < len(levels):
            _prefetch(words, levels[window + 1], places[window + 1], height, width)
        _read_codes(words, groups, levels[window], places[window], height, width, scratch, codes)
        length = rows.shape[1]
        sums = squares = simd.full(WIDE, np.float32(0))
        for at in range(0, length - WIDE, WIDE):
            some = simd.load(codes, at, WIDE)
            sums += some * simd.load(rows, at, WIDE)
            if energies:
                some = some * simd.load(rows, length + at, WIDE)
                some += simd.load(rows, 2 * length + at, WIDE)
                squares += some * some
        out[0, window], out[1, window] = simd.total(sums) + constant, simd.total(squares)
    return out
