"""Descriptors as words of a two-level tree, and as codes of what a word leaves unsaid.

A vocabulary holds `mean` (128,) and `projection` (128, 64), which make vectors of descriptors,
and `centres`: the root's children and then each child's, as `packed` lays them out.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import Arrays, Bytes, Floats, Ints, inner_kernel, kernel, simd

from .descriptors import LENGTH

Vectors = NDArray[np.int8]

DIMENSIONS = 64
BRANCHES = 128
WORDS = BRANCHES**2
RADIUS = 128
"""The length of every vector."""
OFFSET = 64
"""Added to a centre's values, which then lie from 0 to 127."""
INNER, OUTER = 3, 10
"""A code stands for plus or minus so many steps: Lloyd and Max's four levels for a Gaussian."""
STEP_UNIT = 1 / 64
_LANES = 64
_KEY_LANES = 32
_WORD_BITS = 14
_NONE = -(2**31)


class Tree(NamedTuple):
    """A vocabulary's centres, for kernels."""

    packed: NDArray[np.int32]
    """(1 + BRANCHES, DIMENSIONS / 4, BRANCHES): four of a child's values in each element."""
    lengths: NDArray[np.int32]
    """(1 + BRANCHES, BRANCHES): the children's squared lengths."""

    @classmethod
    def of(cls, vocabulary: Arrays) -> "Tree":
        return cls(_read_only(vocabulary["centres"]), _read_only(vocabulary["lengths"]))


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def packed(centres: NDArray[Any]) -> Arrays:
    """Return a vocabulary's entries for (1 + BRANCHES, BRANCHES, DIMENSIONS) centres."""
    whole = np.rint(centres).clip(-OFFSET, OFFSET - 1).astype(np.int32)
    fours = (whole + OFFSET).astype(np.uint8).view(np.int32)
    lengths = np.square(whole).sum(axis=-1, dtype=np.int32)
    return {"centres": np.ascontiguousarray(fours.swapaxes(1, 2)), "lengths": lengths}


def project(descriptors: Floats, vocabulary: Arrays) -> Vectors:
    """Return (n, DIMENSIONS) vectors."""
    mean, projection = _read_only(vocabulary["mean"]), _read_only(vocabulary["projection"])
    return _project(np.ascontiguousarray(descriptors), mean, projection)


@kernel
def _project(descriptors: Floats, mean: Floats, projection: Floats) -> Vectors:
    vectors = np.empty((len(descriptors), DIMENSIONS), np.int8)
    for row in range(len(descriptors)):
        total = simd.full(DIMENSIONS, np.float32(0))
        for at in range(LENGTH):
            axis = simd.load(projection, at * DIMENSIONS, DIMENSIONS)
            total += axis * (descriptors[row, at] - mean[at])
        total = total * ((RADIUS - 1) / np.sqrt(simd.total(total * total) + 1e-20))
        rounded = simd.convert(total + (RADIUS + 0.5), np.int32) - RADIUS
        simd.store(vectors, row * DIMENSIONS, simd.convert(rounded, np.int8))
    return vectors


@kernel
def nearest_words(vectors: Vectors, tree: Tree, beam: int, count: int) -> tuple[Ints, Ints]:
    """Return (n, count) words, nearest first, and their squared distances.

    beam : how many of the root's children are searched
    """
    words = np.empty((len(vectors), count), np.int64)
    distances = np.empty((len(vectors), count), np.int64)
    keys, branches = np.empty(beam * BRANCHES, np.int32), np.empty(beam, np.int64)
    for row in range(len(vectors)):
        vector, key = vectors[row], 1
        _measure(vector, tree, 0, 0, keys)
        for at in range(beam):
            key = _next_key(keys[:BRANCHES], key)
            branches[at] = -key % BRANCHES
        for at in range(beam):
            _measure(vector, tree, 1 + branches[at], branches[at] * BRANCHES, keys[at * BRANCHES :])
        key = 1
        for at in range(count):
            key = _next_key(keys, key)
            distances[row, at], words[row, at] = divmod(-key, 1 << _WORD_BITS)
    return words, distances


_NUMBERS = np.arange(BRANCHES, dtype=np.int32)


@inner_kernel
def _measure(vector: Vectors, tree: Tree, node: int, first: int, keys: NDArray[np.int32]) -> None:
    """Write a key for each child of a node: minus its squared distance, and then its number."""
    values = simd.convert(simd.load(vector, 0, DIMENSIONS), np.int32)
    own = simd.total(values * (values + 2 * OFFSET))
    fours = vector.view(np.int32)
    for child in range(0, BRANCHES, _LANES):
        sums = simd.full(_LANES, np.int32(0))
        for at in range(DIMENSIONS // 4):
            centres = simd.load(
                tree.packed, (node * DIMENSIONS // 4 + at) * BRANCHES + child, _LANES
            )
            sums = simd.add_products(sums, centres, fours[at])
        distances = simd.load(tree.lengths, node * BRANCHES + child, _LANES) - sums * 2 + own
        numbers = simd.load(_NUMBERS, child, _LANES) + first
        simd.store(keys, child, 0 - ((distances << _WORD_BITS) + numbers))


@inner_kernel
def _next_key(keys: NDArray[np.int32], last: int) -> int:
    best = simd.full(_KEY_LANES, np.int32(_NONE))
    for at in range(0, len(keys), _KEY_LANES):
        some = simd.load(keys, at, _KEY_LANES)
        some = simd.where(some < last, some, _NONE)
        best = simd.where(some > best, some, best)
    return np.int64(simd.largest(best))  # type: ignore[return-value]


@kernel
def residuals(vectors: Vectors, words: Ints, tree: Tree) -> Vectors:
    """Return (n, k, DIMENSIONS): each of n vectors less the centre of each of its k words."""
    left = np.empty((*words.shape, DIMENSIONS), np.int8)
    fours = np.empty(DIMENSIONS // 4, np.int32)
    centre = fours.view(np.int8)
    for row in range(len(words)):
        vector = simd.convert(simd.load(vectors, row * DIMENSIONS, DIMENSIONS), np.int16)
        for rank in range(words.shape[1]):
            branch, child = divmod(words[row, rank], BRANCHES)
            for at in range(len(fours)):
                fours[at] = tree.packed[1 + branch, at, child]
            rest = vector + OFFSET - simd.convert(simd.load(centre, 0, DIMENSIONS), np.int16)
            rest = simd.where(rest > 127, 127, simd.where(rest < -127, -127, rest))
            simd.store(left[row], rank * DIMENSIONS, simd.convert(rest, np.int8))
    return left


@kernel
def encode(left: Vectors) -> tuple[NDArray[np.uint64], NDArray[np.uint64], Bytes]:
    """Return for (n, DIMENSIONS) residuals: which values are positive, which large, and a step."""
    signs, large = np.empty(len(left), np.uint64), np.empty(len(left), np.uint64)
    steps = np.empty(len(left), np.uint8)
    for row in range(len(left)):
        values = simd.convert(simd.load(left, row * DIMENSIONS, DIMENSIONS), np.float32)
        sizes = simd.absolute(values)
        outer = sizes > np.sqrt(simd.total(sizes * sizes) / DIMENSIONS)
        levels = simd.where(outer, simd.full(DIMENSIONS, np.float32(OUTER)), INNER)
        step = simd.total(sizes * levels) / simd.total(levels * levels)
        signs[row], large[row] = simd.bits(values > 0), simd.bits(outer)
        steps[row] = min(int(step / STEP_UNIT + 0.5), 255)
    return signs, large, steps
