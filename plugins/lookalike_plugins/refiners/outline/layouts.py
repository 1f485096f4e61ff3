"""Kernels that fit a box to an object in a grid of cells.

Boxes here are left, top, right and bottom, in cells. A box is described by its layout: the mean
cell in each of `PARTS` x `PARTS` parts, and in a ring of parts around them.
"""

from typing import NamedTuple

import numpy as np

from lookalike import Doubles, Floats, inner_kernel, kernel, simd

PARTS = 4
SIDE = PARTS + 2
LANES = 16
"""Channels come in multiples of this."""

_RING = 1 / 6
_SMALLEST = 1.5
_STEPS = (0.2, 0.2, 0.1, 0.05)


class LayoutPattern(NamedTuple):
    """What layouts are compared with. `pattern_of` makes one."""

    direction: Floats
    weights: Floats
    """By channel."""
    border: int
    """1 leaves the ring out, and 0 counts it."""
    mean_share: float
    """How much a layout's mean counts. The rest is its arrangement."""


@kernel
def integrate(grid: Floats) -> Floats:
    """Return the (rows + 1, columns + 1, channels) integral image."""
    rows, columns, channels = grid.shape
    sums = np.zeros((rows + 1, columns + 1, channels), np.float32)
    line = (columns + 1) * channels
    for y in range(rows):
        for first in range(0, channels, LANES):
            along = simd.full(LANES, np.float32(0))
            for x in range(columns):
                along += simd.load(grid, (y * columns + x) * channels + first, LANES)
                above = y * line + (x + 1) * channels + first
                simd.store(sums, above + line, simd.load(sums, above, LANES) + along)
    return sums


@inner_kernel
def _edge(low: float, high: float, limit: int, number: int) -> float:
    """Where a line between parts falls. At the grid's edge, the ring is a sliver of that edge."""
    if number == 0:
        return max(low - _RING * (high - low), 0.0)
    if number == SIDE:
        return min(high + _RING * (high - low), float(limit))
    return min(max(low + (high - low) * (number - 1) / PARTS, 0.1), limit - 0.1)


@inner_kernel
def _describe(sums: Floats, box: Doubles, corners: Floats, layout: Floats) -> None:
    rows, columns, channels = sums.shape[0] - 1, sums.shape[1] - 1, sums.shape[2]
    line = (columns + 1) * channels
    for i in range(SIDE + 1):
        y = _edge(box[1], box[3], rows, i)
        row = min(int(y), rows - 1)
        for j in range(SIDE + 1):
            x = _edge(box[0], box[2], columns, j)
            column = min(int(x), columns - 1)
            down, right, at = y - row, x - column, row * line + column * channels
            for first in range(0, channels, LANES):
                a = simd.load(sums, at + first, LANES)
                b = simd.load(sums, at + channels + first, LANES)
                c = simd.load(sums, at + line + first, LANES)
                d = simd.load(sums, at + line + channels + first, LANES)
                upper, lower = a + (b - a) * right, c + (d - c) * right
                simd.store(
                    corners, (i * (SIDE + 1) + j) * channels + first, upper + (lower - upper) * down
                )
    line = (SIDE + 1) * channels
    for i in range(SIDE):
        height = _edge(box[1], box[3], rows, i + 1) - _edge(box[1], box[3], rows, i)
        for j in range(SIDE):
            width = _edge(box[0], box[2], columns, j + 1) - _edge(box[0], box[2], columns, j)
            share, at = 1 / max(height * width, 1e-3), i * line + j * channels
            for first in range(0, channels, LANES):
                upper = simd.load(corners, at + channels + first, LANES) - simd.load(
                    corners, at + first, LANES
                )
                lower = simd.load(corners, at + line + channels + first, LANES) - simd.load(
                    corners, at + line + first, LANES
                )
                simd.store(layout, (i * SIDE + j) * channels + first, (lower - upper) * share)


@kernel
def describe(sums: Floats, box: Doubles) -> Floats:
    """Return a box's layout, (SIDE, SIDE, channels), from a grid's integral image."""
    layout = np.empty((SIDE, SIDE, sums.shape[2]), np.float32)
    _describe(sums, box, np.empty((SIDE + 1, SIDE + 1, sums.shape[2]), np.float32), layout)
    return layout


@inner_kernel
def likeness(layout: Floats, pattern: LayoutPattern) -> float:
    """Return the correlation of a layout with a pattern."""
    channels, start, stop = layout.shape[2], pattern.border, SIDE - pattern.border
    products = squares = simd.full(LANES, np.float32(0))
    for first in range(0, channels, LANES):
        total, weights = simd.full(LANES, np.float32(0)), simd.load(pattern.weights, first, LANES)
        for i in range(start, stop):
            for j in range(start, stop):
                at = (i * SIDE + j) * channels + first
                part = simd.load(layout, at, LANES) * weights
                total, squares = total + part, squares + part * part
                products += part * simd.load(pattern.direction, at, LANES)
        squares = squares - total * total * ((1 - pattern.mean_share**2) / (stop - start) ** 2)
    return float(simd.total(products) / np.sqrt(max(simd.total(squares), 1e-12)))


def pattern_of(layout: Floats, weights: Floats, *, ring: bool, mean_share: float) -> LayoutPattern:
    """Return the pattern to which a layout's own likeness is 1."""
    border, weighted = int(not ring), layout * weights
    counted = weighted[border : SIDE - border, border : SIDE - border]
    mean = counted.mean(axis=(0, 1))
    length = np.linalg.norm(counted - (1 - mean_share) * mean) + 1e-12
    direction = np.asarray((weighted - (1 - mean_share**2) * mean) / length, np.float32, order="C")
    return LayoutPattern(direction, weights, border, float(mean_share))


@kernel
def climb(
    sums: Floats, starts: Doubles, pattern: LayoutPattern, aspect: float, stiffness: float
) -> tuple[Doubles, float]:
    """Return the box most like a pattern, by moving the edges of each start in turn.

    Its merit comes too: its likeness, less `stiffness` times the squared logarithm of its stretch.
    """
    limits = (sums.shape[1] - 1, sums.shape[0] - 1)
    corners = np.empty((SIDE + 1, SIDE + 1, sums.shape[2]), np.float32)
    layout = np.empty((SIDE, SIDE, sums.shape[2]), np.float32)

    def merit(box: Doubles) -> float:
        _describe(sums, box, corners, layout)
        stretch = np.log((box[2] - box[0]) / (box[3] - box[1]) / aspect)
        return float(likeness(layout, pattern) - stiffness * stretch**2)

    boxes, merits = starts.copy(), np.empty(len(starts))
    for start in range(len(starts)):
        box = boxes[start]
        merits[start] = merit(box)
        for step in _STEPS:
            for side in range(4):
                axis, before = side % 2, box[side]
                for move in (-step, step):
                    box[side] = min(
                        max(before + move * (box[axis + 2] - box[axis]), 0), limits[axis]
                    )
                    if box[side] != before and box[axis + 2] - box[axis] >= _SMALLEST:
                        tried = merit(box)
                        if tried > merits[start]:
                            merits[start] = tried
                            break
                    box[side] = before
    return boxes[np.argmax(merits)], merits.max()


@kernel
def best_rectangle(gains: Floats) -> Doubles:
    """Return the box of whole cells with the largest sum of (rows, columns) gains."""
    rows, columns = gains.shape
    best, box = -np.inf, np.zeros(4)
    strip = np.empty(columns, np.float32)
    for top in range(rows):
        strip[:] = 0
        for bottom in range(top, rows):
            run, left = 0.0, 0
            for x in range(columns):
                strip[x] += gains[bottom, x]
                if run <= 0:
                    run, left = 0.0, x
                run += strip[x]
                if run > best:
                    best = run
                    box[0], box[1], box[2], box[3] = left, top, x + 1, bottom + 1
    return box


@inner_kernel
def _cells_near(responses: Floats, box: Doubles, reach: float) -> tuple[int, int, int, int]:
    """Return a box grown by `reach` of its length on each side, as at least one whole cell."""
    rows, columns = responses.shape
    across, down = reach * (box[2] - box[0]), reach * (box[3] - box[1])
    left = min(max(int(box[0] - across + 0.5), 0), columns - 1)
    top = min(max(int(box[1] - down + 0.5), 0), rows - 1)
    right = min(max(int(box[2] + across + 0.5), left + 1), columns)
    return left, top, right, min(max(int(box[3] + down + 0.5), top + 1), rows)


@kernel
def cover(responses: Floats, box: Doubles, reach: float, low: float, share: float) -> Doubles:
    """Return the rectangle near a box that best covers the high (rows, columns) responses.

    High is more than `share` of the way from `low` to the highest there.
    """
    left, top, right, bottom = _cells_near(responses, box, reach)
    near = responses[top:bottom, left:right]
    found = best_rectangle(near - np.float32(low + share * (near.max() - low)))
    found += np.array([left, top, left, top])
    return found


@kernel
def peak(responses: Floats, box: Doubles) -> float:
    """Return the highest response in a box."""
    left, top, right, bottom = _cells_near(responses, box, 0.0)
    return float(responses[top:bottom, left:right].max())


@kernel
def foreground(cells: Floats, responses: Floats, box: Doubles) -> Floats:
    """Return the sum of a box's cells, each weighted by its response above a third of the best."""
    left, top, right, bottom = _cells_near(responses, box, 0.0)
    least = peak(responses, box) / 3
    total = np.zeros(cells.shape[2], np.float32)
    for y in range(top, bottom):
        for x in range(left, right):
            weight = np.float32(max(responses[y, x] - least, 1e-6))
            for channel in range(len(total)):
                total[channel] += weight * cells[y, x, channel]
    return total
