"""The dense scan in 8-bit integers. One source serves every CPU.

A level is unpacked into one plane of words for each group of four channels, so that a single
instruction applies four weights to a run of neighbouring windows. A tile is a few such runs, one
under another, which share their loads. `folding` explains the two sums that a tile keeps.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike import Doubles, Floats, Ints, Words, inner_kernel, kernel, simd, unpack
from lookalike_plugins.searchers.folding import TOP_CODES, Filters

_SPARE = 64  # words by which vector loads and stores may run past the end of a row
_LINE = 16  # words in a cache line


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
    largest = 0
    for level in firsts:
        largest = max(
            largest,
            (levels[level, 1] + 2 * padding + simd.RUNS) * (levels[level, 2] + 2 * padding + 1),
        )
    cells = np.zeros(len(filters.groups) * largest + _SPARE, np.uint32)
    has_norm = False
    for norm in filters.forms[:, 2]:
        has_norm |= norm > 0
    energies = np.zeros(largest if has_norm else 0, np.float64)
    sums, ahead = np.empty(_SPARE, np.int32), np.empty(1, np.int64)

    for picture in range(len(firsts)):
        best, where = scores[picture], places[picture]
        ahead[0] = levels[firsts[min(picture + 1, len(firsts) - 1)], 0]
        for depth in range(counts[picture] - 1, -1, -1):  # coarse levels set a high bar cheaply
            level = firsts[picture] + depth
            rows, columns = levels[level, 1] + 2 * padding, levels[level, 2] + 2 * padding
            unpack(words, filters.groups, levels[level], -padding, -padding, rows, columns, cells)
            if has_norm:
                _integrate_energy(cells, filters.low, filters.step, rows, columns, energies)
            for number in range(len(filters.table)):
                height, width, reach = (
                    filters.table[number, 0],
                    filters.table[number, 1],
                    filters.table[number, 2],
                )
                if depth < reach and height <= rows and width <= columns:
                    _scan_level(
                        cells, energies, (level, rows, columns), filters, number, floors,
                        sums, best, where, words, ahead,
                    )  # fmt: skip
    return scores, places


@inner_kernel
def _fold(cells: Words, left: int, right: int, odd: int, even: Any, uneven: Any) -> tuple[Any, Any]:
    """Slide one more row of a tile into the sums and differences of two facing columns."""
    near, far = simd.load_run(cells, left), simd.load_run(cells, right) ^ odd
    return simd.slide(even, near + far), simd.slide(uneven, near + (far ^ TOP_CODES))


@inner_kernel
def _scan_level(
    cells: Words, energies: Doubles, grid: tuple[int, int, int], filters: Filters, number: int,
    floors: Floats, sums: NDArray[np.int32], scores: Floats, places: Ints,
    words: Words, ahead: Ints,
) -> None:  # fmt: skip
    level, rows, columns = grid
    table, forms, weights = filters.table, filters.forms, filters.weights
    height, width, groups = table[number, 0], table[number, 1], table[number, 3]
    down, across = rows - height + 1, columns - width + 1
    chance = np.float32(np.sqrt(2 * np.log(down * across)))
    run, planes = simd.run_length(), filters.groups[-1, 0] + 1

    for top in range(0, down, simd.RUNS):
        for start in range(0, across, run):
            for _ in range(simd.RUNS * run // _LINE + 1):  # fetch the next picture, bit by bit
                for plane in range(planes):
                    simd.prefetch(words, plane * words.shape[1] + ahead[0])
                ahead[0] += _LINE

            shared = opposed = even = uneven = simd.no_sums()
            tap = np.uint64(2 * table[number, 4])
            for group in range(groups):
                odd, corner = filters.odd[number, group], (group * rows + top) * columns + start
                for column in range((width + 1) // 2):
                    at, gap = corner + column, width - 1 - 2 * column
                    for _ in range(simd.RUNS - 1):
                        even, uneven = _fold(cells, at, at + gap, odd, even, uneven)
                        at += columns
                    for _ in range(height):
                        even, uneven = _fold(cells, at, at + gap, odd, even, uneven)
                        shared = simd.add_products(shared, even, weights[tap])
                        opposed = simd.add_products(opposed, uneven, weights[tap + np.uint64(1)])
                        at, tap = at + columns, tap + np.uint64(2)

            for side in range(2):
                probe = table[number, 5 + side]
                if probe < 0:
                    continue
                scale, bias, norm, target = (
                    forms[probe, 0],
                    forms[probe, 1],
                    forms[probe, 2],
                    forms[probe, 3],
                )
                query, handicap = filters.owners[probe], forms[probe, 4] * chance
                # No form scores above its response less its target, so most tiles end here.
                lift = bias - handicap - (np.float32(0) if np.isnan(target) else target)
                needed = (max(floors[query], scores[query, 0]) - lift) / scale - np.float32(2)
                products = shared - opposed if side else shared + opposed
                if simd.largest(products) < needed:
                    continue
                simd.store(sums, 0, products)
                for y in range(top, min(top + simd.RUNS, down)):
                    for x in range(start, min(start + run, across)):
                        product = np.float32(sums[np.uint64((y - top) * run + x - start)])
                        if product < needed:
                            continue
                        score = product * scale + bias
                        if norm > 0:
                            score -= np.float32(
                                norm * _energy(energies, columns + 1, y, x, height, width)
                            )
                        score = (score if np.isnan(target) else -abs(score - target)) - handicap
                        if score >= floors[query] and score > scores[query, 0]:
                            _replace_worst(scores, places, query, score, (probe, level, y, x))


@inner_kernel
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
    cells: Words, low: Floats, step: Floats, rows: int, columns: int, out: Doubles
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


@inner_kernel
def _energy(integral: Doubles, stride: int, y: int, x: int, height: int, width: int) -> float:
    top, bottom = y * stride + x, (y + height) * stride + x
    return float(
        integral[bottom + width] - integral[bottom] - integral[top + width] + integral[top]
    )
