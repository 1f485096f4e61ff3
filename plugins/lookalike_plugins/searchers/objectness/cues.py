"""The four cues that depend on the pixels, for many windows at once, from integral images.

A picture is reduced to SIDE × SIDE pixels. A window is a row of left, top, right and bottom, as
lines of a lattice that divides each side into CELLS.
"""

import numpy as np
from numpy.typing import NDArray

from lookalike import Bytes, Doubles, Floats, Ints, kernel

from . import maps
from .superpixels import superpixels

SIDE = 128
CELLS = 64
SALIENCY_SIDES = (16, 24, 32, 48, 64)

Corners = tuple[int, int, int, int]
Counts = NDArray[np.int16]
"""(CELLS + 1, CELLS + 1, labels): the pixels of each label above and left of a lattice point."""

_CELL = SIDE // CELLS
_LANES = 32


def measure(pixels: Bytes, windows: Bytes) -> Floats:
    """Return (4, n) saliency, colour contrast, edge density and straddling of (n, 4) windows."""
    small = maps.squared(pixels, SIDE)
    saliences = [maps.saliency(maps.squared(small, side)) for side in SALIENCY_SIDES]
    return np.stack(
        [
            np.mean([saliency(each, windows, threshold=0.15) for each in saliences], axis=0),
            colour_contrast(maps.colour_bins(small), windows, margin=0.25),
            edge_density(maps.edges(small), windows, margin=0.2),
            straddling(superpixels(small, scale=300, smallest=10), windows),
        ]
    )


def as_boxes(windows: Bytes) -> Doubles:
    """Return (n, 4) windows as x, y, width and height, in fractions of the picture."""
    return np.hstack([windows[:, :2], windows[:, 2:] - windows[:, :2]]) / CELLS


@kernel
def saliency(salience: Floats, windows: Bytes, threshold: float) -> Floats:
    """Return each window's mean salience over `threshold`, times the share of it that is over.

    salience : a square map of any size, which is read at the middle of each cell
    """
    nearest = (2 * np.arange(CELLS) + 1) * len(salience) // (2 * CELLS)
    cells = salience[nearest][:, nearest]
    over = (cells >= threshold).astype(np.float32)
    mass, extent = _integral(cells * over), _integral(over)
    scores = np.empty(len(windows), np.float32)
    for row in range(len(windows)):
        window = _grown(windows, row, 0.0)
        scores[row] = _total(mass, window) * _total(extent, window) / _area(window) ** 2
    return scores


@kernel
def colour_contrast(bins: Ints, windows: Bytes, margin: float) -> Floats:
    """Return the χ² distance, 0 to 1, between the colours of each window and the ring round it.

    bins : (SIDE, SIDE) colour labels
    margin : the ring's thickness, as a share of the window's side
    """
    counts = _integral_counts(bins)
    scores = np.zeros(len(windows), np.float32)
    for row in range(len(windows)):
        window, outer = _grown(windows, row, 0.0), _grown(windows, row, margin)
        ring = _area(outer) - _area(window)
        if ring == 0:
            continue
        per_inside = np.float32(1 / (_area(window) * _CELL**2))
        per_around = np.float32(1 / (ring * _CELL**2))
        distance = np.float32(0)
        for label in range(counts.shape[2]):
            inside = _count(counts, window, label)
            around = np.int16(_count(counts, outer, label) - inside)
            p, q = np.float32(inside) * per_inside, np.float32(around) * per_around
            distance += (p - q) * (p - q) / (p + q + np.float32(1e-12))
        scores[row] = distance / 2
    return scores


@kernel
def edge_density(edges: Floats, windows: Bytes, margin: float) -> Floats:
    """Return the edge pixels in a ring just inside each window, per pixel of its perimeter.

    edges : (SIDE, SIDE) ones and zeros
    margin : the ring's thickness, as a share of the window's side, under 0.25
    """
    sums = _integral(edges)[::_CELL, ::_CELL]
    scores = np.empty(len(windows), np.float32)
    for row in range(len(windows)):
        left, top, right, bottom = window = _grown(windows, row, 0.0)
        ring = _total(sums, window) - _total(sums, _grown(windows, row, -margin))
        scores[row] = ring / (2 * _CELL * (right - left + bottom - top))
    return scores


@kernel
def straddling(regions: Ints, windows: Bytes) -> Floats:
    """Return 1 for a window that cuts none of the (SIDE, SIDE) regions, down to 0."""
    counts = _integral_counts(regions)
    scores = np.empty(len(windows), np.float32)
    for row in range(len(windows)):
        window = _grown(windows, row, 0.0)
        cut = np.int16(0)
        for label in range(counts.shape[2]):
            inside = _count(counts, window, label)
            cut = np.int16(cut + min(inside, np.int16(counts[CELLS, CELLS, label] - inside)))
        scores[row] = 1 - cut / (_area(window) * _CELL**2)
    return scores


@kernel
def _grown(windows: Bytes, row: int, margin: float) -> Corners:
    """Return a window with each edge moved out by this share of its side, within the picture."""
    # numba's int() keeps a byte unsigned, and these must go below zero.
    left, top = int(np.int64(windows[row, 0])), int(np.int64(windows[row, 1]))
    right, bottom = int(np.int64(windows[row, 2])), int(np.int64(windows[row, 3]))
    across = int(np.floor((right - left) * margin + 0.5))
    down = int(np.floor((bottom - top) * margin + 0.5))
    return (
        max(left - across, 0),
        max(top - down, 0),
        min(right + across, CELLS),
        min(bottom + down, CELLS),
    )


@kernel
def _area(window: Corners) -> int:
    left, top, right, bottom = window
    return (right - left) * (bottom - top)


@kernel
def _total(sums: Doubles, window: Corners) -> float:
    left, top, right, bottom = window
    return float(sums[bottom, right] - sums[bottom, left] - sums[top, right] + sums[top, left])


@kernel
def _count(counts: Counts, window: Corners, label: int) -> np.int16:
    left, top, right, bottom = window
    above = counts[top, right, label] - counts[top, left, label]
    return np.int16(counts[bottom, right, label] - counts[bottom, left, label] - above)


@kernel
def _integral(values: Floats) -> Doubles:
    rows, columns = values.shape
    sums = np.zeros((rows + 1, columns + 1))
    for y in range(rows):
        running = 0.0
        for x in range(columns):
            running += values[y, x]
            sums[y + 1, x + 1] = sums[y, x + 1] + running
    return sums


@kernel
def _integral_counts(labels: Ints) -> Counts:
    # Empty labels fill the last vector, so that loops over labels have no scalar remainder.
    depth = (labels.max() // _LANES + 1) * _LANES
    counts = np.zeros((CELLS + 1, CELLS + 1, depth), np.int16)
    for y in range(CELLS):
        running = np.zeros(depth, np.int16)
        for x in range(CELLS):
            for down in range(_CELL):
                for across in range(_CELL):
                    running[labels[y * _CELL + down, x * _CELL + across]] += 1
            above, here = counts[y, x + 1], counts[y + 1, x + 1]
            for label in range(depth):
                here[label] = above[label] + running[label]
    return counts
