"""Felzenszwalb and Huttenlocher's segmentation, with whole-number weights that sort quickly."""

import numpy as np
from numpy.typing import NDArray

from lookalike import Bytes, Ints, kernel

STEPS = 16
"""Colour distances are rounded to this many steps a grey level."""


def superpixels(colours: Bytes, scale: float, smallest: int) -> Ints:
    """Label each pixel of `colours`, (rows, columns, 3), with its region, from 0 up.

    A larger `scale` gives larger regions. Those under `smallest` pixels join a neighbour.
    """
    links, weights = _links(np.ascontiguousarray(colours))
    order = np.argsort(weights, kind="stable")  # a radix sort, for 16-bit keys
    rows, columns = colours.shape[:2]
    labels = _merge(links, weights, order, rows * columns, float(scale * STEPS), smallest)
    return labels.reshape(rows, columns)


@kernel
def _links(colours: Bytes) -> tuple[NDArray[np.uint32], NDArray[np.uint16]]:
    """Return the (n, 2) pairs of pixels that share a side, and their (n,) colour distances."""
    rows, columns = colours.shape[:2]
    flat = colours.astype(np.int32).reshape(-1, 3)
    links = np.empty((2 * rows * columns - rows - columns, 2), np.uint32)
    weights = np.empty(len(links), np.uint16)
    link = 0
    for y in range(rows):
        for x in range(columns):
            pixel = y * columns + x
            for other, exists in ((pixel + 1, x + 1 < columns), (pixel + columns, y + 1 < rows)):
                if exists:
                    squared = 0.0
                    for channel in range(3):
                        squared += (flat[pixel, channel] - flat[other, channel]) ** 2
                    links[link, 0], links[link, 1] = pixel, other
                    weights[link] = np.sqrt(squared) * STEPS + 0.5
                    link += 1
    return links, weights


@kernel
def _root(parents: NDArray[np.uint32], pixel: np.uint32) -> np.uint32:
    while parents[pixel] != pixel:
        parents[pixel] = parents[parents[pixel]]
        pixel = parents[pixel]
    return pixel


@kernel
def _merge(
    links: NDArray[np.uint32],
    weights: NDArray[np.uint16],
    order: Ints,
    pixels: int,
    scale: float,
    smallest: int,
) -> Ints:
    """Join regions along links, weakest first: alike regions in one pass, small ones in another."""
    parents = np.arange(pixels).astype(np.uint32)
    sizes = np.ones(pixels, np.int32)
    tolerances = np.full(pixels, scale)
    for tidying in (False, True):
        for link in order:
            a, b = _root(parents, links[link, 0]), _root(parents, links[link, 1])
            if a == b:
                continue
            if sizes[a] < sizes[b]:
                a, b = b, a
            alike = weights[link] <= min(tolerances[a], tolerances[b])
            if (sizes[b] < smallest) if tidying else alike:
                parents[b] = a
                sizes[a] += sizes[b]
                tolerances[a] = weights[link] + scale / sizes[a]
    numbers = np.cumsum(parents == np.arange(pixels)) - 1
    labels = np.empty(pixels, np.int64)
    for pixel in range(pixels):
        labels[pixel] = numbers[_root(parents, np.uint32(pixel))]
    return labels
