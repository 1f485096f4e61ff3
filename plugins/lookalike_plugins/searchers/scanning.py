"""The dense scan in 8-bit integers. One source serves every CPU.

A level is unpacked into a buffer with one plane of words for each group of four channels. A
window is then a place in that buffer, and a template a list of taps: an offset and four weights.
One instruction applies a tap to a whole run of neighbouring windows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import Floats, Ints, Words, kernel, simd, unpack

_SPARE = 64  # words that vector loads and stores may run past the end of a buffer


class Filters(NamedTuple):
    """Templates as the kernel takes them. Two of one shape are scanned together, as a pair."""

    pairs: Ints
    """(pairs, 7): rows, columns, levels, first tap, end of taps, and the two probes or -1."""
    taps: NDArray[np.int32]
    """(3, taps): group, row and column."""
    weights: NDArray[np.int32]
    """(taps, 2): four signed bytes for each of the pair."""
    forms: Floats
    """(probes, 5): the scale and bias of the integer sum, the norm, the target or NaN, the luck."""
    owners: Ints
    """By probe, its query."""
    groups: Ints
    """The rows of `Codec.groups` that are scanned."""
    low: Floats
    step: Floats
    """(groups, 4), for the cells' energies."""


@kernel
def scan(
    words: Words,
    levels: Ints,
    firsts: Ints,
    counts: Ints,
    filters: Filters,
    padding: int,
    floors: Floats,
    keep: int,
) -> tuple[Floats, Ints]:
    """Return the scores, (pictures, queries, keep), of each picture's best windows, and where.

    firsts, counts : each picture's first level, and how many it has
    Where is a probe, a level, and y and x from the padding's corner, on a last axis.
    Unused places score minus infinity.
    """
    scores = np.full((len(firsts), len(floors), keep), -np.inf, np.float32)
    places = np.empty((len(firsts), len(floors), keep, 4), np.int64)
    largest = ((levels[firsts, 1] + 2 * padding) * (levels[firsts, 2] + 2 * padding)).max()
    cells = np.zeros(len(filters.groups) * largest + _SPARE, np.uint32)
    has_norm = filters.forms[:, 2].max() > 0
    energies = np.zeros(2 * largest + 2 if has_norm else 0, np.float64)
    offsets = np.empty(filters.taps.shape[1], np.int32)
    starts = np.empty(largest + simd.RUNS, np.int64)
    sums = np.empty(_SPARE, np.int32)

    for picture in range(len(firsts)):
        for depth in range(counts[picture] - 1, -1, -1):  # coarse levels set a high bar cheaply
            level = firsts[picture] + depth
            rows, columns = levels[level, 1] + 2 * padding, levels[level, 2] + 2 * padding
            unpack(words, filters.groups, levels[level], -padding, -padding, rows, columns, cells)
            if has_norm:
                _integrate_energy(cells, filters.low, filters.step, rows, columns, energies)
            for pair in range(len(filters.pairs)):
                height, width = filters.pairs[pair, 0], filters.pairs[pair, 1]
                if depth < filters.pairs[pair, 2] and height <= rows and width <= columns:
                    _scan_level(
                        cells, energies, rows, columns, level, filters, pair, floors,
                        offsets, starts, sums, scores[picture], places[picture],
                    )  # fmt: skip
    return scores, places


@kernel
def _cover(down: int, across: int, columns: int, starts: Ints) -> int:
    """List runs that cover every window, and return how many. A run may go on in the next row."""
    count = y = x = 0
    while y < down:
        starts[count] = y * columns + x
        count += 1
        x += simd.run_length()
        while x >= across:
            y, x = y + 1, max(x - columns, 0)
    starts[count : count + simd.RUNS] = starts[count - 1]
    return count


@kernel
def _scan_level(
    cells: Words, energies: NDArray[np.float64], rows: int, columns: int, level: int,
    filters: Filters, pair: int, floors: Floats, offsets: NDArray[np.int32], starts: Ints,
    sums: NDArray[np.int32], scores: Floats, places: Ints,
) -> None:  # fmt: skip
    pairs, forms, weights = filters.pairs, filters.forms, filters.weights
    height, width = pairs[pair, 0], pairs[pair, 1]
    first_tap, end_tap = np.uint64(pairs[pair, 3]), np.uint64(pairs[pair, 4])
    group, dy, dx = filters.taps[0], filters.taps[1], filters.taps[2]
    for tap in range(first_tap, end_tap):
        offsets[tap] = (group[tap] * np.int32(rows) + dy[tap]) * np.int32(columns) + dx[tap]
    down, across = rows - height + 1, columns - width + 1
    chance = np.float32(np.sqrt(2 * np.log(down * across)))
    runs = _cover(down, across, columns, starts)

    for run in range(0, runs, simd.RUNS):
        these = (starts[run], starts[run + 1], starts[run + 2], starts[run + 3])
        first = second = simd.no_sums()
        for tap in range(first_tap, end_tap):
            loaded = simd.load_runs(cells, offsets[tap], these)
            first = simd.add_products(first, loaded, weights[tap, 0])
            second = simd.add_products(second, loaded, weights[tap, 1])

        for side in range(2):
            probe = pairs[pair, 5 + side]
            if probe < 0:
                continue
            scale, bias, norm, target = (
                forms[probe, 0],
                forms[probe, 1],
                forms[probe, 2],
                forms[probe, 3],
            )
            query, handicap = filters.owners[probe], forms[probe, 4] * chance
            # No form scores above its response less its target, so most runs end here.
            lift = bias - handicap - (0 if np.isnan(target) else target)
            bar = max(floors[query], scores[query, 0])
            needed = (bar - lift) / scale - 2
            products = second if side else first
            if simd.largest(products) < needed:
                continue
            simd.store(sums, 0, products)
            for lane in range(min(runs - run, simd.RUNS) * simd.run_length()):
                if sums[lane] < needed:
                    continue
                at = starts[run + lane // simd.run_length()] + lane % simd.run_length()
                y, x = divmod(at, columns)
                if y >= down or x >= across:
                    continue
                score = np.float32(sums[lane]) * scale + bias
                if norm > 0:
                    score -= np.float32(norm * _energy(energies, columns + 1, y, x, height, width))
                score = (score if np.isnan(target) else -abs(score - target)) - handicap
                if score >= floors[query] and score > scores[query, 0]:
                    _replace_worst(scores, places, query, score, (probe, level, y, x))


@kernel
def _replace_worst(
    scores: Floats, places: Ints, query: int, score: float, place: tuple[int, int, int, int]
) -> None:
    """Put a window in a query's heap, whose root is its worst."""
    at, size = 0, scores.shape[1]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and scores[query, child + 1] < scores[query, child]:
            child += 1
        if scores[query, child] >= score:
            break
        scores[query, at] = scores[query, child]
        simd.store(
            places, 4 * (query * size + at), simd.load(places, 4 * (query * size + child), 4)
        )
        at = child
    scores[query, at] = score
    for axis in range(4):
        places[query, at, axis] = place[axis]


@kernel
def _integrate_energy(
    cells: Words, low: Floats, step: Floats, rows: int, columns: int, out: NDArray[np.float64]
) -> None:
    """Write the (rows + 1, columns + 1) integral image of the cells' squared lengths."""
    codes, stride = cells.view(np.uint8), columns + 1
    out[:stride] = 0
    for y in range(rows):
        along = out[(y + 1) * stride] = 0.0
        for x in range(columns):
            squares = simd.full(4, np.float32(0))
            for group in range(len(low)):
                cell = simd.convert(
                    simd.load(codes, 4 * ((group * rows + y) * columns + x), 4), np.float32
                )
                value = cell * simd.load(step, 4 * group, 4) + simd.load(low, 4 * group, 4)
                squares += value * value
            along += simd.total(squares)
            out[(y + 1) * stride + x + 1] = out[y * stride + x + 1] + along


@kernel
def _energy(
    integral: NDArray[np.float64], stride: int, y: int, x: int, height: int, width: int
) -> float:
    top, bottom = y * stride + x, (y + height) * stride + x
    return float(
        integral[bottom + width] - integral[bottom] - integral[top + width] + integral[top]
    )
