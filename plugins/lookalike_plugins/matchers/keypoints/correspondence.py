"""Keypoints that look alike in different pictures: a self-join with bounded work for each row."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import (
    Arrays,
    Floats,
    Ints,
    Rows,
    Table,
    inner_kernel,
    kernel,
    make_correspondences,
    simd,
)

from .columns import ANGLES, PLACES, SIZES
from .vocabulary import BRANCHES, DIMENSIONS, INNER, OUTER

BUCKET = 2048
"""A word with more rows is split by the first signs of their codes. A row reads no further."""
MOST_BITS, COSINE = 20, 0.55
"""Rows of a bucket are alike if so few of their signs differ, and their residuals agree so well."""
PARTNERS = 3
"""A row is paired with so many, in the next pictures that have any. So the keypoints of a thing
with thousands of copies still choose the same few."""
TWINS, NEIGHBOURS = 3, 16
"""A row is a letter or texture if so many are like it in its own picture, among so many tried.
So is a row that is like such a one."""
_WORDS, _LANES = BRANCHES**2, 8


class Buckets(NamedTuple):
    """Rows, sorted by bucket and then by picture."""

    signs: NDArray[np.uint64]
    """With a vector's worth of room after them."""
    large: NDArray[np.uint64]
    pictures: Ints
    ends: Ints
    """By row, where its bucket ends."""


def correspond(segments: Iterable[tuple[Rows, Ints]], part: int, parts: int) -> Table:
    """Return correspondences, as `Matcher.correspond` does. A part is a range of words."""
    words = part * _WORDS // parts, (part + 1) * _WORDS // parts
    chosen = [_chosen(rows, numbers, *words) for rows, numbers in segments if rows.columns]
    if not chosen:
        return make_correspondences([], [], [])
    columns = {name: np.concatenate([each.pop(name) for each in chosen]) for name in [*chosen[0]]}
    order, buckets = sorted_into_buckets(columns)
    pairs, weights = join(buckets)
    x, y, size, angle, pictures = (
        columns[name][order[pairs]] for name in ("x", "y", "size", "angle", "picture")
    )
    frames = np.empty((len(pairs), 2, 4), np.float32)
    frames[..., 0], frames[..., 1] = x / PLACES, y / PLACES
    frames[..., 2], frames[..., 3] = np.exp2(size / -SIZES), angle * (math.tau / ANGLES)
    return make_correspondences(pictures, frames, weights)


def _chosen(rows: Rows, numbers: Ints, first: int, stop: int) -> Arrays:
    at = np.flatnonzero((rows.columns["word"] >= first) & (rows.columns["word"] < stop))
    pictures = numbers.repeat(np.diff(np.searchsorted(at, rows.starts)))
    at, pictures = at[pictures >= 0], pictures[pictures >= 0]
    return {name: column[at] for name, column in rows.columns.items()} | {"picture": pictures}


def sorted_into_buckets(columns: Arrays) -> tuple[Ints, Buckets]:
    """Return the order of some rows, and the rows in it."""
    words, signs = columns["word"].astype(np.int64), columns["signs"]
    bits = np.ceil(np.log2(np.maximum(np.bincount(words) / BUCKET, 1))).astype(np.int64)
    keys = words << 16 | signs.view(np.int64) & ((1 << bits.clip(max=16)) - 1)[words]
    order = np.argsort(keys << 32 | columns["picture"], kind="stable")
    edges = np.append(np.flatnonzero(np.diff(keys[order])) + 1, len(keys))
    padded = np.append(signs[order], np.zeros(_LANES, np.uint64))
    ends = np.repeat(edges, np.diff(edges, prepend=0))
    return order, Buckets(padded, columns["large"][order], columns["picture"][order], ends)


@kernel
def join(rows: Buckets) -> tuple[Ints, Floats]:
    """Return (n, 2) rows that are alike, and weights that fall as either has twins."""
    twins = np.zeros(len(rows.ends), np.int64)
    for row in range(len(twins)):
        for other in range(row + 1, min(rows.ends[row], row + 1 + NEIGHBOURS)):
            if rows.pictures[other] != rows.pictures[row]:
                break
            if _are_alike(rows, row, other):
                twins[row] += 1
                twins[other] += 1
    pairs = np.empty((PARTNERS * len(twins), 2), np.int64)
    weights, count = np.empty(len(pairs), np.float32), 0
    for row in range(len(twins)):
        left, own = PARTNERS if twins[row] < TWINS else 0, count
        end = min(rows.ends[row], row + 1 + BUCKET)
        for first in range(row + 1, end, _LANES):
            if not left:
                break
            differing = simd.count_bits(simd.load(rows.signs, first, _LANES) ^ rows.signs[row])
            passed = simd.bits(differing < MOST_BITS + 1)
            while passed and left:
                other = first + simd.lowest_bit(passed)
                passed &= passed - np.uint64(1)
                if other >= end or rows.pictures[other] == rows.pictures[row]:
                    continue
                if _are_alike(rows, row, other):
                    pairs[count, 0], pairs[count, 1] = row, other
                    weights[count] = 1 / (1 + max(twins[row], twins[other]))
                    count, left = (count + 1, left - 1) if twins[other] < TWINS else (own, 0)
    return pairs[:count], weights[:count]


@inner_kernel
def _residual(rows: Buckets, row: int) -> Any:
    outer = simd.full(DIMENSIONS, np.int16(OUTER))
    levels = simd.where(simd.mask_of(rows.large[row]), outer, INNER)
    return simd.where(simd.mask_of(rows.signs[row]), levels, 0 - levels)


@inner_kernel
def _are_alike(rows: Buckets, row: int, other: int) -> bool:
    a, b = _residual(rows, row), _residual(rows, other)
    lengths = np.float64(simd.total(a * a)) * simd.total(b * b)
    return bool(simd.total(a * b) > COSINE * np.sqrt(lengths))
