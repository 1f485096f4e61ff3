"""A query's keypoints looked up in a segment's inverted file."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import Bytes, Floats, Ints, Rows, inner_kernel, kernel, simd

from .columns import PLACES
from .query import Lookup
from .vocabulary import DIMENSIONS, INNER, OUTER, STEP_UNIT

BANDS = 32
"""A picture's matches are sorted into so many bands, from its top to its bottom."""
MOST_BITS = 22
"""Rows whose signs differ from the query's in more bits are not measured."""
FARTHEST = 1.15
"""As a share of a keypoint's reference distance, both squared."""
_NEAREST = 0.25
"""Codes do not tell smaller shares apart."""
_POWER = 6.0
"""The likelihood that a row is the counterpart falls as this power of its share."""
_DOUBT = 4.0
"""The likelihood that none of a picture's rows is."""
KEPT_VARIANCE = 0.88
"""The share of a Gaussian's variance that two bits keep."""
_GRADES = 24
"""Steps of distance from `_NEAREST` to `FARTHEST`."""
_LIKELIHOODS = np.linspace(_NEAREST, FARTHEST, _GRADES, dtype=np.float32) ** -_POWER
_LANES = 8


class InvertedFile(NamedTuple):
    """`Rows`, for kernels."""

    starts: Ints
    pictures: NDArray[np.int32]
    signs: NDArray[np.uint64]
    large: NDArray[np.uint64]
    step: Bytes
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    size: Bytes
    angle: Bytes
    last_signs: NDArray[np.uint64]
    """A vector's worth of the last `signs`, with room for another after them."""

    @classmethod
    def of(cls, rows: Rows) -> "InvertedFile":
        columns = {name: rows.columns[name] for name in cls._fields[2:-1]}
        last, padded = columns["signs"][-_LANES:], np.zeros(2 * _LANES, np.uint64)
        padded[_LANES - len(last) : _LANES] = last
        return cls(rows.starts, rows.pictures, **columns, last_signs=padded)


class Matches(NamedTuple):
    """Pairs of a query's keypoint and a row, sorted by picture and band."""

    keypoints: NDArray[np.int32]
    rows: NDArray[np.int32]
    shares: Floats
    """The probability that the row is the keypoint's counterpart, if its picture has one."""
    starts: Ints
    """Where each band of each picture starts, and where the last ends."""


@kernel
def match(lookup: Lookup, file: InvertedFile, wanted: NDArray[np.bool_], most: int) -> Matches:
    """Return each keypoint's nearest rows, up to `most` in each wanted picture."""
    longest = 0
    for word in lookup.words.ravel():
        if word + 1 < len(file.starts):
            longest = max(longest, file.starts[word + 1] - file.starts[word])
    room = longest * lookup.words.shape[1]
    near, grades = np.empty(room, np.int32), np.empty(room, np.int32)
    order, firsts = np.empty(room, np.int32), np.empty(_GRADES + 1, np.int64)
    masses, taken = np.zeros(len(wanted), np.float32), np.zeros(len(wanted), np.int32)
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
            if wanted[picture] and taken[picture] < most:
                taken[picture] += 1
                found[count, 0], found[count, 1] = keypoint, row
                found[count, 2] = picture * BANDS + file.y[row] * BANDS // PLACES
                shares[count] = (
                    lookup.weights[keypoint] * _LIKELIHOODS[grades[at]] / (masses[picture] + _DOUBT)
                )
                count += 1
        for row in near[:close]:
            masses[file.pictures[row]], taken[file.pictures[row]] = 0, 0

    starts, order = np.empty(len(wanted) * BANDS + 1, np.int64), np.empty(count, np.int32)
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
    count, probes, words = 0, lookup.words.shape[1], len(file.starts) - 1
    per_grade = (_GRADES - 1) / (FARTHEST - _NEAREST)
    for probe in range(probes):
        coming = min(lookup.words[min(keypoint + 1, len(lookup.words) - 1), probe], words)
        simd.prefetch(file.signs, file.starts[coming])
        simd.prefetch(file.signs, file.starts[coming] + _LANES)
        word, signs = lookup.words[keypoint, probe], lookup.signs[keypoint, probe]
        if word >= words:
            continue
        end = file.starts[word + 1]
        for first in range(file.starts[word], end, _LANES):
            if first + _LANES <= len(file.signs):
                others = simd.load(file.signs, first, _LANES)
            else:
                others = simd.load(file.last_signs, first + _LANES - len(file.signs), _LANES)
            passed = simd.bits(simd.count_bits(others ^ signs) < MOST_BITS + 1)
            passed &= np.uint64((1 << min(end - first, _LANES)) - 1)
            while passed:
                row = first + simd.lowest_bit(passed)
                passed &= passed - np.uint64(1)
                simd.prefetch(file.large, row)
                simd.prefetch(file.step, row)
                near[count], grades[count] = row, probe
                count += 1
    kept = 0
    for at in range(count):
        row = near[at]
        distance = _squared_distance(lookup, keypoint, grades[at], file, row)
        share = distance / lookup.references[keypoint]
        near[kept], grades[kept] = row, max(int((share - _NEAREST) * per_grade + 0.5), 0)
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
    signed = simd.where(simd.mask_of(file.signs[row]), own, 0 - own)
    step = file.step[row] * STEP_UNIT
    length, product = simd.total(levels * levels), simd.total(signed * levels)
    return float(
        lookup.lengths[keypoint, probe] + step * (step * length - 2 * product) / KEPT_VARIANCE
    )
