"""A query's keypoints matched with those of some pictures."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import Bytes, Floats, Ints, Rows, inner_kernel, kernel, simd

from .columns import PLACES
from .query import Lookup
from .vocabulary import DIMENSIONS, INNER, OUTER, STEP_UNIT, WORDS

BANDS = 32
"""A picture's matches are sorted into so many bands, from its top to its bottom."""
MOST_BITS = 22
"""Rows whose signs differ from the query's in more bits are not measured."""
FARTHEST = 1.15
"""As a share of a keypoint's reference distance, both squared."""
NEAREST = 0.25
"""Codes do not tell smaller shares apart."""
POWER = 6
"""The likelihood that a row is the counterpart falls as this power of its share."""
DOUBT = 4.0
"""The likelihood that none of a picture's rows is."""
KEPT_VARIANCE = 0.88
"""The share of a Gaussian's variance that two bits keep."""
_GRADES = 24
"""Steps of distance from `NEAREST` to `FARTHEST`."""
_LIKELIHOODS = np.linspace(NEAREST, FARTHEST, _GRADES, dtype=np.float32) ** -POWER
_LANES = 8


class InvertedFile(NamedTuple):
    """Some pictures' rows, listed by word."""

    starts: Ints
    rows: NDArray[np.int32]
    signs: NDArray[np.uint64]
    """Those of `rows`, with room for a vector after them. The other columns are by row."""
    pictures: NDArray[np.int32]
    large: NDArray[np.uint64]
    step: Bytes
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    size: Bytes
    angle: Bytes
    own_signs: NDArray[np.uint64]

    @classmethod
    def of(cls, rows: Rows, pictures: Ints) -> "InvertedFile":
        words, signs = rows.columns["word"], rows.columns["signs"]
        listed = _by_word(words, signs, rows.starts[pictures], rows.starts[pictures + 1])
        others = {name: rows.columns[name] for name in cls._fields[4:-1]}
        return cls(*listed, rows.pictures, **others, own_signs=signs)


@kernel
def _by_word(
    words: NDArray[np.uint16], signs: NDArray[np.uint64], firsts: Ints, ends: Ints
) -> tuple[Ints, NDArray[np.int32], NDArray[np.uint64]]:
    starts = np.zeros(WORDS + 2, np.int64)
    for picture in range(len(firsts)):
        for word in words[firsts[picture] : ends[picture]]:
            starts[word + 2] += 1
    for word in range(WORDS + 1):
        starts[word + 1] += starts[word]
    rows, listed = np.empty(starts[-1], np.int32), np.empty(starts[-1] + _LANES, np.uint64)
    for picture in range(len(firsts)):
        for row in range(firsts[picture], ends[picture]):
            at = np.uint64(starts[words[row] + 1])
            rows[at], listed[at] = row, signs[row]
            starts[words[row] + 1] += 1
    return starts[:-1], rows, listed


class Matches(NamedTuple):
    """Pairs of a query's keypoint and a row, sorted by picture and band."""

    keypoints: NDArray[np.int32]
    rows: NDArray[np.int32]
    shares: Floats
    """The probability that the row is the keypoint's counterpart, if its picture has one."""
    starts: Ints
    """Where each band of each picture starts, and where the last ends."""


@kernel
def match(lookup: Lookup, file: InvertedFile, pictures: int, most: int) -> Matches:
    """Return each keypoint's nearest rows, up to `most` in each of so many pictures."""
    longest = 0
    for word in lookup.words.ravel():
        longest = max(longest, file.starts[word + 1] - file.starts[word])
    room = longest * lookup.words.shape[1]
    near, grades = np.empty(room, np.int32), np.empty(room, np.int32)
    order, firsts = np.empty(room, np.int32), np.empty(_GRADES + 1, np.int64)
    masses, taken = np.zeros(pictures, np.float32), np.zeros(pictures, np.int32)
    found, shares = np.empty((1024, 3), np.int32), np.empty(1024, np.float32)
    count = 0
    for keypoint in range(len(lookup.words)):
        close = _scan(lookup, keypoint, file, near, grades)
        if count + close > len(shares):
            found = np.concatenate((found, np.empty((count + close, 3), np.int32)))
            shares = np.concatenate((shares, np.empty(count + close, np.float32)))
        sort_by_counting(grades[:close], firsts, order)
        for at in range(close):
            masses[file.pictures[near[at]]] += _LIKELIHOODS[grades[at]]
        for at in order[:close]:
            row = near[at]
            picture = file.pictures[row]
            if taken[picture] < most:
                taken[picture] += 1
                found[count, 0], found[count, 1] = keypoint, row
                found[count, 2] = picture * BANDS + file.y[row] * BANDS // PLACES
                shares[count] = (
                    lookup.weights[keypoint] * _LIKELIHOODS[grades[at]] / (masses[picture] + DOUBT)
                )
                count += 1
        for row in near[:close]:
            masses[file.pictures[row]], taken[file.pictures[row]] = 0, 0

    starts, order = np.empty(pictures * BANDS + 1, np.int64), np.empty(count, np.int32)
    sort_by_counting(found[:count, 2].copy(), starts, order)
    matches = Matches(
        np.empty_like(order), np.empty_like(order), np.empty(count, np.float32), starts
    )
    for to, at in enumerate(order):
        matches.keypoints[to], matches.rows[to] = found[at, 0], found[at, 1]
        matches.shares[to] = shares[at]
    return matches


@inner_kernel
def sort_by_counting(keys: NDArray[np.int32], starts: Ints, order: NDArray[np.int32]) -> None:
    """Write a stable order of keys under `len(starts) - 1`, and where each key starts in it."""
    starts[:] = 0
    for key in keys:
        starts[key] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for at in range(len(keys) - 1, -1, -1):
        starts[keys[at]] -= 1
        order[starts[keys[at]]] = at


@inner_kernel
def _scan(
    lookup: Lookup,
    keypoint: int,
    file: InvertedFile,
    near: NDArray[np.int32],
    grades: NDArray[np.int32],
) -> int:
    """Write the rows that are near a keypoint, with grades of distance, and return their number."""
    count, probes = 0, lookup.words.shape[1]
    per_grade = (_GRADES - 1) / (FARTHEST - NEAREST)
    for probe in range(probes):
        coming = lookup.words[min(keypoint + 1, len(lookup.words) - 1), probe]
        simd.prefetch(file.signs, file.starts[coming])
        simd.prefetch(file.rows, file.starts[coming])
        word, signs = lookup.words[keypoint, probe], lookup.signs[keypoint, probe]
        end = file.starts[word + 1]
        for first in range(file.starts[word], end, _LANES):
            others = simd.load(file.signs, first, _LANES)
            passed = simd.bits(simd.count_bits(others ^ signs) < MOST_BITS + 1)
            passed &= np.uint64((1 << min(end - first, _LANES)) - 1)
            while passed:
                row = file.rows[first + simd.lowest_bit(passed)]
                passed &= passed - np.uint64(1)
                simd.prefetch(file.own_signs, row)
                simd.prefetch(file.large, row)
                simd.prefetch(file.step, row)
                near[count], grades[count] = row, probe
                count += 1
    kept = 0
    for at in range(count):
        row = near[at]
        distance = _squared_distance(lookup, keypoint, grades[at], file, row)
        share = distance / lookup.references[keypoint]
        near[kept], grades[kept] = row, max(int((share - NEAREST) * per_grade + 0.5), 0)
        kept += share < FARTHEST
    for row in near[:kept]:
        simd.prefetch(file.pictures, row)
        simd.prefetch(file.y, row)
    return kept


@inner_kernel
def _squared_distance(
    lookup: Lookup, keypoint: int, probe: int, file: InvertedFile, row: int
) -> float:
    """Estimate it between a keypoint and a row of one of its words."""
    at = (keypoint * lookup.words.shape[1] + probe) * DIMENSIONS
    own = simd.convert(simd.load(lookup.residuals, at, DIMENSIONS), np.int16)
    levels = simd.where(
        simd.mask_of(file.large[row]), simd.full(DIMENSIONS, np.int16(OUTER)), INNER
    )
    signed = simd.where(simd.mask_of(file.own_signs[row]), own, 0 - own)
    step = file.step[row] * STEP_UNIT
    length, product = simd.total(levels * levels), simd.total(signed * levels)
    return float(
        lookup.lengths[keypoint, probe] + step * (step * length - 2 * product) / KEPT_VARIANCE
    )
