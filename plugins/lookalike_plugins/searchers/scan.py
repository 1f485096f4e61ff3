"""The dense scan in 8-bit integers. One source serves every CPU.

A level is unpacked into one plane of words for each group of four channels, so that a single
instruction applies four weights to a run of neighbouring windows. A tile is a few such runs, one
under another, which share their loads. `folding` explains the two sums that a tile keeps.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike import Doubles, Floats, Ints, Words, inner_kernel, kernel, simd, unpack
from lookalike_plugins.searchers.folding import LONGEST_RUN, TOP_CODES, Filters

Sums = NDArray[np.int32]
Grid = tuple[int, int, int]
"""A level, and its rows and columns with the padding."""

# The columns of `Filters.table` and `Filters.forms`. With records, the scan is a sixth slower.
_ROWS, _COLUMNS, _LEVELS, _TILED, _SCANNED, _PROBE, _TWIN, _FIRST_TAP = range(8)
_FIRST_SCALE, _FIRST_BIAS, _SCALE, _BIAS, _NORM, _TARGET, _LUCK = range(7)

_SPARE = 64  # words by which vector loads and stores may run past the end of a row
_HUGE = 2.0**30  # more than any sum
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
    for norm in filters.forms[:, _NORM]:
        has_norm |= norm > 0
    energies = np.zeros(largest if has_norm else 0, np.float64)
    sums, ahead = np.empty(_SPARE, np.int32), np.empty(1, np.int64)
    hopeful, table = np.empty((2, largest, 3), np.int64), filters.table

    for picture in range(len(firsts)):
        best, where = scores[picture], places[picture]
        ahead[0] = levels[firsts[min(picture + 1, len(firsts) - 1)], 0]
        for depth in range(counts[picture] - 1, -1, -1):  # coarse levels set a high bar cheaply
            level = firsts[picture] + depth
            rows, columns = levels[level, 1] + 2 * padding, levels[level, 2] + 2 * padding
            unpack(words, filters.groups, levels[level], -padding, -padding, rows, columns, cells)
            if has_norm:
                _integrate_energy(cells, filters.low, filters.step, rows, columns, energies)
            for number in range(len(table)):
                down = rows - table[number, _ROWS] + 1
                across = columns - table[number, _COLUMNS] + 1
                if depth >= table[number, _LEVELS] or down < 1 or across < 1:
                    continue
                chance, grid = (
                    np.float32(np.sqrt(2 * np.log(down * across))),
                    (level, rows, columns),
                )
                bars = (
                    _bar(filters, table[number, _PROBE], chance, floors, best),
                    _bar(filters, table[number, _TWIN], chance, floors, best),
                )
                found = _glance(cells, grid, filters, number, bars, sums, hopeful, words, ahead)
                for side in range(2):
                    if found[side]:
                        _consider(
                            cells, energies, grid, filters, number, table[number, _PROBE + side],
                            hopeful[side, : found[side]], chance, floors, best, where,
                        )  # fmt: skip
    return scores, places


@inner_kernel
def _fold(cells: Words, left: int, right: int, odd: int, even: Any, uneven: Any) -> tuple[Any, Any]:
    """Slide one more row of a tile into the sums and differences of two facing columns."""
    near, far = simd.load_run(cells, left), simd.load_run(cells, right) ^ odd
    return simd.slide(even, near + far), simd.slide(uneven, near + (far ^ TOP_CODES))


@inner_kernel
def _glance(
    cells: Words, grid: Grid, filters: Filters, number: int, bars: tuple[int, int],
    sums: Sums, hopeful: Ints, words: Words, ahead: Ints,
) -> tuple[int, int]:  # fmt: skip
    """The first stage: list y, x and the sum of each window over the probe's or twin's bar."""
    _, rows, columns = grid
    table, weights = filters.table, filters.weights
    height, width, tiled = table[number, _ROWS], table[number, _COLUMNS], table[number, _TILED]
    down, across = rows - height + 1, columns - width + 1
    run, planes = simd.run_length(), filters.groups[-1, 0] + 1
    plain = mirrored = 0

    for top in range(0, down, simd.RUNS):
        for start in range(0, across, run):
            for _ in range(simd.RUNS * run // _LINE + 1):  # fetch the next picture, bit by bit
                for plane in range(planes):
                    simd.prefetch(words, plane * words.shape[1] + ahead[0])
                ahead[0] += _LINE

            shared = opposed = even = uneven = simd.no_sums()
            tap = np.uint64(table[number, _FIRST_TAP])
            for group in range(tiled):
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

            tile = top, start, down, across
            plain = _note(shared + opposed, bars[0], tile, sums, hopeful[0], plain)
            mirrored = _note(shared - opposed, bars[1], tile, sums, hopeful[1], mirrored)
    return plain, mirrored


@inner_kernel
def _note(
    products: Any, bar: int, tile: tuple[int, int, int, int], sums: Sums, hopeful: Ints, count: int
) -> int:
    """Add a tile's windows that pass a bar to a list, and return its new length."""
    (top, start, down, across), run = tile, simd.run_length()
    lanes = simd.bits(products > bar)
    if lanes:
        simd.store(sums, 0, products)
    while lanes:
        lane = simd.lowest_bit(lanes)
        lanes &= lanes - np.uint64(1)
        y, x, at = top + lane // run, start + lane % run, np.uint64(count)
        hopeful[at, 0], hopeful[at, 1], hopeful[at, 2] = y, x, sums[np.uint64(lane)]
        count += (y < down) & (x < across)
    return count


@inner_kernel
def _lift(forms: Floats, probe: int, chance: np.float32) -> np.float32:
    """Return what turns a scaled first sum into the most that its window may score."""
    target = np.float32(0) if np.isnan(forms[probe, _TARGET]) else forms[probe, _TARGET]
    return np.float32(forms[probe, _FIRST_BIAS] - target - forms[probe, _LUCK] * chance)


@inner_kernel
def _bar(filters: Filters, probe: int, chance: np.float32, floors: Floats, scores: Floats) -> Any:
    """Return a first sum at which no window of a probe, if there is one, can be kept."""
    if probe < 0:
        return np.int32(_HUGE)
    query, forms = filters.owners[probe], filters.forms
    least = max(floors[query], scores[query, 0])
    needed = (least - _lift(forms, probe, chance)) / forms[probe, _FIRST_SCALE]
    return np.int32(min(max(needed - 2, -_HUGE), _HUGE))


@inner_kernel
def _consider(
    cells: Words, energies: Doubles, grid: Grid, filters: Filters, number: int, probe: int,
    hopeful: Ints, chance: np.float32, floors: Floats, scores: Floats, places: Ints,
) -> None:  # fmt: skip
    """The second stage: add the listed windows' other groups, and keep the best."""
    level, rows, columns = grid
    table, forms, weights, query = (
        filters.table,
        filters.forms,
        filters.weights,
        filters.owners[probe],
    )
    height, width = table[number, _ROWS], table[number, _COLUMNS]
    first_scale, lift = forms[probe, _FIRST_SCALE], _lift(forms, probe, chance)
    scale, bias = forms[probe, _SCALE], forms[probe, _BIAS]
    norm, target = forms[probe, _NORM], forms[probe, _TARGET]
    handicap, floor, worst = forms[probe, _LUCK] * chance, floors[query], scores[query, 0]
    first_row, stride = filters.starts[probe], -(-width // LONGEST_RUN) * LONGEST_RUN
    tiled, later = table[number, _TILED], table[number, _SCANNED] - table[number, _TILED]
    for window in range(len(hopeful)):
        y, x, total = hopeful[window, 0], hopeful[window, 1], np.float32(hopeful[window, 2])
        bound = total * first_scale + lift
        if bound <= worst:
            continue
        for group in range(later):
            at, tap = (
                ((tiled + group) * rows + y) * columns + x,
                first_row + group * height * stride,
            )
            total += _dot(cells, at, columns, weights, tap, height, width, stride)
        score = total * scale + bias
        if norm > 0:
            score -= np.float32(norm * _energy(energies, columns + 1, y, x, height, width))
        score = (score if np.isnan(target) else -abs(score - target)) - handicap
        score = min(score, bound)  # so results do not depend on how high the bar had risen
        if score >= floor and score > worst:
            _replace_worst(scores, places, query, score, (probe, level, y, x))
            worst = scores[query, 0]


@inner_kernel
def _dot(
    cells: Words, at: int, columns: int, weights: Sums, tap: int,
    height: int, width: int, stride: int,
) -> np.float32:  # fmt: skip
    """Return one window's sum in one group."""
    sums = others = simd.load_run(cells, at) & 0
    for x in range(0, width, simd.run_length()):
        for y in range(height):  # two sums take turns, so that neither waits for itself
            words = simd.load_run(cells, at + y * columns + x)
            factors = simd.load_run(weights, tap + y * stride + x)
            sums, others = others, simd.add_products(sums, words, factors)
    return np.float32(simd.total(sums + others))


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
