"""Poses on which matches agree, and the evidence for each against chance."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike import Doubles, Floats, Ints, inner_kernel, kernel, simd

from .columns import ANGLES, PLACES, SIZES
from .matching import BANDS, InvertedFile, Matches, sort_by_counting
from .query import Lookup

PICTURE, EVIDENCE, SUPPORT, POSE, COLUMNS = 0, 1, 2, 3, 9
"""The columns of what `vote` returns. A pose takes six."""

# The rows of a picture's pairs: a place in the query, its match's, the similarity between their
# frames as a complex number, the match's sigma, and its share.
U, V, X, Y, COS, SIN, SIGMA, SHARE = range(8)
PAIR_LANES = 16
_TURNS = np.exp(2j * np.pi * np.arange(ANGLES) / ANGLES)
_SIGMAS = 2 ** (-np.arange(256) / SIZES)

_FRAME_SLACK = 0.6
"""How much a pair's similarity may differ from a seed's, as a share of their size."""
_PLACE_SLACK = 0.45
"""How far a pair may lie from where a seed puts it, as a share of its distance from the seed."""
_SLACKS = (0.25, 0.12, 0.05, 0.0)
"""The same as a standard deviation, in each round of a fit."""
_OWN_ERROR = 0.6
"""Of a keypoint's place, in its sigmas."""
_MODEL_ERROR = 0.01
"""Of an affine pose, as a share of the thing's side."""
_FRAME_ERROR = 0.3
"""Of a pair's similarity, as a share of its size."""
_STIFFNESS = 0.15
"""The prior standard deviation of a pose round its pairs' mean similarity, as such a share."""
_EVEN_ODDS = 10
"""The odds at which a pair has half its weight in a fit."""
_LEAST_TALLY = 0.5
GRADES = 32


@kernel
def vote(
    lookup: Lookup, file: InvertedFile, matches: Matches, sizes: Ints, seeds: int, fits: int
) -> Doubles:
    """Return (n, COLUMNS) poses, which map the lookup's frames to the pictures' pixels.

    seeds, fits : the most matches in one picture whose poses are tried, and then fitted
    """
    longest = 0
    for picture in range(len(sizes)):
        longest = max(
            longest, matches.starts[(picture + 1) * BANDS] - matches.starts[picture * BANDS]
        )
    pairs = np.zeros((8, longest + PAIR_LANES), np.float32)
    cells, members = np.empty(longest, np.int64), np.empty(longest + PAIR_LANES, np.int32)
    grades, order = np.empty(longest, np.int32), np.empty(longest, np.int32)
    firsts, tallies = np.empty(GRADES + 1, np.int64), np.empty(longest, np.float32)
    spent, odds = np.empty(longest, np.bool_), np.empty(longest, np.float64)
    best = np.zeros(len(lookup.cells), np.float64)
    diagonal = math.hypot(lookup.corners[0, 0], lookup.corners[1, 1])
    poses, count = np.empty((min(len(sizes) * fits, len(matches.rows)), COLUMNS)), 0

    for picture in range(len(sizes)):
        starts = matches.starts[picture * BANDS : (picture + 1) * BANDS + 1]
        first, length = starts[0], starts[BANDS] - starts[0]
        width, height = sizes[picture, 0], sizes[picture, 1]
        for at in range(length):
            keypoint, row = matches.keypoints[first + at], matches.rows[first + at]
            sigma = _SIGMAS[file.size[row]] * math.sqrt(width * height)
            similarity = _TURNS[file.angle[row]] * sigma * lookup.inverses[keypoint]
            pairs[U, at], pairs[V, at] = lookup.frames[keypoint, 0], lookup.frames[keypoint, 1]
            pairs[X, at] = (file.x[row] + 0.5) * width / PLACES
            pairs[Y, at] = (file.y[row] + 0.5) * height / PLACES
            pairs[COS, at], pairs[SIN, at] = similarity.real, similarity.imag
            pairs[SIGMA, at], pairs[SHARE, at] = sigma, matches.shares[first + at]
            cells[at], spent[at] = lookup.cells[keypoint], False
            grades[at] = grade(pairs[SHARE, at])
        sort_by_counting(grades[:length], firsts, order)
        tried = order[: min(length, seeds)]
        for at, seed in enumerate(tried):
            group = members[: _agreeing_nearby(pairs, seed, starts, diagonal, height, members)]
            tallies[at] = tally(pairs, cells, group, best)
        for _ in range(fits):
            seed, highest = -1, _LEAST_TALLY
            for at in range(len(tried)):
                if tallies[at] > highest and not spent[tried[at]]:
                    seed, highest = tried[at], tallies[at]
            if seed < 0:
                break
            group = members[: _agreeing_nearby(pairs, seed, starts, diagonal, height, members)]
            extent = math.sqrt(abs(lookup.corners[0, 0] * lookup.corners[1, 1]))
            cost = _fit(pairs, seed, group, extent, width * height, odds, poses[count, POSE:])
            evidence, support = _evidence(odds, cells, group, best)
            for at in range(len(group)):
                if odds[at] > 1:
                    spent[group[at]] = True
            spent[seed] = True
            poses[count, PICTURE], poses[count, SUPPORT] = picture, support
            poses[count, EVIDENCE] = evidence - cost
            count += 1
    return poses[:count]


@inner_kernel
def grade(share: float) -> int:
    """Return a key under `GRADES` that sorts the largest shares first."""
    return min(int((1 - math.sqrt(share)) * GRADES), GRADES - 1)


@inner_kernel
def _row(pairs: Floats, row: int, at: int) -> Any:
    return simd.load(pairs, row * pairs.shape[1] + at, PAIR_LANES)


@inner_kernel
def _agreeing_nearby(
    pairs: Floats, seed: int, starts: Ints, diagonal: float, height: int, members: NDArray[np.int32]
) -> int:
    """As `agreeing`, among the bands that the thing can reach."""
    reach, y = diagonal * math.hypot(pairs[COS, seed], pairs[SIN, seed]), pairs[Y, seed]
    first = starts[max(int((y - reach) * BANDS / height), 0)] - starts[0]
    end = starts[min(int((y + reach) * BANDS / height) + 1, BANDS)] - starts[0]
    return agreeing(pairs, seed, first, end, members)


@inner_kernel
def agreeing(pairs: Floats, seed: int, first: int, end: int, members: NDArray[np.int32]) -> int:
    """Write the pairs that roughly agree with a seed's similarity, and return their number."""
    cos, sin, y = pairs[COS, seed], pairs[SIN, seed], pairs[Y, seed]
    scale, count = cos * cos + sin * sin, 0
    for at in range(first, end, PAIR_LANES):
        u, v = _row(pairs, U, at) - pairs[U, seed], _row(pairs, V, at) - pairs[V, seed]
        dx = _row(pairs, X, at) - pairs[X, seed] - (u * cos - v * sin)
        dy = _row(pairs, Y, at) - y - (u * sin + v * cos)
        sigma, other_cos, other_sin = (
            _row(pairs, SIGMA, at),
            _row(pairs, COS, at),
            _row(pairs, SIN, at),
        )
        allowed = (u * u + v * v) * (scale * _PLACE_SLACK**2) + sigma * sigma * 4
        # With the cosine rule, this compares the frames' difference with their mean size.
        both = other_cos * other_cos + other_sin * other_sin + scale
        alike = other_cos * cos + other_sin * sin > both * (0.5 - _FRAME_SLACK**2 / 4)
        passed = simd.bits(dx * dx + dy * dy < allowed) & simd.bits(alike)
        passed &= np.uint64((1 << min(end - at, PAIR_LANES)) - 1)
        while passed:
            members[count] = at + simd.lowest_bit(passed)
            passed &= passed - np.uint64(1)
            count += 1
    return count


@inner_kernel
def tally(pairs: Floats, cells: Ints, group: NDArray[np.int32], best: Doubles) -> float:
    """Return a quick stand-in for a group's evidence."""
    total = 0.0
    for member in group:
        best[cells[member]] = max(best[cells[member]], pairs[SHARE, member])
    places = 0
    for member in group:
        places += best[cells[member]] > 0
        total += math.sqrt(best[cells[member]])
        best[cells[member]] = 0
    return total if places > 1 else 0.0


@inner_kernel
def _evidence(
    odds: Doubles, cells: Ints, group: NDArray[np.int32], best: Doubles
) -> tuple[float, float]:
    """Return the log-likelihood ratio of the best pair in each cell, and how many are true."""
    for at in range(len(group)):
        best[cells[group[at]]] = max(best[cells[group[at]]], odds[at])
    evidence = support = 0.0
    for member in group:
        most, best[cells[member]] = best[cells[member]], 0
        evidence += math.log(1 + most)
        support += most / (1 + most)
    return evidence, support


@inner_kernel
def _fit(
    pairs: Floats,
    seed: int,
    group: NDArray[np.int32],
    extent: float,
    area: int,
    odds: Doubles,
    pose: Doubles,
) -> float:
    """Fit an affine pose by annealed EM. Write it and each pair's odds of being true.

    Return the logarithm of the number of poses that chance could have chosen from.
    """
    cos, sin = pairs[COS, seed] + 0.0, pairs[SIN, seed] + 0.0
    a, b, c, d = cos, -sin, sin, cos
    u0, v0 = pairs[U, seed] + 0.0, pairs[V, seed] + 0.0
    x0, y0 = pairs[X, seed] + 0.0, pairs[Y, seed] + 0.0
    cost = 0.0
    for stage in range(len(_SLACKS) + 1):
        slack = _SLACKS[min(stage, len(_SLACKS) - 1)]
        scale = cos * cos + sin * sin
        floor = scale * (_MODEL_ERROR * extent) ** 2
        total = su = sv = sx = sy = uu = uv = vv = ux = uy = vx = vy = 1e-30
        trusted = mean_cos = mean_sin = 1e-30
        for at, member in enumerate(group):
            u, v = pairs[U, member] - u0, pairs[V, member] - v0
            x, y = pairs[X, member] - x0, pairs[Y, member] - y0
            miss = (x - a * u - b * v) ** 2 + (y - c * u - d * v) ** 2
            spread = floor + (_OWN_ERROR * pairs[SIGMA, member]) ** 2
            spread += slack**2 * scale * (u * u + v * v)
            twist = ((pairs[COS, member] - cos) ** 2 + (pairs[SIN, member] - sin) ** 2) / scale
            nearness = 1 / (1 + miss / (4 * spread))
            likeness = 1 / (1 + twist / (4 * _FRAME_ERROR**2))
            odds[at] = pairs[SHARE, member] * area / (math.pi * spread)
            odds[at] *= (nearness * likeness) ** 5
            trust = odds[at] / (odds[at] + _EVEN_ODDS) * nearness
            weight = trust * nearness / spread
            trusted += trust
            mean_cos += trust * pairs[COS, member]
            mean_sin += trust * pairs[SIN, member]
            total += weight
            su, sv, sx, sy = su + weight * u, sv + weight * v, sx + weight * x, sy + weight * y
            uu, uv, vv = uu + weight * u * u, uv + weight * u * v, vv + weight * v * v
            ux, uy = ux + weight * u * x, uy + weight * u * y
            vx, vy = vx + weight * v * x, vy + weight * v * y
        if stage == len(_SLACKS):
            break
        # Least squares, drawn towards the frames' mean similarity where the places say little.
        cos, sin = mean_cos / trusted, mean_sin / trusted
        prior = 1 / (2 * _STIFFNESS**2 * scale)
        uu, vv, uv = (
            uu - su * su / total + prior,
            vv - sv * sv / total + prior,
            uv - su * sv / total,
        )
        ux, uy = ux - su * sx / total + prior * cos, uy - su * sy / total + prior * sin
        vx, vy = vx - sv * sx / total - prior * sin, vy - sv * sy / total + prior * cos
        determinant = uu * vv - uv * uv
        a, b = (ux * vv - vx * uv) / determinant, (vx * uu - ux * uv) / determinant
        c, d = (uy * vv - vy * uv) / determinant, (vy * uu - uy * uv) / determinant
        u0, v0, x0, y0 = u0 + su / total, v0 + sv / total, x0 + sx / total, y0 + sy / total
        cost = math.log(1 + area * total / math.pi) + math.log(determinant / prior**2)
    pose[0], pose[1], pose[2] = a, b, x0 - a * u0 - b * v0
    pose[3], pose[4], pose[5] = c, d, y0 - c * u0 - d * v0
    return cost
