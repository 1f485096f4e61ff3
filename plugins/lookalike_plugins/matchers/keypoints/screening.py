"""Rough votes from the index's inverted files, which choose the pictures that are worth a fit.

A posting has a row's signs, and its frame in four bits each of x, y, size and angle. A query reads
a bounded number of postings: those of the lists in which its keypoints' counterparts most likely
are. A picture's vote is the tally of its largest group of matches that agree.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import Floats, Ints, Lists, Postings, Rows, Visit, inner_kernel, kernel, simd

from .columns import ANGLES, PLACES, SIZES
from .matching import DOUBT, NEAREST, POWER, sort_by_counting
from .query import Lookup
from .vocabulary import DIMENSIONS, WORDS
from .voting import COS, GRADES, PAIR_LANES, SHARE, SIGMA, SIN, U, V, X, Y, agreeing, grade, tally

BUDGET = 3000
"""The postings that a keypoint reads, on average, if words are equally common."""
_SHORTEST_LIST = 128  # postings; finding a shorter one would cost more than reading it
_LEAST_LISTS = 2
_PREFIX_BITS = 6
_SOFTNESS = 600
"""A counterpart is e times less likely in a word that is so much further, in squared distance."""
_SIGN_SLOPE = 0.17
"""The log-odds that a counterpart's value has the query's sign, for each unit of the query's."""
_FARTHEST, _MOST_BITS = 1.0, 20
"""As in `matching`, but tighter, since signs alone are rough."""
_SEEDS = 16
_LANES = 8

_STEPS = 16
"""Of each part of a tag. Places and sizes are in such steps of the picture's longer side."""
_LARGEST, _SIZE_STEP = 3, 0.55  # in octaves below that side
_PLACE_ERROR = 0.6
_MIDDLES = np.arange(_STEPS) + 0.5
_FRAMES = np.outer(
    np.exp(2j * np.pi * _MIDDLES / _STEPS), _STEPS * 2 ** -(_LARGEST + _SIZE_STEP * _MIDDLES)
).ravel()
_COSINES = np.cos(np.linspace(0, np.pi, DIMENSIONS + 1))


def postings_of(rows: Rows) -> Postings:
    """Return a posting for each row."""
    columns, sides = rows.columns, rows.sizes / rows.sizes.max(axis=1, keepdims=True)
    width, height = np.repeat(sides.T.astype(np.float32), np.diff(rows.starts), axis=1)
    octaves = columns["size"] / np.float32(SIZES) - np.log2(width * height) / 2
    x, y, size, angle = (
        part.astype(np.uint16)
        for part in (
            columns["x"] * width * (_STEPS / PLACES),
            columns["y"] * height * (_STEPS / PLACES),
            np.clip((octaves - _LARGEST) / _SIZE_STEP, 0, _STEPS - 1),
            columns["angle"] // (ANGLES // _STEPS),
        )
    )
    return Postings(columns["word"], columns["signs"], x | y << 4 | size << 8 | angle << 12)


class _Reading(NamedTuple):
    """How one lookup reads its lists. All are by list."""

    keypoints: Ints
    signs: NDArray[np.uint64]
    limits: Ints
    """The most signs that may differ."""
    squares: Floats
    products: Floats
    """By the cosine rule, a distance's share is `squares - products * cos`."""


def visit_of(lookups: Sequence[Lookup], postings: int) -> Visit:
    """Return the lists to read, in an index with so many postings."""
    in_a_word = max(postings / WORDS, 1)
    bits = min(max(int(math.log2(in_a_word / _SHORTEST_LIST)), 0), _PREFIX_BITS)
    lists = max(BUDGET / in_a_word * 2**bits, _LEAST_LISTS)
    if lists >= lookups[0].words.shape[1] << bits:
        bits = 0
    words, prefixes, notes = [], [], []
    for lookup in lookups:
        probes, own = np.divmod(_likeliest(lookup, bits, int(lists * len(lookup.words))), 1 << bits)
        words.append(lookup.words.ravel()[probes])
        prefixes.append(own)
        notes.append((lookup, _reading(lookup, probes)))
    return Visit(np.concatenate(words), np.concatenate(prefixes), bits, notes)


def _likeliest(lookup: Lookup, bits: int, count: int) -> Ints:
    """Return, in order, so many of the (keypoints, probes, prefixes) lists."""
    if count >= lookup.words.size << bits:
        return np.arange(lookup.words.size << bits)
    odds = np.exp((lookup.lengths[:, :1] - lookup.lengths) / _SOFTNESS)
    chances = odds * (np.sqrt(lookup.weights) / odds.sum(axis=1))[:, np.newaxis]
    slopes = lookup.residuals[..., DIMENSIONS - bits :] * np.float32(_SIGN_SLOPE)
    slopes = slopes.reshape(chances.size, bits)
    unsigned = np.log(chances.ravel() + 1e-30) - np.log1p(np.exp(slopes)).sum(axis=1)
    positives = np.arange(1 << bits) >> np.arange(bits)[:, np.newaxis] & 1
    logs = slopes @ positives.astype(np.float32) + unsigned.astype(np.float32)[:, np.newaxis]
    return np.flatnonzero(logs >= np.partition(logs, -count, axis=None)[-count])


def _reading(lookup: Lookup, probes: Ints) -> _Reading:
    """A row is taken to lie as far from its word as the keypoint does from its nearest."""
    own, other = lookup.lengths.astype(np.float32), lookup.lengths[:, :1].astype(np.float32) + 1
    references = lookup.references[:, np.newaxis]
    squares, products = (own + other) / references, 2 * np.sqrt((own + 1) * other) / references
    angles = np.arccos(np.clip((squares - _FARTHEST) / products, -1, 1))
    limits = np.minimum(angles * (DIMENSIONS / np.pi), _MOST_BITS).astype(np.int64)
    by_probe: tuple[NDArray[Any], ...] = lookup.signs, limits, squares, products
    return _Reading(probes // own.shape[1], *(each.ravel()[probes] for each in by_probe))


def votes_of(visit: Visit, lists: Lists) -> Floats:
    """Return each picture's best vote for any of the lookups."""
    votes, first = np.zeros(lists.picture_count, np.float32), 0
    for lookup, reading in visit.notes:
        own = slice(first, first := first + len(reading.keypoints))
        matches = _scan(reading, lists._replace(starts=lists.starts[own], stops=lists.stops[own]))
        _vote(lookup, *matches, votes)
    return votes


@kernel
def _scan(reading: _Reading, lists: Lists) -> tuple[NDArray[np.int32], Floats]:
    """Return the matches' (n, 3) pictures, keypoints and tags, and their likelihoods."""
    starts, stops, codes = lists.starts, lists.stops, lists.codes
    near, count = np.empty(1 << 14, np.int64), 0
    for at in range(len(starts)):
        coming = starts[min(at + 4, len(starts) - 1)]
        for line in range(4):
            simd.prefetch(codes, coming + line * _LANES)
        if count + stops[at] - starts[at] > len(near):
            near = np.concatenate((near, np.empty(count + stops[at] - starts[at], np.int64)))
        count = _near(codes, starts[at], stops[at], reading, at, near, count)
    found, likelihoods = np.empty((count, 3), np.int32), np.empty(count, np.float32)
    for match in range(count):
        at, posting = near[match] >> 40, near[match] & 0xFFFFFFFF
        share = reading.squares[at] - reading.products[at] * _COSINES[near[match] >> 32 & 0xFF]
        likelihoods[match] = 1 / max(share, NEAREST) ** POWER
        found[match, 0], found[match, 1] = lists.pictures[posting], reading.keypoints[at]
        found[match, 2] = lists.tags[posting]
    return found, likelihoods


@inner_kernel
def _near(
    codes: NDArray[np.uint64], start: int, stop: int, reading: _Reading, at: int, near: Ints,
    count: int,
) -> int:  # fmt: skip
    """Add a list's matches, each as the list, the signs that differ and the posting."""
    signs, limit = reading.signs[at], reading.limits[at] + 1
    for first in range(start, stop, _LANES):
        passed = simd.bits(simd.count_bits(simd.load(codes, first, _LANES) ^ signs) < limit)
        passed &= np.uint64((1 << min(stop - first, _LANES)) - 1)
        while passed:
            posting = first + simd.lowest_bit(passed)
            passed &= passed - np.uint64(1)
            differing = simd.total(simd.count_bits(simd.load(codes, posting, 1) ^ signs))
            near[count] = at << 40 | np.int64(differing) << 32 | posting
            count += 1
    return count


@kernel
def _vote(lookup: Lookup, found: NDArray[np.int32], likelihoods: Floats, votes: Floats) -> None:
    """Raise each picture's vote to its best tally."""
    starts, order = np.empty(len(votes) + 1, np.int64), np.empty(len(found), np.int32)
    sort_by_counting(found[:, 0].copy(), starts, order)
    longest = 0
    for picture in range(len(votes)):
        longest = max(longest, starts[picture + 1] - starts[picture])
    pairs, cells = np.zeros((8, longest + PAIR_LANES), np.float32), np.empty(longest, np.int64)
    members, best = np.empty(longest, np.int32), np.zeros(len(lookup.cells), np.float64)
    grades, seeds = np.empty(longest, np.int32), np.empty(longest, np.int32)
    firsts, masses = np.empty(GRADES + 1, np.int64), np.zeros(len(lookup.cells), np.float64)
    for picture in range(len(votes)):
        first, length = starts[picture], starts[picture + 1] - starts[picture]
        if length < 2:
            continue
        for at in range(length):
            masses[found[order[first + at], 1]] += likelihoods[order[first + at]]
        for at in range(length):
            match = order[first + at]
            keypoint, tag = found[match, 1], found[match, 2]
            similarity = _FRAMES[tag >> 8] * lookup.inverses[keypoint]
            pairs[U, at], pairs[V, at] = lookup.frames[keypoint, 0], lookup.frames[keypoint, 1]
            pairs[X, at], pairs[Y, at], pairs[SIGMA, at] = tag & 15, tag >> 4 & 15, _PLACE_ERROR
            pairs[COS, at], pairs[SIN, at] = similarity.real, similarity.imag
            share = lookup.weights[keypoint] * likelihoods[match] / (masses[keypoint] + DOUBT)
            pairs[SHARE, at], grades[at], seeds[at] = share, grade(share), at
            cells[at] = lookup.cells[keypoint]
        for at in range(length):
            masses[found[order[first + at], 1]] = 0
        if length > _SEEDS:
            sort_by_counting(grades[:length], firsts, seeds)
        for at in range(min(length, _SEEDS)):
            count = agreeing(pairs, seeds[at], 0, length, members)
            if count > 1:
                votes[picture] = max(votes[picture], tally(pairs, cells, members[:count], best))
